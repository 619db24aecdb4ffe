//! The representation of x86-64 instructions in the machine IR.
//!
//! An instruction's operands are the registers of [`ecsel_x86_asm::Inst::regs`], then any implicit registers, then the
//! base and the index of its address. It has a memory operand if it has the flag
//! [`MEMORY`](ecsel_codegen::MachineInstFlags::MEMORY). An address base that is not in the stack is relative to `rip`,
//! unless its [`SymbolAccess`] specifies otherwise. The address base of `CALL_rel` and `JMP_rel` is their target.
//!
//! A block with a `Branch` terminator ends in a `JCC` or a [`Pseudo::JumpIfNotEqualOrUnordered`]. A block with a
//! `Return` terminator ends in a `RETURN`, or in a `JMP_rel` or `JMP_rm` that follows the epilogue.

use ecsel_codegen::MOpcode;
use ecsel_x86_asm::{Cond, Feature, Features, Form, Mode, Prefix, Size};

/// Instructions that the emitter expands, since the register allocator must not insert code inside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pseudo {
    /// Taken if either `ne` or `p` holds: two floats differ or are unordered.
    JumpIfNotEqualOrUnordered,
    /// A conditional vector move. Operands: the result, its tied input, and the value that is copied if the condition
    /// holds.
    ConditionalVectorMove,
    /// The general-dynamic TLS sequence for the global in the address. It is a call that defines `rax`.
    TlsGeneralDynamic,
    /// Decrements `rsp` to its operand, with one probe per probe interval.
    ProbeStack,
    /// Inline assembly.
    Assembly,
}

impl Pseudo {
    const ALL: [Self; 5] = [
        Self::JumpIfNotEqualOrUnordered,
        Self::ConditionalVectorMove,
        Self::TlsGeneralDynamic,
        Self::ProbeStack,
        Self::Assembly,
    ];

    pub const fn opcode(self) -> MOpcode {
        MOpcode(MOpcode::FIRST_TARGET + self as u16)
    }

    #[inline]
    pub fn from_raw(opcode: MOpcode) -> Option<Self> {
        Self::ALL.get(usize::from(opcode.0.wrapping_sub(MOpcode::FIRST_TARGET))).copied()
    }
}

const FIRST_FORM: u16 = 64;

#[inline]
pub const fn opcode(form: Form) -> MOpcode {
    MOpcode(FIRST_FORM + form as u16)
}

#[inline]
pub fn form(opcode: MOpcode) -> Option<Form> {
    opcode.0.checked_sub(FIRST_FORM).map(Form::from_index)
}

/// Returns whether the flags are live before `opcode`, given whether they `are_live` after it.
pub fn are_flags_live_before(opcode: MOpcode, are_live: bool) -> bool {
    match form(opcode).map(Form::info) {
        Some(info) => info.reads_flags || are_live && !info.writes_flags,
        None => are_live || Pseudo::from_raw(opcode) == Some(Pseudo::ConditionalVectorMove),
    }
}

/// The `variant` column. From bit 0: the size (2 bits), the mode (2), the condition code (4) and the prefixes (8).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant(pub u16);

impl Variant {
    #[inline]
    pub const fn new(size: Size, mode: Mode) -> Self {
        Self(size as u16 | (mode as u16) << 2)
    }

    #[inline]
    #[must_use]
    pub const fn with_cond(self, cond: Cond) -> Self {
        Self(self.0 & !0xf0 | (cond as u16) << 4)
    }

    #[inline]
    #[must_use]
    pub const fn with_prefix(self, prefix: Prefix) -> Self {
        Self(self.0 | (prefix.bits() as u16) << 8)
    }

    #[inline]
    pub const fn size(self) -> Size {
        Size::ALL[self.0 as usize & 3]
    }

    #[inline]
    pub const fn mode(self) -> Mode {
        [Mode::Sse, Mode::Vex128, Mode::Vex256, Mode::Vex256][self.0 as usize >> 2 & 3]
    }

    #[inline]
    pub const fn cond(self) -> Cond {
        Cond::from_bits((self.0 >> 4) as u8)
    }

    #[inline]
    pub const fn prefix(self) -> Prefix {
        Prefix::from_bits_retain((self.0 >> 8) as u8)
    }
}

impl From<Variant> for u16 {
    #[inline]
    fn from(variant: Variant) -> u16 {
        variant.0
    }
}

/// How a symbol is addressed: the `mode` of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolAccess {
    /// Relative to `rip`. A call or jump to a symbol that is not `dso_local` goes through the PLT.
    Direct,
    /// The symbol's GOT entry.
    Got,
    /// The symbol as a sign-extended 32-bit displacement, which allows a base and an index. Only in static code.
    Absolute,
    /// In segment `fs`. A global denotes its offset from the thread pointer.
    Fs,
    Gs,
    /// The GOT entry that holds the symbol's offset from the thread pointer.
    GotTpOff,
}

impl SymbolAccess {
    #[inline]
    pub const fn from_raw(mode: u8) -> Self {
        [Self::Direct, Self::Got, Self::Absolute, Self::Fs, Self::Gs, Self::GotTpOff][mode as usize]
    }
}

/// The payload of a `Machine` or `Effect` node: one instruction.
///
/// The node's operands are the form's register uses, in order; selection folds a load or a constant into the r/m
/// operand where that is legal. If the form only takes memory, or `in_memory` is set, the r/m operand is omitted and
/// the last operand is its address. An `Undef` that is not tied is ignored. If the form defines no register and the
/// node has a result, that is an `i1`: the variant's condition after the instruction.
#[derive(Clone, Copy, Debug)]
pub struct MachineNodePayload {
    pub form: Form,
    pub variant: Variant,
    pub imm: i16,
    pub in_memory: bool,
}

impl From<MachineNodePayload> for u64 {
    fn from(MachineNodePayload { form, variant, imm, in_memory }: MachineNodePayload) -> u64 {
        form as u64 | u64::from(variant.0) << 16 | u64::from(imm as u16) << 32 | u64::from(in_memory) << 48 | 1 << 49
    }
}

impl From<u64> for MachineNodePayload {
    fn from(payload: u64) -> Self {
        let (form, variant) = (Form::from_index(payload as u16), Variant((payload >> 16) as u16));
        Self { form, variant, imm: (payload >> 32) as i16, in_memory: payload >> 48 & 1 != 0 }
    }
}

/// Returns the encoding for an instruction whose widest operand has `bits` bits.
#[inline]
pub fn mode(features: Features, bits: u32) -> Mode {
    match (bits > 128, features.has(Feature::Avx)) {
        (true, _) => Mode::Vex256,
        (false, true) => Mode::Vex128,
        (false, false) => Mode::Sse,
    }
}
