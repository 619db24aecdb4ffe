//! One machine instruction, with hardware registers.

use crate::Form;

/// The hardware numbers of the general registers.
pub mod gpr {
    pub const RAX: u8 = 0;
    pub const RCX: u8 = 1;
    pub const RDX: u8 = 2;
    pub const RBX: u8 = 3;
    pub const RSP: u8 = 4;
    pub const RBP: u8 = 5;
    pub const RSI: u8 = 6;
    pub const RDI: u8 = 7;
    pub const R8: u8 = 8;
    pub const R9: u8 = 9;
    pub const R10: u8 = 10;
    pub const R11: u8 = 11;
    pub const R12: u8 = 12;
    pub const R13: u8 = 13;
    pub const R14: u8 = 14;
    pub const R15: u8 = 15;
    /// `ah`, which `ch`, `dh` and `bh` follow. They cannot be encoded together with a REX prefix.
    pub const AH: u8 = 20;
}

/// The operand size. A row that lacks the requested size uses `D`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Size {
    B,
    W,
    #[default]
    D,
    Q,
}

impl Size {
    pub const ALL: [Size; 4] = [Size::B, Size::W, Size::D, Size::Q];

    #[inline]
    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    /// Returns the smallest size that holds `bits` bits, or `Q`.
    #[inline]
    pub const fn for_bits(bits: u32) -> Size {
        match bits {
            0..=8 => Size::B,
            9..=16 => Size::W,
            17..=32 => Size::D,
            _ => Size::Q,
        }
    }

    /// The AT&T mnemonic suffix.
    pub const fn suffix(self) -> char {
        ['b', 'w', 'l', 'q'][self as usize]
    }
}

/// The encoding of a vector instruction. A row that lacks the requested mode uses the nearest one that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    Sse,
    Vex128,
    Vex256,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Sse, Mode::Vex128, Mode::Vex256];
}

/// A condition code, numbered as in the instruction encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cond {
    #[default]
    O,
    NO,
    B,
    AE,
    E,
    NE,
    BE,
    A,
    S,
    NS,
    P,
    NP,
    L,
    GE,
    LE,
    G,
}

impl Cond {
    pub const ALL: [Cond; 16] = {
        use Cond::*;
        [O, NO, B, AE, E, NE, BE, A, S, NS, P, NP, L, GE, LE, G]
    };

    /// The condition with the hardware number in the low four bits.
    #[inline]
    pub const fn from_bits(bits: u8) -> Cond {
        Cond::ALL[bits as usize & 15]
    }

    /// The condition that holds exactly when this one does not.
    #[inline]
    pub const fn inverse(self) -> Cond {
        Cond::from_bits(self as u8 ^ 1)
    }

    /// The condition to test after comparing the same operands in the other order.
    pub const fn swapped(self) -> Cond {
        match self {
            Cond::B => Cond::A,
            Cond::A => Cond::B,
            Cond::AE => Cond::BE,
            Cond::BE => Cond::AE,
            Cond::L => Cond::G,
            Cond::G => Cond::L,
            Cond::GE => Cond::LE,
            Cond::LE => Cond::GE,
            other => other,
        }
    }

    pub const fn name(self) -> &'static str {
        ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"][self as usize]
    }

    /// Parses any of the condition names that mnemonics and flag outputs use.
    pub fn parse(name: &str) -> Option<Cond> {
        let parse_unnegated = |name: &str| match name {
            "c" => Some(Cond::B),
            "z" => Some(Cond::E),
            "pe" => Some(Cond::P),
            "po" => Some(Cond::NP),
            _ => Cond::ALL.into_iter().find(|cond| cond.name() == name),
        };
        parse_unnegated(name).or_else(|| parse_unnegated(name.strip_prefix('n')?).map(Cond::inverse))
    }
}

/// A segment override; the value is its prefix byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Segment {
    #[default]
    None = 0,
    Fs = 0x64,
    Gs = 0x65,
}

/// A memory operand: `segment:[base + (index << shift) + disp]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mem {
    /// A general register, [`Mem::RIP`] or [`Mem::NONE`].
    pub base: u8,
    /// A general register other than `rsp` (a vector register in a gather), or [`Mem::NONE`].
    pub index: u8,
    /// The base-2 logarithm of the scale, 0 to 3.
    pub shift: u8,
    pub segment: Segment,
    pub disp: i32,
}

impl Mem {
    pub const NONE: u8 = 0x80;
    pub const RIP: u8 = 0x40;

    #[inline]
    pub const fn new(base: u8, disp: i32) -> Mem {
        Mem { base, index: Mem::NONE, shift: 0, segment: Segment::None, disp }
    }

    #[inline]
    pub const fn indexed(base: u8, index: u8, shift: u8, disp: i32) -> Mem {
        Mem { base, index, shift, segment: Segment::None, disp }
    }
}

bitflags::bitflags! {
    /// Prefix bytes, and requests to keep a field at its full width for a relocation.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Prefix: u8 {
        const LOCK = 1;
        const REP = 2;
        const REPNE = 4;
        const NOTRACK = 8;
        /// The address is made of 32-bit registers.
        const ADDR32 = 16;
        /// The displacement has four bytes, regardless of its value.
        const WIDE_DISP = 32;
        /// The immediate or the branch displacement has its full width, regardless of its value.
        const WIDE_IMM = 64;
    }
}

/// An instruction. The fields that its form does not use are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub form: Form,
    pub size: Size,
    pub mode: Mode,
    pub cond: Cond,
    pub prefix: Prefix,
    /// The defined registers, then the used registers in Intel order. A register that is read and written appears in
    /// both groups. The r/m operand is omitted when it is memory, and implicit registers are never listed.
    pub regs: [u8; 4],
    pub mem: Option<Mem>,
    /// The immediate, the displacement of a branch from its end, or the `i` of an x87 `st(i)`.
    pub imm: i64,
}

impl Inst {
    #[inline]
    pub const fn new(form: Form, size: Size) -> Inst {
        Inst { form, size, mode: Mode::Sse, cond: Cond::O, prefix: Prefix::empty(), regs: [0; 4], mem: None, imm: 0 }
    }

    #[inline]
    pub fn with_regs(mut self, regs: &[u8]) -> Inst {
        self.regs[..regs.len()].copy_from_slice(regs);
        self
    }

    #[inline]
    pub const fn with_mem(self, mem: Mem) -> Inst {
        Inst { mem: Some(mem), ..self }
    }

    #[inline]
    pub const fn with_imm(self, imm: i64) -> Inst {
        Inst { imm, ..self }
    }

    #[inline]
    pub const fn with_mode(self, mode: Mode) -> Inst {
        Inst { mode, ..self }
    }

    #[inline]
    pub const fn with_cond(self, cond: Cond) -> Inst {
        Inst { cond, ..self }
    }

    #[inline]
    pub const fn with_prefix(self, prefix: Prefix) -> Inst {
        Inst { prefix: self.prefix.union(prefix), ..self }
    }
}
