//! The field layout of each `DINode` class in bitcode and text, and the [`DebugReader`] that both readers share.

use super::Result;
use super::metadata::{MetadataSource, Node, NodeRef};
use ecsel_ir::{DebugNode, DebugReader, DiNode, DiNodeKind, Fragment, IntField, RefField, Type};
use gimli::constants::*;
use smallvec::SmallVec;
use std::borrow::Cow;

pub(crate) const DW_OP_LLVM_FRAGMENT: u64 = 0x1000;

/// The destination of a field in a [`DiNode`].
#[derive(Clone, Copy)]
pub(crate) enum FieldSlot {
    IntField(IntField),
    RefField(RefField),
    Unused,
}

pub(crate) struct DiClass {
    pub kind: DiNodeKind,
    /// The class name in text. `code` is the record code in bitcode.
    pub name: &'static str,
    pub code: u32,
    /// The textual name and the destination of each field, in record order, starting at the second field.
    pub fields: &'static [(&'static str, FieldSlot)],
}

macro_rules! classes {
    ($($kind:ident $name:literal $code:literal { $($key:literal $($slot:ident::$field:ident)?),* })+) => {
        pub(crate) const CLASSES: &[DiClass] = &[$(DiClass {
            kind: DiNodeKind::$kind,
            name: $name,
            code: $code,
            fields: &[$(($key, classes!(@slot $($slot::$field)?))),*],
        }),+];
    };
    (@slot $slot:ident::$field:ident) => { FieldSlot::$slot($slot::$field) };
    (@slot) => { FieldSlot::Unused };
}

// Sorted by descending frequency, because the look-up is linear.
classes! {
    DerivedType "DIDerivedType" 17 {
        "tag" IntField::Tag, "name" RefField::Name, "file" RefField::File, "line" IntField::Line, "scope" RefField::Scope,
        "baseType" RefField::Type, "size" IntField::Size, "align" IntField::Align, "offset" IntField::Offset,
        "flags" IntField::Flags, "extraData" RefField::Value
    }
    Subprogram "DISubprogram" 21 {
        "scope" RefField::Scope, "name" RefField::Name, "linkageName" RefField::LinkageName, "file" RefField::File, "line" IntField::Line,
        "type" RefField::Type, "scopeLine" IntField::ScopeLine, "containingType" RefField::ContainingType,
        "spFlags" IntField::SubprogramFlags, "virtualIndex" IntField::VirtualIndex, "flags" IntField::Flags,
        "unit" RefField::Unit, "templateParams" RefField::TemplateParameters, "declaration" RefField::Declaration,
        "retainedNodes" RefField::Elements
    }
    LocalVariable "DILocalVariable" 28 {
        "scope" RefField::Scope, "name" RefField::Name, "file" RefField::File, "line" IntField::Line, "type" RefField::Type,
        "arg" IntField::Arg, "flags" IntField::Flags, "align" IntField::Align
    }
    LexicalBlock "DILexicalBlock" 22 { "scope" RefField::Scope, "file" RefField::File }
    SubroutineType "DISubroutineType" 19 { "flags" IntField::Flags, "types" RefField::Elements }
    TemplateTypeParameter "DITemplateTypeParameter" 25 {
        "name" RefField::Name, "type" RefField::Type, "defaulted" IntField::IsDefault
    }
    CompositeType "DICompositeType" 18 {
        "tag" IntField::Tag, "name" RefField::Name, "file" RefField::File, "line" IntField::Line, "scope" RefField::Scope,
        "baseType" RefField::Type, "size" IntField::Size, "align" IntField::Align, "offset" IntField::Offset,
        "flags" IntField::Flags, "elements" RefField::Elements, "runtimeLang", "vtableHolder" RefField::ContainingType,
        "templateParams" RefField::TemplateParameters, "identifier", "discriminator" RefField::Discriminator
    }
    TemplateValueParameter "DITemplateValueParameter" 26 {
        "tag" IntField::Tag, "name" RefField::Name, "type" RefField::Type, "defaulted" IntField::IsDefault, "value" RefField::Value
    }
    BasicType "DIBasicType" 15 {
        "tag" IntField::Tag, "name" RefField::Name, "size" IntField::Size, "align" IntField::Align, "encoding" IntField::Encoding
    }
    Enumerator "DIEnumerator" 14 { "bitWidth", "name" RefField::Name }
    Namespace "DINamespace" 24 { "scope" RefField::Scope, "name" RefField::Name }
    LexicalBlockFile "DILexicalBlockFile" 23 { "scope" RefField::Scope, "file" RefField::File }
    ImportedEntity "DIImportedEntity" 31 {
        "tag" IntField::Tag, "scope" RefField::Scope, "entity" RefField::Target, "line" IntField::Line, "name" RefField::Name,
        "file" RefField::File
    }
    Subrange "DISubrange" 13 { "count" RefField::Count, "lowerBound" RefField::LowerBound, "upperBound" RefField::UpperBound }
    GlobalVariable "DIGlobalVariable" 27 {
        "scope" RefField::Scope, "name" RefField::Name, "linkageName" RefField::LinkageName, "file" RefField::File, "line" IntField::Line,
        "type" RefField::Type, "isLocal" IntField::IsLocal, "isDefinition" IntField::IsDefinition,
        "declaration" RefField::Declaration, "templateParams" RefField::TemplateParameters, "align" IntField::Align
    }
    GlobalVariableExpression "DIGlobalVariableExpression" 37 { "var" RefField::Target, "expr" RefField::Expression }
    File "DIFile" 16 {
        "filename" RefField::Name, "directory" RefField::Directory, "checksumkind", "checksum", "source" RefField::Value
    }
    CompileUnit "DICompileUnit" 20 {
        "language" IntField::Language, "file" RefField::File, "producer" RefField::Producer, "isOptimized",
        "flags" RefField::CommandLine, "runtimeVersion", "splitDebugFilename", "emissionKind" IntField::EmissionKind,
        "enums" RefField::Enums, "retainedTypes" RefField::Elements, "subprograms", "globals" RefField::Globals,
        "imports" RefField::Imports
    }
    Module "DIModule" 32 { "file" RefField::File, "scope" RefField::Scope, "name" RefField::Name }
    OtherType "DIStringType" 41 { "tag", "name" RefField::Name }
    OtherType "DISubrangeType" 48 { "name" RefField::Name }
    OtherType "DIFixedPointType" 49 { "tag", "name" RefField::Name }
}

