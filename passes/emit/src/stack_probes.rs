//! Stack probes in the prologue, which access each page of a large frame so that no guard page is skipped.

use crate::{CfaBase, Label, Writer};

/// The maximum number of stack probes that are unrolled. Larger frames are probed in a loop.
const MAX_UNROLLED_PROBES: u32 = 4;

/// The target-specific instructions of [`emit_frame_probes`]. None of them emits CFI.
pub trait ProbeEmitter<'a> {
    fn writer(&mut self) -> &mut Writer<'a>;

    /// Returns the DWARF numbers of the stack pointer and of the register that holds the loop bound.
    fn get_probe_registers(&self) -> (u8, u8);

    /// Decrements the stack pointer by `interval` in one instruction.
    fn emit_stack_decrement(&mut self, interval: u32);

    /// Accesses the memory at the stack pointer.
    fn emit_stack_probe(&mut self);

    /// Pushes the bound register if it may be live. Returns the number of bytes pushed.
    fn save_bound_register(&mut self) -> u32 {
        0
    }

    /// Reloads the bound register, if it was pushed, from `offset` bytes above the stack pointer.
    fn restore_bound_register(&mut self, _offset: u32) {}

    /// Sets the bound register to `size` bytes below the stack pointer.
    fn emit_loop_bound(&mut self, size: u32);

    /// Branches to `loop_start` unless the stack pointer has reached the bound.
    fn emit_loop_branch(&mut self, loop_start: Label);
}

/// Allocates and probes each whole `interval` of the frame below `depth`, the distance from the canonical frame address
/// to the stack pointer. Returns the new depth. `interval` is not zero.
pub fn emit_frame_probes<'a>(target: &mut impl ProbeEmitter<'a>, mut depth: u32, interval: u32) -> u32 {
    let frame_size = target.writer().mir.frame.size;
    let probe_count = frame_size.saturating_sub(depth) / interval;
    if probe_count <= MAX_UNROLLED_PROBES {
        for _ in 0..probe_count {
            target.emit_stack_decrement(interval);
            depth += interval;
            target.writer().set_stack_depth(depth);
            target.emit_stack_probe();
        }
        return depth;
    }

    let pushed_size = target.save_bound_register();
    if pushed_size != 0 {
        depth += pushed_size;
        target.writer().set_stack_depth(depth);
    }
    let probed_size = (frame_size - depth) / interval * interval;
    depth += probed_size;
    target.emit_loop_bound(probed_size);
    // The stack pointer changes in the loop, so the bound register replaces it in the CFI.
    let (stack_pointer, bound_register) = target.get_probe_registers();
    let needs_cfi = !target.writer().is_cfa_based_on_frame_pointer();
    if needs_cfi {
        target.writer().define_cfa(CfaBase::StackPointer(bound_register), depth);
    }
    let loop_start = target.writer().new_label();
    target.writer().bind(loop_start);
    target.emit_stack_decrement(interval);
    target.emit_stack_probe();
    target.emit_loop_branch(loop_start);
    if needs_cfi {
        target.writer().set_cfa_base(CfaBase::StackPointer(stack_pointer));
    }
    target.restore_bound_register(probed_size);
    depth
}
