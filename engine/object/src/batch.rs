//! Compiled functions and variables, packed into a few shared buffers.
//!
//! Each global is a [`Unit`] of input sections: byte ranges with relocations, each of which is placed in one output
//! section. All work that is independent of the file layout is done here, on the worker thread that generated the code.

use crate::code::{ListPool, constant_align};
use crate::section::SectionClass;
use crate::unwind::EhFrameWriter;
use crate::{
    Code, DebugInfo, Format, Fragment, NamedSection, Options, Reloc, RelocKind, Symbol, SymbolDirective, text,
};
use ecsel_ir::{Align, Global, Module};
use std::ops::Range;

/// The purpose of an input section, which determines its output section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputKind {
    /// The code or the initializer of the unit's global.
    Body(SectionClass),
    /// A common symbol, which the linker allocates.
    Common,
    Constant,
    JumpTables,
    ExceptionTable,
    Frame,
    /// A fragment from assembly, with its index in `Batch::sections`.
    Fragment(u32),
    /// An entry of a table such as `.init_array`. The linker keeps or discards it with the global, if that is not
    /// `NONE`.
    TableEntry(SectionClass, Global),
}

#[derive(Clone, Debug)]
pub(crate) struct InputSection {
    pub kind: InputKind,
    pub align: Align,
    /// At least the length of `bytes`. The remainder is zero-filled.
    pub size: u64,
    bytes: Range<usize>,
    relocs: Range<u32>,
}

#[derive(Clone, Debug)]
struct UnitRecord {
    global: Global,
    inputs: Range<u32>,
    labels: Range<u32>,
    symbol_directives: Range<u32>,
    /// The index in `Batch::debug`, or `u32::MAX` for a unit without debug info.
    debug: u32,
    symbol_offset: u32,
    first_name: u32,
    name_count: u32,
    /// The index among the unit's input sections of the first one of each kind. Constants directly follow the body.
    jump_tables: u32,
    exception_table: u32,
    fragments: u32,
}

/// The compiled code of several functions.
#[derive(Debug, Default)]
pub struct Batch {
    entries: Vec<UnitRecord>,
    inputs: Vec<InputSection>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) relocs: Vec<Reloc>,
    debug: Vec<DebugInfo>,
    /// The fragments passed to [`from_fragments`](Self::from_fragments), which are moved because they are too large to
    /// copy.
    fragments: Vec<Fragment>,
    names: ListPool<u8>,
    labels: Vec<(u32, u32)>,
    symbol_directives: Vec<(Symbol, SymbolDirective)>,
    sections: Vec<NamedSection>,
}

/// A view of one global in its batch.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub global: Global,
    batch: &'a Batch,
    entry: &'a UnitRecord,
}

fn slice<'a, T>(items: &'a [T], range: &Range<u32>) -> &'a [T] {
    &items[range.start as usize..range.end as usize]
}

