//! The DIEs with code ranges: the compile unit, and each function with its scopes and variables.

use crate::die::{Chunk, DieBuilder, DieRef};
use crate::scopes::{Function, ROOT, Scope};
use crate::{Context, DwarfSection, Result};
use ahash::RandomState;
use ecsel_ir::{DebugNode, DiNode, DiNodeKind, IntField, RefField};
use ecsel_object::{InlineSite, LocalVariable};
use ecsel_tables::{BitSet, Map};
use gimli::constants::*;
use std::collections::HashSet;

/// Builds the DIE of the compile unit. `roots` are its retained nodes.
pub(crate) fn build_unit_die<'a>(
    cx: &Context<'a>,
    unit: &DiNode,
    functions: &[Function],
    roots: Vec<DebugNode>,
) -> Result<Chunk<'a>> {
    let mut out = DieBuilder::new(cx);
    out.begin_die(DW_TAG_compile_unit);
    let (mut producer, options) =
        (out.reader.read_string(unit[RefField::Producer])?, out.reader.read_string(unit[RefField::CommandLine])?);
    if !options.is_empty() {
        producer = [&*producer, &*options].join(&b' ').into();
    }
    out.add_text(DW_AT_producer, producer);
    out.add_unsigned(DW_AT_language, unit[IntField::Language] as u16);
    let file = out.reader.read_node(unit[RefField::File])?;
    out.add_string(DW_AT_name, file[RefField::Name])?;
    out.add_string(DW_AT_comp_dir, file[RefField::Directory])?;
    out.add_section_offset(DW_AT_stmt_list, DwarfSection::Lines, 0);
    if !functions.is_empty() {
        out.add_unit_ranges(functions.iter().map(|function| (function.unit.global, function.info.len)));
    }
    out.end_die(DieRef::Unit);
    roots.into_iter().for_each(|root| out.retain_node(root));
    Ok(out.chunk)
}

struct Variable<'f> {
    scope: Scope,
    node: DebugNode,
    di_node: DiNode,
    /// The variable's locations; `None` if it was optimised out.
    local: Option<&'f LocalVariable>,
}

/// Per-task scratch buffers for building function DIEs.
#[derive(Default)]
pub(crate) struct Scratch<'f> {
    variables: Vec<Variable<'f>>,
    order: Vec<(Scope, u32, u32)>,
    seen: HashSet<(DebugNode, InlineSite), RandomState>,
    /// The lexical blocks that contain a variable, directly or in a nested block.
    needed: BitSet<Scope>,
    /// The DIE of each scope, or of its nearest enclosing scope that has one.
    dies: Map<Scope, DieRef>,
}

