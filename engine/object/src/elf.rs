//! The ELF writer.
//!
//! A serial pass in module order assigns each input section its output section and offset ([`layout`]). A parallel pass
//! determines which relocations must be emitted, and thus which symbols the symbol table needs ([`resolve`]). All sizes
//! are then known, and the file is written in parallel ([`mod@write`]).

mod layout;
mod resolve;
mod symbols;
mod write;

use crate::batch::Unit;
use crate::data::Alias;
use crate::section::Section;
use crate::{Error, Options, Reloc, abi};
use ahash::RandomState;
use ecsel_ir::{Align, Comdat, Global, Linkage, Module};
use ecsel_tables::{Map, id};
use std::collections::HashMap;
use symbols::Symbols;

/// Up to this number of functions and variables, writing the tables serially is faster than waking another thread.
const MAX_SERIAL_UNITS: usize = 64;

id! {
    /// A section with contents, or a group.
    SectionId
}

id! {
    /// An entry of [`Symbols`]. The first ones are the module's globals.
    SymbolId
}

/// An input section with its output section and offset.
#[derive(Clone, Copy)]
struct Atom<'a> {
    section: SectionId,
    /// The index of its unit.
    unit: u32,
    offset: u64,
    bytes: &'a [u8],
    relocs: &'a [Reloc],
    /// The number of `relocs` that are emitted for the linker.
    linker_relocs: u32,
}

struct OutputSection<'a> {
    section: Section<'a>,
    size: u64,
    align: Align,
    /// For a group section, its first member. For a member, the next member.
    next_in_group: SectionId,
    /// For a group section, its signature symbol.
    signature: SymbolId,
    linker_relocs: u32,
    /// The index of the section symbol, or zero if it needs none. Until indices are assigned, 1 requests one.
    symbol: u32,
    /// The section header index. The section's relocation section, if any, has the next index.
    index: u32,
}

/// The indices of a unit's first atom and first name.
#[derive(Clone, Copy)]
struct UnitStart {
    atom: u32,
    name: u32,
}

struct Object<'a> {
    module: &'a Module,
    options: &'a Options,
    units: &'a [Unit<'a>],
    starts: Vec<UnitStart>,
    /// The unit index of each global, or `u32::MAX` if it has no unit.
    unit_of: Map<Global, u32>,
    atoms: Vec<Atom<'a>>,
    sections: Map<SectionId, OutputSection<'a>>,
    /// The sections without an owning global, keyed together with their group.
    shared_sections: HashMap<(Section<'a>, SectionId), SectionId, RandomState>,
    groups: Map<Comdat, SectionId>,
    /// Empty during layout, which runs concurrently and records its results in `definitions` and `named_groups`.
    symbols: Symbols<'a>,
    /// The section, value and size of each defined global.
    definitions: Vec<(Global, symbols::SymbolSection, u64, u64)>,
    /// The groups that assembly declares and that are not comdats of the module.
    named_groups: Vec<(&'a [u8], SectionId)>,
    /// The atom index of each `PointerTo` and `Cie` symbol.
    synthetic_symbols: HashMap<crate::Symbol, u32, RandomState>,
    /// `.llvm_addrsig`, if it is requested.
    address_significance: SectionId,
}

pub(crate) fn write(module: &Module, options: &Options, units: &[Unit], aliases: &[Alias]) -> Result<Vec<u8>, Error> {
    let synthetic_symbols = std::sync::OnceLock::new();
    let compute_layout = || {
        Object::compute_layout(
            module,
            options,
            units,
            synthetic_symbols.get_or_init(|| layout::SyntheticSymbols::for_units(options, units)),
        )
    };
    let (object, symbols) =
        join_if(units.len() > MAX_SERIAL_UNITS, compute_layout, || Symbols::new(module, options, units));
    let mut object = object?;
    object.define_symbols(symbols, aliases)?;
    object.count_relocations()?;
    Ok(object.write())
}

/// Runs `first` and `second`, in parallel if `is_parallel` is set.
fn join_if<A: Send, B: Send>(
    is_parallel: bool,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if is_parallel { rayon::join(first, second) } else { (first(), second()) }
}

pub(crate) fn binding(linkage: Linkage) -> abi::SymbolBind {
    match linkage {
        Linkage::Private | Linkage::Internal => abi::STB_LOCAL,
        Linkage::LinkOnce | Linkage::LinkOnceOdr | Linkage::Weak | Linkage::WeakOdr | Linkage::ExternWeak => {
            abi::STB_WEAK
        }
        Linkage::External | Linkage::AvailableExternally | Linkage::Common | Linkage::Appending => abi::STB_GLOBAL,
    }
}

/// The base name of the source file.
pub(crate) fn get_source_file_name(module: &Module) -> &[u8] {
    module.source_filename.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}
