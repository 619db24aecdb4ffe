//! The reduced product of [`ConstantRange`] and [`KnownBits`], which the optimiser keeps for each value.

use crate::{ConstantRange, KnownBits, Opcode, low_mask};

/// The possible values of an integer or a pointer of at most 64 bits, unless it is poison. It does not depend on poison
/// flags, so dropping a flag never invalidates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueLattice {
    pub range: ConstantRange,
    /// The complement of the known zeros. Known ones are not stored, because no transform uses them.
    pub maybe_one_bits: u64,
}

impl ValueLattice {
    /// Returns the element that allows every value of `width` bits.
    #[inline]
    pub fn overdefined(width: u32) -> Self {
        Self { range: ConstantRange::full(low_mask(width)), maybe_one_bits: low_mask(width) }
    }

    #[inline]
    pub fn from_constant(value: u64, width: u32) -> Self {
        Self { range: ConstantRange::new(value, value, low_mask(width)), maybe_one_bits: value }
    }

    /// Refines `range` and `maybe_one_bits` by each other.
    #[inline]
    pub fn new(range: ConstantRange, maybe_one_bits: u64) -> Self {
        let mask = range.mask();
        let maybe_one_bits = maybe_one_bits & mask & !KnownBits::from_range(range).zeros;
        let range = if maybe_one_bits == mask {
            range
        } else {
            range.intersection(ConstantRange::new(0, maybe_one_bits, mask))
        };
        Self { range, maybe_one_bits }
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { range: self.range.union(other.range), maybe_one_bits: self.maybe_one_bits | other.maybe_one_bits }
    }

    #[inline]
    fn to_known_bits(self) -> KnownBits {
        let mask = self.range.mask();
        match self.range.get_single_element() {
            Some(value) => KnownBits { zeros: !value & mask, ones: value },
            None => KnownBits { zeros: !self.maybe_one_bits & mask, ones: 0 },
        }
    }

    /// The transfer function of `opcode`, for a result of `width` bits. A unary operation ignores `right`.
    pub fn apply(opcode: Opcode, width: u32, left: Self, right: Self) -> Self {
        let operand_width = left.range.mask().trailing_ones();
        let known_bits = KnownBits::apply(opcode, width, operand_width, left.to_known_bits(), right.to_known_bits());
        Self::new(ConstantRange::apply(opcode, width, left.range, right.range), known_bits.max(width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::constant_range::tests::{WIDTH, generate_cases};
    use crate::fold_int;

    #[test]
    fn transfer_functions_are_sound() {
        for (left, right, x, y) in generate_cases() {
            for &opcode in Opcode::ALL.iter().filter(|&&opcode| !matches!(opcode, Opcode::ICmp | Opcode::Bswap)) {
                let width = match opcode {
                    Opcode::Trunc => WIDTH - 1,
                    Opcode::ZExt | Opcode::SExt => WIDTH + 2,
                    _ => WIDTH,
                };
                let Some(result) = fold_int(opcode, 0, WIDTH, width, &[x, y]) else { continue };
                let lattice =
                    ValueLattice::apply(opcode, width, ValueLattice::new(left, x | 4), ValueLattice::new(right, y | 1));
                let is_possible = lattice.range.contains(result) && result & !lattice.maybe_one_bits == 0;
                assert!(is_possible, "{opcode:?} of {x} in {left:?} and {y} in {right:?}");
            }
        }
    }
}
