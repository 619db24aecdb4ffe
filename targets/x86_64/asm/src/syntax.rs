//! The assembly syntax of a form, which the printer and the parser share.

use crate::{Mode, Size};

/// The registers that an operand accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegKind {
    Sized,
    AtLeastD,
    Fixed(Size),
    Xmm,
    Vector,
}

/// A register file at one width, in which each register has one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bank {
    Gpr(Size),
    Xmm,
    Ymm,
}

impl RegKind {
    pub(crate) fn bank(self, size: Size, mode: Mode) -> Bank {
        match self {
            RegKind::Sized => Bank::Gpr(size),
            RegKind::AtLeastD => Bank::Gpr(size.max(Size::D)),
            RegKind::Fixed(size) => Bank::Gpr(size),
            RegKind::Vector if mode == Mode::Vex256 => Bank::Ymm,
            RegKind::Vector | RegKind::Xmm => Bank::Xmm,
        }
    }
}

/// An operand that is a register, memory, or either.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegOrMem {
    pub register: Option<RegKind>,
    pub memory: bool,
    /// The kind of a vector index.
    pub index: Option<RegKind>,
    /// The operand appears only in the VEX encodings.
    pub vex_only: bool,
    /// The entries of `Inst::regs` that hold it, as a bit mask, without and with a memory operand.
    pub slots: [u8; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operand {
    RegOrMem(RegOrMem),
    Fixed(RegKind, u8),
    Immediate,
    Target,
    StackTop,
    Stack,
}

#[derive(Debug)]
pub(crate) struct Syntax {
    pub name: &'static str,
    /// The mnemonic, or one for each size, separated by commas.
    pub intel: &'static str,
    /// Like `intel`. A trailing `*` is replaced by the size suffix.
    pub att: &'static str,
    /// In Intel order.
    pub operands: &'static [Operand],
    pub sizes: &'static [Size],
    /// AT&T syntax puts `*` before the operand.
    pub indirect: bool,
    /// AT&T syntax specifies the width of a memory operand with an `x` or `y` suffix.
    pub width_suffix: bool,
    /// The mnemonic means the EVEX encoding unless `{vex}` precedes it.
    pub vex_marker: bool,
}

impl Syntax {
    /// Returns the mnemonic for `size` from `mnemonics`, which is `intel` or `att`.
    pub(crate) fn get_mnemonic(&self, mnemonics: &'static str, size: Size) -> &'static str {
        let position = self.sizes.iter().position(|&other| other == size).unwrap_or(0);
        mnemonics.split(',').nth(position).unwrap_or(mnemonics)
    }

    /// Returns the explicit operands in `mode`.
    pub(crate) fn operands(&self, mode: Mode) -> impl DoubleEndedIterator<Item = Operand> {
        let hidden =
            move |operand: &Operand| matches!(operand, Operand::RegOrMem(p) if p.vex_only && mode == Mode::Sse);
        self.operands.iter().copied().filter(move |operand| !hidden(operand))
    }
}
