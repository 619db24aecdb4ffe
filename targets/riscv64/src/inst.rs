//! The instruction table.

use crate::RiscV64;
use crate::registers::{CLOBBERED, FP, RA, SCRATCH, SP, ZERO, a};
use ecsel_codegen::{PReg, RegSet};
use ecsel_encoding::Table;
use ecsel_ir::{Ordering, Type};
use ecsel_risc::{Info, Isa};
use std::sync::LazyLock;

/// The named rows of the table.
pub struct Form;

include!(concat!(env!("OUT_DIR"), "/forms.rs"));

/// The opcode bit of the `*w` instructions, which operate on 32 bits and sign-extend their result.
pub(crate) const WORD_OP: u32 = 1 << 3;
/// The format bit of double-precision instructions.
pub(crate) const DOUBLE_PRECISION: u32 = 1 << 25;
/// The bit that inverts the condition of a branch.
pub(crate) const INVERT_CONDITION: u32 = 1 << 12;

impl Isa for RiscV64 {
    const ZERO: PReg = ZERO;
    const STACK_POINTER: PReg = SP;
    const FRAME_POINTER: PReg = FP;
    const LINK: PReg = RA;
    const SCRATCH: PReg = SCRATCH;
    const FRAME_RECORD_OFFSET: i32 = -16;
    const TLS_CALL_REGISTERS: (PReg, RegSet) = (a(0), CLOBBERED);

    #[inline(always)]
    fn forms() -> &'static [Info] {
        &FORMS
    }

    fn table() -> &'static Table {
        static TABLE: LazyLock<Table> = LazyLock::new(|| {
            let shift = |_: &str, word: u32| {
                Some(word >> 20 & 63).filter(|&amount| amount < 32 || word & WORD_OP == 0).map(i64::from)
            };
            Table::new(include_str!(concat!(env!("OUT_DIR"), "/table.txt")), shift)
        });
        &TABLE
    }

    #[inline]
    fn size_bits(sizing: u8, ty: Type) -> u32 {
        match (sizing, ty) {
            // `W`: an integer operation. `F`: a float operation. `L`: the integer operand of a conversion.
            (b'W', Type::I32) => WORD_OP,
            (b'F', Type::F64) => DOUBLE_PRECISION,
            (b'L', Type::I64) => 1 << 21,
            _ => 0,
        }
    }

    fn dwarf_number(reg: PReg) -> u8 {
        reg.0
    }
}

/// Returns the width, `aq` and `rl` bits of an atomic instruction.
pub(crate) fn encode_atomic_bits(bytes: u32, ordering: Ordering) -> u32 {
    let [acquires, releases] = ecsel_risc::get_acquire_release_bits(ordering);
    (bytes / 8) << 12 | acquires << 26 | releases << 25
}
