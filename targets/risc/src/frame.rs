//! Prologues, epilogues and their call frame information (CFI), which is exact at every instruction.
//!
//! The callee-saved registers are at the top of the frame, below the variadic register save area. With a frame pointer,
//! the highest two slots are the frame record: the caller's frame pointer and the return address. A depth is a distance
//! below the canonical frame address (CFA).

use crate::{Isa, MemAccess, RiscEmitter};
use ecsel_codegen::{Frame, PReg, RegSet};
use ecsel_emit::{CfaBase, CfaRules, Label, ProbeEmitter, Writer, emit_frame_probes};
use ecsel_object::Cfi;

/// A slot whose offset from the stack pointer is below this is addressed from it, even if the frame pointer is closer.
const MAX_PREFERRED_SP_OFFSET: i32 = 2048;

/// The callee-saved registers in ascending address order, each with its offset from the CFA.
pub type SavedRegisters = smallvec::SmallVec<[(PReg, i32); 16]>;

/// Returns the callee-saved registers of `frame`, and the depth at which their area ends.
fn get_saved_registers<I: Isa>(frame: &Frame) -> (SavedRegisters, u32) {
    let record = if frame.has_frame_pointer { &[I::FRAME_POINTER, I::LINK][..] } else { &[] };
    let others = frame.saved - RegSet::of(record);
    let depth = frame.register_save_area_size + (8 * (others.len() + record.len()) as u32).next_multiple_of(16);
    let others = others.iter().zip((-(depth as i32)..).step_by(8));
    (others.chain(record.iter().copied().zip((record_offset(frame)..).step_by(8))).collect(), depth)
}

/// Converts `saves` to DWARF register numbers and offsets.
fn to_dwarf<I: Isa>(saves: &[(PReg, i32)]) -> impl Iterator<Item = (u8, i64)> {
    saves.iter().map(|&(reg, offset)| (I::dwarf_number(reg), offset.into()))
}

fn record_offset(frame: &Frame) -> i32 {
    -16 - frame.register_save_area_size as i32
}

/// Returns the distance from the frame pointer up to the CFA.
fn frame_pointer_depth<I: Isa>(frame: &Frame) -> i32 {
    I::FRAME_RECORD_OFFSET - record_offset(frame)
}

/// Frame lowering, for every [`RiscEmitter`].
pub trait FrameLowering<'a>: RiscEmitter<'a> {
    /// Converts `offset` from the CFA to a base register and an offset that are valid in the current block.
    #[inline(always)]
    fn resolve_frame_offset(&mut self, offset: i32) -> (PReg, i32) {
        let frame = &self.out().mir.frame;
        let sp_offset = offset.wrapping_add_unsigned(frame.size);
        let fp_offset = offset.wrapping_add(frame_pointer_depth::<Self::Isa>(frame));
        if !self.out().is_framed() {
            (Self::Isa::STACK_POINTER, offset)
        } else if frame.is_dynamic
            || sp_offset >= MAX_PREFERRED_SP_OFFSET && frame.has_frame_pointer && fp_offset >= -Self::MAX_FP_OFFSET
        {
            (Self::Isa::FRAME_POINTER, fp_offset)
        } else {
            (Self::Isa::STACK_POINTER, sp_offset)
        }
    }

    fn signs_return_address(&mut self) -> bool {
        let out = self.out();
        out.settings.signs_return_address && out.mir.frame.saved.contains(Self::Isa::LINK)
    }

    /// Implements [`Emit::sync_cfi_state`](ecsel_emit::Emit::sync_cfi_state).
    #[inline]
    fn restore_cfi_state(&mut self, is_framed: bool) {
        if self.out().is_cfi_in_sync(is_framed) {
            return;
        }
        let frame = &self.out().mir.frame;
        let rules = CfaRules {
            stack_pointer: Self::Isa::dwarf_number(Self::Isa::STACK_POINTER),
            entry_depth: 0,
            frame_pointer: Self::Isa::dwarf_number(Self::Isa::FRAME_POINTER),
            frame_pointer_depth: frame_pointer_depth::<Self::Isa>(frame) as u32,
            remembers_state: true,
        };
        let (saves, _) = get_saved_registers::<Self::Isa>(frame);
        let is_restored = self.out().sync_cfi(is_framed, &rules, to_dwarf::<Self::Isa>(&saves));
        if !is_restored && self.signs_return_address() {
            self.out().add_cfi(Cfi::NEGATE_RETURN_ADDRESS_STATE);
        }
    }

    /// Moves the stack pointer from `depth` to `target_depth`, with CFI after each instruction.
    fn emit_stack_adjustment(&mut self, mut depth: u32, target_depth: u32) {
        while depth != target_depth {
            let adjustment = i64::from(depth) - i64::from(target_depth);
            let first = Self::get_max_addend(adjustment);
            // An adjustment that needs more than two instructions uses a constant in the scratch register.
            let step = if first + Self::get_max_addend(adjustment - first) == adjustment { first } else { adjustment };
            self.emit_add_imm(Self::Isa::STACK_POINTER, Self::Isa::STACK_POINTER, step);
            depth = (i64::from(depth) - step) as u32;
            self.out().set_stack_depth(depth);
        }
    }

    /// Returns the callee-saved registers, and the depth of the stack pointer while they are stored and loaded.
    fn get_save_area(&mut self) -> (SavedRegisters, u32) {
        let frame = &self.out().mir.frame;
        let (saves, depth) = get_saved_registers::<Self::Isa>(frame);
        (
            saves,
            if frame.size <= Self::MAX_SINGLE_ADJUSTMENT && self.out().settings.probe_interval == 0 {
                frame.size
            } else {
                depth
            },
        )
    }

