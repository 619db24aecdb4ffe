//! Expansions of integer operations into simpler ones, for scalars and vectors of any width.

use crate::{Builder, Operation};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Predicate, Type};

impl Builder<'_> {
    /// Expands `operation` into other operations. Returns `None` if there is no expansion.
    pub(super) fn expand(&mut self, operation: Operation) -> Option<SdValue> {
        use Op::*;
        let Operation { op, ty, operands, .. } = operation;
        let (a, b) = (*operands.first()?, operands.get(1).copied().unwrap_or(SdValue::NONE));
        let bits = ty.scalar_bits();
        Some(match op {
            SMin | SMax | UMin | UMax => {
                let predicate =
                    [Predicate::SLT, Predicate::SGT, Predicate::ULT, Predicate::UGT][op as usize - SMin as usize];
                let selects_first = self.compare(predicate, a, b);
                self.select(selects_first, a, b)
            }
            SCmp | UCmp => {
                let above = if op == SCmp { Predicate::SGT } else { Predicate::UGT };
                let [above, below] = [above, above.swapped()].map(|predicate| {
                    let condition = self.compare(predicate, a, b);
                    self.zext(condition, ty)
                });
                self.sub(above, below)
            }
            Abs => {
                let sign = self.sign_mask(a);
                let flipped = self.xor(a, sign);
                self.sub(flipped, sign)
            }
            Ctpop => self.expand_ctpop(a),
            Ctlz => {
                let mut smeared = a;
                for step in 0..bits.next_power_of_two().ilog2() {
                    let shifted = self.binary_imm(LShr, smeared, 1u32 << step);
                    smeared = self.or(smeared, shifted);
                }
                let above = self.not(smeared);
                self.unary(Ctpop, above)
            }
            Cttz => {
                let (inverted, less) = (self.not(a), self.binary_imm(Sub, a, 1));
                let below = self.and(inverted, less);
                self.unary(Ctpop, below)
            }
            Bswap if ty.is_vector() && self.legality.max_vector_bits != 0 => {
                let (bytes, last) = (self.bitcast(a, Type::I8.vector(ty.bytes())), bits as i32 / 8 - 1);
                let swapped =
                    self.shuffle(bytes, bytes, &(0..ty.bytes() as i32).map(|index| index ^ last).collect::<Vec<_>>());
                self.bitcast(swapped, ty)
            }
            Bswap => self.swap_bit_groups(a, 3..bits.ilog2()),
            BitReverse => {
                let bytes_swapped = if bits > 8 { self.unary(Bswap, a) } else { a };
                self.swap_bit_groups(bytes_swapped, 0..bits.min(8).ilog2())
            }
            RotL | RotR => self.expand_funnel_shift(op == RotL, a, a, b),
            FShl | FShr if a == b && self.legality.has(RotL, ty) => {
                self.binary(if op == FShl { RotL } else { RotR }, a, operands[2])
            }
            FShl | FShr if a == b && self.legality.has(RotR, ty) => {
                let amount = if op == FShl { self.negate(operands[2]) } else { operands[2] };
                self.binary(RotR, a, amount)
            }
            FShl | FShr => self.expand_funnel_shift(op == FShl, a, b, operands[2]),
            UMulLoHi => {
                let (low, high) = (self.mul(a, b), self.binary(MulHiU, a, b));
                self.merge_values(low, high)
            }
            MulHiU | MulHiS if bits < 64 || !ty.is_vector() => self.build_product_halves(op == MulHiS, a, b)[1],
            USubSat if ty.is_vector() && self.legality.has(UMax, ty) => {
                let larger = self.binary(UMax, a, b);
                self.sub(larger, b)
            }
            UAddSat if ty.is_vector() && self.legality.has(UMin, ty) => {
                let max_addend = self.not(b);
                let clamped = self.binary(UMin, a, max_addend);
                self.add(clamped, b)
            }
            SAddSat | SSubSat | UAddSat | USubSat | SShlSat | UShlSat => self.expand_saturating_op(op, a, b),
            SAddO | SSubO | UAddO | USubO | SMulO | UMulO => {
                let (result, overflows) = self.expand_overflow_op(op, a, b);
                self.merge_values(result, overflows)
            }
            BuildVector | ExtractElement | InsertElement | Shuffle | Concat | Subvector => {
                return self.expand_lane_operation(operation);
            }
            ZExt | SExt | AnyExt | Trunc if ty.is_vector() => self.resize_by_shuffles(op, a, ty, false),
            FpToUi | FpToSi | UiToFp | SiToFp | FpToUiSat | FpToSiSat | FpExt | FpTrunc => {
                return self.expand_conversion(operation);
            }
            _ if self.type_of(a).scalar().is_float() => return self.expand_float(operation),
            _ => return None,
        })
    }

    /// Builds the constant in which runs of `width` ones and zeros alternate, starting with ones at bit 0.
    fn build_alternating_mask(&mut self, ty: Type, width: u32) -> SdValue {
        self.constant_from_bit_predicate(ty, |bit| bit & width == 0)
    }

    fn expand_ctpop(&mut self, mut value: SdValue) -> SdValue {
        let ty = self.type_of(value);
        let bits = ty.scalar_bits();
        // Sum adjacent bit fields until each byte holds its own population count.
        for width in [1, 2, 4].into_iter().take_while(|&width| width < bits) {
            let (mask, upper) = (self.build_alternating_mask(ty, width), self.binary_imm(Op::LShr, value, width));
            value = if width == 4 {
                let sum = self.add(value, upper);
                self.and(sum, mask)
            } else {
                let (upper, lower) = (self.and(upper, mask), if width == 1 { value } else { self.and(value, mask) });
                self.binary(if width == 1 { Op::Sub } else { Op::Add }, lower, upper)
            };
        }
        if bits <= 8 {
            return value;
        }
        if ty.is_vector() {
            for step in 3..bits.ilog2() {
                let shifted = self.binary_imm(Op::Shl, value, 1u32 << step);
                value = self.add(value, shifted);
            }
        } else {
            value = self.binary_imm(Op::Mul, value, (u64::MAX / 255) as i64);
        }
        self.binary_imm(Op::LShr, value, bits - 8)
    }

    /// Swaps adjacent groups of `2^step` bits, for each `step` in `steps`.
    fn swap_bit_groups(&mut self, mut value: SdValue, steps: std::ops::Range<u32>) -> SdValue {
        for width in steps.map(|step| 1u32 << step) {
            let (mask, down) =
                (self.build_alternating_mask(self.type_of(value), width), self.binary_imm(Op::LShr, value, width));
            let (down, lower) = (self.and(down, mask), self.and(value, mask));
            let up = self.binary_imm(Op::Shl, lower, width);
            value = self.or(up, down);
        }
        value
    }

    fn expand_funnel_shift(&mut self, left: bool, high: SdValue, low: SdValue, amount: SdValue) -> SdValue {
        let (ty, bits) = (self.type_of(high), self.type_of(high).scalar_bits());
        if bits == 1 {
            return if left { high } else { low };
        }
        let amount = if bits.is_power_of_two() {
            self.binary_imm(Op::And, amount, bits - 1)
        } else {
            self.build_remainder_by_width(amount)
        };
        let last = self.int(ty, (bits - 1).into());
        let rest = self.sub(last, amount);
        // The other operand is shifted in two steps, so that it becomes zero if `amount` is zero.
        let [(near_op, near), (far_op, far)] =
            if left { [(Op::Shl, high), (Op::LShr, low)] } else { [(Op::LShr, low), (Op::Shl, high)] };
        let near = self.binary(near_op, near, amount);
        let far = match self.constant(rest) {
            Some(rest) if rest + 1 == bits.into() => return near,
            Some(rest) => self.binary_imm(far_op, far, rest as i64 + 1),
            None => {
                let far = self.binary_imm(far_op, far, 1);
                self.binary(far_op, far, rest)
            }
        };
        self.or(near, far)
    }

    /// Computes `value` modulo its own bit width, 32 bits at a time, because a wide division would need a loop.
    fn build_remainder_by_width(&mut self, value: SdValue) -> SdValue {
        let (ty, bits) = (self.type_of(value), self.type_of(value).scalar_bits());
        if bits <= 64 {
            return self.binary_imm(Op::URem, value, bits);
        }
        let mut remainder = self.int(Type::I64, 0);
        for digit in (0..bits.div_ceil(32)).rev() {
            let shifted = self.binary_imm(Op::LShr, value, 32 * digit);
            let digit = self.any_ext_or_trunc(shifted, Type::I32);
            let (digit, carried) = (self.zext(digit, Type::I64), self.binary_imm(Op::Shl, remainder, 32));
            let sum = self.or(carried, digit);
            remainder = self.binary_imm(Op::URem, sum, bits);
        }
        self.zext(remainder, ty)
    }

    /// Returns the low and the high half of the product of `a` and `b`.
    fn build_product_halves(&mut self, signed: bool, a: SdValue, b: SdValue) -> [SdValue; 2] {
        let ty = self.type_of(a);
        let wide = ty.with_scalar(Type::int((2 * ty.scalar_bits()).max(if ty.is_vector() { 16 } else { 32 })));
        let [a, b] = [a, b].map(|side| self.ext_or_trunc(if signed { Op::SExt } else { Op::ZExt }, side, wide));
        let product = self.mul(a, b);
        let high = self.binary_imm(Op::LShr, product, ty.scalar_bits());
        [product, high].map(|half| self.any_ext_or_trunc(half, ty))
    }

    fn expand_overflow_op(&mut self, op: Op, a: SdValue, b: SdValue) -> (SdValue, SdValue) {
        match op {
            Op::UAddO => {
                let sum = self.add(a, b);
                (sum, self.compare(Predicate::ULT, sum, a))
            }
            Op::USubO => (self.sub(a, b), self.compare(Predicate::ULT, a, b)),
            // Overflow: the sign of the result differs from that of `a`, although the sign of `b` should have preserved
            // it.
            Op::SAddO | Op::SSubO => {
                let result = self.binary(if op == Op::SAddO { Op::Add } else { Op::Sub }, a, b);
                let (changed, other) = (self.xor(result, a), self.xor(if op == Op::SAddO { result } else { a }, b));
                let both = self.and(changed, other);
                (result, self.compare_imm(Predicate::SLT, both, 0))
            }
            _ => {
                let [low, high] = self.build_product_halves(op == Op::SMulO, a, b);
                let expected = if op == Op::SMulO { self.sign_mask(low) } else { self.int(self.type_of(a), 0) };
                (low, self.compare(Predicate::NE, high, expected))
            }
        }
    }

    fn expand_saturating_op(&mut self, op: Op, a: SdValue, b: SdValue) -> SdValue {
        let ty = self.type_of(a);
        let (result, overflows) = match op {
            Op::SShlSat | Op::UShlSat => {
                let shifted = self.binary(Op::Shl, a, b);
                let back = self.binary(if op == Op::SShlSat { Op::AShr } else { Op::LShr }, shifted, b);
                (shifted, self.compare(Predicate::NE, back, a))
            }
            Op::SAddSat => self.expand_overflow_op(Op::SAddO, a, b),
            Op::SSubSat => self.expand_overflow_op(Op::SSubO, a, b),
            Op::UAddSat => self.expand_overflow_op(Op::UAddO, a, b),
            _ => self.expand_overflow_op(Op::USubO, a, b),
        };
        let limit = match op {
            Op::USubSat => self.int(ty, 0),
            Op::UAddSat | Op::UShlSat => self.int(ty, u64::MAX),
            _ => {
                let (sign, max_value) = (self.sign_mask(a), self.constant_with_bits_set(ty, 0..ty.scalar_bits() - 1));
                self.xor(sign, max_value)
            }
        };
        self.select(overflows, limit, result)
    }
}
