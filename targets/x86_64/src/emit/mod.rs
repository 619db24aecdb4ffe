//! The x86-64 emitter. It encodes or prints each instruction in one pass.

mod assembler;
mod frame;
mod inline_asm;
mod instruction;
mod jumps;
mod object;
mod pseudo;
mod writer;

pub use object::OBJECT_TARGET_INFO;

use crate::inst::{Pseudo, Variant, form};
use ecsel_assembler::InstructionSet;
use ecsel_codegen::{AsmOperand, MBlock, MInst, Mir, PReg, Settings};
use ecsel_emit::{Emit, Label, Statement, Writer};
use ecsel_ir::{Align, Fault};
use ecsel_x86_asm::{Cond, Dialect, Feature, Features, Form, Inst, Mode, Prefix, Size};
use writer::InstWriter;

pub(crate) use frame::dwarf_register;

struct Emitter<'a> {
    settings: &'a Settings,
    mir: &'a Mir,
    out: Writer<'a>,
    /// The encoding, SSE or VEX, of the vector moves that the emitter creates.
    mode: Mode,
    /// The function writes the upper halves of vector registers, and does not disable `vzeroupper`.
    needs_vzeroupper: bool,
    /// The prefixes that are added to each table instruction.
    prefix: Prefix,
}

pub fn emit(out: Writer) -> Result<(), Fault> {
    let (settings, mir) = (out.settings, out.mir);
    let has_avx = Features::from_bits(settings.features).has(Feature::Avx);
    ecsel_emit::emit(&mut Emitter {
        settings,
        mir,
        out,
        mode: if has_avx { Mode::Vex128 } else { Mode::Sse },
        needs_vzeroupper: has_avx
            && settings.features & crate::features::NO_VZEROUPPER == 0
            && mir.vregs.ids().any(|vreg| mir.vregs.width(vreg) == 32),
        prefix: Prefix::empty(),
    })
}

impl<'a> Emit<'a> for Emitter<'a> {
    type Jumps = jumps::Branches;
    const INSTRUCTION_ALIGN: Align = Align::ONE;
    const CODE_ALIGN: Align = Align(4);

    #[inline(always)]
    fn out(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn emit_nop(&mut self) {
        self.out.emit_inst(Inst::new(Form::NOP, Size::D));
    }

    fn emit_trap(&mut self) {
        self.out.emit_inst(Inst::new(Form::UD2, Size::D));
    }

    fn emit_jump(&mut self, target: Label) {
        self.out.emit_label_jump(None, target);
    }

    fn emit_load_immediate(&mut self, reg: PReg, number: i64) {
        self.out.emit_inst(Inst::new(Form::MOV_r_i, Size::D).with_regs(&[reg.number()]).with_imm(number));
    }

    fn emit_branch_target_marker(&mut self, _: bool) {
        self.out.emit_inst(Inst::new(Form::ENDBR64, Size::D));
    }

    fn emit_function_entry(&mut self) {
        if self.settings.fentry {
            self.emit_runtime_call("__fentry__");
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
        self.emit_next(block, insts)
    }

    fn emit_table_jump(&mut self, block: MBlock, inst: MInst) -> Result<(), Fault> {
        // Jump table targets have no `endbr64`.
        self.prefix.set(Prefix::NOTRACK, self.settings.protect_branches);
        self.emit_next(block, &[inst])?;
        self.prefix = Prefix::empty();
        Ok(())
    }

    fn emit_branch(&mut self, inst: MInst, targets: [Label; 2], inverted: bool) {
        let mut cond = Variant(self.mir.insts.variant(inst)).cond();
        if self.mir.insts.opcode(inst) == Pseudo::JumpIfNotEqualOrUnordered.opcode() {
            self.out.emit_label_jump(Some(Cond::NE), targets[0]);
            cond = Cond::P;
        }
        self.out.emit_label_jump(Some(if inverted { cond.inverse() } else { cond }), targets[usize::from(inverted)]);
    }

    fn emit_return(&mut self, inst: MInst, is_framed: bool) {
        if !crate::registers::preserves_ymm(self.settings) {
            self.emit_vzeroupper(inst);
        }
        if is_framed {
            self.emit_frame_teardown();
        }
        match form(self.mir.insts.opcode(inst)) {
            Some(form) => self.emit_table_inst(inst, form),
            None => self.out.emit_inst(Inst::new(Form::RET, Size::Q)),
        }
    }

    fn create_instruction_set(&self, statement: Option<&Statement>) -> impl InstructionSet + use<'a> {
        let is_intel = statement.is_some_and(|statement| statement.source.intel);
        assembler::AssemblerState::new(if is_intel { Dialect::Intel } else { Dialect::Att })
    }

    fn format_asm_operand(&mut self, statement: &Statement, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>> {
        self.format_operand(operand, modifier, !statement.source.intel)
    }

    fn get_asm_delimiters(&self, statement: &Statement) -> [&'static str; 2] {
        [if statement.source.intel { "#APP\n\t.intel_syntax noprefix\n" } else { "#APP\n" }, "\t.att_syntax\n#NO_APP\n"]
    }
}
