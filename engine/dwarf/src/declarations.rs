//! The DIEs without code ranges: types, declarations, namespaces, global variables, and abstract instances of inlined
//! functions.
//!
//! A node's DIE is built together with the children that it owns, such as members and parameters. Any other node that
//! has it as its scope is built separately, and refers to it as its parent.

use crate::Result;
use crate::die::{DieBuilder, DieRef, Fixup};
use ecsel_ir::{
    DebugFlags as Flags, DebugNode, DiNode, DiNodeKind, Fragment, IntField, RefField, SubprogramFlags, TlsModel,
};
use ecsel_object::{RelocKind, Symbol, write_unsigned};
use gimli::constants::*;

/// The maximum length of a chain of typedefs and qualifiers. A longer chain is treated as a cycle.
const MAX_TYPEDEF_DEPTH: usize = 256;

fn get_parent(di_node: &DiNode) -> DieRef {
    di_node[RefField::Scope].get().map_or(DieRef::Unit, DieRef::Node)
}

/// The DWARF tag of `di_node`. An invalid tag is replaced, because zero would terminate the sibling list.
fn tag(di_node: &DiNode) -> DwTag {
    u16::try_from(di_node[IntField::Tag]).ok().filter(|&tag| tag != 0).map_or(DW_TAG_unspecified_type, DwTag)
}

pub(crate) fn variable_tag(variable: &DiNode) -> DwTag {
    if variable[IntField::Arg] == 0 { DW_TAG_variable } else { DW_TAG_formal_parameter }
}

impl DieBuilder<'_, '_> {
    /// Builds the DIE for `node`. A file, a compile unit or an unknown node gets no DIE; references to it resolve to
    /// the unit's DIE.
    pub fn build_node(&mut self, node: DebugNode) -> Result<()> {
        let di_node = &self.reader.read_node(node)?;
        self.begin_die(match di_node.kind {
            DiNodeKind::BasicType
            | DiNodeKind::DerivedType
            | DiNodeKind::CompositeType
            | DiNodeKind::ImportedEntity => tag(di_node),
            DiNodeKind::SubroutineType => DW_TAG_subroutine_type,
            DiNodeKind::OtherType => DW_TAG_unspecified_type,
            DiNodeKind::Subprogram => DW_TAG_subprogram,
            DiNodeKind::LexicalBlock | DiNodeKind::LexicalBlockFile => DW_TAG_lexical_block,
            DiNodeKind::LocalVariable => variable_tag(di_node),
            DiNodeKind::GlobalVariable => DW_TAG_variable,
            DiNodeKind::Namespace => DW_TAG_namespace,
            DiNodeKind::Module => DW_TAG_module,
            _ => return Ok(()),
        });
        self.define_node(node);
        match di_node.kind {
            DiNodeKind::CompositeType => return self.build_composite(di_node),
            DiNodeKind::SubroutineType => return self.build_subroutine_type(di_node),
            DiNodeKind::Subprogram => return self.build_subprogram(di_node),
            DiNodeKind::GlobalVariable => return self.build_global_variable(node, di_node),
            DiNodeKind::DerivedType => self.add_derived_attributes(di_node)?,
            DiNodeKind::LocalVariable => self.add_variable_attributes(di_node)?,
            _ => {
                self.add_string(DW_AT_name, di_node[RefField::Name])?;
                self.add_node_ref(DW_AT_import, di_node[RefField::Target]);
                self.add_source_line(di_node);
                self.add_flag(DW_AT_export_symbols, di_node[IntField::ExportsSymbols] != 0);
                if tag(di_node) == DW_TAG_base_type {
                    self.add_unsigned(DW_AT_encoding, di_node[IntField::Encoding]);
                    self.add_unsigned(DW_AT_byte_size, di_node[IntField::Size].div_ceil(8));
                }
            }
        }
        self.end_die(get_parent(di_node));
        Ok(())
    }

    fn add_source_line(&mut self, di_node: &DiNode) {
        if di_node[IntField::Line] != 0 && di_node[RefField::File].is_some() {
            self.add_file_ref(DW_AT_decl_file, di_node[RefField::File]);
            self.add_unsigned(DW_AT_decl_line, di_node[IntField::Line]);
        }
    }

