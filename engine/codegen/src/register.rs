//! Physical registers and register sets.

/// The two register files that every target has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RegClass {
    #[default]
    Int,
    /// Floats and vectors.
    Vector,
}

impl RegClass {
    /// Every register number of the class, whether or not a target has it.
    #[inline]
    pub const fn registers(self) -> RegSet {
        RegSet(0xffff_ffff << (32 * self as u32))
    }
}

/// A physical register: 0 to 31 are integer registers, and 32 to 63 vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PReg(pub u8);

impl PReg {
    pub const NONE: Self = Self(u8::MAX);

    #[inline]
    pub const fn int(number: u8) -> Self {
        Self(number)
    }

    #[inline]
    pub const fn vector(number: u8) -> Self {
        Self(32 + number)
    }

    /// The hardware encoding of the register.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 & 31
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize & 63
    }

    #[inline]
    pub const fn class(self) -> RegClass {
        if self.0 < 32 { RegClass::Int } else { RegClass::Vector }
    }

    #[inline]
    pub const fn is_some(self) -> bool {
        self.0 != Self::NONE.0
    }
}

impl Default for PReg {
    #[inline]
    fn default() -> Self {
        Self::NONE
    }
}

/// A set of physical registers. Iteration is in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet(pub u64);

impl RegSet {
    pub const EMPTY: Self = Self(0);

    pub const fn of(registers: &[PReg]) -> Self {
        let (mut bits, mut index) = (0, 0);
        while index < registers.len() {
            bits |= 1 << registers[index].index();
            index += 1;
        }
        Self(bits)
    }

    /// The set that contains only `reg`; empty for [`PReg::NONE`].
    #[inline]
    pub const fn singleton(reg: PReg) -> Self {
        Self((reg.is_some() as u64) << reg.index())
    }

    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub const fn contains(self, reg: PReg) -> bool {
        self.0 & Self::singleton(reg).0 != 0
    }

    #[inline]
    pub const fn insert(&mut self, reg: PReg) {
        self.0 |= 1 << reg.index();
    }

    #[inline]
    pub const fn remove(&mut self, reg: PReg) {
        self.0 &= !(1 << reg.index());
    }

    #[inline]
    pub const fn first(self) -> Option<PReg> {
        if self.0 == 0 { None } else { Some(PReg(self.0.trailing_zeros() as u8)) }
    }

    /// Returns the intersection with `preferred`, or `self` if that intersection is empty.
    #[inline]
    #[must_use]
    pub const fn prefer(self, preferred: Self) -> Self {
        if self.0 & preferred.0 == 0 { self } else { Self(self.0 & preferred.0) }
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = PReg> + Clone {
        std::iter::from_fn(move || {
            let reg = self.first()?;
            self.0 &= self.0 - 1;
            Some(reg)
        })
    }
}

macro_rules! set_operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident |$a:ident, $b:ident| $result:expr;)+) => {$(
        impl std::ops::$trait for RegSet {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                let ($a, $b) = (self.0, other.0);
                Self($result)
            }
        }

        impl std::ops::$assign_trait for RegSet {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = std::ops::$trait::$method(*self, other);
            }
        }
    )+};
}

set_operators! {
    BitOr bitor BitOrAssign bitor_assign |a, b| a | b;
    BitAnd bitand BitAndAssign bitand_assign |a, b| a & b;
    Sub sub SubAssign sub_assign |a, b| a & !b;
}
