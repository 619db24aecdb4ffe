//! The AArch64 emitter. It encodes or prints each instruction in one pass.

mod assembler;
mod inline_asm;
mod jumps;
mod memory;
mod object;
mod pseudo;

pub use object::OBJECT_TARGET_INFO;

use crate::AArch64;
use crate::inst::Form;
use ecsel_assembler::InstructionSet;
use ecsel_codegen::{AsmOperand, MBlock, MInst, Mir, PReg};
use ecsel_emit::{Emit, Label, Statement, Writer};
use ecsel_ir::{Align, Fault};
use ecsel_risc::{FrameLowering, RiscEmitter, max_code_size};

struct Emitter<'a> {
    mir: &'a Mir,
    out: Writer<'a>,
    max_code_size: i64,
}

pub fn emit(mut out: Writer) -> Result<(), Fault> {
    if out.settings.protect_branches {
        out.mark_table_targets();
    }
    ecsel_emit::emit(&mut Emitter { mir: out.mir, max_code_size: max_code_size(&out), out })
}

impl<'a> Emit<'a> for Emitter<'a> {
    type Jumps = jumps::Branches;
    const INSTRUCTION_ALIGN: Align = Align(2);
    const CODE_ALIGN: Align = Align(2);

    #[inline(always)]
    fn out(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn emit_nop(&mut self) {
        self.emit_word(Form::NOP.bits);
    }

    fn emit_trap(&mut self) {
        self.emit_word(Form::BRK.encode_with_imm(&[], 1));
    }

    fn emit_jump(&mut self, target: Label) {
        self.emit_label_jump(Form::B.bits, target);
    }

    fn emit_load_immediate(&mut self, reg: PReg, number: i64) {
        self.emit_constant(reg, number, 8);
    }

    fn emit_branch_target_marker(&mut self, is_call: bool) {
        self.emit_word(if is_call { Form::BTI_C } else { Form::BTI_J }.bits);
    }

    fn emit_function_entry(&mut self) {
        if self.out.is_text {
            self.out.print(format_args!("\t.arch\t{}", object::ALL_EXTENSIONS));
        }
    }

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
            Some(access) => Ok(self.emit_load_or_store_pair(access, insts)),
            None => self.emit_non_memory_inst(block, insts[0]).map(|()| 1),
        }
    }

    fn emit_branch(&mut self, inst: MInst, targets: [Label; 2], inverted: bool) {
        let word = self.encode_branch(inst);
        self.emit_label_jump(if inverted { jumps::invert_branch(word) } else { word }, targets[usize::from(inverted)]);
    }

    fn emit_return(&mut self, inst: MInst, is_framed: bool) {
        self.emit_return_or_tail_call(inst, is_framed, Form::RET.bits);
    }

    fn create_instruction_set(&self, _: Option<&Statement>) -> impl InstructionSet + use<'a> {
        AArch64
    }

    fn format_asm_operand(&mut self, _: &Statement, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>> {
        self.format_operand(operand, modifier)
    }

    fn get_asm_delimiters(&self, _: &Statement) -> [&'static str; 2] {
        ["//APP\n", "//NO_APP\n"]
    }
}
