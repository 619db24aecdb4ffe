//! Assigns section and symbol indices, and writes the file.
//!
//! The file consists of: the header, section contents, relocations, groups, symbols, extended section indices, strings
//! and section headers. Sections and symbols share one tail-merged string table, so `.rela.text.f` also provides
//! `.text.f` and `f`.

use super::resolve::{Base, Resolved};
use super::symbols::{SymbolSection, id_of};
use super::{Atom, MAX_SERIAL_UNITS, Object, OutputSection, SectionId, SymbolId, get_source_file_name, join_if};
use crate::data::has_significant_address;
use crate::{abi, write_unsigned};
use ecsel_ir::{Align, Global, Selection};
use ecsel_tables::{Lists, Map};
use object::pod::bytes_of;
use object::{I64, LittleEndian as Le, U16, U32, U64};
use rayon::prelude::*;
use std::borrow::Cow;

const HEADER_SIZE: usize = size_of::<abi::FileHeader64<Le>>();
const SECTION_HEADER_SIZE: usize = size_of::<abi::SectionHeader64<Le>>();
const SYMBOL_SIZE: usize = size_of::<abi::Sym64<Le>>();
const RELA_SIZE: usize = size_of::<abi::Rela64<Le>>();

/// The indices in `FileLayout::lengths` of the regions that follow the ELF header.
const CONTENTS: usize = 0;
const RELOCS: usize = 1;
const GROUPS: usize = 2;
const SYMBOLS: usize = 3;
const EXTENDED: usize = 4;
const STRINGS: usize = 5;
const HEADERS: usize = 6;

/// The mandatory sections come first, so that their indices are below `SHN_LORESERVE`.
const STRTAB: u32 = 1;
const SYMTAB: u32 = 2;
const FIXED_NAMES: &[u8] = b"\0.strtab\0.symtab\0.symtab_shndx\0.group\0";
const STRTAB_NAME: u32 = 1;
const SYMTAB_NAME: u32 = 9;
const SHNDX_NAME: u32 = 17;
const GROUP_NAME: u32 = 31;
const RELA_PREFIX: &[u8] = b".rela";

/// The approximate number of bytes that one parallel task writes.
const TASK_BYTES: usize = 64 << 10;

/// The offsets of a section's contents, relocations and name within their regions.
#[derive(Clone, Copy, Default)]
struct Offsets {
    contents: usize,
    relocs: usize,
    name: u32,
}

/// The sizes, offsets and indices of everything in the file.
struct FileLayout<'a> {
    offsets: Map<SectionId, Offsets>,
    /// The symbols in the table, the local ones first.
    symbols: Vec<SymbolId>,
    first_global: u32,
    symbol_count: usize,
    section_count: usize,
    /// The string table after `FIXED_NAMES`, as substrings, each with whether a NUL terminator follows it.
    strings: Vec<(Cow<'a, [u8]>, bool)>,
    /// The contents of `.llvm_addrsig`.
    significant_symbols: Vec<u8>,
    /// The length of each region of the file.
    lengths: [usize; 7],
}

/// Splits the first `len` bytes off `buffer`.
fn split_front<'a>(buffer: &mut &'a mut [u8], len: usize) -> &'a mut [u8] {
    buffer.split_off_mut(..len).expect("the file layout reserves this many bytes")
}

/// Allocates `len` zero bytes in parallel, because the page faults and the zeroing take as long as writing the file.
fn allocate_zeroed(len: usize) -> Vec<u8> {
    const PAGE: usize = 4096;
    let pages: Vec<_> =
        (0..len.div_ceil(PAGE)).into_par_iter().with_min_len(TASK_BYTES / PAGE).map(|_| [0; PAGE]).collect();
    let mut bytes = pages.into_flattened();
    bytes.truncate(len);
    bytes
}

fn append(buffer: &mut &mut [u8], bytes: &[u8]) {
    split_front(buffer, bytes.len()).copy_from_slice(bytes);
}

impl OutputSection<'_> {
    fn is_group(&self) -> bool {
        self.section.kind.ty == abi::SHT_GROUP
    }

    fn file_size(&self) -> usize {
        if self.section.kind.ty == abi::SHT_NOBITS { 0 } else { self.size as usize }
    }
}

