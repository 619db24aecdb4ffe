//! The stack frame of one function.
//!
//! From high addresses to low: incoming arguments, the pushed return address, the saved frame pointer, the other saved
//! registers, the stack slots, and the outgoing argument area. Between the prologue and the epilogue, only a dynamic
//! `alloca` changes the stack pointer.

use crate::{MBlock, RegSet};
use ecsel_ir::Align;
use ecsel_tables::table;

/// The purpose of a stack slot. Kinds are laid out in this order, from the stack pointer upwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotKind {
    Spill,
    Local,
    /// A local that contains an array and so may overflow. It is adjacent to the stack protector.
    Buffer,
    Protector,
}

table! {
    /// The stack slots of one function. No slot is more aligned than the stack.
    pub Slots[Slot] {
        kind: SlotKind,
        size: u32,
        align: Align,
        /// Stack colouring: the slot, at least as large, whose memory this one shares; `NONE` if it has its own.
        shared_with: Slot,
        /// The negative offset from the canonical frame address (the caller's stack pointer). Set by the `frame` pass.
        offset: i32,
    }
}

/// The frame requirements of a function and, after the `frame` pass, the frame layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub has_calls: bool,
    /// The stack pointer varies, so slots are addressed from the frame pointer.
    pub is_dynamic: bool,
    /// A call may return twice, so no slot may be shared.
    pub returns_twice: bool,
    /// Final before register allocation assigns any register.
    pub has_frame_pointer: bool,
    /// The size of the incoming stack arguments, which a tail call may overwrite.
    pub incoming_size: u32,
    pub outgoing_size: u32,
    /// The size of the area directly below the incoming arguments, where a variadic function saves its argument
    /// registers.
    pub register_save_area_size: u32,
    /// If set, the prologue realigns the stack pointer to this alignment, and the frame counts as dynamic.
    pub realign: Option<Align>,
    /// Every register that the function's instructions write.
    pub written: RegSet,

    /// The callee-saved registers that the prologue saves, except the frame pointer. Integer registers come first, in
    /// descending register number from the top of the frame.
    pub saved: RegSet,
    /// The slot for vector registers that are saved at full width, in ascending register number.
    pub vector_save_slot: Slot,
    /// The offset from the canonical frame address down to the stack pointer, after the prologue and before
    /// realignment. Slots may be located below it, in the red zone.
    pub size: u32,
    /// The block that starts with the prologue; `NONE` if no block has a frame.
    pub prologue: MBlock,
}

impl Frame {
    /// The maximum size of a frame with its incoming arguments. The margin to 2 GiB keeps folded offsets within 32-bit
    /// displacements.
    pub const MAX_BYTES: u64 = 0x7f00_0000;
}
