//! Compiled code, and the target-independent writers of ELF objects and assembly.
//!
//! A target's emit system fills a [`Code`] for each function. A worker thread packs the functions of a wave into a
//! [`Batch`]. [`write()`] takes the batches in any order, adds the module's data, and lays out everything in module
//! order.

mod batch;
mod code;
mod constant_expression;
mod data;
mod debug_info;
mod elf;
mod exceptions;
mod leb128;
mod section;
mod text;
mod unwind;

pub use batch::{Batch, Unit};
pub use code::*;
pub use constant_expression::{Address, evaluate};
pub use debug_info::*;
pub use exceptions::{CallSite, Clause, Exceptions};
pub use leb128::{write_signed, write_unsigned};
pub use object::elf as abi;
pub use section::SectionKind;
pub use text::{property_note, symbol_name, write_string_literal, write_symbol};
pub use unwind::{Cfi, FrameRules};

use ecsel_ir::{Fault, Global, Module};
use ecsel_tables::BitSet;
use rayon::slice::ParallelSliceMut;

/// The target description that the writers use.
pub struct Machine {
    pub elf_machine: abi::Machine,
    pub elf_flags: fn(&Module) -> u32,
    /// The ELF type of a relocation, if the target has one.
    pub relocation_type: fn(RelocKind) -> Option<u32>,
    /// Fills the alignment padding between functions.
    pub fill_with_nops: fn(&mut [u8]),
    pub frame_rules: FrameRules,
    /// The name of the ELF type for [`RelocKind::Call32`].
    pub call_relocation: &'static str,
    /// Whether the target's assemblers accept a label difference as the operand of `.uleb128`.
    pub has_leb128_differences: bool,
    /// The ELF type and the assembly modifier of an eight-byte DTP-relative offset. If `None`, thread-local variables
    /// get no `DW_AT_location`.
    pub debug_tls: Option<(u16, &'static str)>,
    /// Returns the module-level assembly, including the directives that module flags require, in portable syntax.
    pub module_assembly: fn(&Module) -> Vec<u8>,
    /// Assembles module-level assembly into the fragments of a [`Code`].
    pub assemble: fn(&[u8], &mut Code) -> Result<(), Fault>,
}

/// The kind of file to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Object,
    Assembly,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub machine: &'static Machine,
    pub format: Format,
    pub pic: bool,
    pub function_sections: bool,
    pub data_sections: bool,
    /// Whether to list the symbols whose address is significant, in `.llvm_addrsig`.
    pub address_significance: bool,
    /// Whether to leave the compiler's name and version out of `.comment`.
    pub omit_ident: bool,
}

/// An error from writing a module.
#[derive(Debug, thiserror::Error)]
#[error("in {context}: {fault}")]
pub struct Error {
    /// The global, the module-level assembly or the debug info that caused the error.
    pub context: String,
    pub fault: Fault,
}

impl Error {
    #[cold]
    fn new(module: &Module, global: Global, fault: Fault) -> Self {
        let named = |global| format!("@{}", String::from_utf8_lossy(module.name(global)));
        Self { context: global.get().map_or("module-level assembly".into(), named), fault }
    }
}

/// Writes the output file, using the current `rayon` thread pool. It omits functions that are in no batch and, if
/// `live` is given, the variables and aliases that are not in it.
pub fn write(
    module: &Module,
    options: &Options,
    functions: &[Batch],
    live: Option<&BitSet<Global>>,
    write_debug_sections: DebugWriter,
) -> Result<Vec<u8>, Error> {
    let is_live = |global| live.is_none_or(|live| live.contains(global));
    let data = data::encode_variables(module, options, &is_live)?;
    let mut units: Vec<_> = functions.iter().chain(&data).flat_map(Batch::units).collect();
    units.par_sort_unstable_by_key(|unit| unit.global.index());
    let aliases = data::collect_aliases(module, &is_live)?;
    let assembly = (options.machine.module_assembly)(module);
    let debug = write_debug_sections(module, options, &units)
        .map_err(|fault| Error { context: "the debug info".into(), fault })?;
    let debug_batches = Vec::from_iter(debug.compile_units.into_iter().map(Batch::from_fragments));
    units.extend(debug_batches.iter().flat_map(Batch::units));
    let string_sections = data::encode_string_lists(module, options);
    units.extend(string_sections.units());
    match options.format {
        Format::Assembly => Ok(text::write(module, options, &assembly, &units, &aliases, &debug.annotations)),
        Format::Object => {
            let mut assembled = Batch::default();
            if !assembly.is_empty() {
                let mut code = Code::default();
                code.reset(Global::NONE);
                (options.machine.assemble)(&assembly, &mut code)
                    .map_err(|fault| Error::new(module, Global::NONE, fault))?;
                assembled.push_binary(options, &code);
            }
            units.splice(..0, assembled.units());
            elf::write(module, options, &units, &aliases)
        }
    }
}
