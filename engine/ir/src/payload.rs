//! The typed views of an instruction's 64-bit payload. Each converts to and from `u64`.

use crate::{Align, Attributes, CallConv, Predicate, Type};

/// Declares a fieldless `u8` enum whose variants correspond to keywords of textual IR.
macro_rules! keyword_enum {
    ($(#[$meta:meta])* $name:ident { $first:ident $first_text:literal, $($variant:ident $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum $name { #[default] $first, $($variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[Self::$first, $(Self::$variant),+];

            pub fn name(self) -> &'static str {
                [$first_text, $($text),+][self as usize]
            }

            /// The variant with the discriminant `byte`, or the first variant if there is none.
            #[inline]
            pub fn from_byte(byte: u8) -> Self {
                match byte {
                    $(byte if byte == Self::$variant as u8 => Self::$variant,)+
                    _ => Self::$first,
                }
            }
        }
    };
}
pub(crate) use keyword_enum;

keyword_enum! {
    /// The memory ordering of an atomic access, numbered as in bitcode.
    Ordering {
        NotAtomic "", Unordered "unordered", Monotonic "monotonic", Acquire "acquire", Release "release",
        AcqRel "acq_rel", SeqCst "seq_cst",
    }
}

keyword_enum! {
    /// The operation of an `atomicrmw`, numbered as in bitcode.
    RmwOp {
        Xchg "xchg", Add "add", Sub "sub", And "and", Nand "nand", Or "or", Xor "xor", Max "max", Min "min",
        UMax "umax", UMin "umin", FAdd "fadd", FSub "fsub", FMax "fmax", FMin "fmin", UIncWrap "uinc_wrap",
        UDecWrap "udec_wrap", USubCond "usub_cond", USubSat "usub_sat", FMaximum "fmaximum", FMinimum "fminimum",
    }
}

keyword_enum! {
    /// The tail call marker of a `call`.
    Tail { None "", Tail "tail", MustTail "musttail", NoTail "notail", }
}

/// The payload of a load, store, atomic operation or fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub align: Align,
    pub volatile: bool,
    pub ordering: Ordering,
    /// The ordering of a `cmpxchg` that fails.
    pub failure_ordering: Ordering,
    pub rmw: RmwOp,
    pub weak: bool,
    /// `syncscope("singlethread")`.
    pub single_thread: bool,
}

impl Access {
    /// Neither volatile nor atomic.
    #[inline]
    pub fn is_simple(self) -> bool {
        !self.volatile && self.ordering == Ordering::NotAtomic
    }
}

impl From<Access> for u64 {
    #[inline]
    fn from(access: Access) -> u64 {
        let Access { align, volatile, ordering, failure_ordering, rmw, weak, single_thread } = access;
        let (volatile, weak, single_thread) = (volatile.into(), weak.into(), single_thread.into());
        u64::from_le_bytes([
            align.0,
            volatile,
            ordering as u8,
            failure_ordering as u8,
            rmw as u8,
            weak,
            single_thread,
            0,
        ])
    }
}

impl From<u64> for Access {
    #[inline]
    fn from(payload: u64) -> Self {
        let bytes = payload.to_le_bytes();
        Self {
            align: Align(bytes[0]),
            volatile: bytes[1] != 0,
            ordering: Ordering::from_byte(bytes[2]),
            failure_ordering: Ordering::from_byte(bytes[3]),
            rmw: RmwOp::from_byte(bytes[4]),
            weak: bytes[5] != 0,
            single_thread: bytes[6] != 0,
        }
    }
}

/// The payload of a `memcpy`, `memmove` or `memset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemIntrinsicInfo {
    pub destination: Align,
    pub source: Align,
    pub volatile: bool,
    /// The `.inline` variant, which must not call the C library.
    pub inline: bool,
}

impl From<MemIntrinsicInfo> for u64 {
    #[inline]
    fn from(MemIntrinsicInfo { destination, source, volatile, inline }: MemIntrinsicInfo) -> u64 {
        u32::from_le_bytes([destination.0, source.0, volatile.into(), inline.into()]).into()
    }
}

impl From<u64> for MemIntrinsicInfo {
    #[inline]
    fn from(payload: u64) -> Self {
        let bytes = payload.to_le_bytes();
        Self { destination: Align(bytes[0]), source: Align(bytes[1]), volatile: bytes[2] != 0, inline: bytes[3] != 0 }
    }
}

/// The payload of a GEP. A scale or offset that does not fit is materialised by additional instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gep {
    pub scale: u32,
    pub offset: i32,
}

impl From<Gep> for u64 {
    #[inline]
    fn from(gep: Gep) -> u64 {
        u64::from(gep.scale) | u64::from(gep.offset as u32) << 32
    }
}

impl From<u64> for Gep {
    #[inline]
    fn from(payload: u64) -> Self {
        Self { scale: payload as u32, offset: (payload >> 32) as i32 }
    }
}

/// The payload of an `alloca`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alloca {
    pub element: Type,
    pub align: Align,
}

impl From<Alloca> for u64 {
    #[inline]
    fn from(alloca: Alloca) -> u64 {
        u64::from(alloca.element.to_bits()) | u64::from(alloca.align.0) << 32
    }
}

impl From<u64> for Alloca {
    #[inline]
    fn from(payload: u64) -> Self {
        Self { element: Type::from_bits(payload as u32), align: Align((payload >> 32) as u8) }
    }
}

/// The payload of a call. The function type is implied by the payload, the operands and the result type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The call site's own attributes, without the callee's.
    pub attributes: Attributes,
    pub conv: CallConv,
    pub tail: Tail,
    /// For a variadic function type, the number of named parameters.
    pub fixed_params: Option<u16>,
}

impl From<Call> for u64 {
    #[inline]
    fn from(call: Call) -> u64 {
        let fixed = u64::from(call.fixed_params.unwrap_or(u16::MAX));
        call.attributes.index() as u64 | u64::from(call.conv.0) << 32 | (call.tail as u64) << 44 | fixed << 48
    }
}

impl From<u64> for Call {
    #[inline]
    fn from(payload: u64) -> Self {
        Self {
            attributes: Attributes::new(payload as u32 as usize),
            conv: CallConv((payload >> 32) as u16 & 0xfff),
            tail: Tail::from_byte((payload >> 44) as u8 & 3),
            fixed_params: Some((payload >> 48) as u16).filter(|&count| count != u16::MAX),
        }
    }
}

impl From<Predicate> for u64 {
    #[inline]
    fn from(predicate: Predicate) -> u64 {
        predicate.0.into()
    }
}

impl From<u64> for Predicate {
    #[inline]
    fn from(payload: u64) -> Self {
        Self(payload as u8)
    }
}
