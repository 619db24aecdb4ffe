//! The operations of the SelectionDAG.
//!
//! Pointers are integers here. The two operands of a shift have the same type, and a comparison returns `i1` or a
//! vector of `i1`. After legalization, a vector comparison returns all-ones or all-zeros lanes of its operands' width,
//! and a vector `Select` takes such a mask.

use ecsel_ir::{Opcode, with_shared_operations};

macro_rules! declare_ops {
    ($($group:ident { $($(#[$meta:meta])* $name:ident $text:literal,)* })*) => {
        /// The opcode of a node. Operations that are shared with the IR have the same operands as there.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Op { $($($(#[$meta])* $name,)*)* }

        impl Op {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn name(self) -> &'static str {
                [$($($text,)*)*][self as usize].trim_start_matches("llvm.")
            }
        }
    };
}

with_shared_operations!(declare_ops {
    pure {
        /// Extends with undefined high bits.
        AnyExt "anyext",
        /// The high half of the double-width product.
        MulHiU "mulhiu",
        MulHiS "mulhis",
        /// Two results: the low and the high half of the product.
        UMulLoHi "umul_lohi",
        RotL "rotl", RotR "rotr",
        /// The second result is the carry, as glue.
        AddC "addc",
        SubC "subc",
        /// Like `AddC`, with a glued carry as the third operand.
        AddE "adde",
        SubE "sube",
        /// Operands: the lanes, which may be wider than the lane type.
        BuildVector "build_vector",
        /// Operands: two vectors of the result's type. Payload: the start index of the mask in `Dag::masks`.
        Shuffle "shuffle",
        /// Operands: the low and the high half.
        Concat "concat",
        /// Payload: the index of the first extracted lane. Lanes past the end of the operand are undefined.
        Subvector "subvector",
        /// The top bit of each lane, packed into an `i32`.
        SignBits "sign_bits",
        /// Extracts one register-sized part of the operand. Payload: the part's index.
        Part "part",
        /// Merges its operands, the register-sized parts of a value, into that value.
        Join "join",
        /// The address of the thread-local global in the payload.
        TlsAddress "tls_address",
        ThreadPointer "thread_pointer",
        /// Payload: the frame depth, as for `ReturnAddress`.
        FrameAddress "frame_address",
        ReturnAddress "return_address",
        /// One target instruction, which the payload encodes.
        Machine "machine",
        /// Operands: the block arguments of the edge in the payload. It is always live, although it has no chain.
        Arguments "arguments",
        Phi "phi",
        /// Copies from a physical register that the preceding `Entry` or `Call` defines. Payload: the register.
        Result "result",
    }
    leaves {
        /// Payload: the bits of a scalar of at most 64 bits, or of each lane of a splat. Like all leaves, it is in no
        /// block.
        Constant "constant",
        /// Any other constant. Payload: the start index of its bytes in `Dag::bytes`.
        Bytes "bytes",
        Undef "undef",
        /// Payload: an `AddressBase` and an offset.
        Address "address",
        /// An aggregate; it exists only while the DAG is built. Operands: its primitive members.
        Tuple "tuple",
        /// A value of an illegal type; it exists only during legalization. Operands: the values that represent it.
        Pieces "pieces",
    }
    chained {
        /// Operand: the address. Payload: a `MemOperand`, as for `Store`, `AtomicRmw`, `CmpXchg` and `Fence`.
        Load "load",
        /// Operands: the chains of the loads that must precede the users of this chain.
        TokenFactor "token_factor",
        /// Operands: value, address.
        Store "store",
        /// Operands: address, value.
        AtomicRmw "atomicrmw",
        /// Operands: address, expected, new. Results: the old value, and whether it equalled `expected`.
        CmpXchg "cmpxchg",
        Fence "fence",
        /// Starts the entry block or a landing pad; its `Result`s follow.
        Entry "entry",
        /// Operands: the callee, then the arguments in registers. Payload: the index of its `CallSite`.
        Call "call",
        /// Like `Machine`, for an instruction with a side effect.
        Effect "effect",
        /// Keeps its operand live, because computing it may raise a floating-point exception.
        Keep "keep",
        StackSave "stack_save", StackRestore "stack_restore",
        /// Decrements the stack pointer by its operand, a multiple of the stack alignment.
        GrowStack "grow_stack",
        /// Operands: address, is-write, locality, is-data.
        Prefetch "prefetch",
        Trap "trap", DebugTrap "debug_trap", UbsanTrap "ubsan_trap",

        /// Operands and payload as for `Call`, without a callee.
        Return "return",
        TailCall "tail_call",
        /// Operand: the condition.
        BrCond "brcond",
        /// Operand: the 64-bit index. Payload: the jump table.
        BrTable "br_table",
        BrIndirect "br_indirect",
    }
});

impl Op {
    /// Set in the payload of an `FCmp` that also raises an exception for a quiet NaN.
    pub const SIGNALING: u64 = 1 << 8;

    /// Returns the DAG operation for an IR `opcode` that [`is_shared`](Opcode::is_shared).
    #[inline]
    pub fn from_shared(opcode: Opcode) -> Self {
        debug_assert!(opcode.is_shared());
        Self::ALL[opcode as usize]
    }

    #[inline]
    pub fn to_shared(self) -> Option<Opcode> {
        (self < Self::AnyExt).then(|| Opcode::ALL[self as usize])
    }

    /// Whether the node is in no block, and is rematerialized at each use.
    #[inline]
    pub fn is_leaf(self) -> bool {
        (Self::Constant..=Self::Pieces).contains(&self)
    }

    /// Whether the node has an input chain and an output chain.
    #[inline]
    pub fn is_chained(self) -> bool {
        self >= Self::Load
    }

    #[inline]
    pub fn is_commutative(self) -> bool {
        self.to_shared().is_some_and(Opcode::is_commutative)
            || matches!(self, Self::MulHiU | Self::MulHiS | Self::UMulLoHi | Self::AddC)
    }

    /// Whether the second result is the carry, as glue that ties this node to the next.
    #[inline]
    pub fn produces_glue(self) -> bool {
        (Self::AddC..=Self::SubE).contains(&self)
    }

    /// Whether the second result is an overflow flag.
    #[inline]
    pub fn reports_overflow(self) -> bool {
        (Self::SAddO..=Self::UMulO).contains(&self)
    }
}