    /// Adds the attributes that all declarations share: name, source line, alignment, artificial and accessibility.
    fn add_declaration_attributes(&mut self, di_node: &DiNode) -> Result<()> {
        let flags = di_node.flags();
        self.add_string(DW_AT_name, di_node[RefField::Name])?;
        self.add_source_line(di_node);
        self.add_nonzero(DW_AT_alignment, di_node[IntField::Align] / 8);
        self.add_flag(DW_AT_artificial, flags.contains(Flags::Artificial));
        let access = [DwAccess(0), DW_ACCESS_private, DW_ACCESS_protected, DW_ACCESS_public]
            [(flags & Flags::Public).bits() as usize];
        self.add_nonzero(DW_AT_accessibility, access.0.into());
        Ok(())
    }

    pub fn add_variable_attributes(&mut self, variable: &DiNode) -> Result<()> {
        self.add_node_ref(DW_AT_type, variable[RefField::Type]);
        self.add_declaration_attributes(variable)
    }

    /// Strips typedefs and qualifiers from `ty`, and also enumerations if `strip_enums` is set.
    pub fn strip_typedefs(&mut self, ty: DebugNode, strip_enums: bool) -> Result<DiNode> {
        let mut di_node = self.reader.read_node(ty)?;
        for _ in 0..MAX_TYPEDEF_DEPTH {
            match tag(&di_node) {
                DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_atomic_type => {}
                DW_TAG_enumeration_type if strip_enums => {}
                _ => break,
            }
            di_node = self.reader.read_node(di_node[RefField::Type])?;
        }
        Ok(di_node)
    }

    fn is_signed(&mut self, ty: DebugNode) -> Result<bool> {
        Ok(matches!(
            DwAte(self.strip_typedefs(ty, true)?[IntField::Encoding] as u8),
            DW_ATE_signed | DW_ATE_signed_char
        ))
    }

    /// Adds `attribute` if `value` is a constant. The source type `ty` determines its signedness.
    fn add_const_value(&mut self, attribute: DwAt, value: DebugNode, ty: DebugNode) -> Result<()> {
        match self.reader.read_constant(value)? {
            Some((constant_ty, bits)) if constant_ty.is_float() => self.add_block(
                attribute,
                DW_FORM_block,
                &bits.to_le_bytes()[..constant_ty.bytes().next_power_of_two() as usize],
            ),
            Some((constant_ty, bits)) if constant_ty.is_int() && self.is_signed(ty)? => {
                let unused = 128 - constant_ty.bits();
                self.add_constant(attribute, ((bits << unused) as i128 >> unused) as u128, true);
            }
            Some((_, bits)) => self.add_constant(attribute, bits, false),
            None => {}
        }
        Ok(())
    }

    fn add_derived_attributes(&mut self, di_node: &DiNode) -> Result<()> {
        let (flags, offset) = (di_node.flags(), di_node[IntField::Offset]);
        self.add_node_ref(
            if tag(di_node) == DW_TAG_friend { DW_AT_friend } else { DW_AT_type },
            di_node[RefField::Type],
        );
        self.add_declaration_attributes(di_node)?;
        match tag(di_node) {
            _ if flags.contains(Flags::StaticMember) => {
                self.add_flag(DW_AT_external, true);
                self.add_flag(DW_AT_declaration, true);
                self.add_const_value(DW_AT_const_value, di_node[RefField::Value], di_node[RefField::Type])?;
            }
            DW_TAG_inheritance if flags.contains(Flags::Virtual) => {
                // The offset of the virtual base is stored `offset` bytes before the address point of the object's
                // vtable.
                let mut expression = vec![DW_OP_dup.0, DW_OP_deref.0, DW_OP_constu.0];
                write_unsigned(&mut expression, offset);
                expression.extend([DW_OP_minus.0, DW_OP_deref.0, DW_OP_plus.0]);
                self.add_block(DW_AT_data_member_location, DW_FORM_exprloc, &expression);
                self.add_unsigned(DW_AT_virtuality, DW_VIRTUALITY_virtual.0);
            }
            DW_TAG_member if flags.contains(Flags::BitField) => {
                self.add_unsigned(DW_AT_bit_size, di_node[IntField::Size]);
                self.add_unsigned(DW_AT_data_bit_offset, offset);
            }
            DW_TAG_member | DW_TAG_inheritance => self.add_unsigned(DW_AT_data_member_location, offset / 8),
            DW_TAG_ptr_to_member_type => self.add_node_ref(DW_AT_containing_type, di_node[RefField::Value]),
            _ => {}
        }
        Ok(())
    }

