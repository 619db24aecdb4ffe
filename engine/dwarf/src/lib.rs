//! DWARF 4 and 5, from the module's metadata and each function's [`DebugInfo`](ecsel_object::DebugInfo).
//!
//! Each compile unit is built in four steps. Only step 3's look-ups and the layout are serial.
//!
//! 1. [`scopes`] computes the tree of lexical blocks and inlined calls of each function.
//! 2. [`functions`] builds each function's DIEs in a [`die::Chunk`], with a fixup for every reference.
//! 3. [`tree`] looks up the referenced nodes, and [`declarations`] builds the DIEs of new ones, until a fixpoint is
//!    reached.
//! 4. The DIEs are laid out and the fixups applied. [`lines`] encodes the line table.
//!
//! Nodes are numbered in the order in which step 3 encounters them. The output is therefore independent of the thread
//! count and of the input syntax, and contains no unreferenced types.
#![allow(non_upper_case_globals)]

mod assembly;
mod declarations;
mod die;
mod functions;
mod lines;
mod scopes;
mod tree;

use ahash::RandomState;
use ecsel_ir::{DebugNode, DebugReader, DebugSource, Fault, Global, Module, RefField};
use ecsel_object::{
    Annotations, DebugSections, Format, Fragment, NamedSection, Options, Reloc, RelocKind, SectionKind, Symbol, Unit,
    abi,
};
use ecsel_tables::BitSet;
use lines::Files;
use rayon::prelude::*;
use scopes::Function;
use std::collections::{HashMap, HashSet};

type Result<T> = std::result::Result<T, Fault>;
type Reader<'a> = Box<dyn DebugReader<'a> + 'a>;

/// The fragment index of each auxiliary section of a compile unit. The `.debug_info` fragments follow them. An unused
/// one is an empty `.debug_info` fragment, so that it creates no section.
#[derive(Clone, Copy)]
enum DwarfSection {
    Abbreviations,
    Strings,
    Ranges,
    Locations,
    Lines,
}

/// The read-only state that the tasks of one compile unit share.
struct Context<'a> {
    module: &'a Module,
    source: &'a dyn DebugSource,
    options: &'a Options,
    /// Whether to emit DWARF 5 instead of DWARF 4.
    is_dwarf5: bool,
    /// The globals that store each `DIGlobalVariable`, each with its `DIExpression`. The global of a constant is
    /// `NONE`.
    globals: HashMap<DebugNode, Vec<(Global, DebugNode)>, RandomState>,
    /// The subprograms that are inlined anywhere. Each has an abstract instance, to which its concrete instances refer.
    inlined: HashSet<DebugNode, RandomState>,
}

impl<'a> Context<'a> {
    fn reader(&self) -> Reader<'a> {
        self.source.create_reader(self.module)
    }

    fn is_assembly(&self) -> bool {
        self.options.format == Format::Assembly
    }
}

/// Writes the debug sections for the compiled `units` of `module`. It is the `DebugWriter` of [`ecsel_object::write`].
pub fn write(module: &Module, options: &Options, units: &[Unit]) -> Result<DebugSections> {
    let Some(source) = module.debug_source.as_deref() else { return Ok(DebugSections::default()) };
    let with_debug_info = units.par_iter().with_min_len(16).filter(|unit| unit.debug().is_some());
    let functions = with_debug_info.map_init(
        || (source.create_reader(module), Default::default()),
        |(reader, scratch), &unit| Function::new(reader, scratch, unit),
    );
    let functions: Vec<_> = functions.collect();

    // An assembler emits a single line table, so assembly output merges all compile units.
    let size = if options.format == Format::Assembly { module.compile_units.len() } else { 1 };
    let numbers = HashMap::<_, usize, RandomState>::from_iter(
        module.compile_units.iter().zip(0..).map(|(&node, index)| (node, index / size)),
    );
    let mut groups = Vec::from_iter(module.compile_units.chunks(size).map(|nodes| (nodes, Vec::new())));
    for function in functions {
        let function = function?;
        if let Some(&number) = numbers.get(&function.compile_unit) {
            groups[number].1.push(function);
        }
    }
    let mut attached = HashMap::<_, Vec<_>, RandomState>::default();
    let mut defined = BitSet::default();
    units.iter().filter_map(|unit| unit.global.get()).for_each(|global| _ = defined.insert(global));
    for &(global, node) in module.debug_globals.iter().filter(|&&(global, _)| defined.contains(global)) {
        attached.entry(node).or_default().push(global);
    }

    let is_dwarf5 = !(1..=4).contains(&module.int_flag("Dwarf Version"));
    let results: Vec<_> = groups
        .par_iter()
        .map(|(nodes, functions)| {
            let inlined = functions.iter().flat_map(Function::inlined).collect();
            let cx = Context { module, source, options, is_dwarf5, globals: HashMap::default(), inlined };
            write_compile_unit(cx, nodes, functions, &attached)
        })
        .collect();
    let mut sections = DebugSections::default();
    for unit in results {
        let (fragments, annotations) = unit?;
        sections.compile_units.push(fragments);
        sections.annotations = annotations;
    }
    Ok(sections)
}