impl<'a> Object<'a> {
    /// The indices of a group's members.
    fn members(&self, group: &OutputSection) -> impl Iterator<Item = u32> {
        let members = std::iter::successors(group.next_in_group.get(), |&id| self.sections[id].next_in_group.get());
        members
            .map(|id| &self.sections[id])
            .flat_map(|member| member.index..=member.index + member.linker_relocs.min(1))
    }

    /// The symbols for `.llvm_addrsig`. A private symbol is represented by its section's, which this requests.
    fn find_significant_symbols(&mut self) -> Vec<Base> {
        let (module, mut bases) = (self.module, Vec::new());
        for (id, entry) in self.symbols.entries.iter() {
            let global = (id.index() < module.globals.len()).then(|| Global::new(id.index()));
            if !entry.is_address_significant && !global.is_some_and(|global| has_significant_address(module, global)) {
                continue;
            }
            if entry.is_in_table() {
                bases.push(Base::Symbol(id));
            } else if let SymbolSection::Section(section) = entry.section_ref {
                self.sections[section].symbol = 1;
                bases.push(Base::Section(section));
            }
        }
        bases
    }

    #[inline]
    fn get_symbol_index(&self, base: Base) -> u32 {
        match base {
            Base::Section(section) => self.sections[section].symbol,
            Base::Symbol(id) => self.symbols.entries[id].index,
        }
    }