    fn build_composite(&mut self, di_node: &DiNode) -> Result<()> {
        let (flags, tag) = (di_node.flags(), tag(di_node));
        self.add_declaration_attributes(di_node)?;
        self.add_node_ref(DW_AT_type, di_node[RefField::Type]);
        self.add_node_ref(DW_AT_containing_type, di_node[RefField::ContainingType]);
        self.add_flag(DW_AT_declaration, flags.contains(Flags::FwdDecl));
        self.add_flag(DW_AT_enum_class, flags.contains(Flags::EnumClass));
        self.add_flag(DW_AT_export_symbols, flags.contains(Flags::ExportSymbols));
        self.add_flag(DW_AT_GNU_vector, flags.contains(Flags::Vector));
        let has_size = match tag {
            DW_TAG_array_type => flags.contains(Flags::Vector),
            DW_TAG_enumeration_type => di_node[IntField::Size] != 0,
            _ => !flags.contains(Flags::FwdDecl),
        };
        if has_size {
            self.add_unsigned(DW_AT_byte_size, di_node[IntField::Size] / 8);
        }
        if flags.intersects(Flags::TypePassByValue | Flags::TypePassByReference) {
            let convention =
                if flags.contains(Flags::TypePassByValue) { DW_CC_pass_by_value } else { DW_CC_pass_by_reference };
            self.add_unsigned(DW_AT_calling_convention, convention.0);
        }
        let entry = self.end_die(get_parent(di_node));
        self.build_template_parameters(di_node, entry)?;
        for node in self.reader.read_list(di_node[RefField::Elements])? {
            let element = &self.reader.read_node(node)?;
            match element.kind {
                DiNodeKind::DerivedType if !element.flags().contains(Flags::StaticMember) => {
                    self.build_member(element, entry)?
                }
                DiNodeKind::CompositeType if self::tag(element) == DW_TAG_variant_part => {
                    self.build_variant_part(element, entry)?
                }
                DiNodeKind::Subrange => self.build_subrange(element, entry)?,
                DiNodeKind::Enumerator => {
                    self.begin_die(DW_TAG_enumerator);
                    self.add_string(DW_AT_name, element[RefField::Name])?;
                    let bits = u128::from(element[IntField::ValueHigh]) << 64 | u128::from(element[IntField::ValueLow]);
                    self.add_constant(DW_AT_const_value, bits, element[IntField::IsUnsigned] == 0);
                    self.end_die(entry);
                }
                // Methods and static members get separate DIEs, because their definitions refer to them.
                _ => self.retain_node(node),
            }
        }
        Ok(())
    }

    fn build_member(&mut self, member: &DiNode, parent: DieRef) -> Result<()> {
        self.begin_die(tag(member));
        self.add_derived_attributes(member).map(|()| _ = self.end_die(parent))
    }

    /// Builds the `DW_TAG_variant_part` of a Rust enum.
    fn build_variant_part(&mut self, part: &DiNode, parent: DieRef) -> Result<()> {
        let discriminator = self.reader.read_node(part[RefField::Discriminator])?;
        let has_discriminator = discriminator.kind == DiNodeKind::DerivedType;
        self.begin_die(DW_TAG_variant_part);
        if has_discriminator {
            self.add_die_ref(DW_AT_discr, DieRef::Local(self.chunk.dies.len() as u32 + 1));
        }
        let entry = self.end_die(parent);
        if has_discriminator {
            self.build_member(&discriminator, entry)?;
        }
        for node in self.reader.read_list(part[RefField::Elements])? {
            let member = self.reader.read_node(node)?;
            self.begin_die(DW_TAG_variant);
            self.add_const_value(DW_AT_discr_value, member[RefField::Value], discriminator[RefField::Type])?;
            let variant = self.end_die(entry);
            self.build_member(&member, variant)?;
        }
        Ok(())
    }

