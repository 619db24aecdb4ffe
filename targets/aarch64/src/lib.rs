//! The AArch64 target, for the AAPCS64 on Linux.

mod emit;
mod features;
mod immediates;
pub mod inst;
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
use ecsel_risc::{Isa, Pseudo};
use ecsel_target::RegisterFile;
use ecsel_target_interface::Target;

/// The AArch64 target.
pub struct AArch64;

impl Target for AArch64 {
    fn get_architectures(&self) -> &'static [&'static str] {
        &["aarch64", "arm64"]
    }

    fn select_function(&self, selector: Selector) -> Result<(), Fault> {
        select::select(selector)
    }

    fn run_peephole(&self, settings: &Settings, mir: &mut Mir, _: &mut PeepholeScratch) {
        select::reuse_flags(settings, mir);
    }

    fn get_register_file(&self, settings: &Settings) -> RegisterFile {
        registers::get_register_file(settings)
    }

    fn are_flags_live_before(&self, opcode: MOpcode, are_live: bool) -> bool {
        match Self::form(opcode) {
            Some(form) => form.reads_flags || are_live && !form.writes_flags,
            None => are_live || opcode == Pseudo::ConditionalMove.opcode(),
        }
    }

    fn emit_function(&self, out: Writer) -> Result<(), Fault> {
        emit::emit(out)
    }

    fn get_dwarf_register(&self, reg: PReg) -> u8 {
        Self::dwarf_number(reg)
    }

    fn get_object_info(&self) -> &'static Machine {
        &emit::OBJECT_TARGET_INFO
    }
}
