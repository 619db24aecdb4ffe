//! Assigns each input section its output section and offset.

use super::symbols::{SymbolSection, Symbols};
use super::{Atom, Object, OutputSection, SectionId, SymbolId, UnitStart};
use crate::batch::{InputKind, Unit};
use crate::section::{Section, SectionClass, SectionRequests};
use crate::unwind::EhFrameWriter;
use crate::{Error, NamedSection, Options, Reloc, RelocKind, SectionKind, Symbol, abi};
use ahash::RandomState;
use ecsel_ir::{Align, Comdat, Fault, Global, Module, Selection};
use ecsel_tables::Map;
use std::collections::{HashMap, HashSet};

/// The CIEs and pointer slots that units reference and share: each symbol with its bytes and relocations.
pub(super) struct SyntheticSymbols(Vec<(Symbol, Vec<u8>, Vec<Reloc>)>);

impl SyntheticSymbols {
    pub fn for_units(options: &Options, units: &[Unit]) -> Self {
        let (mut synthetic_symbols, mut seen) = (Vec::new(), HashSet::<_, RandomState>::default());
        let mut requested = Vec::new();
        for unit in units {
            for input in
                unit.inputs().iter().filter(|input| matches!(input.kind, InputKind::Frame | InputKind::ExceptionTable))
            {
                requested.extend(unit.relocs(input).iter().map(|reloc| reloc.symbol));
            }
            while let Some(symbol) = requested.pop() {
                let (mut bytes, mut relocs) = (Vec::new(), Vec::new());
                match symbol {
                    Symbol::Cie(personality) if seen.insert(symbol) => {
                        EhFrameWriter::new(&options.machine.frame_rules, &mut bytes, &mut relocs)
                            .write_cie(personality);
                        requested.extend(relocs.iter().map(|reloc| reloc.symbol));
                    }
                    Symbol::PointerTo(global) if seen.insert(symbol) => {
                        bytes.resize(8, 0);
                        relocs.push(Reloc {
                            offset: 0,
                            kind: RelocKind::Absolute(8),
                            symbol: Symbol::Global(global),
                            addend: 0,
                        });
                    }
                    _ => continue,
                }
                synthetic_symbols.push((symbol, bytes, relocs));
            }
        }
        Self(synthetic_symbols)
    }
}

fn named_section_key(name: &[u8], kind: SectionKind) -> Section<'_> {
    Section { name: name.into(), owner: Global::NONE, kind, comdat: Comdat::NONE, linked_to: Global::NONE }
}

