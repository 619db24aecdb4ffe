//! The opcodes of the IR.
//!
//! Target-independent intrinsics are opcodes without a callee operand, so that rules can match them and passes can
//! create them without a declaration. An intrinsic without an opcode, such as a target intrinsic, remains a `Call` of a
//! global whose name starts with `llvm.`.

/// Calls `$declare!` with the pure operations that the IR and the SelectionDAG share, followed by
/// `$rest`. A name that starts with `llvm.` is an intrinsic's, without its type suffixes.
#[macro_export]
macro_rules! with_shared_operations {
    ($declare:ident { $($rest:tt)* }) => { $declare! {
        shared {
            Add "add", Sub "sub", Mul "mul", UDiv "udiv", SDiv "sdiv", URem "urem", SRem "srem",
            Shl "shl", LShr "lshr", AShr "ashr", And "and", Or "or", Xor "xor",
            FAdd "fadd", FSub "fsub", FMul "fmul", FDiv "fdiv", FRem "frem", FNeg "fneg",
            /// Payload: a `Predicate`.
            ICmp "icmp",
            /// Payload: a `Predicate`.
            FCmp "fcmp",
            Select "select", Freeze "freeze",
            Trunc "trunc", ZExt "zext", SExt "sext", FpTrunc "fptrunc", FpExt "fpext",
            FpToUi "fptoui", FpToSi "fptosi", UiToFp "uitofp", SiToFp "sitofp", Bitcast "bitcast",
            FpToUiSat "llvm.fptoui.sat", FpToSiSat "llvm.fptosi.sat",
            /// Operands: vector, index.
            ExtractElement "extractelement",
            /// Operands: vector, lane, index.
            InsertElement "insertelement",
            SMin "llvm.smin", SMax "llvm.smax", UMin "llvm.umin", UMax "llvm.umax",
            SCmp "llvm.scmp", UCmp "llvm.ucmp",
            /// One operand, as for `Ctlz` and `Cttz`: the intrinsic's second is `Flags::EDGE_IS_POISON`.
            Abs "llvm.abs",
            Ctlz "llvm.ctlz", Cttz "llvm.cttz", Ctpop "llvm.ctpop", Bswap "llvm.bswap", BitReverse "llvm.bitreverse",
            FShl "llvm.fshl", FShr "llvm.fshr",
            SAddSat "llvm.sadd.sat", UAddSat "llvm.uadd.sat", SSubSat "llvm.ssub.sat", USubSat "llvm.usub.sat",
            SShlSat "llvm.sshl.sat", UShlSat "llvm.ushl.sat",
            /// The six overflow intrinsics return a struct in the IR, and two results in the DAG.
            SAddO "llvm.sadd.with.overflow",
            UAddO "llvm.uadd.with.overflow", SSubO "llvm.ssub.with.overflow", USubO "llvm.usub.with.overflow",
            SMulO "llvm.smul.with.overflow", UMulO "llvm.umul.with.overflow",
            FAbs "llvm.fabs", CopySign "llvm.copysign", Sqrt "llvm.sqrt", Fma "llvm.fma", FMulAdd "llvm.fmuladd",
            MinNum "llvm.minnum", MaxNum "llvm.maxnum", Minimum "llvm.minimum", Maximum "llvm.maximum",
            MinimumNum "llvm.minimumnum", MaximumNum "llvm.maximumnum", Canonicalize "llvm.canonicalize",
            Floor "llvm.floor", Ceil "llvm.ceil", FTrunc "llvm.trunc", Rint "llvm.rint", NearbyInt "llvm.nearbyint",
            Round "llvm.round", RoundEven "llvm.roundeven",
            LRound "llvm.lround", LlRound "llvm.llround", LRint "llvm.lrint", LlRint "llvm.llrint",
            Sin "llvm.sin", Cos "llvm.cos", Tan "llvm.tan", Asin "llvm.asin", Acos "llvm.acos", Atan "llvm.atan",
            Atan2 "llvm.atan2", Sinh "llvm.sinh", Cosh "llvm.cosh", Tanh "llvm.tanh",
            Exp "llvm.exp", Exp2 "llvm.exp2", Exp10 "llvm.exp10", Log "llvm.log", Log2 "llvm.log2", Log10 "llvm.log10",
            Pow "llvm.pow", Powi "llvm.powi", Ldexp "llvm.ldexp",
            /// Operands: the float, and the constant mask of classes.
            IsFpClass "llvm.is.fpclass",
            ReduceAdd "llvm.vector.reduce.add", ReduceMul "llvm.vector.reduce.mul",
            ReduceAnd "llvm.vector.reduce.and", ReduceOr "llvm.vector.reduce.or", ReduceXor "llvm.vector.reduce.xor",
            ReduceSMin "llvm.vector.reduce.smin", ReduceSMax "llvm.vector.reduce.smax",
            ReduceUMin "llvm.vector.reduce.umin", ReduceUMax "llvm.vector.reduce.umax",
            ReduceFMin "llvm.vector.reduce.fmin", ReduceFMax "llvm.vector.reduce.fmax",
            ReduceFMinimum "llvm.vector.reduce.fminimum", ReduceFMaximum "llvm.vector.reduce.fmaximum",
            /// Operands, as for `ReduceFMul`: the start value, the vector.
            ReduceFAdd "llvm.vector.reduce.fadd",
            ReduceFMul "llvm.vector.reduce.fmul",
        }
        $($rest)*
    }};
}

