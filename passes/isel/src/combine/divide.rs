//! Division by a constant, as a multiplication by a magic number.

use crate::Builder;
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Flags, Predicate, low_mask, sign_extend};

/// Returns the multiplier `m` and the minimum shift `s` such that `x / divisor == x * m >> (bits + s)` for every `x`
/// below `2^range`. `m` may need `bits + 1` bits.
fn compute_magic_number(divisor: u64, bits: u32, range: u32) -> (u128, u32) {
    let divisor = u128::from(divisor);
    let fits = |shift: u32| {
        // `excess` is the rounding error of the multiplier. `excess * 2^range` must not exceed `2^(bits + shift)`.
        let multiplier = (u128::MAX >> (128 - bits - shift)) / divisor + 1;
        let excess = multiplier.wrapping_mul(divisor) & (u128::MAX >> (128 - bits - shift));
        (excess <= 1 << (bits + shift - range)).then_some((multiplier, shift))
    };
    (0..=bits).find_map(fits).expect("a shift of the divisor's length is enough")
}

/// Returns the multiplicative inverse of `odd` modulo 2^64.
fn compute_modular_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |estimate, _| estimate.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(estimate))))
}

impl Builder<'_> {
    /// Computes the quotient or the remainder of `root`, which divides `x` by `divisor`, without a division.
    pub(super) fn divide_by_constant(&mut self, root: SdValue, x: SdValue, divisor: u64) -> Option<SdValue> {
        let (op, bits) = (self.dag.op(root), self.type_of(x).scalar_bits());
        let is_signed = matches!(op, Op::SDiv | Op::SRem);
        if divisor == 0 || bits < 2 {
            return None;
        }
        let number = if is_signed { sign_extend(divisor, bits) } else { divisor as i64 };
        let quotient = if self.dag.flags(root).contains(Flags::EXACT) {
            let shift = divisor.trailing_zeros();
            let shifted = self.binary_imm(if is_signed { Op::AShr } else { Op::LShr }, x, shift);
            self.binary_imm(
                Op::Mul,
                shifted,
                compute_modular_inverse(if is_signed { (number >> shift) as u64 } else { divisor >> shift }) as i64,
            )
        } else if op == Op::URem && divisor.is_power_of_two() {
            return Some(self.binary_imm(Op::And, x, (divisor - 1) as i64));
        } else if is_signed {
            self.build_signed_quotient(x, number)
        } else {
            self.build_unsigned_quotient(x, divisor)
        };
        if matches!(op, Op::UDiv | Op::SDiv) {
            return Some(quotient);
        }
        let product = self.binary_imm(Op::Mul, quotient, number);
        Some(self.sub(x, product))
    }

    fn build_unsigned_quotient(&mut self, x: SdValue, divisor: u64) -> SdValue {
        let (ty, bits) = (self.type_of(x), self.type_of(x).scalar_bits());
        if divisor.is_power_of_two() {
            return self.binary_imm(Op::LShr, x, divisor.ilog2());
        }
        if divisor > low_mask(bits - 1) {
            let is_at_least_divisor = self.compare_imm(Predicate::UGE, x, divisor as i64);
            return self.zext(is_at_least_divisor, ty);
        }
        let range = if ty.is_vector() { bits } else { 64 - self.get_maybe_one_bits(x).leading_zeros() };
        let (multiplier, shift) = compute_magic_number(divisor, bits, range);
        if multiplier >> bits == 0 {
            let high = self.binary_imm(Op::MulHiU, x, multiplier as i64);
            return self.binary_imm(Op::LShr, high, shift);
        }
        if divisor.is_multiple_of(2) {
            let trailing_zeros = divisor.trailing_zeros();
            let (shifted, (multiplier, shift)) = (
                self.binary_imm(Op::LShr, x, trailing_zeros),
                compute_magic_number(divisor >> trailing_zeros, bits, bits - trailing_zeros),
            );
            let high = self.binary_imm(Op::MulHiU, shifted, multiplier as i64);
            return self.binary_imm(Op::LShr, high, shift);
        }
        // The top bit of the multiplier adds `x` itself; halving first keeps the sum from overflowing.
        let high = self.binary_imm(Op::MulHiU, x, multiplier as i64);
        let rest = self.sub(x, high);
        let half = self.binary_imm(Op::LShr, rest, 1);
        let sum = self.add(half, high);
        self.binary_imm(Op::LShr, sum, shift - 1)
    }

    fn build_signed_quotient(&mut self, x: SdValue, divisor: i64) -> SdValue {
        let (bits, magnitude) = (self.type_of(x).scalar_bits(), divisor.unsigned_abs());
        let quotient = if magnitude == 1 {
            x
        } else if magnitude.is_power_of_two() {
            // An arithmetic shift rounds down, so a negative `x` is first biased by `magnitude - 1`.
            let sign = if magnitude == 2 { x } else { self.sign_mask(x) };
            let bias = self.binary_imm(Op::LShr, sign, bits - magnitude.ilog2());
            let biased = self.add(x, bias);
            self.binary_imm(Op::AShr, biased, magnitude.ilog2())
        } else {
            let (multiplier, shift) = compute_magic_number(magnitude, bits, bits - 1);
            let mut high = self.binary_imm(Op::MulHiS, x, multiplier as i64);
            if multiplier >> (bits - 1) != 0 {
                high = self.add(high, x);
            }
            let (floor, is_negative) = (self.binary_imm(Op::AShr, high, shift), self.binary_imm(Op::LShr, x, bits - 1));
            self.add(floor, is_negative)
        };
        if divisor < 0 { self.negate(quotient) } else { quotient }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn magic_numbers_divide_every_byte() {
        for divisor in (3..128u64).filter(|divisor| !divisor.is_power_of_two()) {
            let (multiplier, shift) = compute_magic_number(divisor, 8, 8);
            assert!((0..256).all(|x| (x * multiplier) >> (8 + shift) == x / u128::from(divisor)), "{divisor}");
            let (multiplier, shift) = compute_magic_number(divisor, 8, 7);
            let quotient = |x: i128| ((x * multiplier as i128) >> (8 + shift)) + i128::from(x < 0);
            assert!(multiplier < 256 && (-128..128).all(|x| quotient(x) == x / i128::from(divisor)), "{divisor}");
        }
    }

    #[test]
    fn inverses_multiply_to_one() {
        assert!(
            [1, 3, 7, 0xdead_beef, u64::MAX].iter().all(|&odd| compute_modular_inverse(odd).wrapping_mul(odd) == 1)
        );
    }
}
