//! The representation of load-store instructions in the machine IR.

use ecsel_codegen::{Indexing, MOpcode, PReg, RegSet};
use ecsel_encoding::Table;
use ecsel_ir::{Ordering, Type};

/// The registers and the instruction table of an instruction set.
pub trait Isa {
    const ZERO: PReg;
    const STACK_POINTER: PReg;
    const FRAME_POINTER: PReg;
    const LINK: PReg;
    /// The register that is reserved for the emitter.
    const SCRATCH: PReg;
    /// The offset of the saved frame pointer from the frame pointer. The return address follows it.
    const FRAME_RECORD_OFFSET: i32;
    /// The result register and the clobbers of the call that computes the address of a thread-local variable.
    const TLS_CALL_REGISTERS: (PReg, RegSet);

    fn forms() -> &'static [Info];
    fn table() -> &'static Table;
    /// Returns the bits that select the operand size for `ty`, in a field whose `sized` attribute is the letter
    /// `sizing`.
    fn size_bits(sizing: u8, ty: Type) -> u32;
    fn dwarf_number(reg: PReg) -> u8;

    /// Returns the table row of `opcode`, or `None` for a generic opcode or a pseudo-instruction.
    #[inline(always)]
    fn form(opcode: MOpcode) -> Option<&'static Info> {
        Self::forms().get(usize::from(opcode.0.wrapping_sub(Info::FIRST_OPCODE)))
    }
}

/// A named row of the instruction table. Its operands are its registers in syntax order; a tied register appears twice.
#[derive(Debug)]
pub struct Info {
    pub name: &'static str,
    pub index: u16,
    pub bits: u32,
    /// The bit mask of its last immediate field.
    pub immediate: u32,
    pub registers: u8,
    pub shifts: [u8; 4],
    pub sizings: [u8; 4],
    pub takes_zero: [bool; 4],
    pub defines: bool,
    pub is_tied: bool,
    pub reads_flags: bool,
    pub writes_flags: bool,
    pub has_effect: bool,
}

impl PartialEq for Info {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Info {
    const FIRST_OPCODE: u16 = 64;

    #[inline(always)]
    pub fn opcode(&self) -> MOpcode {
        MOpcode(Self::FIRST_OPCODE + self.index)
    }

    /// Encodes the instruction with the operands `registers`.
    #[inline(always)]
    pub fn encode(&self, registers: &[PReg]) -> u32 {
        registers.iter().zip(self.shifts).fold(self.bits, |word, (reg, shift)| word | u32::from(reg.number()) << shift)
    }

    /// Encodes `number` in the last immediate field, which must be contiguous and unscaled.
    #[inline(always)]
    pub fn encode_imm(&self, number: i64) -> u32 {
        (number as u32).wrapping_shl(self.immediate.trailing_zeros()) & self.immediate
    }

