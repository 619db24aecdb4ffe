//! The known bits of an integer of at most 64 bits, with their transfer functions.

use crate::{ConstantRange, Opcode, low_mask, sign_extend};

/// The bits of a value that are zero, and those that are one, in every execution. Neither set has a bit above the width
/// of the value. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KnownBits {
    pub zeros: u64,
    pub ones: u64,
}

impl KnownBits {
    /// Returns the known bits of the constant `value` of `width` bits.
    #[inline]
    pub fn from_constant(value: u64, width: u32) -> Self {
        Self { zeros: !value, ones: value }.truncate(width)
    }

    /// Returns the leading zeros that all values of `range` have.
    #[inline]
    pub fn from_range(range: ConstantRange) -> Self {
        Self { zeros: !low_mask(64 - range.get_unsigned_bounds().1.leading_zeros()) & range.mask(), ones: 0 }
    }

    /// Returns the maximum unsigned value of `width` bits, which is also the mask of the bits that may be one.
    #[inline]
    pub fn max(self, width: u32) -> u64 {
        !self.zeros & low_mask(width)
    }

    /// Returns the bits that are known in both `self` and `other`, as for the result of a `select`.
    #[inline]
    #[must_use]
    pub fn intersect_with(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// Combines two results for the same value.
    #[inline]
    #[must_use]
    pub fn union_with(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones | other.ones }
    }

    #[inline]
    fn truncate(self, width: u32) -> Self {
        Self { zeros: self.zeros & low_mask(width), ones: self.ones & low_mask(width) }
    }

    /// The transfer function of `opcode`, for a result of `width` bits and operands of `operand_width` bits. A unary
    /// operation ignores `right`. The result does not depend on poison flags.
    ///
    /// The leading zeros of an arithmetic result follow from [`ConstantRange::apply`], and are not computed here.
    #[inline(always)]
    pub fn apply(opcode: Opcode, width: u32, operand_width: u32, left: Self, right: Self) -> Self {
        use Opcode::*;
        let is_valid_shift = right.ones == right.max(width) && right.ones < width.into();
        let with_trailing_zeros = |count: u32| Self { zeros: low_mask(count.min(64)), ones: 0 };
        let map_left =
            |transform: &dyn Fn(u64) -> u64| Self { zeros: transform(left.zeros), ones: transform(left.ones) };
        let result = match opcode {
            And => Self { zeros: left.zeros | right.zeros, ones: left.ones & right.ones },
            Or => Self { zeros: left.zeros & right.zeros, ones: left.ones | right.ones },
            Xor => Self {
                zeros: left.zeros & right.zeros | left.ones & right.ones,
                ones: left.zeros & right.ones | left.ones & right.zeros,
            },
            UMin | UMax => left.intersect_with(right),
            Add | Sub => with_trailing_zeros((left.zeros & right.zeros).trailing_ones()),
            Mul => with_trailing_zeros(left.zeros.trailing_ones() + right.zeros.trailing_ones()),
            Shl if is_valid_shift => Self { zeros: !(!left.zeros << right.ones), ones: left.ones << right.ones },
            LShr if is_valid_shift => Self { zeros: !(left.max(width) >> right.ones), ones: left.ones >> right.ones },
            AShr if is_valid_shift => map_left(&|bits| (sign_extend(bits, width) >> right.ones) as u64),
            ZExt => Self { zeros: !left.max(operand_width), ones: left.ones },
            SExt => map_left(&|bits| sign_extend(bits, operand_width) as u64),
            Trunc | PtrToInt | IntToPtr if width <= operand_width => left,
            _ => Self::default(),
        };
        result.truncate(width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold_int;

    const WIDTH: u32 = 3;

    /// Every value of `WIDTH` bits, with every subset of its bits as the known ones.
    fn generate_operands() -> impl Iterator<Item = (u64, KnownBits)> {
        let hide_bits = |value: u64, known: u64| (value, KnownBits { zeros: !value & known, ones: value & known });
        (0..1 << WIDTH).flat_map(move |value| (0..1 << WIDTH).map(move |known| hide_bits(value, known)))
    }

    #[test]
    fn transfer_functions_are_sound() {
        for &opcode in Opcode::ALL.iter().filter(|&&opcode| !matches!(opcode, Opcode::ICmp | Opcode::Bswap)) {
            let width = match opcode {
                Opcode::Trunc => WIDTH - 1,
                Opcode::ZExt | Opcode::SExt => WIDTH + 2,
                _ => WIDTH,
            };
            for (x, left) in generate_operands() {
                for (y, right) in generate_operands() {
                    let Some(result) = fold_int(opcode, 0, WIDTH, width, &[x, y]) else { continue };
                    let known = KnownBits::apply(opcode, width, WIDTH, left, right);
                    let exact = KnownBits::from_constant(result, width);
                    assert_eq!(known.union_with(exact), exact, "{opcode:?} of {x} in {left:?} and {y} in {right:?}");
                }
            }
        }
    }

    #[test]
    fn masks_and_shifts_give_known_bits() {
        let apply = |opcode, left, right| KnownBits::apply(opcode, 8, 8, left, KnownBits::from_constant(right, 8));
        let nibble = apply(Opcode::And, KnownBits::default(), 0x0f);
        assert_eq!(apply(Opcode::Shl, apply(Opcode::Or, nibble, 1), 2), KnownBits { zeros: 0xc3, ones: 0x04 });
        assert_eq!(apply(Opcode::Mul, apply(Opcode::Shl, nibble, 1), 12).zeros, 0x07);
    }
}
