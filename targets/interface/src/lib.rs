//! The interface between the pipeline and a target.

use ecsel_codegen::{MOpcode, Mir, MirPrinterNames, PReg, Settings};
use ecsel_emit::Writer;
use ecsel_ir::Fault;
use ecsel_isel::{Lowering, Selector};
use ecsel_machine::PeepholeScratch;
use ecsel_object::Machine;
use ecsel_target::RegisterFile;

/// An instruction set with its ABI. The methods are in the order of the passes that call them.
pub trait Target: Lowering + MirPrinterNames {
    /// The architecture names that this target's triples start with. The first is canonical.
    fn get_architectures(&self) -> &'static [&'static str];

    /// Selects the instructions of a function.
    fn select_function(&self, selector: Selector) -> Result<(), Fault>;

    /// Optimises the scheduled instructions, which are still in SSA form.
    fn run_peephole(&self, _settings: &Settings, _mir: &mut Mir, _scratch: &mut PeepholeScratch) {}

    /// Returns the register file and the stack parameters of a function with `settings`.
    fn get_register_file(&self, settings: &Settings) -> RegisterFile;

    /// Whether the condition flags are live before `opcode`, given `are_live`, their liveness after it.
    fn are_flags_live_before(&self, opcode: MOpcode, are_live: bool) -> bool;

    /// Emits a function as machine code or as assembly, according to the output format.
    fn emit_function(&self, out: Writer) -> Result<(), Fault>;

    /// Returns the DWARF register number of `reg`.
    fn get_dwarf_register(&self, reg: PReg) -> u8;

    /// Returns the description of the target that the object writer needs.
    fn get_object_info(&self) -> &'static Machine;
}