/// Removes a trailing `DW_OP_LLVM_fragment` from `operations`, and returns it.
#[allow(non_upper_case_globals)]
pub(crate) fn split_fragment(operations: &mut Vec<u64>) -> Fragment {
    let mut index = 0;
    while let Some(&operation) = operations.get(index) {
        if let [DW_OP_LLVM_FRAGMENT, offset, size] = operations[index..] {
            operations.truncate(index);
            return Fragment { offset: offset as u32, size: size as u32 };
        }
        index += match u8::try_from(operation).map(DwOp) {
            Ok(DW_OP_constu | DW_OP_consts | DW_OP_plus_uconst | DW_OP_deref_size) => 2,
            // The other `DW_OP_LLVM_*` operations have operands too, but no supported expression ends in one.
            _ => 1,
        };
    }
    Fragment::default()
}

/// Implements [`DebugReader`] for any [`MetadataSource`].
pub(crate) struct DiReader<N>(pub N);

impl<'a, N: MetadataSource<'a>> DiReader<N> {
    #[inline]
    fn find(&mut self, node: DebugNode) -> Option<NodeRef> {
        node.get().map(|node| self.0.resolve_handle(node))
    }
}

impl<'a, N: MetadataSource<'a>> DebugReader<'a> for DiReader<N> {
    fn read_node(&mut self, node: DebugNode) -> Result<DiNode> {
        self.find(node).map_or(Ok(DiNode::new(DiNodeKind::Other)), |node| self.0.read_di_node(node))
    }

    fn read_string(&mut self, node: DebugNode) -> Result<Cow<'a, [u8]>> {
        let node = self.find(node);
        self.0.get_string(node)
    }

    fn read_list(&mut self, node: DebugNode) -> Result<SmallVec<[DebugNode; 8]>> {
        let node = self.find(node);
        Ok(self.0.get_members(node)?.into_iter().map(|member| self.0.debug_node(member)).collect())
    }

    fn read_constant(&mut self, node: DebugNode) -> Result<Option<(Type, u128)>> {
        self.find(node).map_or(Ok(None), |node| self.0.get_scalar(node))
    }

    fn read_expression(&mut self, node: DebugNode) -> Result<(Vec<u64>, Fragment)> {
        let node = self.find(node);
        let mut operations = if let Node::Expression(operations) = self.0.get(node)? { operations } else { Vec::new() };
        let fragment = split_fragment(&mut operations);
        Ok((operations, fragment))
    }
}

/// The bits of a scalar constant of at most 128 bits.
pub(crate) fn number_bits((ty, constant): (Type, ecsel_ir::Constant)) -> Option<(Type, u128)> {
    use ecsel_ir::Constant::*;
    let bits = match constant {
        _ if !ty.is_primitive() || ty.is_vector() || ty.bits() > 128 => return None,
        Scalar(bits) => bits.into(),
        Zero => 0,
        Bytes(bytes) => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)),
        _ => return None,
    };
    Some((ty, bits))
}
