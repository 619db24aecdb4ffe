//! Storage as one array of whole rows.

pub const NAME: &str = "rows";

#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ($name:ident, $row:ident { $($field:ident, $setter:ident: $ty:ty),+ }) => {
        #[derive(Default)]
        struct $name(Vec<$row>);

        impl $name {
            #[inline(always)]
            fn len(&self) -> usize {
                self.0.len()
            }

            #[inline(always)]
            fn push(&mut self, row: $row) {
                self.0.push(row);
            }

            #[inline]
            fn truncate(&mut self, len: usize) {
                self.0.truncate(len);
            }

            fn copy_from(&mut self, source: &Self) {
                self.0.clone_from(&source.0);
            }

            fn bytes(&self) -> usize {
                size_of_val(&self.0[..])
            }

            $(
                #[inline(always)]
                fn $field(&self, index: usize) -> $ty {
                    self.0[index].$field
                }

                #[inline(always)]
                fn $setter(&mut self, index: usize, value: $ty) {
                    self.0[index].$field = value;
                }
            )+
        }
    };
}