    /// Encodes the instruction with the operands `registers` and the immediate `number`.
    #[inline(always)]
    pub fn encode_with_imm(&self, registers: &[PReg], number: i64) -> u32 {
        self.encode(registers) | self.encode_imm(number)
    }
}

macro_rules! pseudos {
    ($($(#[$meta:meta])* $name:ident,)+) => {
        /// Instructions that the emitter expands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pseudo { $($(#[$meta])* $name,)+ }

        impl Pseudo {
            const ALL: &[Self] = &[$(Self::$name,)+];
        }
    };
}

pseudos! {
    /// `Load` and `Store` have an [`MemAccess`] as their variant. With pre- or post-indexing, their last two operands
    /// are the definition and the use of the base.
    Load,
    Store,
    /// Materializes the bits of `imm` as an integer, or as a float whose size in bytes is the variant.
    Constant,
    /// Materializes its address, whose mode is a [`SymbolAccess`].
    Address,
    /// `Call` and `TailCall` call the symbol in their address or, without one, their first operand.
    Call,
    TailCall,
    /// An indirect jump to its operand.
    Jump,
    /// A jump through a jump table. Operands: the table, the index.
    TableJump,
    /// Inline assembly. The variant is the index of the statement.
    Assembly,
    /// Copies the frame pointer to its result.
    FramePointer,
    /// `SetStack` sets the stack pointer to its operand, and `GrowStack` subtracts its operand from it.
    SetStack,
    GrowStack,
    /// Materializes the address of a thread-local variable. The variant is the `TlsModel`.
    ThreadLocal,
    /// A load-linked/store-conditional loop, with target-specific operands.
    CompareExchange,
    /// Loads two registers in one atomic access. Operands: the address, the low half, the high half.
    LoadAtomicPair,
    /// A conditional move that is implemented with a branch, with target-specific operands.
    ConditionalMove,
    /// Removes the pointer authentication code from the return address in its tied operand.
    StripSignature,
}

impl Pseudo {
    /// The flag in the variant of a `Constant` that splats it across a vector.
    pub const SPLAT: u16 = 1 << 8;

    #[inline(always)]
    pub const fn opcode(self) -> MOpcode {
        MOpcode(MOpcode::FIRST_TARGET + self as u16)
    }

    #[inline(always)]
    pub fn from_raw(opcode: MOpcode) -> Option<Self> {
        Self::ALL.get(usize::from(opcode.0.wrapping_sub(MOpcode::FIRST_TARGET))).copied()
    }

    /// Returns the name of a target-specific `opcode`.
    pub fn get_name<I: Isa>(opcode: MOpcode) -> String {
        I::form(opcode).map_or_else(
            || format!("{:?}", Self::from_raw(opcode).expect("`opcode` is target-specific")),
            |form| form.name.into(),
        )
    }
}

/// The properties of a load or a store. An integer load sign-extends to 64 bits if `is_signed`, and otherwise
/// zero-extends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemAccess {
    /// The base-2 logarithm of the size in bytes.
    pub size: u8,
    pub is_store: bool,
    pub is_signed: bool,
    /// Neither volatile nor atomic.
    pub is_simple: bool,
    pub indexing: Indexing,
}

impl MemAccess {
    #[inline(always)]
    pub const fn new(is_store: bool, bytes: u32) -> Self {
        Self {
            size: bytes.trailing_zeros() as u8,
            is_store,
            is_signed: false,
            is_simple: true,
            indexing: Indexing::None,
        }
    }
}

impl From<MemAccess> for u16 {
    #[inline(always)]
    fn from(MemAccess { size, is_store, is_signed, is_simple, indexing }: MemAccess) -> u16 {
        (size | u8::from(is_store) << 3 | u8::from(is_signed) << 4 | u8::from(is_simple) << 5 | (indexing as u8) << 6)
            .into()
    }
}

impl From<u16> for MemAccess {
    #[inline(always)]
    fn from(bits: u16) -> Self {
        let indexing = [Indexing::None, Indexing::Pre, Indexing::Post, Indexing::None][usize::from(bits >> 6 & 3)];
        Self {
            size: bits as u8 & 7,
            is_store: bits & 8 != 0,
            is_signed: bits & 16 != 0,
            is_simple: bits & 32 != 0,
            indexing,
        }
    }
}

/// How the address of a symbol is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolAccess {
    Direct,
    Got,
}

/// The payload of a `Machine` or `Effect` node: a table row, whose uses are the node's operands, and the instruction's
/// non-register bits.
#[derive(Clone, Copy, Debug)]
pub struct MachineNodePayload {
    pub form: &'static Info,
    pub bits: u32,
}

impl MachineNodePayload {
    pub fn pack(self) -> u64 {
        u64::from(self.form.index) << 32 | u64::from(self.bits)
    }

    pub fn unpack<I: Isa>(payload: u64) -> Self {
        Self { form: &I::forms()[(payload >> 32) as usize], bits: payload as u32 }
    }
}

/// Returns the variant of a [`Pseudo::CompareExchange`]: the size in bytes in the low byte, and the ordering in the
/// high byte.
pub fn encode_cmpxchg_variant(memory: ecsel_codegen::MemOperand) -> u16 {
    u16::from_le_bytes([memory.ty.bytes() as u8, memory.ordering as u8])
}

/// Returns the acquire bit and the release bit of `ordering`.
pub fn get_acquire_release_bits(ordering: Ordering) -> [u32; 2] {
    [Ordering::Acquire, Ordering::Release].map(|half| u32::from(ordering == half || ordering >= Ordering::AcqRel))
}
