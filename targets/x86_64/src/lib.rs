//! The x86-64 target, for the System V ABI.

mod emit;
mod features;
mod inst;
mod lower;
mod registers;
mod select;

#[cfg(debug_assertions)]
#[doc(hidden)]
pub use select::{SCALAR_RULES_FIRED, VECTOR_RULES_FIRED};

use ecsel_codegen::{MOpcode, Mir, PReg, Settings};
use ecsel_emit::Writer;
use ecsel_ir::Fault;
use ecsel_isel::Selector;
use ecsel_machine::PeepholeScratch;
use ecsel_object::Machine;
use ecsel_target::RegisterFile;
use ecsel_target_interface::Target;

/// The x86-64 target.
pub struct X86;

impl Target for X86 {
    fn get_architectures(&self) -> &'static [&'static str] {
        &["x86_64", "amd64"]
    }

    fn select_function(&self, selector: Selector) -> Result<(), Fault> {
        select::select(selector)
    }

    fn run_peephole(&self, settings: &Settings, mir: &mut Mir, scratch: &mut PeepholeScratch) {
        select::reuse_flags(settings, mir, scratch);
    }

    fn get_register_file(&self, settings: &Settings) -> RegisterFile {
        registers::get_register_file(settings)
    }

    fn are_flags_live_before(&self, opcode: MOpcode, are_live: bool) -> bool {
        inst::are_flags_live_before(opcode, are_live)
    }

    fn emit_function(&self, out: Writer) -> Result<(), Fault> {
        emit::emit(out)
    }

    fn get_dwarf_register(&self, reg: PReg) -> u8 {
        emit::dwarf_register(reg)
    }

    fn get_object_info(&self) -> &'static Machine {
        &emit::OBJECT_TARGET_INFO
    }
}