    fn build_subrange(&mut self, subrange: &DiNode, parent: DieRef) -> Result<()> {
        self.begin_die(DW_TAG_subrange_type);
        for (attribute, link) in [
            (DW_AT_lower_bound, RefField::LowerBound),
            (DW_AT_count, RefField::Count),
            (DW_AT_upper_bound, RefField::UpperBound),
        ] {
            match (self.reader.read_constant(subrange[link])?.map(|(_, bits)| bits as i64), link) {
                // Omit the defaults: a lower bound of zero, and an unknown count.
                (Some(0), RefField::LowerBound) | (Some(-1), RefField::Count) => {}
                (Some(bound), _) => self.add_constant(attribute, bound as u128, bound < 0),
                (None, _) => {
                    if let DiNodeKind::LocalVariable | DiNodeKind::GlobalVariable =
                        self.reader.read_node(subrange[link])?.kind
                    {
                        self.add_node_ref(attribute, subrange[link]);
                    }
                }
            }
        }
        self.end_die(parent);
        Ok(())
    }

    fn build_template_parameters(&mut self, di_node: &DiNode, parent: DieRef) -> Result<()> {
        for node in self.reader.read_list(di_node[RefField::TemplateParameters])? {
            let parameter = self.reader.read_node(node)?;
            let entry = self.build_template_parameter(&parameter, parent)?;
            if tag(&parameter) == DW_TAG_GNU_template_parameter_pack {
                for node in self.reader.read_list(parameter[RefField::Value])? {
                    let member = self.reader.read_node(node)?;
                    self.build_template_parameter(&member, entry)?;
                }
            }
        }
        Ok(())
    }

    fn build_template_parameter(&mut self, parameter: &DiNode, parent: DieRef) -> Result<DieRef> {
        let is_type = parameter.kind == DiNodeKind::TemplateTypeParameter;
        self.begin_die(if is_type { DW_TAG_template_type_parameter } else { tag(parameter) });
        self.add_string(DW_AT_name, parameter[RefField::Name])?;
        self.add_node_ref(DW_AT_type, parameter[RefField::Type]);
        self.add_flag(DW_AT_default_value, parameter[IntField::IsDefault] != 0 && self.cx.is_dwarf5);
        match tag(parameter) {
            DW_TAG_template_value_parameter => {
                self.add_const_value(DW_AT_const_value, parameter[RefField::Value], parameter[RefField::Type])?
            }
            DW_TAG_GNU_template_template_param => {
                self.add_string(DW_AT_GNU_template_name, parameter[RefField::Value])?
            }
            _ => {}
        }
        Ok(self.end_die(parent))
    }

    /// The result type followed by the parameter types.
    fn read_signature(&mut self, subprogram: &DiNode) -> Result<smallvec::SmallVec<[DebugNode; 8]>> {
        let types = self.reader.read_node(subprogram[RefField::Type])?[RefField::Elements];
        self.reader.read_list(types)
    }

    fn add_function_flags(&mut self, flags: Flags) {
        self.add_flag(DW_AT_reference, flags.contains(Flags::LValueReference));
        self.add_flag(DW_AT_rvalue_reference, flags.contains(Flags::RValueReference));
        self.add_flag(DW_AT_explicit, flags.contains(Flags::Explicit));
        self.add_flag(DW_AT_noreturn, flags.contains(Flags::NoReturn));
    }

    /// Builds a DIE for each parameter type. A trailing `NONE` denotes variadic arguments.
    fn build_parameters(&mut self, types: &[DebugNode], parent: DieRef) -> Result<()> {
        for (index, &ty) in types.iter().enumerate() {
            self.begin_die(if ty.is_some() { DW_TAG_formal_parameter } else { DW_TAG_unspecified_parameters });
            self.add_node_ref(DW_AT_type, ty);
            let is_this = index == 0 && self.reader.read_node(ty)?.flags().contains(Flags::Artificial);
            self.add_flag(DW_AT_artificial, is_this);
            self.end_die(parent);
        }
        Ok(())
    }

