//! Entity tables: a typed `u32` id per row, and one component per column.
//!
//! A table is declared with [`table!`] and accessed only through by-value accessors, so its storage is a build-time
//! choice: dense columns (the default), rows (feature `rows`), or one `bevy_ecs` entity per row (feature `archetypes`).
//!
//! Every table has an epoch, which [`clear`](table!) increments. In debug builds a handle records the epoch in which it
//! was created, and using it in a later epoch panics.

mod handle;
mod side;

#[cfg(feature = "archetypes")]
#[path = "archetypes.rs"]
#[doc(hidden)]
pub mod storage;
#[cfg(all(feature = "rows", not(feature = "archetypes")))]
#[path = "rows.rs"]
#[doc(hidden)]
pub mod storage;
#[cfg(not(any(feature = "rows", feature = "archetypes")))]
#[path = "columns.rs"]
#[doc(hidden)]
pub mod storage;

pub use handle::{Epoch, Id, Span};
#[doc(hidden)]
pub use pastey::paste;
pub use side::{BitSet, Lists, Map, Optional, Sparse};

/// The name of the storage that this build uses.
pub const STORAGE: &str = storage::NAME;

/// Declares a table `Name[Id]`, its handle type `Id` and its row type `IdRow`.
///
/// Each component `c` gets the accessors `c(id)` and `set_c(id, value)`. Components are `Copy`.
///
/// ```
/// ecsel_tables::table! {
///     /// Points in a plane.
///     pub Points[Point] { x: i32, y: i32 }
/// }
/// let mut points = Points::default();
/// let point = points.push(PointRow { x: 1, y: 2 });
/// points.set_y(point, 5);
/// assert_eq!((points.x(point), points.y(point)), (1, 5));
/// ```
#[macro_export]
macro_rules! table {
    ($(#[$meta:meta])* $vis:vis $table:ident[$id:ident] {
        $($(#[$field_meta:meta])* $field:ident: $ty:ty),+ $(,)?
    }) => { $crate::paste! {
        $crate::handle!($vis $id of $table);

        #[doc = concat!("One row of [`", stringify!($table), "`].")]
        #[derive(Clone, Copy, Debug)]
        $vis struct [<$id Row>] { $($(#[$field_meta])* pub $field: $ty),+ }

        $crate::storage!([<$table Storage>], [<$id Row>] { $($field, [<set_ $field>]: $ty),+ });

        $(#[$meta])*
        #[derive(Default)]
        $vis struct $table {
            storage: [<$table Storage>],
            epoch: $crate::Epoch,
        }

        impl $table {
            #[inline]
            pub fn len(&self) -> usize {
                self.storage.len()
            }

            #[inline]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The id that the next [`push`](Self::push) returns.
            #[inline]
            pub fn next_id(&self) -> $id {
                $id::new(self.len()).in_epoch(self.epoch)
            }

            #[inline(always)]
            pub fn push(&mut self, row: [<$id Row>]) -> $id {
                let id = self.next_id();
                self.storage.push(row);
                id
            }

            /// Every id, in order of creation. The iterator does not borrow the table.
            #[inline]
            pub fn ids(&self) -> impl DoubleEndedIterator<Item = $id> + ExactSizeIterator + Clone + use<> {
                let epoch = self.epoch;
                (0..self.len()).map(move |index| $id::new(index).in_epoch(epoch))
            }

            #[inline]
            pub fn row(&self, id: $id) -> [<$id Row>] {
                [<$id Row>] { $($field: self.$field(id)),+ }
            }

            #[inline]
            pub fn set_row(&mut self, id: $id, row: [<$id Row>]) {
                $(self.[<set_ $field>](id, row.$field);)+
            }

            /// Drops the rows from `len` on. Handles of the other rows stay valid.
            #[inline]
            pub fn truncate(&mut self, len: usize) {
                self.storage.truncate(len);
            }

            /// Removes all rows, retains the allocation, and increments the epoch.
            #[inline]
            pub fn clear(&mut self) {
                self.storage.truncate(0);
                self.epoch = self.epoch.next();
            }

            #[inline]
            pub fn epoch(&self) -> $crate::Epoch {
                self.epoch
            }

            /// The memory usage of the rows in bytes, for the selected storage.
            pub fn bytes(&self) -> usize {
                self.storage.bytes()
            }

            $(
                $(#[$field_meta])*
                #[inline(always)]
                pub fn $field(&self, id: $id) -> $ty {
                    id.check_epoch(self.epoch);
                    self.storage.$field(id.index())
                }

                #[inline(always)]
                pub fn [<set_ $field>](&mut self, id: $id, value: $ty) {
                    id.check_epoch(self.epoch);
                    self.storage.[<set_ $field>](id.index(), value)
                }
            )+
        }

        /// A clone has the same epoch as its source, so handles are valid in both.
        impl Clone for $table {
            fn clone(&self) -> Self {
                let mut copy = Self::default();
                copy.clone_from(self);
                copy
            }

            fn clone_from(&mut self, source: &Self) {
                self.storage.copy_from(&source.storage);
                self.epoch = source.epoch;
            }
        }
    }};
}