impl<'a> Unit<'a> {
    pub(crate) fn inputs(self) -> &'a [InputSection] {
        slice(&self.batch.inputs, &self.entry.inputs)
    }

    pub(crate) fn bytes(self, input: &InputSection) -> &'a [u8] {
        self.get_moved_fragment(input)
            .map_or_else(|| &self.batch.bytes[input.bytes.clone()], |fragment| &fragment.bytes)
    }

    pub(crate) fn relocs(self, input: &InputSection) -> &'a [Reloc] {
        self.get_moved_fragment(input)
            .map_or_else(|| slice(&self.batch.relocs, &input.relocs), |fragment| &fragment.relocs)
    }

    #[inline]
    fn get_moved_fragment(self, input: &InputSection) -> Option<&'a Fragment> {
        if let InputKind::Fragment(index) = input.kind { self.batch.fragments.get(index as usize) } else { None }
    }

    /// Whether the unit is a function or assembly, as opposed to a variable.
    pub(crate) fn is_code(self) -> bool {
        matches!(
            self.inputs(),
            [
                InputSection {
                    kind: InputKind::Body(SectionClass::Text) | InputKind::Fragment(_) | InputKind::Frame,
                    ..
                },
                ..
            ]
        )
    }

    /// The machine code or the assembly of a function.
    pub fn body(self) -> &'a [u8] {
        self.bytes(&self.inputs()[0])
    }

    pub fn debug(self) -> Option<&'a DebugInfo> {
        self.batch.debug.get(self.entry.debug as usize)
    }

    /// The offset of the global's symbol from the start of its body.
    pub(crate) fn symbol_offset(self) -> u64 {
        self.entry.symbol_offset.into()
    }

    pub(crate) fn symbol_directives(self) -> &'a [(Symbol, SymbolDirective)] {
        slice(&self.batch.symbol_directives, &self.entry.symbol_directives)
    }

    pub(crate) fn section(self, index: u32) -> &'a NamedSection {
        &self.batch.sections[index as usize]
    }

    /// The names that [`Symbol::Named`] indexes.
    pub(crate) fn names(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.entry.name_count).map(move |index| self.batch.names.get(self.entry.first_name + index))
    }

    /// The code offset of the address-taken `block`.
    pub(crate) fn get_label_offset(self, block: u32) -> Option<u32> {
        let labels = slice(&self.batch.labels, &self.entry.labels);
        labels.binary_search_by_key(&block, |label| label.0).ok().map(|index| labels[index].1)
    }

    /// The index among the unit's input sections of the one that starts at `symbol`.
    pub(crate) fn find_input_index(self, symbol: Symbol) -> u32 {
        match symbol {
            Symbol::Constant(index) => 1 + index,
            Symbol::JumpTable(_) => self.entry.jump_tables,
            Symbol::ExceptionTable => self.entry.exception_table,
            Symbol::Fragment(index) => self.entry.fragments + index,
            _ => 0,
        }
    }
}