    fn build_subroutine_type(&mut self, di_node: &DiNode) -> Result<()> {
        let types = self.reader.read_list(di_node[RefField::Elements])?;
        let (&result, parameters) = types.split_first().unwrap_or((&DebugNode::NONE, &[]));
        self.add_node_ref(DW_AT_type, result);
        self.add_flag(DW_AT_prototyped, parameters != [DebugNode::NONE]);
        self.add_function_flags(di_node.flags());
        let entry = self.end_die(DieRef::Unit);
        self.build_parameters(parameters, entry)
    }

    /// Builds the DIE of a declaration, or the abstract instance of a definition.
    fn build_subprogram(&mut self, di_node: &DiNode) -> Result<()> {
        let parent = self.add_subprogram_attributes(di_node)?;
        if di_node.subprogram_flags().contains(SubprogramFlags::Definition) {
            self.add_unsigned(DW_AT_inline, DW_INL_inlined.0);
            let (entry, retained) = (self.end_die(parent), self.reader.read_list(di_node[RefField::Elements])?);
            retained.into_iter().for_each(|node| self.retain_node(node));
            return self.build_template_parameters(di_node, entry);
        }
        self.add_flag(DW_AT_declaration, true);
        let (entry, types) = (self.end_die(parent), self.read_signature(di_node)?);
        self.build_template_parameters(di_node, entry)?;
        self.build_parameters(types.get(1..).unwrap_or_default(), entry)
    }

    /// Adds the source-level attributes of a subprogram, and returns the parent for its DIE.
    pub fn add_subprogram_attributes(&mut self, di_node: &DiNode) -> Result<DieRef> {
        let (sp_flags, result) =
            (di_node.subprogram_flags(), self.read_signature(di_node)?.first().copied().unwrap_or_default());
        if let Some(node) = di_node[RefField::Declaration].get() {
            let declaration = self.reader.read_node(node)?;
            self.add_node_ref(DW_AT_specification, node);
            self.add_source_line(di_node);
            // One constructor declaration serves several symbols, and a declaration may have an `auto` result type.
            if declaration[RefField::LinkageName].is_none() {
                self.add_string(DW_AT_linkage_name, di_node[RefField::LinkageName])?;
            } else if let name = self.reader.read_string(di_node[RefField::LinkageName])?
                && name != self.reader.read_string(declaration[RefField::LinkageName])?
            {
                self.add_text(DW_AT_linkage_name, name);
            }
            if declaration[RefField::Type] != di_node[RefField::Type]
                && self.read_signature(&declaration)?.first() != Some(&result)
            {
                self.add_node_ref(DW_AT_type, result);
            }
            return Ok(DieRef::Unit);
        }
        self.add_string(DW_AT_linkage_name, di_node[RefField::LinkageName])?;
        self.add_declaration_attributes(di_node)?;
        self.add_node_ref(DW_AT_type, result);
        self.add_flag(DW_AT_prototyped, di_node.flags().contains(Flags::Prototyped));
        self.add_function_flags(di_node.flags());
        self.add_flag(DW_AT_external, !sp_flags.contains(SubprogramFlags::LocalToUnit));
        self.add_flag(DW_AT_main_subprogram, sp_flags.contains(SubprogramFlags::MainSubprogram));
        self.add_flag(DW_AT_deleted, sp_flags.contains(SubprogramFlags::Deleted));
        let virtuality = (sp_flags & (SubprogramFlags::Virtual | SubprogramFlags::PureVirtual)).bits();
        if virtuality != 0 {
            self.add_unsigned(DW_AT_virtuality, virtuality);
            let mut slot = vec![DW_OP_constu.0];
            write_unsigned(&mut slot, di_node[IntField::VirtualIndex]);
            self.add_block(DW_AT_vtable_elem_location, DW_FORM_exprloc, &slot);
            self.add_node_ref(DW_AT_containing_type, di_node[RefField::ContainingType]);
        }
        Ok(get_parent(di_node))
    }

