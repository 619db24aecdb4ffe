//! The target-independent part of the `emit` pass: from allocated and laid-out machine IR to `Code`.
//!
//! [`emit`] iterates over the blocks, and calls the target once for each instruction. The jumps between blocks, the
//! prologue and the epilogues are generated here, because they depend on the final block order and frame. The
//! [`Writer`] records everything that refers to a code offset: labels, relocations, line entries, CFI and call sites.

mod cfi;
mod inline_asm;
mod lines;
mod module_assembly;
mod relax;
mod stack_probes;
mod tables;
mod variables;
mod writer;

pub use cfi::{CfaBase, CfaRules};
pub use inline_asm::{Statement, inline_assembly, select_label};
pub use module_assembly::ModuleAssembly;
pub use relax::{Jumps, Label};
pub use stack_probes::{ProbeEmitter, emit_frame_probes};
pub use variables::build_variable_locations;
pub use writer::{EmitScratch, Writer};

use ecsel_assembler::InstructionSet;
use ecsel_codegen::{AsmOperand, BlockFlags, MBlock, MInst, PReg, TerminatorKind};
use ecsel_ir::{Align, Fault, FunctionFlags};

/// A target's emitter for one function.
pub trait Emit<'a> {
    type Jumps: Jumps;
    /// The minimum alignment of an instruction.
    const INSTRUCTION_ALIGN: Align;
    /// The alignment of functions and hot loops, unless optimising for size.
    const CODE_ALIGN: Align;

    fn out(&mut self) -> &mut Writer<'a>;

    fn emit_nop(&mut self);
    fn emit_trap(&mut self);
    fn emit_jump(&mut self, target: Label);
    fn emit_load_immediate(&mut self, reg: PReg, number: i64);

    /// Emits the marker (`endbr64`, `bti`) for the target of an indirect call if `is_call`, and of an indirect jump
    /// otherwise.
    fn emit_branch_target_marker(&mut self, is_call: bool);
    /// Emits the code between the function's symbol and its first block.
    fn emit_function_entry(&mut self) {}
    /// At the start of a block, emits CFI if `is_framed` differs from the state at the end of the previous block.
    fn sync_cfi_state(&mut self, is_framed: bool);
    fn emit_prologue(&mut self);

    /// Emits at least the first of `insts`, which extend to the end of `block`. Returns the number of instructions
    /// consumed.
    fn emit_instruction(&mut self, block: MBlock, insts: &[MInst]) -> Result<usize, Fault>;
    /// Emits `inst`, the jump through a jump table that ends `block`.
    fn emit_table_jump(&mut self, block: MBlock, inst: MInst) -> Result<(), Fault> {
        self.emit_instruction(block, &[inst]).map(drop)
    }
    /// Emits the conditional branch `inst` to `targets[0]` or, if `inverted`, the opposite branch to `targets[1]`.
    fn emit_branch(&mut self, inst: MInst, targets: [Label; 2], inverted: bool);
    /// Emits the return or tail call `inst`, after the epilogue if `is_framed`.
    fn emit_return(&mut self, inst: MInst, is_framed: bool);

    /// Creates the assembler for an inline assembly `statement` or, for `None`, for module-level assembly.
    fn create_instruction_set(&self, statement: Option<&Statement>) -> impl InstructionSet + use<'a, Self>;
    /// Formats an inline assembly `operand`. Returns `None` if `modifier` is invalid for it.
    fn format_asm_operand(&mut self, statement: &Statement, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>>;
    /// Returns the lines that precede and follow `statement` in assembly output.
    fn get_asm_delimiters(&self, statement: &Statement) -> [&'static str; 2];
}

/// Emits a whole function.
#[inline]
pub fn emit<'a, E: Emit<'a>>(target: &mut E) -> Result<(), Fault> {
    let out = target.out();
    let (mir, settings) = (out.mir, out.settings);
    let is_small = settings.flags.intersects(FunctionFlags::OPTSIZE | FunctionFlags::MINSIZE | FunctionFlags::COLD);
    out.code.align =
        out.code.align.max(if settings.optimize && !is_small { E::CODE_ALIGN } else { E::INSTRUCTION_ALIGN });
    out.start_lines();

    (0..settings.patchable_prefix).for_each(|_| target.emit_nop());
    let out = target.out();
    out.code.entry = out.offset();
    out.code.patchable = settings.patchable_prefix > 0 || settings.patchable_entry > 0;
    if settings.protect_branches && !settings.flags.contains(FunctionFlags::NOCF_CHECK) {
        target.emit_branch_target_marker(true);
    }
    (0..settings.patchable_entry).for_each(|_| target.emit_nop());
    target.emit_function_entry();

    for (position, &block) in mir.block_order.iter().enumerate() {
        emit_block(target, block, mir.block_order.get(position + 1).copied().unwrap_or(MBlock::NONE))?;
    }
    target.out().finish::<E::Jumps>()?;
    target.out().emit_offset_tables()
}

fn emit_block<'a, E: Emit<'a>>(target: &mut E, block: MBlock, next: MBlock) -> Result<(), Fault> {
    let out = target.out();
    let (mir, marks) = (out.mir, out.mir.blocks.flags(block));
    if marks.contains(BlockFlags::ALIGNED) && E::CODE_ALIGN > E::INSTRUCTION_ALIGN {
        out.align(E::CODE_ALIGN);
    }
    out.bind(block.into());
    out.start_block(block);
    let (start, is_indirect_target) = (out.offset(), out.scratch.indirect_targets.contains(block));
    let is_framed = marks.contains(BlockFlags::FRAMED) && !out.settings.flags.contains(FunctionFlags::NAKED);
    target.sync_cfi_state(is_framed && block != mir.frame.prologue);
    if is_indirect_target {
        target.emit_branch_target_marker(false);
    }
    if is_framed && block == mir.frame.prologue {
        target.emit_prologue();
    }

    let (terminator, insts) = (mir.blocks.terminator(block), mir.block_insts(block));
    let count = insts.len()
        - usize::from(matches!(terminator, TerminatorKind::Branch | TerminatorKind::Return | TerminatorKind::Table(_)));
    let mut index = 0;
    while index < count {
        target.out().set_source_location(insts[index]);
        index += target.emit_instruction(block, &insts[index..])?;
    }

    let successor = |index| mir.edges.to(mir.blocks.edges(block).at(index));
    let mut jump_target = next;
    match terminator {
        // Without a trap, a jump to an empty block would fall through into the following code.
        TerminatorKind::Unreachable if target.out().offset() == start => target.emit_trap(),
        TerminatorKind::Unreachable | TerminatorKind::Indirect => {}
        TerminatorKind::Table(_) => {
            target.out().set_source_location(insts[count]);
            target.emit_table_jump(block, insts[count])?;
        }
        TerminatorKind::Branch if successor(0) != successor(1) => {
            let inverted = successor(0) == next;
            target.out().set_source_location(insts[count]);
            target.emit_branch(insts[count], [successor(0).into(), successor(1).into()], inverted);
            jump_target = successor(usize::from(!inverted));
        }
        TerminatorKind::Jump | TerminatorKind::Invoke(_) | TerminatorKind::Branch => jump_target = successor(0),
        TerminatorKind::Return => {
            target.out().set_return_location(insts[count], is_framed);
            target.emit_return(insts[count], is_framed);
        }
    }
    let is_statement = terminator != TerminatorKind::Return && target.out().set_jump_location(block);
    if jump_target != next {
        target.emit_jump(jump_target.into());
    } else if is_statement && terminator == TerminatorKind::Jump {
        target.emit_nop();
    }
    Ok(())
}
