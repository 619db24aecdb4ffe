//! The `frame` pass: determines the callee-saved registers to save, the offset of each stack slot, and the blocks that
//! need the frame.

mod shrink_wrap;

use ecsel_codegen::{BlockFlags, Frame, MBlock, Mir, RegClass, RegSet, Settings, Slot, SlotKind, TerminatorKind};
use ecsel_ir::{Align, Fault, FunctionFlags};
use ecsel_target::RegisterFile;

/// The per-worker scratch memory of frame layout.
#[derive(Default)]
pub struct FrameScratch {
    slots: Vec<Slot>,
    shrink_wrapper: shrink_wrap::ShrinkWrapper,
}

/// Computes the frame layout of `mir`.
pub fn lay_out_frame(
    file: RegisterFile,
    settings: &Settings,
    mir: &mut Mir,
    scratch: &mut FrameScratch,
) -> Result<(), Fault> {
    if file.preserved_vector_bytes > file.saved_vector_bytes && mir.frame.has_calls {
        // A callee may clobber the upper part of any vector register.
        mir.frame.written |= RegClass::Vector.registers();
    }
    let mut saved = (mir.frame.written & file.callee_saved) - get_result_registers(mir, file.callee_saved);
    if mir.frame.has_frame_pointer {
        saved.remove(file.frame_pointer);
        saved |= RegSet::singleton(file.link);
    }
    mir.frame.saved = saved;
    let saved_vectors =
        if file.saved_vector_bytes > 8 { (saved & RegClass::Vector.registers()).len() as u32 } else { 0 };
    if saved_vectors != 0 {
        let size = u32::from(file.preserved_vector_bytes) * saved_vectors;
        mir.frame.vector_save_slot = mir.add_slot(SlotKind::Local, size, Align(4));
    }

    // Small slots are closest to their base register, for short displacements.
    scratch.slots.clear();
    scratch.slots.extend(mir.slots.ids().filter(|&slot| mir.slots.shared_with(slot).is_none()));
    let (slots, from_top) =
        (&mut mir.slots, mir.frame.has_frame_pointer && (mir.frame.is_dynamic || !file.link.is_some()));
    if settings.optimize || slots.ids().any(|slot| slots.kind(slot) == SlotKind::Protector) {
        scratch.slots.sort_by_key(|&slot| {
            let size = i64::from(slots.size(slot));
            (std::cmp::Reverse(slots.kind(slot).max(SlotKind::Local)), if from_top { size } else { -size })
        });
    }
    let pushed =
        file.return_address_bytes + 8 * (saved.len() as u32 - saved_vectors + u32::from(mir.frame.has_frame_pointer));
    // If calls push no return address, the stack pointer must always be aligned.
    let push_align = if file.link.is_some() { file.stack_align } else { Align(3) };
    let pushed = push_align.round_up(pushed.into()) as u32 + mir.frame.register_save_area_size;
    let mut depth = u64::from(pushed);
    for &slot in &scratch.slots {
        depth = slots.align(slot).round_up(depth + u64::from(slots.size(slot)));
        slots.set_offset(slot, (depth as i32).wrapping_neg());
    }

    for slot in slots.ids().take(if scratch.slots.len() < slots.len() { usize::MAX } else { 0 }) {
        slots.set_offset(slot, slots.offset(slots.shared_with(slot).get().unwrap_or(slot)));
    }

    let frame = &mut mir.frame;
    let stack_align = frame.realign.unwrap_or_default().max(file.stack_align);
    frame.outgoing_size =
        if frame.is_dynamic { stack_align } else { Align(3) }.round_up(frame.outgoing_size.into()) as u32;
    let size = if frame.has_calls || frame.is_dynamic {
        file.stack_align.round_up(depth + u64::from(frame.outgoing_size))
    } else {
        let red_zone = if settings.flags.contains(FunctionFlags::NOREDZONE) { 0 } else { file.red_zone_bytes };
        push_align.round_up(depth).saturating_sub(red_zone.into()).max(pushed.into())
    };
    if depth.max(size) + u64::from(frame.incoming_size) > Frame::MAX_BYTES {
        return Err(Fault::unsupported(format_args!(
            "a stack frame of 2 GiB: it needs {} bytes",
            depth.max(size) + u64::from(frame.incoming_size)
        )));
    }
    frame.size = size as u32;
    frame.prologue = MBlock::NONE;
    if (frame.size > file.return_address_bytes || saved_vectors != 0) && !settings.flags.contains(FunctionFlags::NAKED)
    {
        let may_wrap = settings.optimize
            && !frame.is_dynamic
            && !frame.returns_twice
            && saved_vectors == 0
            && frame.register_save_area_size == 0;
        if may_wrap && scratch.shrink_wrapper.try_shrink_wrap(mir) {
            return Ok(());
        }
        mir.frame.prologue = mir.block_order[0];
        for &block in &mir.block_order {
            mir.blocks.set_flags(block, mir.blocks.flags(block) | BlockFlags::FRAMED);
        }
    }
    Ok(())
}

/// Returns the callee-saved registers that hold return values, and so must not be restored.
fn get_result_registers(mir: &Mir, callee_saved: RegSet) -> RegSet {
    let mut results = RegSet::EMPTY;
    if !(mir.frame.written & callee_saved).is_empty() {
        for &block in mir.block_order.iter().filter(|&&block| mir.blocks.terminator(block) == TerminatorKind::Return) {
            let last = *mir.block_insts(block).last().expect("a `Return` block ends in an instruction");
            if mir.insts.opcode(last) == ecsel_codegen::MOpcode::RETURN {
                mir.insts
                    .operands(last)
                    .iter()
                    .for_each(|operand| results |= RegSet::singleton(mir.operands.reg(operand)));
            }
        }
    }
    results
}