    fn emit_frame_setup(&mut self) {
        let (frame, (saves, depth)) = (&self.out().mir.frame, self.get_save_area());
        let stack = Self::Isa::STACK_POINTER;
        if self.signs_return_address() {
            self.emit_return_address_signing(true);
            self.out().add_cfi(Cfi::NEGATE_RETURN_ADDRESS_STATE);
        }
        self.emit_callee_saves(true, &saves, depth);
        self.out().set_saved_registers(to_dwarf::<Self::Isa>(&saves), true);
        if frame.has_frame_pointer {
            let pointer = frame_pointer_depth::<Self::Isa>(frame);
            self.emit_add_imm(Self::Isa::FRAME_POINTER, stack, i64::from(depth) - i64::from(pointer));
            self.out()
                .define_cfa(CfaBase::FramePointer(Self::Isa::dwarf_number(Self::Isa::FRAME_POINTER)), pointer as u32);
        }
        let interval = self.get_probe_interval();
        let probed = interval.map_or(depth, |interval| emit_frame_probes(&mut Prober(self), depth, interval));
        self.emit_stack_adjustment(probed, frame.size);
        if interval.is_some() && frame.size > probed {
            Prober(self).emit_stack_probe();
        }
        if let Some(align) = frame.realign {
            self.emit_stack_realignment(align);
        }
        self.out().set_framed(true);
    }

    fn emit_frame_teardown(&mut self) {
        let (frame, (saves, depth)) = (&self.out().mir.frame, self.get_save_area());
        let stack = Self::Isa::STACK_POINTER;
        self.out().remember_cfi_state();
        if frame.is_dynamic || frame.has_frame_pointer && frame.size - depth >= MAX_PREFERRED_SP_OFFSET as u32 {
            let adjustment = i64::from(frame_pointer_depth::<Self::Isa>(frame)) - i64::from(depth);
            self.emit_add_imm(stack, Self::Isa::FRAME_POINTER, adjustment);
        } else {
            self.emit_stack_adjustment(frame.size, depth);
        }
        if frame.has_frame_pointer {
            self.out().define_cfa(CfaBase::StackPointer(Self::Isa::dwarf_number(stack)), depth);
        }
        self.emit_callee_saves(false, &saves, depth);
        self.out().set_saved_registers(to_dwarf::<Self::Isa>(&saves), false);
        if self.signs_return_address() {
            self.emit_return_address_signing(false);
            self.out().add_cfi(Cfi::NEGATE_RETURN_ADDRESS_STATE);
        }
        self.out().set_framed(false);
    }

    /// Returns the probe interval, rounded down to a stack adjustment that one instruction can encode.
    fn get_probe_interval(&mut self) -> Option<u32> {
        let requested = self.out().settings.probe_interval;
        (requested != 0).then(|| -Self::get_max_addend(-i64::from(requested & !15)) as u32)
    }

    /// Allocates the number of bytes in the register `bytes`, for a dynamic `alloca`.
    fn emit_dynamic_allocation(&mut self, bytes: PReg) {
        let (stack, end) = (Self::Isa::STACK_POINTER, Self::Isa::SCRATCH);
        let Some(interval) = self.get_probe_interval() else { return self.emit_sp_minus_register(stack, bytes) };
        // The probes are loads, since for a size of zero they access live data.
        let emit_load_probe =
            |emitter: &mut Self| emitter.emit_access(MemAccess::new(false, 8), Self::Isa::ZERO, stack, 0);
        let loop_start = self.out().new_label();
        self.emit_sp_minus_register(end, bytes);
        self.out().bind(loop_start);
        emit_load_probe(self);
        self.emit_add_imm(stack, stack, -i64::from(interval));
        self.emit_branch_if_sp_above_scratch(loop_start);
        self.emit_add_imm(stack, end, 0);
        emit_load_probe(self);
    }
}

impl<'a, E: RiscEmitter<'a>> FrameLowering<'a> for E {}

/// Implements [`ProbeEmitter`] for any [`RiscEmitter`], with the loop bound in the scratch register.
struct Prober<'e, E>(&'e mut E);

impl<'a, E: RiscEmitter<'a>> ProbeEmitter<'a> for Prober<'_, E> {
    fn writer(&mut self) -> &mut Writer<'a> {
        self.0.out()
    }

    fn get_probe_registers(&self) -> (u8, u8) {
        (E::Isa::dwarf_number(E::Isa::STACK_POINTER), E::Isa::dwarf_number(E::Isa::SCRATCH))
    }

    fn emit_stack_decrement(&mut self, interval: u32) {
        self.0.emit_add_imm(E::Isa::STACK_POINTER, E::Isa::STACK_POINTER, -i64::from(interval));
    }

    fn emit_stack_probe(&mut self) {
        self.0.emit_access(MemAccess::new(true, 8), E::Isa::ZERO, E::Isa::STACK_POINTER, 0);
    }

    fn emit_loop_bound(&mut self, size: u32) {
        self.0.emit_add_imm(E::Isa::SCRATCH, E::Isa::STACK_POINTER, -i64::from(size));
    }

    fn emit_loop_branch(&mut self, loop_start: Label) {
        self.0.emit_branch_if_sp_above_scratch(loop_start);
    }
}
