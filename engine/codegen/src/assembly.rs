//! An inline assembly statement whose operands have been assigned locations.

use crate::{AddressBase, PReg};
use ecsel_ir::Type;

/// The operand that `$n` refers to in an inline assembly template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsmOperand {
    Register(PReg, Type),
    Immediate(i64),
    Symbol(AddressBase, i32),
    /// Memory at `offset` from `base` or, if `base` is `PReg::NONE`, from `address_base`. `segment` is target-defined.
    Memory {
        base: PReg,
        address_base: AddressBase,
        offset: i32,
        segment: u8,
    },
    /// A flag output: the target's condition code, and the register that receives its value.
    Condition(u8, PReg),
    /// An x87 stack register, by its depth.
    Stack(u8),
    /// An indirect target of an `asm goto`, by its zero-based index.
    Label(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Assembly {
    /// The index in the module's `inline_asms`.
    pub source: u32,
    pub operands: Vec<AsmOperand>,
    /// For `asm goto`, the register that receives zero on fallthrough, or the index of the taken label plus one.
    pub selector: PReg,
    /// The statement may call functions, so it needs an aligned stack and rules out the red zone.
    pub calls: bool,
    /// x87 operands pass through memory. This register points to [`Self::X87_SLOT_BYTES`] bytes for each input,
    /// followed by as many for each output.
    pub x87_buffer: PReg,
    /// The types of the x87 inputs, top of the stack first. `x87_outputs` has the same order.
    pub x87_inputs: Vec<Type>,
    pub x87_outputs: Vec<Type>,
    /// The number of inputs that the statement leaves on the x87 stack, below its outputs.
    pub x87_unpopped_count: u8,
}

impl Assembly {
    pub const X87_SLOT_BYTES: u32 = 16;
}