fn write_compile_unit<'a>(
    mut cx: Context<'a>,
    nodes: &[DebugNode],
    functions: &[Function<'a>],
    attached: &HashMap<DebugNode, Vec<Global>, RandomState>,
) -> Result<(Vec<Fragment>, Annotations)> {
    let (mut reader, mut roots) = (cx.reader(), Vec::new());
    for &node in nodes {
        let unit = reader.read_node(node)?;
        for node in reader.read_list(unit[RefField::Globals])? {
            let pair = reader.read_node(node)?;
            let globals = attached.get(&node).map_or(&[Global::NONE][..], Vec::as_slice);
            cx.globals
                .entry(pair[RefField::Target])
                .or_default()
                .extend(globals.iter().map(|&global| (global, pair[RefField::Expression])));
            roots.push(pair[RefField::Target]);
        }
        for list in [RefField::Enums, RefField::Elements, RefField::Imports] {
            roots.extend(reader.read_list(unit[list])?);
        }
    }
    let unit = reader.read_node(nodes[0])?;
    let mut files = Files::new(&cx, &mut reader, unit[RefField::File])?;
    functions.iter().flat_map(Function::files).try_for_each(|file| files.add(&mut reader, file).map(drop))?;

    let cx = &cx;
    let mut tree = tree::Tree::default();
    tree.build(cx, &mut files, functions::build_unit_die(cx, &unit, functions, roots)?, functions)?;
    let (mut fragments, (lines, annotations)) = rayon::join(
        || tree.write(cx),
        || match cx.is_assembly() {
            true => (Fragment::debug(".debug_line"), assembly::create_annotations(cx, &files, functions)),
            false => (lines::write_table(cx, &files, functions), Annotations::default()),
        },
    );
    fragments.insert(DwarfSection::Lines as usize, lines);
    Ok((fragments, annotations))
}

/// Encodes DWARF into a section fragment.
trait DwarfFragment {
    fn debug(name: &str) -> Self;
    /// Appends a placeholder for `unit_length`, followed by the version.
    fn begin_unit(&mut self, cx: &Context);
    /// Fills in the length field at `offset` with the number of bytes that follow it.
    fn set_length(&mut self, offset: usize);
    fn write_address(&mut self, size: u8, symbol: Symbol, addend: i64);
    fn write_string(&mut self, text: &[u8]);
    fn append(&mut self, other: &Self);
}

impl DwarfFragment for Fragment {
    fn debug(name: &str) -> Self {
        let strings =
            SectionKind { entry_size: 1, ..SectionKind::NOT_LOADED.with(abi::SHF_MERGE).with(abi::SHF_STRINGS) };
        let kind = Some(if name == ".debug_str" { strings } else { SectionKind::NOT_LOADED });
        Fragment { section: NamedSection { name: name.into(), kind, group: None }, ..Fragment::default() }
    }

    fn begin_unit(&mut self, cx: &Context) {
        self.bytes.extend([0, 0, 0, 0, if cx.is_dwarf5 { 5 } else { 4 }, 0]);
    }

    fn set_length(&mut self, offset: usize) {
        let len = (self.bytes.len() - offset - 4) as u32;
        self.bytes[offset..][..4].copy_from_slice(&len.to_le_bytes());
    }

    fn write_address(&mut self, size: u8, symbol: Symbol, addend: i64) {
        self.relocs.push(Reloc { offset: self.bytes.len() as u32, kind: RelocKind::Absolute(size), symbol, addend });
        self.bytes.resize(self.bytes.len() + usize::from(size), 0);
    }

    fn write_string(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(truncate_at_nul(text));
        self.bytes.push(0);
    }

    fn append(&mut self, other: &Self) {
        let base = self.bytes.len() as u32;
        self.relocs.extend(other.relocs.iter().map(|&reloc| Reloc { offset: base + reloc.offset, ..reloc }));
        self.bytes.extend_from_slice(&other.bytes);
    }
}

/// Truncates `text` at its first NUL byte, which would terminate a DWARF string.
fn truncate_at_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}