    /// Builds the children of a definition's DIE that follow its parameters.
    pub fn build_subprogram_children(&mut self, di_node: &DiNode, entry: DieRef) -> Result<()> {
        if let [_, .., DebugNode::NONE] = self.read_signature(di_node)?[..] {
            self.build_parameters(&[DebugNode::NONE], entry)?;
        }
        self.build_template_parameters(di_node, entry)
    }

    fn build_global_variable(&mut self, node: DebugNode, di_node: &DiNode) -> Result<()> {
        let mut parent = get_parent(di_node);
        if let Some(declaration) = di_node[RefField::Declaration].get() {
            self.add_node_ref(DW_AT_specification, declaration);
            // The definition may complete the type.
            self.add_node_ref(DW_AT_type, di_node[RefField::Type]);
            parent = DieRef::Unit;
        } else {
            self.add_variable_attributes(di_node)?;
            self.add_flag(DW_AT_external, di_node[IntField::IsLocal] == 0);
        }
        self.add_flag(DW_AT_declaration, di_node[IntField::IsDefinition] == 0);
        self.add_string(DW_AT_linkage_name, di_node[RefField::LinkageName])?;
        self.add_global_location(node, di_node)?;
        let entry = self.end_die(parent);
        self.build_template_parameters(di_node, entry)
    }

    /// Adds the location of a global variable, which an optimiser may have folded to a constant or split into several
    /// globals.
    fn add_global_location(&mut self, node: DebugNode, di_node: &DiNode) -> Result<()> {
        const CONSTANT: u64 = DW_OP_constu.0 as u64;
        const OFFSET: u64 = DW_OP_plus_uconst.0 as u64;
        const VALUE: u64 = DW_OP_stack_value.0 as u64;
        let (cx, mut inputs) = (self.cx, Vec::new());
        for &(global, expression) in cx.globals.get(&node).into_iter().flatten() {
            let (operations, fragment) = self.reader.read_expression(expression)?;
            match (global.get(), &operations[..]) {
                (_, &[CONSTANT, bits, VALUE]) if fragment == Fragment::default() => {
                    let is_signed = self.is_signed(di_node[RefField::Type])?;
                    self.add_constant(
                        DW_AT_const_value,
                        if is_signed { bits as i64 as u128 } else { bits.into() },
                        is_signed,
                    );
                    return Ok(());
                }
                (Some(global), []) => inputs.push((fragment, global, 0)),
                (Some(global), &[OFFSET, offset]) => inputs.push((fragment, global, offset)),
                _ => {}
            }
        }
        inputs.sort_unstable();
        let (mut expression, mut fixups, mut covered) = (Vec::new(), Vec::new(), 0);
        let write_operation = |expression: &mut Vec<u8>, operation: DwOp, operand: u64| {
            expression.extend((operand != 0).then_some(operation.0));
            (operand != 0).then(|| write_unsigned(expression, operand));
        };
        for (Fragment { offset, size }, global, addend) in inputs {
            let (kind, before, after) = match (cx.module.globals[global].tls, cx.options.machine.debug_tls) {
                _ if offset < covered || (offset | size) % 8 != 0 => continue,
                (TlsModel::NotThreadLocal, _) => (RelocKind::Absolute(8), DW_OP_addr, None),
                (_, Some((ty, _))) => (RelocKind::Tls(ty), DW_OP_const8u, Some(DW_OP_GNU_push_tls_address.0)),
                (_, None) => continue,
            };
            write_operation(&mut expression, DW_OP_piece, ((offset - covered) / 8).into());
            expression.push(before.0);
            fixups.push((expression.len(), Fixup::Relocation(kind, Symbol::Global(global))));
            expression.extend([0; 8].into_iter().chain(after));
            write_operation(&mut expression, DW_OP_plus_uconst, addend);
            write_operation(&mut expression, DW_OP_piece, (size / 8).into());
            covered = if size == 0 { u32::MAX } else { offset.saturating_add(size) };
        }
        if !expression.is_empty() {
            self.add_block(DW_AT_location, DW_FORM_exprloc, &expression);
            let start = self.chunk.bytes.len() - expression.len();
            self.chunk.fixups.extend(fixups.into_iter().map(|(offset, fixup)| ((start + offset) as u32, fixup)));
        }
        Ok(())
    }
}
