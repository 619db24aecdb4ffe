//! Legalization of lanewise vector operations and of reductions.

use super::masks::is_lane_width;
use crate::{Builder, Operation, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Flags, Predicate, Type};
use ecsel_target::{Action, TypeAction};

impl Builder<'_> {
    /// Rebuilds `operation` with `change` applied to each vector operand, and with a result of `lanes` lanes.
    fn rebuild_with_lane_count(
        &mut self,
        operation: Operation,
        lanes: u32,
        mut change: impl FnMut(&mut Self, SdValue) -> SdValue,
    ) -> SdValue {
        let change = |&operand| if self.type_of(operand).is_vector() { change(self, operand) } else { operand };
        let operands: Values = operation.operands.iter().map(change).collect();
        self.build_operation(Operation { ty: operation.ty.vector(lanes), operands: &operands, ..operation })
    }

    /// Legalizes a lanewise vector operation that has at least one illegal type.
    pub(super) fn legalize_lanewise(&mut self, operation: Operation) -> Option<SdValue> {
        let Operation { op, ty, operands, .. } = operation;
        let (lanes, from) = (ty.lanes(), self.type_of(operands[usize::from(op == Op::Select)]));
        let vectors = || operands.iter().map(|&operand| self.type_of(operand)).filter(|ty| ty.is_vector()).chain([ty]);
        let any = |test: fn(TypeAction) -> bool| vectors().any(|ty| test(self.legality.type_action(ty)));
        if op.reports_overflow() {
            return self.expand(operation);
        }
        // Widening a division would divide by undefined lanes.
        if lanes == 1 || self.legality.max_vector_bits == 0 || (Op::UDiv..=Op::SRem).contains(&op) {
            return self.scalarize(operation);
        }
        if any(|action| matches!(action, TypeAction::Promote(_))) {
            return self.promote(operation).or_else(|| self.expand(operation));
        }
        if any(|action| matches!(action, TypeAction::Mask(_))) {
            return self.legalize_mask_operation(operation);
        }
        let splits = any(|action| matches!(action, TypeAction::Split(_)));
        let (legal, _) = self.legality.parts(ty);
        if !legal.is_vector() || matches!(self.legality.action(op, legal), Action::Libcall | Action::Scalarize) {
            return self.scalarize(operation);
        }
        if !lanes.is_power_of_two() {
            let wide = self.rebuild_with_lane_count(operation, lanes.next_power_of_two(), |this, operand| {
                this.subvector(operand, 0, lanes.next_power_of_two())
            });
            return Some(self.subvector(wide, 0, lanes));
        }
        let resizes = matches!(op, Op::Trunc | Op::ZExt | Op::SExt | Op::AnyExt) && is_lane_width(from.scalar_bits());
        if resizes && !self.legality.has(op, legal) {
            return Some(self.resize_by_shuffles(op, operands[0], ty, false));
        }
        if splits {
            let halves = [0, 1].map(|half| {
                self.rebuild_with_lane_count(operation, lanes / 2, |this, operand| this.split_vector(operand)[half])
            });
            return Some(self.concat(halves));
        }
        let wide = if have_same_lane_width(self, operands, ty) {
            self.rebuild_with_lane_count(operation, legal.lanes(), Self::get_legalized)
        } else {
            let operands: Values = operands.iter().map(|&operand| self.get_legalized(operand)).collect();
            match self.target.lower_custom(self, Operation { ty: legal, operands: &operands, ..operation }) {
                Some(wide) => wide,
                None => return self.expand(operation).or_else(|| self.scalarize(operation)),
            }
        };
        Some(self.subvector(wide, 0, lanes))
    }

    /// Scalarizes `operation`. Returns `None` if its result is not a vector.
    pub(super) fn scalarize(&mut self, operation: Operation) -> Option<SdValue> {
        let Operation { op, ty, operands, .. } = operation;
        if !ty.is_vector() {
            return None;
        }
        let mut results = Values::new();
        for index in 0..ty.lanes() {
            let lane =
                |&operand| if self.type_of(operand).is_vector() { self.extract_lane(operand, index) } else { operand };
            let mut lanes: Values = operands.iter().map(lane).collect();
            if op == Op::Select {
                lanes[0] = self.any_ext_or_trunc(lanes[0], Type::I1);
            }
            let lane_type = if matches!(op, Op::ICmp | Op::FCmp) { Type::I1 } else { ty.scalar() };
            let result = self.build_operation(Operation { ty: lane_type, operands: &lanes, ..operation });
            results.push(self.sext(result, ty.scalar()));
        }
        Some(self.build_node(Op::BuildVector, ty, &results))
    }

    /// Truncates or extends the lanes of `value` to `ty` in factors of two: by selecting the even lanes, or by
    /// interleaving with the high halves. With `is_mask`, each lane is its own high half.
    pub(super) fn resize_by_shuffles(&mut self, op: Op, value: SdValue, ty: Type, is_mask: bool) -> SdValue {
        let from = self.type_of(value);
        let (bits, lanes) = (from.scalar_bits(), from.lanes() as i32);
        if op == Op::SExt && !is_mask && ty.scalar_bits() <= 32 {
            // With every lane duplicated, its sign bit is the top bit.
            let repeated = self.resize_by_shuffles(op, value, ty, true);
            return self.binary_imm(Op::AShr, repeated, ty.scalar_bits() - bits);
        }
        let step = if op == Op::Trunc {
            let halves = self.bitcast(value, Type::int(bits / 2).vector(2 * from.lanes()));
            let mask: Vec<_> = (0..lanes).map(|lane| 2 * lane).collect();
            let [low, high] =
                if from.bits() > self.legality.min_vector_bits { self.split_vector(halves) } else { [halves; 2] };
            self.shuffle(low, high, &mask)
        } else {
            let upper = match op {
                Op::SExt if is_mask => value,
                Op::SExt => {
                    let is_negative = self.compare_imm(Predicate::SLT, value, 0);
                    self.sext(is_negative, from)
                }
                _ => self.int(from, 0),
            };
            let interleaved = self.shuffle(
                value,
                upper,
                &(0..2 * lanes).map(|index| index / 2 + index % 2 * lanes).collect::<Vec<_>>(),
            );
            self.bitcast(interleaved, from.with_scalar(Type::int(2 * bits)))
        };
        match is_mask && self.type_of(step) != ty {
            true => self.resize_by_shuffles(op, step, ty, true),
            false => self.ext_or_trunc(op, step, ty),
        }
    }

    pub(super) fn expand_reduction(&mut self, Operation { op, ty, flags, operands, .. }: Operation) -> SdValue {
        use Op::*;
        let step = [Add, Mul, And, Or, Xor, SMin, SMax, UMin, UMax, MinNum, MaxNum, Minimum, Maximum, FAdd, FMul]
            [op as usize - ReduceAdd as usize];
        let (&(mut vector), start) = operands.split_last().expect("a reduction has a vector");
        if ty == Type::I1 {
            let bits = self.bitcast(vector, Type::int(self.type_of(vector).lanes()));
            return match step {
                And | Mul | UMin | SMax => self.compare_imm(Predicate::EQ, bits, -1),
                Or | UMax | SMin => self.compare_imm(Predicate::NE, bits, 0),
                _ => {
                    let count = self.unary(Ctpop, bits);
                    self.any_ext_or_trunc(count, ty)
                }
            };
        }
        let combine = |this: &mut Self, a, b| {
            this.build_operation(Operation {
                op: step,
                ty: this.type_of(a),
                flags: flags & Flags::FAST,
                payload: 0,
                operands: &[a, b],
            })
        };
        while (start.is_empty() || flags.contains(Flags::REASSOC)) && self.type_of(vector).lanes().is_multiple_of(2) {
            if start.is_empty()
                && self.legality.action(op, self.type_of(vector)) == Action::Custom
                && let Some(reduced) =
                    self.target.lower_custom(self, Operation { op, ty, flags, payload: 0, operands: &[vector] })
            {
                return reduced;
            }
            let [low, high] = self.split_vector(vector);
            // The last step stays in a vector register if the target has the vector operation.
            if self.type_of(low).lanes() == 1
                && ty.is_int()
                && self.legality.has(step, self.legality.parts(self.type_of(vector)).0)
            {
                let upper = self.shuffle(vector, vector, &[1, -1]);
                let both = combine(self, vector, upper);
                return self.extract_lane(both, 0);
            }
            vector = combine(self, low, high);
        }
        let lanes = self.extract_lanes(vector);
        start.iter().copied().chain(lanes).reduce(|a, b| combine(self, a, b)).expect("a vector has a lane")
    }
}

/// Whether all vector `operands` have the lane width of `ty`.
fn have_same_lane_width(builder: &Builder, operands: &[SdValue], ty: Type) -> bool {
    operands
        .iter()
        .map(|&operand| builder.type_of(operand))
        .all(|other| !other.is_vector() || other.scalar_bits() == ty.scalar_bits())
}
