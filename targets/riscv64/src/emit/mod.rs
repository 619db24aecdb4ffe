//! The RISC-V emitter. It encodes each instruction, compressed if possible, or prints it.
//!
//! The code has no `R_RISCV_RELAX` relocations, so the linker does not relax it.

mod assembler;
mod inline_asm;
mod jumps;
mod object;
mod pseudo;

pub use assembler::AssemblerState;
pub use object::OBJECT_TARGET_INFO;

use crate::features::{self, COMPRESSED};
use crate::inst::{Form, INVERT_CONDITION};
use ecsel_assembler::InstructionSet;
use ecsel_codegen::{AsmOperand, MBlock, MInst, Mir, PReg};
use ecsel_emit::{Emit, Label, Statement, Writer};
use ecsel_ir::{Align, Fault};
use ecsel_risc::{FrameLowering, RiscEmitter, max_code_size};

struct Emitter<'a> {
    mir: &'a Mir,
    out: Writer<'a>,
    max_code_size: i64,
    /// Whether the emitter compresses instructions. In assembly output the assembler does.
    compresses: bool,
}

pub fn emit(mut out: Writer) -> Result<(), Fault> {
    let (features, is_text) = (out.settings.features, out.is_text);
    if features & COMPRESSED == 0 {
        out.code.align = out.code.align.max(Align(2));
    }
    if is_text {
        out.print(format_args!("\t.option\t{}rvc", if features & COMPRESSED == 0 { "no" } else { "" }));
        features::get_extensions(features).for_each(|name| out.print(format_args!("\t.option\tarch, +{name}")));
    }
    ecsel_emit::emit(&mut Emitter {
        mir: out.mir,
        max_code_size: max_code_size(&out),
        out,
        compresses: features & COMPRESSED != 0 && !is_text,
    })
}

impl<'a> Emit<'a> for Emitter<'a> {
    type Jumps = jumps::Branches;
    const INSTRUCTION_ALIGN: Align = Align(1);
    const CODE_ALIGN: Align = Align(1);

    #[inline(always)]
    fn out(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn emit_nop(&mut self) {
        self.emit_word(Form::NOP.bits);
    }

    fn emit_trap(&mut self) {
        self.emit_word(Form::UNIMP.bits);
    }

    fn emit_jump(&mut self, target: Label) {
        self.emit_label_jump(Form::J.bits, target);
    }

    fn emit_load_immediate(&mut self, reg: PReg, number: i64) {
        self.emit_constant(reg, number, 8);
    }

    fn emit_branch_target_marker(&mut self, _: bool) {}

    #[inline]
    fn sync_cfi_state(&mut self, is_framed: bool) {
        self.restore_cfi_state(is_framed);
    }

    fn emit_prologue(&mut self) {
        self.emit_frame_setup();
    }

    #[inline]
    fn emit_instruction(&mut self, block: MBlock, insts: &[MInst]) -> Result<usize, Fault> {
        match self.get_access(insts[0]) {
            Some(access) => self.emit_access_inst(insts[0], access),
            None => self.emit_non_memory_inst(block, insts[0])?,
        }
        Ok(1)
    }

    fn emit_branch(&mut self, inst: MInst, targets: [Label; 2], inverted: bool) {
        let word = self.encode_branch(inst);
        self.emit_label_jump(if inverted { word ^ INVERT_CONDITION } else { word }, targets[usize::from(inverted)]);
    }

    fn emit_return(&mut self, inst: MInst, is_framed: bool) {
        self.emit_return_or_tail_call(inst, is_framed, Form::RET.bits);
    }

    fn create_instruction_set(&self, statement: Option<&Statement>) -> impl InstructionSet + use<'a> {
        AssemblerState::new(self.compresses && statement.is_some())
    }

    fn format_asm_operand(&mut self, _: &Statement, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>> {
        self.format_operand(operand, modifier)
    }

    fn get_asm_delimiters(&self, _: &Statement) -> [&'static str; 2] {
        ["#APP\n", "#NO_APP\n"]
    }
}
