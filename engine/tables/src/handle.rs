//! Typed ids, epochs, and spans of consecutive ids.

use std::marker::PhantomData;

/// A dense index with a type.
pub trait Id: Copy + Eq {
    fn from_index(index: usize) -> Self;
    fn to_index(self) -> usize;
}

/// The number of times that a table has been cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(u32);

impl Epoch {
    /// The epoch of a handle that was created from a raw index. Such a handle is never reported as stale.
    pub const ANY: Self = Self(u32::MAX);

    #[inline]
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1) & (u32::MAX >> 1))
    }
}

/// The parts that [`id!`] and the handles of [`table!`](crate::table) share.
#[doc(hidden)]
#[macro_export]
macro_rules! id_methods {
    ($id:ident) => {
        impl $id {
            /// The null id, for optional references.
            pub const NONE: Self = Self::new(u32::MAX as usize);

            #[inline(always)]
            pub const fn index(self) -> usize {
                self.index as usize
            }

            #[inline(always)]
            pub const fn is_none(self) -> bool {
                self.index == u32::MAX
            }

            #[inline(always)]
            pub const fn is_some(self) -> bool {
                !self.is_none()
            }

            #[inline(always)]
            pub const fn get(self) -> Option<Self> {
                if self.is_none() { None } else { Some(self) }
            }
        }

        impl $crate::Id for $id {
            #[inline(always)]
            fn from_index(index: usize) -> Self {
                Self::new(index)
            }

            #[inline(always)]
            fn to_index(self) -> usize {
                self.index()
            }
        }

        impl Default for $id {
            #[inline(always)]
            fn default() -> Self {
                Self::NONE
            }
        }

        impl std::fmt::Debug for $id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                if self.is_none() { f.write_str("none") } else { write!(f, "{}{}", stringify!($id), self.index) }
            }
        }
    };
}

/// Declares a typed index that belongs to no table, and so has no epoch.
#[macro_export]
macro_rules! id {
    ($(#[$meta:meta])* $vis:vis $id:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis struct $id {
            index: u32,
        }

        impl $id {
            #[inline(always)]
            pub const fn new(index: usize) -> Self {
                Self { index: index as u32 }
            }
        }

        $crate::id_methods!($id);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! handle {
    ($vis:vis $id:ident of $table:ident) => {
        #[doc = concat!("A row of [`", stringify!($table), "`].")]
        #[derive(Clone, Copy, Eq)]
        $vis struct $id {
            index: u32,
            #[cfg(debug_assertions)]
            epoch: $crate::Epoch,
        }

        impl $id {
            #[inline(always)]
            pub const fn new(index: usize) -> Self {
                Self { index: index as u32, #[cfg(debug_assertions)] epoch: $crate::Epoch::ANY }
            }

            #[inline(always)]
            fn in_epoch(self, _epoch: $crate::Epoch) -> Self {
                Self { index: self.index, #[cfg(debug_assertions)] epoch: _epoch }
            }

            #[inline(always)]
            #[cfg_attr(debug_assertions, track_caller)]
            fn check_epoch(self, _epoch: $crate::Epoch) {
                #[cfg(debug_assertions)]
                assert!(self.epoch == _epoch || self.epoch == $crate::Epoch::ANY, "stale handle {self:?}");
            }
        }

        $crate::id_methods!($id);

        impl PartialEq for $id {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.index == other.index
            }
        }

        impl Ord for $id {
            #[inline(always)]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.index.cmp(&other.index)
            }
        }

        impl PartialOrd for $id {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl std::hash::Hash for $id {
            #[inline(always)]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_u32(self.index);
            }
        }
    };
}

/// A range of consecutive ids, such as the operands of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<I> {
    start: u32,
    len: u32,
    id: PhantomData<I>,
}

impl<I> Default for Span<I> {
    #[inline]
    fn default() -> Self {
        Self { start: 0, len: 0, id: PhantomData }
    }
}

impl<I: Id> Span<I> {
    #[inline(always)]
    pub fn new(start: I, len: usize) -> Self {
        Self { start: start.to_index() as u32, len: len as u32, id: PhantomData }
    }

    /// The half-open range `start..end`.
    #[inline(always)]
    pub fn between(start: I, end: I) -> Self {
        Self::new(start, end.to_index() - start.to_index())
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn start(self) -> I {
        I::from_index(self.start as usize)
    }

    #[inline(always)]
    pub fn at(self, position: usize) -> I {
        debug_assert!(position < self.len(), "position {position} in a span of {}", self.len);
        I::from_index(self.start as usize + position)
    }

    #[inline(always)]
    pub fn indices(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    #[inline(always)]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone {
        self.indices().map(I::from_index)
    }
}