impl<'a> Object<'a> {
    pub(super) fn compute_layout(
        module: &'a Module,
        options: &'a Options,
        units: &'a [Unit<'a>],
        synthetic_symbols: &'a SyntheticSymbols,
    ) -> Result<Self, Error> {
        let mut object = Object {
            module,
            options,
            units,
            starts: Vec::with_capacity(units.len()),
            unit_of: Map::default(),
            atoms: Vec::with_capacity(
                units.iter().map(|unit| unit.inputs().len()).sum::<usize>() + synthetic_symbols.0.len(),
            ),
            sections: Map::default(),
            shared_sections: HashMap::default(),
            groups: Map::default(),
            symbols: Symbols::empty(module),
            definitions: Vec::with_capacity(units.len()),
            named_groups: Vec::new(),
            synthetic_symbols: HashMap::default(),
            address_significance: SectionId::NONE,
        };
        object.unit_of.reset(module.globals.len(), u32::MAX);
        object.groups.reset(module.comdats.len(), SectionId::NONE);
        object.get_or_add_section(Section::shared(SectionClass::Text));
        let mut frames = SectionId::NONE;
        for (symbol, bytes, relocs) in &synthetic_symbols.0 {
            let section = if let Symbol::Cie(_) = symbol {
                let ty = options.machine.frame_rules.section_type;
                frames = object
                    .get_or_add_section(named_section_key(b".eh_frame", SectionKind { ty, ..SectionKind::READ_ONLY }));
                frames
            } else {
                object.get_or_add_section(Section::shared(SectionClass::Relocated))
            };
            object.synthetic_symbols.insert(*symbol, object.atoms.len() as u32);
            let offset = object.allocate(section, Align(3), bytes.len() as u64);
            object.atoms.push(Atom { section, unit: 0, offset, bytes, relocs, linker_relocs: 0 });
        }
        object.lay_out_units(frames)?;
        if object.find_section(b".note.GNU-stack").is_none() {
            object.get_or_add_section(named_section_key(b".note.GNU-stack", SectionKind::NOT_LOADED));
        }
        // Its size depends on the symbol indices, so it must be the last section with contents.
        if options.address_significance {
            object.address_significance =
                object.get_or_add_section(named_section_key(b".llvm_addrsig", SectionKind::ADDRESS_SIGNIFICANCE));
        }
        Ok(object)
    }

    fn lay_out_units(&mut self, frames: SectionId) -> Result<(), Error> {
        let (module, options) = (self.module, self.options);
        let requests = SectionRequests::new(module, self.units);
        let mut constants = HashMap::<&[u8], (SectionId, u64), RandomState>::default();
        let (mut name, mut contents) = (0, 0);
        for (position, &unit) in self.units.iter().enumerate() {
            let (global, position) = (unit.global, position as u32);
            let to_error = |fault| Error::new(module, global, fault);
            self.starts.push(UnitStart { atom: self.atoms.len() as u32, name });
            name += unit.names().count() as u32;
            if let Some(global) = global.get() {
                self.unit_of[global] = position;
                if let Some(comdat) = module.globals[global].comdat.get()
                    && let (_, other @ (Selection::ExactMatch | Selection::Largest | Selection::SameSize)) =
                        module.comdats[comdat]
                {
                    return Err(to_error(Fault::unsupported(format_args!(
                        "a comdat of kind `{}` in ELF",
                        other.name()
                    ))));
                }
            }
            for input in unit.inputs() {
                let (bytes, relocs) = (unit.bytes(input), unit.relocs(input));
                let atom =
                    |section, offset, bytes| Atom { section, unit: position, offset, bytes, relocs, linker_relocs: 0 };
                let associated_with = |global, class| Section::associated_with(module, options, global, class);
                let section = match input.kind {
                    InputKind::Body(class) => {
                        self.get_or_add_section(Section::of(module, options, global, class, &requests))
                    }
                    InputKind::Frame => frames,
                    InputKind::JumpTables => self.get_or_add_section(associated_with(global, SectionClass::ReadOnly)),
                    InputKind::ExceptionTable => {
                        self.get_or_add_section(associated_with(global, SectionClass::ExceptionTable))
                    }
                    InputKind::TableEntry(class, key) => self.get_or_add_section(associated_with(key, class)),
                    InputKind::Fragment(index) => self.get_or_add_named_section(unit.section(index)),
                    InputKind::Constant => {
                        if let Some(&(section, offset)) = constants.get(bytes) {
                            self.atoms.push(Atom { relocs: &[], ..atom(section, offset, &[]) });
                            continue;
                        }
                        self.get_or_add_section(named_section_key(b".rodata.pool", SectionKind::READ_ONLY))
                    }
                    InputKind::Common => {
                        self.definitions.push((global, SymbolSection::Common, input.align.bytes(), input.size.max(1)));
                        continue;
                    }
                };
                let is_empty = || relocs.is_empty() && bytes.iter().all(|&byte| byte == 0);
                let has_contents = self.sections[section].section.kind.ty != abi::SHT_NOBITS;
                if !has_contents && !is_empty() {
                    let name = self.sections[section].section.name.escape_ascii();
                    return Err(to_error(Fault::invalid(format_args!(
                        "non-zero initializer in the SHT_NOBITS section `{name}`"
                    ))));
                }
                let size_before = self.sections[section].size;
                let offset = self.allocate(section, input.align, input.size);
                if has_contents {
                    contents += self.sections[section].size - size_before;
                }
                // The small code model cannot address more.
                if contents > i32::MAX as u64 {
                    return Err(to_error(Fault::unsupported("an object with 2 GiB of code and data")));
                }
                self.atoms.push(atom(section, offset, if has_contents { bytes } else { &[] }));
                match input.kind {
                    InputKind::Body(_) => {
                        let symbol_offset = unit.symbol_offset();
                        self.definitions.push((
                            global,
                            SymbolSection::Section(section),
                            offset + symbol_offset,
                            input.size - symbol_offset,
                        ));
                    }
                    InputKind::Constant => _ = constants.insert(bytes, (section, offset)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn allocate(&mut self, section: SectionId, align: Align, size: u64) -> u64 {
        let output = &mut self.sections[section];
        let offset = align.round_up(output.size);
        (output.size, output.align) = (offset.saturating_add(size), output.align.max(align));
        offset
    }

    fn add_section(&mut self, section: Section<'a>, group: SectionId) -> SectionId {
        let id = self.sections.push(OutputSection {
            section,
            size: 0,
            align: Align::ONE,
            next_in_group: SectionId::NONE,
            signature: SymbolId::NONE,
            linker_relocs: 0,
            symbol: 0,
            index: 0,
        });
        if group.is_some() {
            self.sections[id].next_in_group = std::mem::replace(&mut self.sections[group].next_in_group, id);
            self.sections[id].section.kind = self.sections[id].section.kind.with(abi::SHF_GROUP);
        }
        id
    }

    fn add_group(&mut self, comdat: Comdat) -> SectionId {
        let kind = SectionKind { ty: abi::SHT_GROUP, entry_size: 4, ..SectionKind::NOT_LOADED };
        self.add_section(Section { comdat, ..named_section_key(b".group", kind) }, SectionId::NONE)
    }

    fn get_or_add_section(&mut self, section: Section<'a>) -> SectionId {
        let group = section.comdat.get().map_or(SectionId::NONE, |comdat| {
            if self.groups[comdat].is_none() {
                self.groups[comdat] = self.add_group(comdat);
            }
            self.groups[comdat]
        });
        self.get_or_add_group_section(section, group)
    }

    fn get_or_add_group_section(&mut self, section: Section<'a>, group: SectionId) -> SectionId {
        if section.owner.is_some() {
            return self.add_section(section, group);
        }
        let key = (section, group);
        self.shared_sections.get(&key).copied().unwrap_or_else(|| {
            let id = self.add_section(key.0.clone(), group);
            self.shared_sections.insert(key, id);
            id
        })
    }

    /// The first section called `name` that is not in a group.
    fn find_section(&self, name: &[u8]) -> Option<SectionId> {
        let matches =
            self.shared_sections.iter().filter(|((section, group), _)| group.is_none() && *section.name == *name);
        matches.map(|(_, &id)| id).min_by_key(|id| id.index())
    }

    fn get_or_add_named_section(&mut self, requested: &'a NamedSection) -> SectionId {
        let kind = requested.kind.or_else(|| SectionKind::of_name(&requested.name));
        if let Some(id) = kind.is_none().then(|| self.find_section(&requested.name)).flatten() {
            return id;
        }
        let section = named_section_key(&requested.name, kind.unwrap_or(SectionKind::NOT_LOADED));
        let Some(group) = &requested.group else { return self.get_or_add_section(section) };
        let names = &self.module.names;
        if let Some((comdat, _)) = self.module.comdats.iter().find(|(_, (name, _))| names.get(*name) == group) {
            return self.get_or_add_section(Section { comdat, ..section });
        }
        // Group sections are stored in `shared_sections` too, keyed by their signature.
        let key =
            (named_section_key(group, SectionKind { ty: abi::SHT_GROUP, ..SectionKind::NOT_LOADED }), SectionId::NONE);
        let id = self.shared_sections.get(&key).copied().unwrap_or_else(|| {
            let id = self.add_group(Comdat::NONE);
            self.named_groups.push((group, id));
            self.shared_sections.insert(key, id);
            id
        });
        self.get_or_add_group_section(section, id)
    }
}
