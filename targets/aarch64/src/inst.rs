//! The instruction table, and the condition codes.

use crate::registers::{FP, LR, SCRATCH, SP, ZR, x};
use crate::{AArch64, immediates};
use ecsel_codegen::{PReg, RegClass, RegSet};
use ecsel_encoding::Table;
use ecsel_ir::{Predicate, Type};
use ecsel_risc::{Info, Isa};
use std::sync::LazyLock;

/// The named rows of the table.
pub struct Form;

include!(concat!(env!("OUT_DIR"), "/forms.rs"));

/// The `sf` bit, which selects 64-bit integer operands.
pub(crate) const SF_BIT: u32 = 1 << 31;
/// The `Q` bit, which selects 128-bit vectors, or their upper halves in a widening or narrowing instruction.
pub(crate) const Q_BIT: u32 = 1 << 30;

impl Isa for AArch64 {
    const ZERO: PReg = ZR;
    const STACK_POINTER: PReg = SP;
    const FRAME_POINTER: PReg = FP;
    const LINK: PReg = LR;
    const SCRATCH: PReg = SCRATCH;
    const FRAME_RECORD_OFFSET: i32 = 0;
    /// A TLS descriptor's resolver preserves all other registers.
    const TLS_CALL_REGISTERS: (PReg, RegSet) = (x(0), RegSet::of(&[x(0), x(1), LR]));

    #[inline(always)]
    fn forms() -> &'static [Info] {
        &FORMS
    }

    fn table() -> &'static Table {
        static TABLE: LazyLock<Table> =
            LazyLock::new(|| Table::new(include_str!(concat!(env!("OUT_DIR"), "/table.txt")), immediates::decode));
        &TABLE
    }

    #[inline]
    fn size_bits(sizing: u8, ty: Type) -> u32 {
        match sizing {
            0 => 0,
            // A general register.
            b'R' => {
                if ty == Type::I64 {
                    SF_BIT
                } else {
                    0
                }
            }
            // A scalar float. 16-bit floats are only moved, for which any size is sufficient.
            b'F' => u32::from(ty == Type::F64) << 22,
            _ => vector_size_bits(sizing, ty),
        }
    }

    fn dwarf_number(reg: PReg) -> u8 {
        reg.number() + if reg.class() == RegClass::Int { 0 } else { 64 }
    }
}

fn vector_size_bits(sizing: u8, ty: Type) -> u32 {
    let (full, lane) = (if ty.bits() == 128 { Q_BIT } else { 0 }, ty.scalar().bytes());
    match sizing {
        // `V`: any arrangement. `Q`: only the vector size. `G`: float lanes. `W`: lanes twice as wide as the other
        // operands'.
        b'V' => full | lane.ilog2() << 22,
        b'Q' => full,
        b'G' => full | (lane / 8) << 22,
        b'W' => (lane / 2).max(1).ilog2() << 22,
        // `H`: a shift by an immediate. `L`: one lane. `D`: a splat of one lane.
        b'H' => full | lane << 19,
        b'L' => lane << 16,
        _ => full | lane << 16,
    }
}

/// A condition code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cond(pub u8);

impl Cond {
    pub const NAMES: [&str; 14] = ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
    pub const EQ: Self = Self(0);
    pub const NE: Self = Self(1);
    pub const HS: Self = Self(2);
    pub const LO: Self = Self(3);
    pub const MI: Self = Self(4);
    pub const PL: Self = Self(5);
    pub const VS: Self = Self(6);
    pub const VC: Self = Self(7);
    pub const HI: Self = Self(8);
    pub const LS: Self = Self(9);
    pub const GE: Self = Self(10);
    pub const LT: Self = Self(11);
    pub const GT: Self = Self(12);
    pub const LE: Self = Self(13);

    pub fn parse(name: &str) -> Option<Self> {
        let name = match name {
            "cs" => "hs",
            "cc" => "lo",
            _ => name,
        };
        Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|number| Self(number as u8))
    }

    /// Returns the condition that holds after a comparison if `predicate` does. Unordered floats set C and V; for `one`
    /// and `ueq` the caller must have set Z for them.
    pub fn from_predicate(predicate: Predicate) -> Self {
        match predicate {
            Predicate::EQ | Predicate::OEQ | Predicate::UEQ => Self::EQ,
            Predicate::NE | Predicate::UNE | Predicate::ONE => Self::NE,
            Predicate::UGT | Predicate::FUGT => Self::HI,
            Predicate::UGE => Self::HS,
            Predicate::ULT => Self::LO,
            Predicate::ULE | Predicate::OLE => Self::LS,
            Predicate::SGT | Predicate::OGT => Self::GT,
            Predicate::SGE | Predicate::OGE => Self::GE,
            Predicate::SLT | Predicate::FULT => Self::LT,
            Predicate::SLE | Predicate::FULE => Self::LE,
            Predicate::OLT => Self::MI,
            Predicate::FUGE => Self::PL,
            Predicate::ORD => Self::VC,
            _ => Self::VS,
        }
    }

    #[must_use]
    pub fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }

    #[must_use]
    pub fn inverse_if(self, is_inverted: bool) -> Self {
        Self(self.0 ^ u8::from(is_inverted))
    }

    /// Encodes the condition in bits 15:12.
    pub fn bits(self) -> u32 {
        u32::from(self.0) << 12
    }

    /// Returns an NZCV immediate that satisfies the condition, for a conditional comparison.
    pub fn flags(self) -> u32 {
        [4, 0, 2, 0, 8, 0, 1, 0, 2, 0, 0, 8, 0, 4][usize::from(self.0)]
    }
}
