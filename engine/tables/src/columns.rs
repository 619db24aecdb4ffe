//! The default storage: one dense array per component.
//!
//! The columns of a table share one length and one capacity, so a push checks the capacity once instead of once per
//! column. That requires the uninitialised memory and the `unsafe` code in this module.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

pub const NAME: &str = "columns";

/// The buffer of one component. The table tracks its initialised length.
pub struct Column<T>(Box<[MaybeUninit<T>]>);

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self(Box::new([]))
    }
}

impl<T: Copy> Column<T> {
    /// Sets the capacity, preserving the cells below `capacity`.
    pub fn resize(&mut self, capacity: usize) {
        let mut cells = std::mem::take(&mut self.0).into_vec();
        cells.reserve_exact(capacity.saturating_sub(cells.len()));
        cells.resize_with(capacity, MaybeUninit::uninit);
        self.0 = cells.into_boxed_slice();
    }

    pub fn copy_from(&mut self, source: &Self, len: usize) {
        self.0[..len].copy_from_slice(&source.0[..len]);
    }

    /// # Safety
    /// The cell at `index` has been written.
    #[inline(always)]
    pub unsafe fn read(&self, index: usize) -> T {
        // SAFETY: a written cell is in bounds and initialised.
        unsafe { self.0.get_unchecked(index).assume_init() }
    }

    /// # Safety
    /// `index` is below the capacity.
    #[inline(always)]
    pub unsafe fn write(&mut self, index: usize, value: T) {
        // SAFETY: the caller keeps `index` in bounds.
        unsafe { self.0.get_unchecked_mut(index).write(value) };
    }
}

#[cold]
#[inline(never)]
#[track_caller]
pub fn panic_out_of_bounds() -> ! {
    panic!("row id is out of bounds for this table")
}

#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ($name:ident, $row:ident { $($field:ident, $setter:ident: $ty:ty),+ }) => {
        #[derive(Default)]
        struct $name {
            row_count: usize,
            capacity: usize,
            $($field: $crate::storage::Column<$ty>),+
        }

        #[allow(unsafe_code)]
        impl $name {
            #[inline(always)]
            fn len(&self) -> usize {
                self.row_count
            }

            #[cold]
            #[inline(never)]
            fn grow(&mut self, capacity: usize) {
                $(self.$field.resize(capacity);)+
                self.capacity = capacity;
            }

            #[inline(always)]
            fn push(&mut self, row: $row) {
                let index = self.row_count;
                if index == self.capacity {
                    self.grow((2 * index).max(32));
                }
                // SAFETY: `index` is below `capacity`, which is the length of every column's buffer.
                unsafe { $(self.$field.write(index, row.$field);)+ }
                self.row_count = index + 1;
            }

            #[inline]
            fn truncate(&mut self, len: usize) {
                self.row_count = self.row_count.min(len);
            }

            fn copy_from(&mut self, source: &Self) {
                if self.capacity < source.row_count {
                    self.grow(source.row_count);
                }
                $(self.$field.copy_from(&source.$field, source.row_count);)+
                self.row_count = source.row_count;
            }

            fn bytes(&self) -> usize {
                self.row_count * (0 $(+ size_of::<$ty>())+)
            }

            $(
                #[inline(always)]
                fn $field(&self, index: usize) -> $ty {
                    if index >= self.row_count {
                        $crate::storage::panic_out_of_bounds();
                    }
                    // SAFETY: every cell below `row_count` has been written.
                    unsafe { self.$field.read(index) }
                }

                #[inline(always)]
                fn $setter(&mut self, index: usize, value: $ty) {
                    if index >= self.row_count {
                        $crate::storage::panic_out_of_bounds();
                    }
                    // SAFETY: `row_count` never exceeds the capacity.
                    unsafe { self.$field.write(index, value) }
                }
            )+
        }
    };
}
