//! The `MODULE_BLOCK`: its global records, and the dispatch to its nested blocks.

use super::codes::module;
use super::stream::{BlockExtent, BlockReader, Entry, Record, malformed};
use super::{Index, block, constants, metadata, obsolete_format_error, tables, unknown_value_error};
use crate::Definition;
use crate::build::module_metadata::NamedMetadata;
use crate::build::{ConstantPool, Result, Typed, alignment, globals, types};
use ecsel_ir::*;

/// The bit of `sanitize_memtag` in a variable's sanitizer field.
const SANITIZE_MEMTAG: u64 = 1 << 2;

struct Reader<'a> {
    module: Module,
    index: &'a mut Index,
    /// The length of the string table, which is at the start of the module's names.
    strings: usize,
    sections: Vec<Name>,
    /// The value id of each global's initializer, personality, aliasee or resolver. These are forward references.
    operands: Vec<(Global, u64)>,
    defined: Vec<Global>,
}

pub(super) fn read(
    bytes: &[u8],
    extent: BlockExtent,
    strings: Option<&[u8]>,
    index: &mut Index,
) -> Result<(Module, Vec<Definition>)> {
    let mut module = Module::default();
    module.names.bytes.reserve(strings.map_or(0, <[u8]>::len) + 1024);
    module.names.bytes.extend_from_slice(strings.unwrap_or_default());
    let strings = module.names.bytes.len();
    let mut module_reader =
        Reader { module, index, strings, sections: Vec::new(), operands: Vec::new(), defined: Vec::new() };
    let (mut reader, record) = (BlockReader::with_abbreviations(bytes, extent, &[]), &mut Record::default());
    let (mut groups, mut named) = (Vec::new(), NamedMetadata::default());
    loop {
        let extent = match reader.next(record)? {
            Entry::End => break,
            Entry::Block(extent) => extent,
            Entry::Record(code) => {
                module_reader.read_record(code, record)?;
                continue;
            }
        };
        let (module, index) = (&mut module_reader.module, &mut *module_reader.index);
        let mut inner = BlockReader::new(bytes, extent, &index.block_info);
        match extent.id {
            block::FUNCTION => index.bodies.push(extent),
            block::INFO => index.block_info.read(bytes, extent, record)?,
            block::TYPES if index.types.is_empty() => index.types = tables::read_types(inner, record, &module.types)?,
            block::ATTRIBUTE_GROUPS => groups = tables::read_groups(inner, record, &index.types, &module.types)?,
            block::ATTRIBUTE_LISTS if index.attribute_list_count == 0 => {
                let lists = tables::read_lists(inner, record, &groups)?;
                index.attribute_list_count = lists.len();
                module.set_attribute_lists(lists);
            }
            block::CONSTANTS => {
                let mut pool = std::mem::take(&mut module.constants);
                let values = constants::Values { outer_values: &[], local_values: &mut index.values };
                let scratch = &mut constants::Scratch::default();
                constants::read(
                    inner,
                    record,
                    &index.types,
                    values,
                    ConstantPool::of_module(module, &mut pool),
                    scratch,
                )?;
                module.constants = pool;
            }
            block::METADATA => {
                index.metadata.read(bytes, extent, &index.block_info, record, &index.rejected_kinds, &mut named)?
            }
            block::METADATA_KINDS => index.rejected_kinds.read(inner, record)?,
            block::BUNDLE_TAGS => {
                while inner.next_record(record)?.is_some() {
                    index.bundle_tags.push(record.text());
                }
            }
            _ => {}
        }
    }
    let Reader { mut module, index, operands, defined, .. } = module_reader;
    for (global, number) in operands {
        let operand = *index.values.get(number as usize).ok_or_else(malformed)?;
        globals::set_operand(&mut module.globals[global], operand)
            .map_err(|fault| globals::add_global_name(fault, module.name(global)))?;
    }
    if defined.len() != index.bodies.len() {
        return Err(malformed());
    }

    let metadata =
        named.decode(&module, &mut metadata::Reader::new(bytes, index, &module, usize::MAX, Record::default()))?;
    metadata.move_into(&mut module);
    let definitions =
        defined.iter().zip(&index.bodies).map(|(&function, body)| Definition { function, bytes: body.start..body.end });
    Ok((module, definitions.collect()))
}