macro_rules! declare_opcodes {
    ($($group:ident { $($(#[$meta:meta])* $name:ident $text:literal,)* })*) => {
        /// The operation of an instruction. Unless documented otherwise, the operands are those of LLVM, in the same
        /// order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Opcode { $($($(#[$meta])* $name,)*)* }

        impl Opcode {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// The instruction's keyword, or the intrinsic's name without its type suffixes.
            pub fn name(self) -> &'static str {
                const NAMES: &[&str] = &[$($($text,)*)*];
                NAMES[self as usize]
            }
        }
    };
}

with_shared_operations!(declare_opcodes {
    pure {
        /// A parameter. The first instructions of a body are its parameters; they are in no block.
        Param "param",
        /// Operands: an incoming value and its block for each edge into the block.
        Phi "phi",
        /// `base + index * scale + offset`. Operands: base, and an index of any integer type
        /// (sign-extended) unless the scale is zero. Payload: a `Gep`. Either operand may be a vector.
        Gep "getelementptr",
        PtrToInt "ptrtoint", IntToPtr "inttoptr", AddrSpaceCast "addrspacecast",
        /// The third operand is the constant mask.
        ShuffleVector "shufflevector",
        /// Payload: one index. A multi-index `extractvalue` becomes a chain of these.
        ExtractValue "extractvalue",
        /// Operands: aggregate, member. Payload: one index.
        InsertValue "insertvalue",
        PtrMask "llvm.ptrmask", Frexp "llvm.frexp", Modf "llvm.modf", SinCos "llvm.sincos",
        Expect "llvm.expect", IsConstant "llvm.is.constant", ObjectSize "llvm.objectsize",
        ThreadLocalAddress "llvm.threadlocal.address", ThreadPointer "llvm.thread.pointer",
        TypeIdFor "llvm.eh.typeid.for",
        /// Operand: the number of elements. Payload: an `Alloca`.
        Alloca "alloca",
    }
    memory {
        /// Operand: the address. Payload, for `Load` through `Fence`: an `Access`.
        Load "load",
        /// Operands: value, address.
        Store "store",
        /// Operands: address, value.
        AtomicRmw "atomicrmw",
        /// Operands: address, expected, new.
        CmpXchg "cmpxchg",
        Fence "fence",
        /// Operands, also of `MemMove` and `MemSet`: destination, source or byte, length. Payload: a
        /// `MemIntrinsicInfo`.
        MemCpy "llvm.memcpy",
        MemMove "llvm.memmove", MemSet "llvm.memset",
        LoadRelative "llvm.load.relative",
        /// Operands, also of `Gather` and `ExpandLoad`: address or addresses, mask, pass-through. Payload: an `Access`.
        MaskedLoad "llvm.masked.load",
        Gather "llvm.masked.gather", ExpandLoad "llvm.masked.expandload",
        /// Operands, also of `Scatter` and `CompressStore`: value, address or addresses, mask. Payload: an `Access`.
        MaskedStore "llvm.masked.store",
        Scatter "llvm.masked.scatter", CompressStore "llvm.masked.compressstore",
    }
    effects {
        /// Operands: the arguments, then the callee. Payload: a `Call`.
        Call "call",
        /// Operands: the clauses; a filter is a constant of array type. Payload: 1 for a cleanup.
        LandingPad "landingpad",
        /// Operand, also of `LifetimeEnd`: the address, without a size.
        LifetimeStart "llvm.lifetime.start",
        LifetimeEnd "llvm.lifetime.end",
        Assume "llvm.assume",
        VaStart "llvm.va_start", VaCopy "llvm.va_copy", VaArg "va_arg",
        StackSave "llvm.stacksave", StackRestore "llvm.stackrestore",
        FrameAddress "llvm.frameaddress", ReturnAddress "llvm.returnaddress",
        AddressOfReturnAddress "llvm.addressofreturnaddress", DwarfCfa "llvm.eh.dwarf.cfa",
        Prefetch "llvm.prefetch", ReadCycleCounter "llvm.readcyclecounter",
        GetRounding "llvm.get.rounding", SetRounding "llvm.set.rounding", ClearCache "llvm.clear_cache",
        Trap "llvm.trap", DebugTrap "llvm.debugtrap", UbsanTrap "llvm.ubsantrap",
        /// An instruction that was removed or replaced. It is in no block.
        Removed "removed",
    }
    terminators {
        /// Operand: the value, if there is one.
        Ret "ret",
        /// Operand: the block.
        Br "br",
        /// Operands: condition, the block if true, the block if false.
        CondBr "br",
        /// Operands: value, default block, then a constant and a block for each case.
        Switch "switch",
        /// Operands: address, then the blocks.
        IndirectBr "indirectbr",
        /// Operands: the arguments, the callee, the normal block, the unwind block. Payload: a `Call`.
        Invoke "invoke",
        /// Operands: the arguments, the callee, the default block, the indirect blocks. Payload: a `Call`.
        CallBr "callbr",
        Resume "resume", Unreachable "unreachable",
    }
});

impl Opcode {
    /// Whether the SelectionDAG has an operation with the same semantics and discriminant.
    #[inline]
    pub fn is_shared(self) -> bool {
        self < Self::Param
    }

    #[inline]
    pub fn is_terminator(self) -> bool {
        self >= Self::Ret
    }

    /// Whether the instruction has no memory access and no side effect. It may still trap.
    #[inline]
    pub fn is_pure(self) -> bool {
        self < Self::Load
    }

    /// Whether the first two operands may be exchanged.
    #[inline]
    pub fn is_commutative(self) -> bool {
        use Opcode::*;
        matches!(self, Add | Mul | And | Or | Xor | FAdd | FMul | SMin | SMax | UMin | UMax)
            || matches!(self, SAddSat | UAddSat | SAddO | UAddO | SMulO | UMulO)
    }
}