    fn compute_file_layout(&mut self) -> FileLayout<'a> {
        let significant =
            if self.address_significance.is_some() { self.find_significant_symbols() } else { Vec::new() };
        let with_relocs = self.sections.iter().filter(|(_, output)| output.linker_relocs > 0).count();
        let has_extended = 4 + self.sections.len() + with_relocs >= usize::from(abi::SHN_LORESERVE);
        let mut next_index = SYMTAB + 1 + u32::from(has_extended);
        // Symbol 0 is the null symbol, and symbol 1 is the `STT_FILE` symbol.
        let mut next_symbol = 2;
        let (mut strings, mut strings_len) = (Vec::with_capacity(3 * self.sections.len()), FIXED_NAMES.len());
        let mut add_string = |part: Cow<'a, [u8]>, is_terminated: bool| {
            let offset = strings_len as u32;
            strings_len += part.len() + usize::from(is_terminated);
            strings.push((part, is_terminated));
            offset
        };
        add_string(get_source_file_name(self.module).into(), true);

        let (mut offsets, mut contents, mut relocs) = (Map::default(), 0, 0);
        for id in self.sections.ids() {
            let output = &mut self.sections[id];
            output.index = next_index;
            next_index += 1 + output.linker_relocs.min(1);
            if output.symbol != 0 {
                output.symbol = next_symbol;
                next_symbol += 1;
            }
            if output.is_group() {
                offsets.push(Offsets { name: GROUP_NAME, ..Offsets::default() });
                continue;
            }
            if output.linker_relocs > 0 {
                add_string(RELA_PREFIX.into(), false);
            }
            let name = add_string(output.section.name.clone(), output.section.owner.is_none());
            if let Some(owner) = output.section.owner.get() {
                add_string(b".".into(), false);
                self.symbols.entries[id_of(owner)].name_offset = add_string(self.symbols.name(id_of(owner)), true);
            }
            contents = output.align.min(Align(6)).round_up(contents as u64) as usize;
            offsets.push(Offsets { contents, relocs, name });
            contents += output.file_size();
            relocs += output.linker_relocs as usize * RELA_SIZE;
        }
        let mut groups = 0;
        for (id, output) in self.sections.iter().filter(|(_, output)| output.is_group()) {
            offsets[id].contents = groups;
            groups += 4 + 4 * self.members(output).count();
        }

        let in_table = self.symbols.entries.iter().filter(|(_, entry)| entry.is_in_table());
        let (locals, globals): (Vec<_>, Vec<_>) =
            in_table.map(|(id, _)| id).partition(|&id| self.symbols.entries[id].binding == abi::STB_LOCAL);
        let first_global = next_symbol + locals.len() as u32;
        let symbols = [locals, globals].concat();
        for (&id, index) in symbols.iter().zip(next_symbol..) {
            self.symbols.entries[id].index = index;
            if self.symbols.entries[id].name_offset == 0 {
                self.symbols.entries[id].name_offset = add_string(self.symbols.name(id), true);
            }
        }
        let mut significant_symbols = Vec::new();
        for base in significant {
            write_unsigned(&mut significant_symbols, self.get_symbol_index(base).into());
        }
        if let Some(section) = self.address_significance.get() {
            self.sections[section].size = significant_symbols.len() as u64;
            contents += significant_symbols.len();
        }
        let (symbol_count, section_count) = (next_symbol as usize + symbols.len(), next_index as usize);
        let extended = if has_extended { 4 * symbol_count } else { 0 };
        let lengths = [
            contents,
            relocs,
            groups,
            SYMBOL_SIZE * symbol_count,
            extended,
            strings_len,
            SECTION_HEADER_SIZE * section_count,
        ];
        let lengths = lengths.map(|len| len.next_multiple_of(8));
        FileLayout {
            offsets,
            symbols,
            first_global,
            symbol_count,
            section_count,
            strings,
            significant_symbols,
            lengths,
        }
    }

    pub(super) fn write(mut self) -> Vec<u8> {
        let layout = &self.compute_file_layout();
        let mut file = allocate_zeroed(HEADER_SIZE + layout.lengths.iter().sum::<usize>());
        let mut rest = &mut file[..];
        append(&mut rest, bytes_of(&self.build_header(layout)));
        let [contents, relocs, groups, symbols, extended, mut strings, headers] =
            layout.lengths.map(|len| split_front(&mut rest, len));
        if let Some(section) = self.address_significance.get() {
            append(&mut &mut contents[layout.offsets[section].contents..], &layout.significant_symbols);
        }
        let write_strings = || {
            append(&mut strings, FIXED_NAMES);
            for (part, is_terminated) in &layout.strings {
                split_front(&mut strings, part.len() + usize::from(*is_terminated))[..part.len()].copy_from_slice(part);
            }
        };
        let is_large = self.units.len() > MAX_SERIAL_UNITS;
        let write_tables = || {
            join_if(
                is_large,
                || self.write_symbols(layout, symbols, extended),
                || self.write_section_headers(layout, headers, groups),
            )
        };
        join_if(
            is_large,
            || self.write_contents(layout, contents, relocs),
            || join_if(is_large, write_strings, write_tables),
        );
        file
    }

    fn build_header(&self, layout: &FileLayout) -> abi::FileHeader64<Le> {
        let machine = self.options.machine;
        let is_gnu = self.sections.iter().any(|(_, output)| output.section.kind.has(abi::SHF_GNU_RETAIN))
            || layout.symbols.iter().any(|&id| self.symbols.entries[id].ty == abi::STT_GNU_IFUNC);
        abi::FileHeader64 {
            e_ident: abi::Ident {
                magic: abi::ELFMAG,
                class: abi::ELFCLASS64,
                data: abi::ELFDATA2LSB,
                version: abi::EV_CURRENT,
                os_abi: if is_gnu { abi::ELFOSABI_GNU } else { abi::ELFOSABI_NONE },
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(Le, abi::ET_REL),
            e_machine: U16::new(Le, machine.elf_machine),
            e_version: U32::new(Le, abi::EV_CURRENT.0.into()),
            e_entry: U64::new(Le, 0),
            e_phoff: U64::new(Le, 0),
            e_shoff: U64::new(Le, layout.start(HEADERS) as u64),
            e_flags: U32::new(Le, abi::FileFlags((machine.elf_flags)(self.module))),
            e_ehsize: U16::new(Le, HEADER_SIZE as u16),
            e_phentsize: U16::new(Le, 0),
            e_phnum: U16::new(Le, 0),
            e_shentsize: U16::new(Le, SECTION_HEADER_SIZE as u16),
            e_shnum: U16::new(Le, if layout.has_many_sections() { 0 } else { layout.section_count as u16 }),
            e_shstrndx: U16::new(Le, abi::SymbolSection(STRTAB as u16)),
        }
    }

    fn write_contents(&self, layout: &FileLayout, mut contents: &mut [u8], mut relocs: &mut [u8]) {
        let has_bytes = |(_, atom): &(usize, &Atom)| !atom.bytes.is_empty() || !atom.relocs.is_empty();
        let mut by_section = Lists::default();
        let pairs = self.atoms.iter().enumerate().filter(has_bytes).map(|(index, atom)| (atom.section, index as u32));
        by_section.group(self.sections.len(), pairs);
        let atoms = self.sections.ids().flat_map(|id| &by_section[id]).map(|&index| &self.atoms[index as usize]);
        let atoms: Vec<_> = atoms.collect();
        let position = |atom: &Atom| layout.offsets[atom.section].contents + atom.offset as usize;

        // Each task owns a run of atoms, and the file contents up to the next run.
        let (mut tasks, mut rest, mut start) = (Vec::new(), &atoms[..], 0);
        while !rest.is_empty() {
            let count = rest.partition_point(|atom| position(atom) < position(rest[0]) + TASK_BYTES);
            let run = rest.split_off(..count).expect("`partition_point` is in bounds");
            let end = rest.first().map_or(layout.lengths[CONTENTS], |atom| position(atom));
            let reloc_count: usize = run.iter().map(|atom| atom.linker_relocs as usize).sum();
            tasks.push((
                run,
                rest.first(),
                start,
                split_front(&mut contents, end - start),
                split_front(&mut relocs, reloc_count * RELA_SIZE),
            ));
            start = end;
        }
        tasks.into_par_iter().for_each(|(run, following, start, contents, mut relocs)| {
            for (index, atom) in run.iter().enumerate() {
                let out = &mut contents[position(atom) - start..];
                out[..atom.bytes.len()].copy_from_slice(atom.bytes);
                if let Some(next) = run.get(index + 1).or(following)
                    && next.section == atom.section
                    && self.sections[atom.section].section.kind.has(abi::SHF_EXECINSTR)
                    && self.units[atom.unit as usize].is_code()
                {
                    (self.options.machine.fill_with_nops)(
                        &mut out[atom.bytes.len()..(next.offset - atom.offset) as usize],
                    );
                }
                self.apply_relocations(atom, out, &mut relocs);
            }
        });
    }

    fn apply_relocations(&self, atom: &Atom, out: &mut [u8], relocs: &mut &mut [u8]) {
        for (reloc, resolved) in self.resolve_all(atom) {
            match resolved.expect("`count_relocations` has resolved every relocation") {
                Resolved::Known(value, size) => {
                    out[reloc.offset as usize..][..size.into()].copy_from_slice(&value.to_le_bytes()[..size.into()]);
                }
                Resolved::Linker { base, ty, addend } => {
                    let symbol = self.get_symbol_index(base);
                    let rela = abi::Rela64 {
                        r_offset: U64::new(Le, atom.offset + u64::from(reloc.offset)),
                        r_info: abi::Rela64::r_info(Le, false, symbol, abi::RelocationType(ty)),
                        r_addend: I64::new(Le, addend),
                    };
                    append(relocs, bytes_of(&rela));
                }
            }
        }
    }

    fn write_symbols(&self, layout: &FileLayout, mut table: &mut [u8], mut extended: &mut [u8]) {
        let mut write_entry = |name, info, visibility: abi::SymbolVisibility, section_ref, value, size| {
            let (shndx, extended_index) = match section_ref {
                SymbolSection::Section(id) => match self.sections[id].index {
                    index if index < abi::SHN_LORESERVE.into() => (abi::SymbolSection(index as u16), 0),
                    index => (abi::SHN_XINDEX, index),
                },
                SymbolSection::Absolute => (abi::SHN_ABS, 0),
                SymbolSection::Common => (abi::SHN_COMMON, 0),
                SymbolSection::Undefined | SymbolSection::Alias(_) => (abi::SHN_UNDEF, 0),
            };
            let symbol = abi::Sym64 {
                st_name: U32::new(Le, name),
                st_info: info,
                st_other: abi::SymbolOther(visibility.0),
                st_shndx: U16::new(Le, shndx),
                st_value: U64::new(Le, value),
                st_size: U64::new(Le, size),
            };
            append(&mut table, bytes_of(&symbol));
            if !extended.is_empty() {
                append(&mut extended, &extended_index.to_le_bytes());
            }
        };
        let local = |ty| abi::SymbolInfo::new(abi::STB_LOCAL, ty);
        write_entry(0, local(abi::STT_NOTYPE), abi::STV_DEFAULT, SymbolSection::Undefined, 0, 0);
        write_entry(FIXED_NAMES.len() as u32, local(abi::STT_FILE), abi::STV_DEFAULT, SymbolSection::Absolute, 0, 0);
        for (id, _) in self.sections.iter().filter(|(_, output)| output.symbol != 0) {
            write_entry(0, local(abi::STT_SECTION), abi::STV_DEFAULT, SymbolSection::Section(id), 0, 0);
        }
        for entry in layout.symbols.iter().map(|&id| &self.symbols.entries[id]) {
            let info = abi::SymbolInfo::new(entry.binding, entry.ty);
            write_entry(entry.name_offset, info, entry.visibility, entry.section_ref, entry.value, entry.size);
        }
    }

    fn write_section_headers(&self, layout: &FileLayout, mut table: &mut [u8], mut groups: &mut [u8]) {
        let mut write_entry =
            |name, ty, flags: u64, offset: usize, size: usize, [link, info]: [u32; 2], align, entry: usize| {
                let header = abi::SectionHeader64 {
                    sh_name: U32::new(Le, name),
                    sh_type: U32::new(Le, ty),
                    sh_flags: U64::new(Le, abi::SectionFlags(flags)),
                    sh_addr: U64::new(Le, 0),
                    sh_offset: U64::new(Le, offset as u64),
                    sh_size: U64::new(Le, size as u64),
                    sh_link: U32::new(Le, link),
                    sh_info: U32::new(Le, info),
                    sh_addralign: U64::new(Le, align),
                    sh_entsize: U64::new(Le, entry as u64),
                };
                append(&mut table, bytes_of(&header));
            };
        write_entry(
            0,
            abi::SHT_NULL,
            0,
            0,
            if layout.has_many_sections() { layout.section_count } else { 0 },
            [0, 0],
            0,
            0,
        );
        write_entry(STRTAB_NAME, abi::SHT_STRTAB, 0, layout.start(STRINGS), layout.lengths[STRINGS], [0, 0], 1, 0);
        write_entry(
            SYMTAB_NAME,
            abi::SHT_SYMTAB,
            0,
            layout.start(SYMBOLS),
            layout.lengths[SYMBOLS],
            [STRTAB, layout.first_global],
            8,
            SYMBOL_SIZE,
        );
        if layout.lengths[EXTENDED] != 0 {
            write_entry(
                SHNDX_NAME,
                abi::SHT_SYMTAB_SHNDX,
                0,
                layout.start(EXTENDED),
                4 * layout.symbol_count,
                [SYMTAB, 0],
                4,
                4,
            );
        }
        for (id, output) in self.sections.iter() {
            let (Offsets { contents, relocs, name }, kind) = (layout.offsets[id], output.section.kind);
            if output.is_group() {
                let selection = output.section.comdat.get().map(|comdat| self.module.comdats[comdat].1);
                let flags = if selection == Some(Selection::NoDeduplicate) { 0 } else { abi::GRP_COMDAT.0 };
                let before = groups.len();
                [flags]
                    .into_iter()
                    .chain(self.members(output))
                    .for_each(|word| append(&mut groups, &word.to_le_bytes()));
                let links = [SYMTAB, self.symbols.entries[output.signature].index];
                write_entry(name, kind.ty, 0, layout.start(GROUPS) + contents, before - groups.len(), links, 4, 4);
                continue;
            }
            let (size, align, entry) = (output.size as usize, output.align.bytes(), kind.entry_size as usize);
            let link =
                match output.section.linked_to.get().map(|global| self.symbols.entries[id_of(global)].section_ref) {
                    Some(SymbolSection::Section(section)) => self.sections[section].index,
                    _ if id == self.address_significance => SYMTAB,
                    _ => 0,
                };
            write_entry(name, kind.ty, kind.flags.0, layout.start(CONTENTS) + contents, size, [link, 0], align, entry);
            if output.linker_relocs > 0 {
                let flags = abi::SHF_INFO_LINK.0 | kind.flags.0 & abi::SHF_GROUP.0;
                let (name, size) = (name - RELA_PREFIX.len() as u32, output.linker_relocs as usize * RELA_SIZE);
                write_entry(
                    name,
                    abi::SHT_RELA,
                    flags,
                    layout.start(RELOCS) + relocs,
                    size,
                    [SYMTAB, output.index],
                    8,
                    RELA_SIZE,
                );
            }
        }
    }
}

impl FileLayout<'_> {
    /// The file offset of the region `lengths[part]`.
    fn start(&self, part: usize) -> usize {
        HEADER_SIZE + self.lengths[..part].iter().sum::<usize>()
    }

    /// Whether the section count overflows `e_shnum`, and is stored in the `sh_size` of section 0 instead.
    fn has_many_sections(&self) -> bool {
        self.section_count >= abi::SHN_LORESERVE.into()
    }
}
