//! Division of integers that are too wide for the runtime library: a shift-and-subtract loop that computes one bit per
//! iteration.

use super::FunctionLowering;
use super::probability::Probability;
use crate::Values;
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Opcode, Predicate, Type};

impl FunctionLowering<'_> {
    pub(super) fn expand_wide_division(&mut self, opcode: Opcode, left: SdValue, right: SdValue) -> SdValue {
        let ty = self.type_of(left);
        if ty.is_vector() {
            let pairs = self.extract_lanes(left).into_iter().zip(self.extract_lanes(right));
            let lanes: Values = pairs.map(|(left, right)| self.expand_wide_division(opcode, left, right)).collect();
            return self.build_node(Op::BuildVector, ty, &lanes);
        }
        let is_signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
        let [dividend, divisor] = [left, right].map(|value| if is_signed { self.unary(Op::Abs, value) } else { value });
        let start = [dividend, self.int(ty, 0), self.int(Type::I32, ty.bits().into())];
        let (loop_block, done) = (self.new_block(), self.new_block());
        self.build_jump(loop_block, &start);

        // The dividend is shifted out of the top of `bits` while the quotient is shifted in at the bottom.
        self.begin_block(loop_block);
        let [bits, remainder, remaining_bits] = [ty, ty, Type::I32].map(|ty| self.build_phi(ty));
        let (one, overflows) = (self.int(ty, 1), self.compare_imm(Predicate::SLT, remainder, 0));
        let remainder = self.build_node(Op::FShl, ty, &[remainder, bits, one]);
        let (fits, reduced) = (self.compare(Predicate::UGE, remainder, divisor), self.sub(remainder, divisor));
        let fits = self.or(fits, overflows);
        let remainder = self.select(fits, reduced, remainder);
        let (shifted, bit) = (self.binary(Op::Shl, bits, one), self.zext(fits, ty));
        let (quotient, remaining_bits) = (self.or(shifted, bit), self.binary_imm(Op::Sub, remaining_bits, 1));
        let more = self.compare_imm(Predicate::NE, remaining_bits, 0);
        self.build_branch_with_arguments(
            more,
            [(loop_block, &[quotient, remainder, remaining_bits]), (done, &[])],
            Probability::known(0.99),
        );

        self.begin_block(done);
        let (magnitude, sign) = match opcode {
            Opcode::UDiv => return quotient,
            Opcode::URem => return remainder,
            Opcode::SDiv => (quotient, self.xor(left, right)),
            _ => (remainder, left),
        };
        let sign = self.sign_mask(sign);
        let flipped = self.xor(magnitude, sign);
        self.sub(flipped, sign)
    }
}
