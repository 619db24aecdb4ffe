//! The decoded metadata that the optimiser and code generation use.
//!
//! A node of the input is decoded only when a body refers to it, and is interned here, so that its id is valid on every
//! worker thread. As with any [`Interner`], the ids must never determine an order in the output.

use crate::{Interner, Metadata};

/// A TBAA type descriptor. The only member of a scalar type is its parent, and a root has no members.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AliasType {
    pub name: Box<[u8]>,
    /// Each member's type and offset.
    pub members: Box<[(Metadata, u64)]>,
}

/// A `!tbaa` tag: a scalar of type `access`, at `offset` in an object of type `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AliasTag {
    pub base: Metadata,
    pub access: Metadata,
    pub offset: u64,
}

/// A `!range`: the half-open interval `start..end`, which may wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueRange {
    pub start: u64,
    pub end: u64,
}

/// The metadata attachments of a load or store. Dropping any of them is always correct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryAccessMetadata {
    /// An [`AliasTag`].
    pub alias_tag: Metadata,
    /// A [`ValueRange`], outside which the result is poison. `!nonnull` is the range without zero.
    pub range: Metadata,
    /// `!invariant.load`.
    pub invariant: bool,
    /// `!noundef`: a result that is undef or poison, also through `range`, is undefined behaviour.
    pub noundef: bool,
}

macro_rules! node_kinds {
    ($($(#[$meta:meta])* $get:ident, $add:ident: $ty:ty;)+) => {
        /// The decoded metadata nodes of a module. Each kind has its own id space. Worker threads may add nodes
        /// concurrently.
        #[derive(Default)]
        pub struct MetadataNodes { $($get: Interner<$ty>),+ }

        impl MetadataNodes {$(
            $(#[$meta])*
            #[inline]
            pub fn $get(&self, id: Metadata) -> &$ty {
                self.$get.key(id.index() as u32)
            }

            pub fn $add(&self, node: $ty) -> Metadata {
                Metadata::new(self.$get.intern(node, |_| ()) as usize)
            }
        )+}
    };
}

node_kinds! {
    /// The text of a metadata operand, such as a rounding mode or the name of a register.
    string, add_string: Box<[u8]>;
    /// The operations of a [`DebugRecord`](crate::DebugRecord), as LLVM numbers them.
    expression, add_expression: Box<[u64]>;
    alias_type, add_alias_type: AliasType;
    alias_tag, add_alias_tag: AliasTag;
    range, add_range: ValueRange;
}