impl<'a> DieBuilder<'_, 'a> {
    pub fn build_function<'f>(&mut self, function: &'f Function, scratch: &mut Scratch<'f>) -> Result<()> {
        let subprogram = self.reader.read_node(function.info.subprogram)?;
        // If the subprogram is also inlined, its nodes get abstract instances, and these DIEs add only code ranges and
        // locations.
        let has_no_abstract_instance = !self.cx.inlined.contains(&function.info.subprogram);
        self.find_variables(function, &subprogram, scratch)?;
        let (global, info, mut variables) = (function.unit.global, function.info, scratch.order.iter().peekable());
        scratch.dies.clear();
        for (scope, data) in function.scopes.iter() {
            let mut parent = data.parent.get().map_or(DieRef::Unit, |parent| scratch.dies[parent]);
            if !data.is_subprogram && !scratch.needed.contains(scope) {
                scratch.dies.push(parent);
                continue;
            }
            let is_primary = has_no_abstract_instance && data.inlined_at.is_none();
            self.begin_die(match (scope, data.is_subprogram) {
                (ROOT, _) => DW_TAG_subprogram,
                (_, true) => DW_TAG_inlined_subroutine,
                (_, false) => DW_TAG_lexical_block,
            });
            if is_primary {
                self.define_node(data.node)
            } else {
                self.add_node_ref(DW_AT_abstract_origin, data.node)
            }
            self.add_code_ranges(global, &function.ranges[scope]);
            if scope == ROOT {
                self.add_block(DW_AT_frame_base, DW_FORM_exprloc, &[DW_OP_call_frame_cfa.0]);
                if is_primary {
                    parent = self.add_subprogram_attributes(&subprogram)?;
                }
            } else if data.is_subprogram {
                self.add_file_ref(DW_AT_call_file, data.call_file);
                self.add_unsigned(DW_AT_call_line, info.sites[data.inlined_at].line);
                self.add_unsigned(DW_AT_call_column, info.sites[data.inlined_at].column);
            }
            let entry = self.end_die(parent);
            scratch.dies.push(entry);

            while let Some(&(.., index)) = variables.next_if(|variable| variable.0 == scope) {
                let Variable { node, di_node, local, .. } = &scratch.variables[index as usize];
                self.begin_die(crate::declarations::variable_tag(di_node));
                if is_primary {
                    self.define_node(*node);
                    self.add_variable_attributes(di_node)?;
                } else {
                    self.add_node_ref(DW_AT_abstract_origin, *node);
                }
                let location_entries = local.map_or(&[][..], |local| {
                    &info.location_entries[local.location_entries.start as usize..local.location_entries.end as usize]
                });
                let has_pieces = location_entries.iter().any(|location| location.covered != 0);
                let size =
                    if has_pieces { self.strip_typedefs(di_node[RefField::Type], false)?[IntField::Size] } else { 0 };
                self.add_location(global, info, location_entries, size);
                self.end_die(entry);
            }
            if scope == ROOT && is_primary {
                self.build_subprogram_children(&subprogram, entry)?;
            }
        }
        Ok(())
    }

    /// Collects the variables whose scopes have code, in DIE order. Optimised-out variables are included, so that they
    /// shadow outer variables of the same name.
    fn find_variables<'f>(
        &mut self,
        function: &'f Function,
        subprogram: &DiNode,
        scratch: &mut Scratch<'f>,
    ) -> Result<()> {
        let Scratch { variables, order, seen, needed, .. } = scratch;
        variables.clear();
        seen.clear();
        seen.shrink_to(64);
        let mut add = |builder: &mut Self, node, site, local| {
            let di_node = builder.reader.read_node(node)?;
            match (di_node.kind, function.scope_of(di_node[RefField::Scope], site)) {
                (DiNodeKind::LocalVariable, Some(scope)) => variables.push(Variable { scope, node, di_node, local }),
                (DiNodeKind::LocalVariable | DiNodeKind::Other, _) => {}
                // A local type or an imported entity.
                _ => builder.retain_node(node),
            }
            Ok::<_, ecsel_ir::Fault>(())
        };
        for local in &function.info.locals {
            add(self, local.node, local.inlined_at, Some(local))?;
        }
        for (scope, data) in function.scopes.iter().filter(|(_, data)| data.is_subprogram) {
            let retained = if scope == ROOT {
                subprogram[RefField::Elements]
            } else {
                self.reader.read_node(data.node)?[RefField::Elements]
            };
            for node in self.reader.read_list(retained)? {
                if seen.is_empty() {
                    seen.extend(function.info.locals.iter().map(|local| (local.node, local.inlined_at)));
                }
                if seen.insert((node, data.inlined_at)) {
                    add(self, node, data.inlined_at, None)?;
                }
            }
        }

        needed.reset(function.scopes.len());
        for mut scope in variables.iter().map(|variable| variable.scope) {
            while !function.scopes[scope].is_subprogram && needed.insert(scope) {
                scope = function.scopes[scope].parent;
            }
        }
        // Parameters come first.
        let position = |variable: &Variable| (variable.di_node[IntField::Arg] as u32).wrapping_sub(1);
        order.clear();
        order.extend(variables.iter().zip(0..).map(|(variable, index)| (variable.scope, position(variable), index)));
        order.sort_unstable();
        Ok(())
    }
}
