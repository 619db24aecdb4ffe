//! Named metadata, and the metadata attachments of globals.

use super::metadata::{Attachment, MetadataSource, Node, NodeRef};
use super::{Result, globals};
use ecsel_ir::*;

/// The hot percentile of execution counts, in parts per million, as in LLVM's `ProfileSummaryInfo`.
const HOT_CUTOFF: u64 = 990_000;

/// The module-level metadata nodes that the compiler uses.
#[derive(Default)]
pub(crate) struct NamedMetadata {
    flags: Vec<NodeRef>,
    compile_units: Vec<NodeRef>,
    string_lists: Vec<(StringList, NodeRef)>,
    /// The attachments of variables, each with the index of its global.
    pub attachments: Vec<(usize, Attachment, NodeRef)>,
}

/// The decoded form of [`NamedMetadata`]. It is separate from the module while a reader borrows that.
#[derive(Default)]
pub(crate) struct ModuleMetadata {
    flags: Vec<(Box<str>, ModuleFlag)>,
    compile_units: Vec<DebugNode>,
    debug_globals: Vec<(Global, DebugNode)>,
    string_lists: Vec<(StringList, Box<[u8]>)>,
    profile_thresholds: Option<ProfileThresholds>,
}

impl ModuleMetadata {
    pub fn move_into(self, module: &mut Module) {
        module.flags = self.flags;
        module.compile_units = self.compile_units;
        module.debug_globals = self.debug_globals;
        module.string_lists = self.string_lists;
        module.profile_thresholds = self.profile_thresholds;
    }
}

impl NamedMetadata {
    /// Adds `node` to the list `name`, or rejects that list.
    pub fn add_member(&mut self, name: &[u8], node: NodeRef) -> Result<()> {
        match (name, StringList::ALL.iter().find(|list| list.name().as_bytes() == name)) {
            (b"llvm.module.flags", _) => self.flags.push(node),
            (b"llvm.dbg.cu", _) => self.compile_units.push(node),
            (_, Some(&list)) => self.string_lists.push((list, node)),
            (_, None) => check_named_metadata(name)?,
        }
        Ok(())
    }

    pub fn decode(&self, module: &Module, nodes: &mut dyn MetadataSource) -> Result<ModuleMetadata> {
        let mut metadata = ModuleMetadata::default();
        for &flag in &self.flags {
            let [_, key, value_node] = nodes.get_members(Some(flag))?[..] else {
                return Err(Fault::invalid("a module flag does not have three members"));
            };
            let key: Box<str> = String::from_utf8_lossy(&nodes.get_string(key)?).into();
            let value = match nodes.get(value_node)? {
                Node::Int(bits) => Some(ModuleFlag::Int(bits)),
                Node::String(text) => Some(ModuleFlag::String(String::from_utf8_lossy(&text).into())),
                _ => None,
            };
            check_module_flag(&key, value.as_ref())?;
            if &*key == "ProfileSummary" {
                metadata.profile_thresholds = read_profile_summary(nodes, value_node)?;
            }
            metadata.flags.extend(value.map(|value| (key, value)));
        }
        for &unit in &self.compile_units {
            let di_node = nodes.read_di_node(unit)?;
            if di_node[IntField::EmissionKind] != 0 {
                reject_embedded_source(nodes, di_node[RefField::File])?;
                metadata.compile_units.push(nodes.debug_node(Some(unit)));
            }
        }
        if !metadata.compile_units.is_empty() {
            check_dwarf_version(&metadata.flags)?;
        }
        for &(list, node) in &self.string_lists {
            let first = nodes.get_members(Some(node))?.first().copied().flatten();
            metadata.string_lists.push((list, nodes.get_string(first)?.into()));
        }
        for &(index, kind, node) in self.attachments.iter().filter(|(index, ..)| *index < module.globals.len()) {
            let global = Global::new(index);
            match kind {
                Attachment::Debug => metadata.debug_globals.push((global, nodes.debug_node(Some(node)))),
                _ => attach_to_section(module, nodes, global, kind, node)
                    .map_err(|fault| globals::add_global_name(fault, module.name(global)))?,
            }
        }
        Ok(metadata)
    }
}

/// Rejects a compile unit's `file` if it has a `source` field. A front end that embeds any source embeds that file's.
fn reject_embedded_source(nodes: &mut dyn MetadataSource, file: DebugNode) -> Result<()> {
    if file.is_some() {
        let file = nodes.resolve_handle(file);
        let file = nodes.read_di_node(file)?;
        if file.kind == DiNodeKind::File && file[RefField::Value].is_some() {
            return Err(Fault::unsupported("the field `source` of a DIFile"));
        }
    }
    Ok(())
}

/// Reads the key-value pairs of `"ProfileSummary"`. A malformed summary is ignored, because it is only a hint.
fn read_profile_summary(nodes: &mut dyn MetadataSource, summary: Option<NodeRef>) -> Result<Option<ProfileThresholds>> {
    let (mut min_hot_count, mut is_complete) = (None, true);
    for pair in nodes.get_members(summary)? {
        let [key, value] = nodes.get_members(pair)?[..] else { continue };
        match &*nodes.get_string(key)? {
            b"ProfileFormat" => is_complete &= *nodes.get_string(value)? != *b"SampleProfile",
            b"IsPartialProfile" => is_complete &= nodes.get_int(value)? == Some(0),
            b"DetailedSummary" => {
                for entry in nodes.get_members(value)? {
                    let [cutoff, min_count, _] = nodes.get_members(entry)?[..] else { continue };
                    if min_hot_count.is_none() && nodes.get_int(cutoff)? >= Some(HOT_CUTOFF) {
                        min_hot_count = nodes.get_int(min_count)?;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(min_hot_count.map(|count| ProfileThresholds { min_hot_count: count.max(1), is_complete }))
}

/// Records what an attachment of `global` requests of its section.
pub(super) fn attach_to_section(
    module: &Module,
    nodes: &mut dyn MetadataSource,
    global: Global,
    kind: Attachment,
    node: NodeRef,
) -> Result<()> {
    match (kind, &nodes.get_members(Some(node))?[..], module.profile_thresholds) {
        (Attachment::Associated, &[Some(target)], _) => {
            module.lock_section_attachments().entry(global).or_default().associated = nodes.get_global(target)?;
        }
        (Attachment::SectionPrefix, &[_, prefix], _) => {
            module.lock_section_attachments().entry(global).or_default().prefix =
                Some(nodes.get_string(prefix)?.into());
        }
        (Attachment::Profile, &[_, entry_count, ..], Some(thresholds)) => match nodes.get_int(entry_count)? {
            Some(0) if thresholds.is_complete => set_default_section_prefix(module, global, b"unlikely"),
            // `u64::MAX` denotes an unknown count.
            Some(count) if count != u64::MAX && count >= thresholds.min_hot_count => {
                set_default_section_prefix(module, global, b"hot")
            }
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

pub(super) fn set_default_section_prefix(module: &Module, function: Global, prefix: &[u8]) {
    module.lock_section_attachments().entry(function).or_default().prefix.get_or_insert_with(|| prefix.into());
}
