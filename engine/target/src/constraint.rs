//! The meaning of inline assembly constraint codes.

use ecsel_codegen::{PReg, RegSet};

/// A kind of operand that a constraint code accepts for a value of some type.
#[derive(Clone, Copy, Debug)]
pub enum ConstraintKind {
    Registers(RegSet),
    /// The low and the high half of a double-width integer.
    Pair(PReg, PReg),
    /// An integer in this inclusive range.
    Immediate(i64, i64),
    /// An integer for which this predicate holds.
    Encodable(fn(i64) -> bool),
    /// The address of a global or of a block.
    Symbol,
    Memory,
    /// Memory that is addressed by a single register, without an offset.
    RegisterIndirect,
    /// A flag output, by the target's condition code.
    Condition(u8),
    /// The x87 stack register at this depth, or any.
    Stack(Option<u8>),
}