/// The variant of a keyword enum with the discriminant `number`.
fn decode_enum<T: Copy>(all: &[T], description: &str, number: u64) -> Result<T> {
    all.get(number as usize).copied().ok_or_else(|| unknown_value_error(description, number))
}

/// Decodes an alignment that is stored as its logarithm plus one, or as zero if it is unspecified.
#[inline(always)]
pub(super) fn optional_alignment(field: u64) -> Result<Option<Align>> {
    field.checked_sub(1).map(alignment).transpose()
}

impl Reader<'_> {
    fn read_record(&mut self, code: u32, record: &Record) -> Result<()> {
        match code {
            module::VERSION if record.get(0) < 2 => {
                return Err(obsolete_format_error("a module without a string table"));
            }
            module::VERSION if record.get(0) > 2 => return Err(unknown_value_error("module version", record.get(0))),
            module::TRIPLE => self.module.triple = String::from_utf8_lossy(&record.text()).into(),
            module::DATALAYOUT => {
                let layout = types::data_layout(&record.text())
                    .map_err(|fault| crate::identify::add_target_triple(fault, self.module.triple.as_bytes()))?;
                if layout != self.module.types.data_layout {
                    self.module.types.set_data_layout(layout);
                }
            }
            module::ASM => self.module.assembly.extend(record.text()),
            module::SECTIONNAME => self.sections.push(self.module.names.add(&record.text())),
            module::GLOBALVAR | module::FUNCTION | module::ALIAS | module::IFUNC => {
                let name = self.read_name(record)?;
                let global = self
                    .read_global(code, name, record)
                    .map_err(|fault| globals::add_global_name(fault, self.module.names.get(name)))?;
                self.index.values.push(Typed::global(self.module.globals.push(global)));
            }
            module::COMDAT => {
                let comdat = (
                    self.read_name(record)?,
                    decode_enum(Selection::ALL, "comdat kind", record.get(2).wrapping_sub(1))?,
                );
                self.module.comdats.push(comdat);
            }
            module::SOURCE_FILENAME => self.module.source_filename = record.text(),
            // These records do not affect code generation. 19 is the CPU of the module assembly, and 20 holds the
            // GUIDs.
            module::VERSION
            | module::GCNAME
            | module::VSTOFFSET
            | module::HASH
            | module::ASM_PROPERTY
            | module::GUIDLIST => {}
            _ => return Err(unknown_value_error("module record", code)),
        }
        Ok(())
    }

    fn read_name(&mut self, record: &Record) -> Result<Name> {
        let (start, len) = (record.get(0), record.get(1));
        if start.saturating_add(len) > self.strings.min(u32::MAX as usize) as u64 {
            return Err(malformed());
        }
        Ok(self.module.names.spans.push((start as u32, len as u32)))
    }

    fn read_global(&mut self, code: u32, name: Name, record: &Record) -> Result<GlobalData> {
        let id = Global::new(self.module.globals.len());
        let mut fields = [0; 20];
        fields.iter_mut().zip(record.fields().iter().skip(2)).for_each(|(slot, &field)| *slot = field);
        let reject_if_set =
            |present: u64, description: &str| if present == 0 { Ok(()) } else { Err(Fault::unsupported(description)) };
        let mut common = CommonFields::default();
        let (kind, operand) = match code {
            module::GLOBALVAR => {
                let [
                    _,
                    flags,
                    initializer,
                    linkage,
                    align,
                    section,
                    visibility,
                    tls,
                    unnamed_addr,
                    external,
                    _,
                    comdat,
                    attributes,
                    dso_local,
                    _,
                    partition_length,
                    sanitizers,
                    code_model,
                    ..,
                ] = fields;
                common = CommonFields {
                    linkage,
                    align,
                    section,
                    visibility,
                    tls,
                    unnamed_addr,
                    comdat,
                    dso_local,
                    address_space: flags >> 2,
                };
                if attributes != 0 {
                    return Err(globals::variable_attributes_error());
                }
                reject_if_set(partition_length, "a global with `partition`")?;
                reject_if_set(sanitizers & SANITIZE_MEMTAG, "a global with `sanitize_memtag`")?;
                reject_if_set(if code_model == 2 { 0 } else { code_model }, "a variable with a code model of its own")?;
                (
                    GlobalKind::Variable { constant: flags & 1 != 0 && external == 0, initializer: Value::NONE },
                    initializer.checked_sub(1),
                )
            }
            module::FUNCTION => {
                let [
                    _,
                    conv,
                    is_declaration,
                    linkage,
                    attributes,
                    align,
                    section,
                    visibility,
                    gc,
                    unnamed_addr,
                    prologue,
                    _,
                    comdat,
                    prefix,
                    personality,
                    dso_local,
                    address_space,
                    ..,
                ] = fields;
                common = CommonFields {
                    linkage,
                    align,
                    section,
                    visibility,
                    tls: 0,
                    unnamed_addr,
                    comdat,
                    dso_local,
                    address_space,
                };
                // `prefalign` is treated as a required alignment.
                common.align = align.max(fields[19]);
                reject_if_set(fields[18], "a global with `partition`")?;
                reject_if_set(gc, "a garbage collector (gc)")?;
                reject_if_set(prologue, "prologue data")?;
                reject_if_set(prefix, "prefix data")?;
                let (defined, attributes) = (is_declaration == 0, self.index.attributes(attributes)?);
                self.defined.extend(defined.then_some(id));
                (
                    GlobalKind::Function {
                        defined,
                        conv: CallConv(conv as u16 & 0x3ff),
                        attributes,
                        personality: Value::NONE,
                    },
                    personality.checked_sub(1),
                )
            }
            module::ALIAS => {
                let [_, address_space, aliasee, linkage, visibility, _, tls, unnamed_addr, dso_local, ..] = fields;
                common = CommonFields { linkage, visibility, tls, unnamed_addr, dso_local, address_space, ..common };
                (GlobalKind::Alias { aliasee: Value::NONE }, Some(aliasee))
            }
            _ => {
                let [_, address_space, resolver, linkage, visibility, dso_local, ..] = fields;
                common = CommonFields { linkage, visibility, dso_local, address_space, ..common };
                (GlobalKind::IFunc { resolver: Value::NONE }, Some(resolver))
            }
        };
        if common.address_space != 0 {
            return Err(globals::address_space_error());
        }
        self.operands.extend(operand.map(|operand| (id, operand)));
        let section = match common.section.checked_sub(1) {
            Some(number) => *self.sections.get(number as usize).ok_or_else(malformed)?,
            None => Name::NONE,
        };
        if common.comdat > self.module.comdats.len() as u64 {
            return Err(malformed());
        }
        Ok(GlobalData {
            linkage: decode_linkage(common.linkage)?,
            visibility: decode_enum(Visibility::ALL, "visibility", common.visibility)?,
            dso_local: common.dso_local != 0,
            unnamed_addr: decode_enum(UnnamedAddr::ALL, "unnamed_addr", common.unnamed_addr)?,
            tls: decode_enum(TlsModel::ALL, "thread-local model", common.tls)?,
            align: optional_alignment(common.align)?,
            section,
            comdat: common.comdat.checked_sub(1).map_or(Comdat::NONE, |number| Comdat::new(number as usize)),
            ..GlobalData::new(name, kind, self.index.get_type(fields[0])?)
        })
    }
}

/// The fields that are common to the records of the four kinds of global, at different positions in each.
#[derive(Default)]
struct CommonFields {
    linkage: u64,
    align: u64,
    section: u64,
    visibility: u64,
    tls: u64,
    unnamed_addr: u64,
    comdat: u64,
    dso_local: u64,
    address_space: u64,
}

fn decode_linkage(number: u64) -> Result<Linkage> {
    Ok(match number {
        0 => Linkage::External,
        2 => Linkage::Appending,
        3 => Linkage::Internal,
        7 => Linkage::ExternWeak,
        8 => Linkage::Common,
        9 => Linkage::Private,
        12 => Linkage::AvailableExternally,
        16 => Linkage::Weak,
        17 => Linkage::WeakOdr,
        18 => Linkage::LinkOnce,
        19 => Linkage::LinkOnceOdr,
        _ => return Err(unknown_value_error("linkage", number)),
    })
}
