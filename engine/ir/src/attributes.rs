//! Attributes of functions, calls, results and parameters, and calling conventions.

use crate::{Align, Type};

ecsel_tables::id! {
    /// An [`AttributeList`] of the module. `NONE` is the empty list.
    pub Attributes
}

/// A calling convention, numbered as in `llvm::CallingConv`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallConv(pub u16);

impl CallConv {
    pub const C: Self = Self(0);
    pub const FAST: Self = Self(8);
    pub const COLD: Self = Self(9);
    pub const PRESERVE_MOST: Self = Self(14);
    pub const PRESERVE_ALL: Self = Self(15);
    pub const TAIL: Self = Self(18);
    pub const PRESERVE_NONE: Self = Self(21);
    pub const X86_64_SYSV: Self = Self(78);
    pub const WIN64: Self = Self(79);

    /// The keyword of each convention in textual IR.
    pub const KEYWORDS: &[(Self, &str)] = &[
        (Self::C, "ccc"),
        (Self::FAST, "fastcc"),
        (Self::COLD, "coldcc"),
        (Self::PRESERVE_MOST, "preserve_mostcc"),
        (Self::PRESERVE_ALL, "preserve_allcc"),
        (Self::TAIL, "tailcc"),
        (Self::PRESERVE_NONE, "preserve_nonecc"),
        (Self::X86_64_SYSV, "x86_64_sysvcc"),
        (Self::WIN64, "win64cc"),
        (Self(97), "aarch64_vector_pcs"),
        (Self(98), "aarch64_sve_vector_pcs"),
        (Self(110), "riscv_vector_cc"),
    ];
}

bitflags::bitflags! {
    /// The attributes of a parameter or result that take no argument.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ParamFlags: u32 {
        const ZEROEXT = 1;
        const SIGNEXT = 1 << 1;
        const INREG = 1 << 2;
        const BYVAL = 1 << 3;
        const SRET = 1 << 4;
        const NEST = 1 << 5;
        const RETURNED = 1 << 6;
        const NOALIAS = 1 << 7;
        /// `captures(none)`.
        const NOCAPTURE = 1 << 8;
        const NONNULL = 1 << 9;
        const NOUNDEF = 1 << 10;
        const READONLY = 1 << 11;
        const READNONE = 1 << 12;
        const WRITEONLY = 1 << 13;
        /// `alignstack(16)` or more.
        const STACK_ALIGNED = 1 << 14;
    }

    /// The attributes of a function or call that take no argument.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct FunctionFlags: u64 {
        const ALWAYSINLINE = 1;
        const NOINLINE = 1 << 1;
        const INLINEHINT = 1 << 2;
        const OPTNONE = 1 << 3;
        const OPTSIZE = 1 << 4;
        const MINSIZE = 1 << 5;
        const COLD = 1 << 6;
        const HOT = 1 << 7;
        const NORETURN = 1 << 8;
        const NOUNWIND = 1 << 9;
        const WILLRETURN = 1 << 10;
        const RETURNS_TWICE = 1 << 11;
        const NAKED = 1 << 12;
        const NOREDZONE = 1 << 13;
        const NONLAZYBIND = 1 << 14;
        const NOBUILTIN = 1 << 15;
        const NOCF_CHECK = 1 << 16;
        const STRICTFP = 1 << 17;
        const SSP = 1 << 18;
        const SSPSTRONG = 1 << 19;
        const SSPREQ = 1 << 20;
        const UWTABLE = 1 << 21;
        const NOIMPLICITFLOAT = 1 << 22;
        const NULL_POINTER_IS_VALID = 1 << 23;
        const BUILTIN = 1 << 24;
        const NODUPLICATE = 1 << 25;
        const NOIPA = 1 << 26;
        /// `"dontcall-error"`: a call that survives optimisation is an error.
        const DONTCALL = 1 << 27;
        /// Call sites must not be merged: each keeps its own return address.
        const NOMERGE = 1 << 40;
        /// A call must not gain control dependences, so it is neither duplicated nor merged.
        const CONVERGENT = 1 << 41;
        /// `READS_NOTHING`, `WRITES_NOTHING` and `ARGUMENT_MEMORY_ONLY` are derived from `memory(...)`.
        const READS_NOTHING = 1 << 32;
        const WRITES_NOTHING = 1 << 33;
        /// The function accesses only argument memory and inaccessible memory.
        const ARGUMENT_MEMORY_ONLY = 1 << 34;
        /// `"dontcall-warn"`: a call that is not optimised away causes a warning.
        const DONTCALL_WARN = 1 << 48;
        /// `"trap-func-name"`.
        const HAS_TRAP_FUNCTION = 1 << 49;
        /// `"denormal-fp-math"` with a mode other than `ieee`.
        const MAY_FLUSH_DENORMALS = 1 << 50;
        /// `"no-builtins"`, or some `"no-builtin-NAME"`.
        const RESTRICTS_BUILTINS = 1 << 51;
        /// The attributes include a string attribute that is rejected on a call.
        const HAS_REJECTED_STRING = 1 << 52;
    }
}

impl FunctionFlags {
    /// The flags that [`FunctionAttributes::add_string`] derives from string attributes.
    pub const FROM_STRINGS: Self = Self::DONTCALL
        .union(Self::DONTCALL_WARN)
        .union(Self::HAS_TRAP_FUNCTION)
        .union(Self::MAY_FLUSH_DENORMALS)
        .union(Self::RESTRICTS_BUILTINS)
        .union(Self::HAS_REJECTED_STRING);
}

/// The attributes of one parameter or result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ParamAttributes {
    pub flags: ParamFlags,
    pub align: Option<Align>,
    /// The type in `byval`, `sret` or `elementtype`; otherwise void.
    pub pointee: Type,
    pub dereferenceable: u64,
}

/// The function attributes of a function or call site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionAttributes {
    pub flags: FunctionFlags,
    /// `alignstack`.
    pub stack_align: Option<Align>,
    /// `allocsize`: the one or two parameters whose product is the size of the result.
    pub alloc_size: Option<(u32, Option<u32>)>,
    /// The `"key"="value"` attributes.
    pub strings: Vec<(Box<str>, Box<str>)>,
}

impl FunctionAttributes {
    pub fn string(&self, key: &str) -> Option<&str> {
        self.strings.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }
}

/// All the attributes of one function or call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AttributeList {
    /// Reference-counted, because a module has few distinct attribute groups.
    pub function: std::sync::Arc<FunctionAttributes>,
    pub result: ParamAttributes,
    /// Trailing parameters without attributes may be missing.
    pub params: Vec<ParamAttributes>,
}

impl AttributeList {
    #[inline]
    pub fn param(&self, index: usize) -> ParamAttributes {
        self.params.get(index).copied().unwrap_or_default()
    }
}
