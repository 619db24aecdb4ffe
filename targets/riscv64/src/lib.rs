//! The RISC-V target: RV64GC with the LP64D ABI on Linux, and Zba and Zbb where a function has them.

mod compress;
mod emit;
mod features;
mod immediates;
pub mod inst;
mod lower;
mod registers;
mod select;

#[cfg(debug_assertions)]
#[doc(hidden)]
pub use select::SCALAR_RULES_FIRED;

pub use compress::compress;

use ecsel_codegen::{MOpcode, PReg, Settings};
use ecsel_emit::Writer;
use ecsel_ir::Fault;
use ecsel_isel::Selector;
use ecsel_object::Machine;
use ecsel_risc::Isa;
use ecsel_target::RegisterFile;
use ecsel_target_interface::Target;

/// The RISC-V 64 target.
pub struct RiscV64;

impl Target for RiscV64 {
    fn get_architectures(&self) -> &'static [&'static str] {
        &["riscv64", "riscv64gc"]
    }

    fn select_function(&self, selector: Selector) -> Result<(), Fault> {
        select::select(selector)
    }

    fn get_register_file(&self, _: &Settings) -> RegisterFile {
        registers::REGISTER_FILE
    }

    fn are_flags_live_before(&self, _: MOpcode, _: bool) -> bool {
        false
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
