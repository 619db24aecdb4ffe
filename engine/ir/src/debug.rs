//! The module's debug metadata: types, scopes and variables.
//!
//! With `-g` it is the bulk of a module, and only the DWARF writer inspects it. It therefore stays encoded in the
//! input, and a body holds only [`DebugNode`] handles. Any thread can decode a node on demand through a
//! [`DebugReader`].

use crate::{Fault, Module, Type};
use smallvec::SmallVec;
use std::borrow::Cow;

/// An opaque handle of a metadata node, assigned by the reader. It may be compared for equality, but must not determine
/// any order in the output, which has to be identical for bitcode and text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DebugNode(pub u64);

impl DebugNode {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    #[inline]
    pub fn get(self) -> Option<Self> {
        self.is_some().then_some(self)
    }
}

/// The `DINode` subclasses, without their `DI` prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiNodeKind {
    BasicType,
    CompileUnit,
    CompositeType,
    DerivedType,
    Enumerator,
    File,
    GlobalVariable,
    GlobalVariableExpression,
    ImportedEntity,
    LexicalBlock,
    LexicalBlockFile,
    LocalVariable,
    Module,
    Namespace,
    /// A type node that C, C++ and Rust front ends do not emit.
    OtherType,
    Subprogram,
    Subrange,
    SubroutineType,
    TemplateTypeParameter,
    TemplateValueParameter,
    Other,
}

/// The integer fields of a [`DiNode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntField {
    /// In bits, as are `Offset` and `Size`.
    Align,
    /// The one-based index of a parameter.
    Arg,
    EmissionKind,
    Encoding,
    ExportsSymbols,
    /// [`DebugFlags`].
    Flags,
    IsDefault,
    IsDefinition,
    IsLocal,
    IsUnsigned,
    Language,
    Line,
    Offset,
    ScopeLine,
    Size,
    /// [`SubprogramFlags`].
    SubprogramFlags,
    Tag,
    /// The high and the low 64 bits of an enumerator's value, extended to 128 bits.
    ValueHigh,
    ValueLow,
    VirtualIndex,
}

/// The fields of a [`DiNode`] that refer to other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefField {
    CommandLine,
    ContainingType,
    Count,
    Declaration,
    Directory,
    Discriminator,
    /// The members of a composite type, the types of a subroutine type, or the retained nodes of a subprogram or unit.
    Elements,
    Enums,
    Expression,
    File,
    Globals,
    Imports,
    LinkageName,
    LowerBound,
    Name,
    Producer,
    Scope,
    /// The `entity` of a `DIImportedEntity`, or the `var` of a `DIGlobalVariableExpression`.
    Target,
    TemplateParameters,
    Type,
    Unit,
    UpperBound,
    /// The value of a template parameter, the extra data of a derived type, or the embedded source of a file.
    Value,
}

bitflags::bitflags! {
    /// The subset of LLVM's `DIFlags` that is emitted as DWARF.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[allow(non_upper_case_globals)]
    pub struct DebugFlags: u64 {
        const Private = 1;
        const Protected = 2;
        const Public = 3;
        const FwdDecl = 1 << 2;
        const Virtual = 1 << 5;
        const Artificial = 1 << 6;
        const Explicit = 1 << 7;
        const Prototyped = 1 << 8;
        const Vector = 1 << 11;
        const StaticMember = 1 << 12;
        const LValueReference = 1 << 13;
        const RValueReference = 1 << 14;
        const ExportSymbols = 1 << 15;
        const BitField = 1 << 19;
        const NoReturn = 1 << 20;
        const TypePassByValue = 1 << 22;
        const TypePassByReference = 1 << 23;
        const EnumClass = 1 << 24;
    }

    /// The subset of LLVM's `DISPFlags` that is emitted as DWARF.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[allow(non_upper_case_globals)]
    pub struct SubprogramFlags: u64 {
        const Virtual = 1;
        const PureVirtual = 2;
        const LocalToUnit = 1 << 2;
        const Definition = 1 << 3;
        const MainSubprogram = 1 << 8;
        const Deleted = 1 << 9;
    }
}

/// A decoded debug node. An absent field reads as zero or [`DebugNode::NONE`].
#[derive(Clone, Debug)]
pub struct DiNode {
    pub kind: DiNodeKind,
    int_fields: [u64; IntField::VirtualIndex as usize + 1],
    ref_fields: [DebugNode; RefField::Value as usize + 1],
}

impl DiNode {
    #[inline]
    pub fn new(kind: DiNodeKind) -> Self {
        Self { kind, int_fields: Default::default(), ref_fields: Default::default() }
    }

    #[inline]
    pub fn flags(&self) -> DebugFlags {
        DebugFlags::from_bits_retain(self[IntField::Flags])
    }

    #[inline]
    pub fn subprogram_flags(&self) -> SubprogramFlags {
        SubprogramFlags::from_bits_retain(self[IntField::SubprogramFlags])
    }
}

macro_rules! index_fields {
    ($($field:ty => $array:ident: $value:ty;)+) => {$(
        impl std::ops::Index<$field> for DiNode {
            type Output = $value;

            #[inline]
            fn index(&self, field: $field) -> &$value {
                &self.$array[field as usize]
            }
        }

        impl std::ops::IndexMut<$field> for DiNode {
            #[inline]
            fn index_mut(&mut self, field: $field) -> &mut $value {
                &mut self.$array[field as usize]
            }
        }
    )+};
}

index_fields! {
    IntField => int_fields: u64;
    RefField => ref_fields: DebugNode;
}

/// The encoded input from which a module's debug nodes are decoded.
pub trait DebugSource: Send + Sync {
    fn create_reader<'a>(&'a self, module: &'a Module) -> Box<dyn DebugReader<'a> + 'a>;
}

/// A per-thread decoder of debug nodes. Each method returns an empty result for `NONE` or a node of another kind.
pub trait DebugReader<'a> {
    fn read_node(&mut self, node: DebugNode) -> Result<DiNode, Fault>;
    fn read_string(&mut self, node: DebugNode) -> Result<Cow<'a, [u8]>, Fault>;
    fn read_list(&mut self, node: DebugNode) -> Result<SmallVec<[DebugNode; 8]>, Fault>;
    /// The type and the zero-extended bits of a scalar constant of at most 128 bits.
    fn read_constant(&mut self, node: DebugNode) -> Result<Option<(Type, u128)>, Fault>;
    /// The operations of a `DIExpression`, and its `DW_OP_LLVM_fragment`.
    fn read_expression(&mut self, node: DebugNode) -> Result<(Vec<u64>, crate::Fragment), Fault>;
}
