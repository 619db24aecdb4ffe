//! Prologues, epilogues and their call frame information (CFI), which is exact at every instruction.
//!
//! A depth is a distance below the canonical frame address (CFA).

use super::Emitter;
use super::writer::InstWriter;
use ecsel_codegen::{PReg, RegClass};
use ecsel_emit::{CfaBase, CfaRules, Label, ProbeEmitter, Writer, emit_frame_probes};
use ecsel_object::Cfi;
use ecsel_x86_asm::gpr::{R11, RAX, RBP, RSP};
use ecsel_x86_asm::{Cond, Form, Inst, Mem, Size};

/// The DWARF numbers of the general registers.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
pub const DWARF_RETURN_ADDRESS: u8 = 16;
pub const DWARF_XMM0: u8 = 17;

const CFA_RULES: CfaRules = CfaRules {
    stack_pointer: dwarf_number(RSP),
    entry_depth: 8,
    frame_pointer: dwarf_number(RBP),
    frame_pointer_depth: 16,
    remembers_state: false,
};

pub const fn dwarf_number(gpr: u8) -> u8 {
    DWARF_NUMBERS[gpr as usize]
}

pub fn dwarf_register(reg: PReg) -> u8 {
    if reg.class() == RegClass::Int { dwarf_number(reg.number()) } else { DWARF_XMM0 + reg.number() }
}

fn inst64(form: Form, regs: &[u8]) -> Inst {
    Inst::new(form, Size::Q).with_regs(regs)
}