impl Batch {
    pub(crate) fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.entries.iter().map(|entry| Unit { global: entry.global, batch: self, entry })
    }

    /// The number of functions.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn begin_unit(&mut self, global: Global) {
        let empty = |len: usize| len as u32..len as u32;
        self.entries.push(UnitRecord {
            global,
            inputs: empty(self.inputs.len()),
            labels: empty(self.labels.len()),
            symbol_directives: empty(self.symbol_directives.len()),
            debug: u32::MAX,
            symbol_offset: 0,
            first_name: self.names.len(),
            name_count: 0,
            jump_tables: 0,
            exception_table: 0,
            fragments: 0,
        });
    }

    fn last_unit_mut(&mut self) -> &mut UnitRecord {
        self.entries.last_mut().expect("a unit is open")
    }

    /// The start indices of the bytes and relocations that have been added since the last input section was finished.
    pub(crate) fn get_pending_start(&self) -> (usize, usize) {
        self.inputs.last().map_or((0, 0), |input| (input.bytes.end, input.relocs.end as usize))
    }

    /// Turns the pending bytes and relocations into an input section of at least `size` bytes, and returns its index in
    /// the unit.
    pub(crate) fn finish_input(&mut self, kind: InputKind, align: Align, size: u64) -> u32 {
        let (bytes, relocs) = self.get_pending_start();
        let (bytes, relocs) = (bytes..self.bytes.len(), relocs as u32..self.relocs.len() as u32);
        self.inputs.push(InputSection { kind, align, size: size.max(bytes.len() as u64), bytes, relocs });
        let inputs = &mut self.last_unit_mut().inputs;
        inputs.end += 1;
        inputs.end - inputs.start - 1
    }

    /// Creates a batch with one unit that consists of `fragments`.
    pub(crate) fn from_fragments(fragments: Vec<Fragment>) -> Self {
        let mut batch = Self::default();
        batch.begin_unit(Global::NONE);
        for (index, fragment) in (0..).zip(&fragments) {
            batch.finish_input(InputKind::Fragment(index), fragment.align, fragment.bytes.len() as u64);
            batch.sections.push(fragment.section.clone());
        }
        Self { fragments, ..batch }
    }

    /// Adds a function.
    pub fn push(&mut self, module: &Module, options: &Options, code: &Code) {
        let mut debug = code.debug.subprogram.is_some().then(|| code.debug.clone());
        if options.format == Format::Assembly {
            self.begin_unit(code.function);
            text::write_function(module, options, code, debug.as_mut(), self);
            self.finish_input(InputKind::Body(SectionClass::Text), code.align, 0);
        } else {
            self.push_binary(options, code);
        }
        if let Some(debug) = debug {
            self.last_unit_mut().debug = self.debug.len() as u32;
            self.debug.push(debug);
        }
        if code.patchable {
            let symbol = Symbol::Start(code.function);
            self.relocs.push(Reloc { offset: 0, kind: RelocKind::Absolute(8), symbol, addend: 0 });
            self.bytes.extend([0; 8]);
            self.finish_input(InputKind::TableEntry(SectionClass::PatchSites, code.function), Align(3), 8);
        }
    }

    /// Adds `code` in binary form, as bytes and relocations.
    pub(crate) fn push_binary(&mut self, options: &Options, code: &Code) {
        self.begin_unit(code.function);
        self.last_unit_mut().symbol_offset = code.entry;
        // All jump tables share one input section, so a reference to a table gets the table's offset as its addend.
        let rebase_jump_table = |&reloc: &Reloc| match reloc.symbol {
            Symbol::JumpTable(table) => {
                Reloc { addend: reloc.addend + (code.jump_tables.range(table).start * 4) as i64, ..reloc }
            }
            _ => reloc,
        };
        if code.function.is_some() {
            self.bytes.extend_from_slice(&code.bytes);
            self.relocs.extend(code.relocs.iter().map(rebase_jump_table));
            self.finish_input(InputKind::Body(SectionClass::Text), code.align, 0);
        }
        for index in 0..code.constants.len() {
            self.bytes.extend_from_slice(code.constants.get(index));
            self.finish_input(InputKind::Constant, constant_align(code.constants.get(index)), 0);
        }
        if code.jump_tables.len() > 0 {
            self.push_jump_tables(&code.jump_tables);
            let size = (code.jump_tables.items.len() * 4) as u64;
            self.last_unit_mut().jump_tables = self.finish_input(InputKind::JumpTables, Align(2), size);
        }
        let personality = code.exceptions.personality;
        if personality.is_some() {
            code.exceptions.write(&mut self.bytes, &mut self.relocs);
            self.last_unit_mut().exception_table = self.finish_input(InputKind::ExceptionTable, Align(2), 0);
        }
        let own_frame = (code.has_frame || personality.is_some()).then_some((
            (Symbol::Text, 0),
            code.bytes.len() as u32,
            personality,
            &code.cfi,
        ));
        let frames = code.frames.iter().map(|frame| (frame.start, frame.len, Global::NONE, &frame.cfi));
        for (start, len, personality, cfi) in own_frame.into_iter().chain(frames) {
            EhFrameWriter::new(&options.machine.frame_rules, &mut self.bytes, &mut self.relocs).write_fde(
                start,
                len,
                personality,
                cfi,
            );
            self.finish_input(InputKind::Frame, Align(3), 0);
        }
        self.last_unit_mut().fragments = self.last_unit_mut().inputs.len() as u32;
        for fragment in &code.fragments {
            self.bytes.extend_from_slice(&fragment.bytes);
            self.relocs.extend(fragment.relocs.iter().map(rebase_jump_table));
            self.finish_input(InputKind::Fragment(self.sections.len() as u32), fragment.align, 0);
            self.sections.push(fragment.section.clone());
        }

        for index in 0..code.names.len() {
            self.names.push(code.names.get(index).iter().copied());
        }
        let first_label = self.labels.len();
        self.labels.extend_from_slice(&code.labels);
        self.labels[first_label..].sort_unstable();
        self.symbol_directives.extend_from_slice(&code.symbol_directives);
        let entry = self.last_unit_mut();
        entry.name_count = code.names.len();
        entry.labels.end += code.labels.len() as u32;
        entry.symbol_directives.end += code.symbol_directives.len() as u32;
    }

    fn push_jump_tables(&mut self, tables: &ListPool<u32>) {
        for range in (0..tables.len()).map(|table| tables.range(table)) {
            self.relocs.extend(range.clone().map(|entry| {
                let addend = i64::from(tables.items[entry]) + 4 * (entry - range.start) as i64;
                Reloc { offset: 4 * entry as u32, kind: RelocKind::Relative(4), symbol: Symbol::Text, addend }
            }));
        }
    }
}
