//! Instruction flags and comparison predicates, shared by the IR and the SelectionDAG.

bitflags::bitflags! {
    /// Poison-generating and fast-math flags. Dropping any of them is always correct.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        const NUW = 1;
        /// On a GEP, `nusw`.
        const NSW = 1 << 1;
        const EXACT = 1 << 2;
        const DISJOINT = 1 << 3;
        const NNEG = 1 << 4;
        const SAMESIGN = 1 << 5;
        const INBOUNDS = 1 << 6;
        /// `is_zero_poison` of `llvm.ctlz` and `llvm.cttz`, or `is_int_min_poison` of `llvm.abs`.
        const EDGE_IS_POISON = 1 << 7;
        const REASSOC = 1 << 8;
        const NNAN = 1 << 9;
        const NINF = 1 << 10;
        const NSZ = 1 << 11;
        const ARCP = 1 << 12;
        const CONTRACT = 1 << 13;
        const AFN = 1 << 14;
        const FAST = 0x7f << 8;
    }
}

impl Flags {
    pub const NONE: Self = Self::empty();
}

/// A comparison predicate. The low bits select the outcomes for which it is true: 1 equal, 2 greater, 4 less, and for
/// floats 8 unordered, as in LLVM. Integer predicates set bit 16, and signed ones also bit 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate(pub u8);

macro_rules! predicates {
    ($($name:ident $text:literal $code:literal,)+) => {
        impl Predicate {
            $(pub const $name: Self = Self($code);)+
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// The keyword in textual IR.
            pub fn name(self) -> &'static str {
                match self.0 {
                    $($code => $text,)+
                    _ => "invalid",
                }
            }
        }
    };
}

predicates! {
    FALSE "false" 0, OEQ "oeq" 1, OGT "ogt" 2, OGE "oge" 3, OLT "olt" 4, OLE "ole" 5, ONE "one" 6, ORD "ord" 7,
    UNO "uno" 8, UEQ "ueq" 9, FUGT "ugt" 10, FUGE "uge" 11, FULT "ult" 12, FULE "ule" 13, UNE "une" 14, TRUE "true" 15,
    EQ "eq" 17, UGT "ugt" 18, UGE "uge" 19, ULT "ult" 20, ULE "ule" 21, NE "ne" 22,
    SGT "sgt" 26, SGE "sge" 27, SLT "slt" 28, SLE "sle" 29,
}

impl Predicate {
    #[inline]
    pub const fn is_int(self) -> bool {
        self.0 & 16 != 0
    }

    #[inline]
    pub const fn is_signed(self) -> bool {
        self.0 & 24 == 24
    }

    #[inline]
    pub const fn is_equality(self) -> bool {
        matches!(self, Self::EQ | Self::NE)
    }

    /// The logical negation of the predicate.
    #[inline]
    #[must_use]
    pub const fn inverse(self) -> Self {
        Self(self.0 ^ if self.is_int() { 7 } else { 15 })
    }

    /// The equivalent predicate for swapped operands.
    #[inline]
    #[must_use]
    pub const fn swapped(self) -> Self {
        Self(self.0 & !6 | (self.0 & 2) << 1 | (self.0 & 4) >> 1)
    }

    /// The unsigned form of an integer comparison.
    #[inline]
    #[must_use]
    pub const fn unsigned(self) -> Self {
        Self(self.0 & !8)
    }

    /// The signed form of an integer comparison.
    #[inline]
    #[must_use]
    pub const fn signed(self) -> Self {
        if self.is_equality() { self } else { Self(self.0 | 8) }
    }

    /// Evaluates the predicate for operands with the given `ordering`; `None` means unordered.
    #[inline]
    pub const fn evaluate(self, ordering: Option<std::cmp::Ordering>) -> bool {
        use std::cmp::Ordering::*;
        self.0
            & match ordering {
                Some(Equal) => 1,
                Some(Greater) => 2,
                Some(Less) => 4,
                None => 8,
            }
            != 0
    }
}