impl Emitter<'_> {
    /// The registers that the prologue pushes, in order.
    fn pushed_registers(&self) -> impl DoubleEndedIterator<Item = u8> + use<> {
        let frame = &self.mir.frame;
        let mut list = [RBP; 17];
        let saved = frame.saved & RegClass::Int.registers();
        let len = usize::from(frame.has_frame_pointer) + saved.len();
        list[..len].iter_mut().rev().zip(saved.iter()).for_each(|(slot, reg)| *slot = reg.number());
        list.into_iter().take(len)
    }

    /// The saved vector registers, each with its offset from the CFA.
    fn saved_vectors(&self) -> impl Iterator<Item = (PReg, i32)> + use<> {
        let (frame, slots) = (&self.mir.frame, &self.mir.slots);
        let saved = frame.saved & RegClass::Vector.registers();
        let start = if saved.is_empty() { 0 } else { slots.offset(frame.vector_save_slot) };
        saved.iter().zip((start..).step_by(self.get_saved_vector_bytes().into()))
    }

    fn get_saved_vector_bytes(&self) -> u16 {
        if crate::registers::preserves_ymm(self.settings) { 32 } else { 16 }
    }

    /// The DWARF number of each saved register, with its offset from the CFA.
    fn saved_dwarf_registers(&self) -> impl Iterator<Item = (u8, i64)> + use<> {
        let pushed = self.pushed_registers().zip(2..).map(|(reg, slot)| (dwarf_number(reg), -8 * slot));
        pushed.chain(self.saved_vectors().map(|(reg, offset)| (dwarf_register(reg), offset.into())))
    }

    /// Implements [`Emit::sync_cfi_state`](ecsel_emit::Emit::sync_cfi_state).
    #[inline]
    pub(super) fn restore_cfi_state(&mut self, is_framed: bool) {
        if !self.out.is_cfi_in_sync(is_framed) {
            self.out.sync_cfi(is_framed, &CFA_RULES, self.saved_dwarf_registers());
        }
    }

    fn emit_stack_adjustment(&mut self, adjustment: i64) {
        // 128 needs a 32-bit immediate, and -128 fits in 8 bits.
        let (form, imm) = if (adjustment < 0) != (adjustment.abs() == 128) {
            (Form::SUB_rm_i, -adjustment)
        } else {
            (Form::ADD_rm_i, adjustment)
        };
        self.out.emit_inst(inst64(form, &[RSP, RSP]).with_imm(imm));
    }

    pub(super) fn emit_frame_setup(&mut self) {
        let frame = &self.mir.frame;
        let mut depth = 8;
        for reg in self.pushed_registers() {
            self.out.emit_inst(inst64(Form::PUSH_r, &[reg]));
            depth += 8;
            self.out.set_stack_depth(depth);
            if frame.has_frame_pointer && depth == 16 {
                self.out.add_cfi(Cfi::Offset(dwarf_number(RBP), -16));
                self.out.emit_inst(inst64(Form::MOV_rm_r, &[RBP, RSP]));
                self.out.set_cfa_base(CfaBase::FramePointer(dwarf_number(RBP)));
            }
        }
        if let interval @ 1.. = self.settings.probe_interval {
            depth = emit_frame_probes(self, depth, interval);
        }
        if frame.size > depth {
            match frame.size - depth {
                8 => self.out.emit_inst(inst64(Form::PUSH_r, &[RAX])),
                rest => self.emit_stack_adjustment(-i64::from(rest)),
            }
            self.out.set_stack_depth(frame.size);
        }
        if let Some(align) = frame.realign {
            self.out.emit_inst(inst64(Form::AND_rm_i, &[RSP, RSP]).with_imm(-(align.bytes() as i64)));
        }
        self.out.set_framed(true);
        for (reg, offset) in self.saved_vectors() {
            self.out.emit_inst(
                self.create_access(true, reg, self.get_saved_vector_bytes())
                    .with_mem(self.resolve_frame_offset(offset)),
            );
        }
        self.out.set_saved_registers(self.saved_dwarf_registers(), true);
    }

    pub(super) fn emit_frame_teardown(&mut self) {
        let frame = &self.mir.frame;
        for (reg, offset) in self.saved_vectors() {
            self.out.emit_inst(
                self.create_access(false, reg, self.get_saved_vector_bytes())
                    .with_mem(self.resolve_frame_offset(offset)),
            );
        }
        let mut depth = 8 + 8 * self.pushed_registers().count() as u32;
        let has_moved = frame.is_dynamic || frame.realign.is_some();
        if frame.has_frame_pointer && depth == 16 && (has_moved || frame.size > depth) {
            self.out.emit_inst(inst64(Form::LEAVE, &[]));
        } else {
            if has_moved {
                self.out.emit_inst(inst64(Form::LEA, &[RSP]).with_mem(self.resolve_frame_offset(-(depth as i32))));
            } else if frame.size > depth {
                self.emit_stack_adjustment((frame.size - depth).into());
                self.out.set_stack_depth(depth);
            }
            for reg in self.pushed_registers().rev() {
                self.out.emit_inst(inst64(Form::POP_r, &[reg]));
                depth -= 8;
                self.out.set_stack_depth(depth);
            }
        }
        if frame.has_frame_pointer {
            self.out.define_cfa(CfaBase::StackPointer(dwarf_number(RSP)), 8);
        }
        // The CFI of the saved registers stays valid, since their slots are in the red zone.
        self.out.set_framed(false);
    }
}

impl<'a> ProbeEmitter<'a> for Emitter<'a> {
    fn writer(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn get_probe_registers(&self) -> (u8, u8) {
        (dwarf_number(RSP), dwarf_number(R11))
    }

    fn emit_stack_decrement(&mut self, interval: u32) {
        self.emit_stack_adjustment(-i64::from(interval));
    }

    fn emit_stack_probe(&mut self) {
        self.out.emit_inst(Inst::new(Form::OR_rm_i, Size::D).with_mem(Mem::new(RSP, 0)));
    }

    /// Every register may be live, so `r11` is saved in the new frame.
    fn save_bound_register(&mut self) -> u32 {
        self.out.emit_inst(inst64(Form::PUSH_r, &[R11]));
        8
    }

    fn restore_bound_register(&mut self, offset: u32) {
        self.out.emit_inst(inst64(Form::MOV_r_rm, &[R11]).with_mem(Mem::new(RSP, offset as i32)));
    }

    fn emit_loop_bound(&mut self, size: u32) {
        self.out.emit_inst(inst64(Form::LEA, &[R11]).with_mem(Mem::new(RSP, -(size as i32))));
    }

    fn emit_loop_branch(&mut self, loop_start: Label) {
        self.out.emit_inst(inst64(Form::CMP_rm_r, &[RSP, R11]));
        self.out.emit_label_jump(Some(Cond::NE), loop_start);
    }
}
