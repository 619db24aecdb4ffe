//! Selection of comparisons, as values and as branch conditions.

use super::Selection;
use crate::immediates::is_imm12;
use crate::inst::{Form, INVERT_CONDITION};
use ecsel_codegen::{Op, SdValue, VReg};
use ecsel_ir::{FunctionFlags, Predicate, Type};
use ecsel_isel::{Select, def, read, tied};
use ecsel_risc::{Info, Pseudo, RiscSelector};

/// A branch condition: a compare-and-branch form and its operands. [`VReg::NONE`] is the zero register.
#[derive(Clone, Copy)]
pub(super) struct BranchCondition {
    form: &'static Info,
    operands: [VReg; 2],
}

impl BranchCondition {
    fn new(predicate: Predicate, left: VReg, right: VReg) -> Self {
        let form = match predicate {
            Predicate::EQ => Form::BEQ,
            Predicate::NE => Form::BNE,
            Predicate::SLT => Form::BLT,
            Predicate::SGE => Form::BGE,
            Predicate::ULT => Form::BLTU,
            Predicate::UGE => Form::BGEU,
            _ => return Self::new(predicate.swapped(), right, left),
        };
        Self { form, operands: [left, right] }
    }

    fn from_boolean(vreg: VReg, if_set: bool) -> Self {
        Self::new(if if_set { Predicate::NE } else { Predicate::EQ }, vreg, VReg::NONE)
    }
}

impl Selection<'_> {
    /// Whether the operands of a comparison with `left` should be sign-extended rather than zero-extended.
    fn compares_signed(&self, predicate: Predicate, left: SdValue) -> bool {
        self.type_of(left).bits() >= 32
            || predicate.is_signed()
            || !self.is_extended(left, false) && self.is_extended(left, true)
    }

    fn extend_compare_operand(&mut self, value: SdValue, is_signed: bool) -> VReg {
        if self.constant(value) == Some(0) { VReg::NONE } else { self.extended_reg(value, is_signed) }
    }

    pub(super) fn emit_int_compare(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> BranchCondition {
        let is_signed = self.compares_signed(predicate, left);
        let with_zero = match (predicate, self.signed_constant(right)) {
            (Predicate::SGT, Some(-1)) => Predicate::SGE,
            (Predicate::SLT, Some(1)) => Predicate::SLE,
            // A bit that does not fit in an immediate is shifted into the sign bit.
            (Predicate::EQ | Predicate::NE, Some(0))
                if self.dag.is(left, Op::And)
                    && self.has_one_use(left)
                    && let Some(mask @ 2048..) = self.constant(self.operand(left, 1))
                    && mask.is_power_of_two() =>
            {
                let source = self.low_bits_reg(self.operand(left, 0));
                let shifted =
                    self.emit_form(Form::SLLI, Type::I64, &[source.into(), i64::from(mask.leading_zeros()).into()]);
                return BranchCondition::new(
                    if predicate == Predicate::NE { Predicate::SLT } else { Predicate::SGE },
                    shifted,
                    VReg::NONE,
                );
            }
            _ => {
                return BranchCondition::new(
                    predicate,
                    self.extend_compare_operand(left, is_signed),
                    self.extend_compare_operand(right, is_signed),
                );
            }
        };
        BranchCondition::new(with_zero, self.extend_compare_operand(left, is_signed), VReg::NONE)
    }

    /// Returns the branch that is taken if the `i1` `condition` is true.
    pub(super) fn emit_condition(&mut self, condition: SdValue) -> BranchCondition {
        let (condition, is_inverted) = self.strip_negations(condition);
        match self.op_of(condition) {
            Some(Op::ICmp) if self.should_rematerialize_compare(condition) => {
                let predicate =
                    if is_inverted { self.predicate(condition).inverse() } else { self.predicate(condition) };
                self.emit_int_compare(predicate, self.operand(condition, 0), self.operand(condition, 1))
            }
            Some(Op::FCmp) if self.has_one_use(condition) => {
                let (vreg, is_negated) = self.compare_floats(condition);
                BranchCondition::from_boolean(vreg, is_negated == is_inverted)
            }
            _ => BranchCondition::from_boolean(self.reg(condition), !is_inverted),
        }
    }

    /// Emits a conditional branch to the block's first successor.
    pub(super) fn select_branch(&mut self, condition: SdValue) -> VReg {
        let BranchCondition { form, operands } = self.emit_condition(condition);
        self.emit_form(form, Type::VOID, &operands.map(Into::into))
    }

    pub(super) fn emit_conditional_move(&mut self, test: BranchCondition, yes: SdValue, no: SdValue) -> VReg {
        // Prefer to overwrite an operand that is a constant or has no other use.
        let is_dead_after_use = |value| self.dag.op(value).is_leaf() || self.dag.has_one_use(value);
        let (skip, kept, moved) =
            if is_dead_after_use(yes) && !is_dead_after_use(no) { (0, yes, no) } else { (INVERT_CONDITION, no, yes) };
        let ty = self.type_of(yes);
        let (kept, moved, result) = (self.reg(kept), self.reg_or_zero(moved), self.create_vreg(ty));
        let [moved, left, right] = [moved, test.operands[0], test.operands[1]].map(Self::read_or_zero);
        self.emit_pseudo(
            Pseudo::ConditionalMove,
            (test.form.bits ^ skip) as u16,
            &[tied(def(result)), tied(read(kept)), moved, left, right],
        );
        result
    }

    /// Materializes `condition`, negated if `is_inverted`. A comparison with no other use is folded.
    pub(super) fn materialize_condition(&mut self, condition: SdValue, is_inverted: bool) -> VReg {
        let folds_compare = self.get_vreg(condition).is_none() && self.has_one_use(condition);
        self.emit_condition_value(condition, is_inverted, folds_compare)
    }

    /// Materializes `condition`, negated if `is_inverted`. A comparison is recomputed if `folds_compare`.
    pub(super) fn emit_condition_value(&mut self, condition: SdValue, is_inverted: bool, folds_compare: bool) -> VReg {
        let (vreg, is_negated) = match self.op_of(condition) {
            Some(Op::ICmp) if folds_compare => {
                let predicate =
                    if is_inverted { self.predicate(condition).inverse() } else { self.predicate(condition) };
                let (vreg, is_negated) =
                    self.emit_set_condition(predicate, self.operand(condition, 0), self.operand(condition, 1));
                (vreg, is_negated != is_inverted)
            }
            Some(Op::FCmp) if folds_compare => self.compare_floats(condition),
            _ => (self.reg(condition), false),
        };
        if is_negated == is_inverted { vreg } else { self.emit_form(Form::XORI, Type::I1, &[vreg.into(), 1i64.into()]) }
    }

    /// Emits an integer comparison. Returns its register, and whether that holds the inverted result.
    fn emit_set_condition(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> (VReg, bool) {
        let is_signed = self.compares_signed(predicate, left);
        let number = if is_signed { self.signed_constant(right) } else { self.constant(right).map(|bits| bits as i64) };
        let left = self.extend_compare_operand(left, is_signed);
        if predicate.is_equality() {
            let difference = match number {
                Some(0) => left,
                Some(number) if is_imm12(number.wrapping_neg()) => {
                    self.emit_form(Form::ADDI, Type::I64, &[left.into(), (-number).into()])
                }
                _ => {
                    let right = self.extended_reg(right, is_signed);
                    self.emit_form(Form::XOR, Type::I64, &[left.into(), right.into()])
                }
            };
            return (
                self.emit_form(
                    if predicate == Predicate::EQ { Form::SEQZ } else { Form::SNEZ },
                    Type::I1,
                    &[difference.into()],
                ),
                false,
            );
        }
        let [register_form, immediate_form] =
            if predicate.is_signed() { [Form::SLT, Form::SLTI] } else { [Form::SLTU, Form::SLTIU] };
        let relation = predicate.unsigned();
        let (is_swapped, is_above) =
            (matches!(relation, Predicate::UGT | Predicate::ULE), matches!(relation, Predicate::UGT | Predicate::UGE));
        // `x <= c` is `x < c + 1`, unless the addition wraps.
        let bound = number
            .filter(|&number| !is_swapped || number != -1)
            .and_then(|number| number.checked_add(is_swapped.into()));
        if let Some(bound) = bound.filter(|&bound| is_imm12(bound) && (number != Some(0) || !is_swapped)) {
            return (self.emit_form(immediate_form, Type::I1, &[left.into(), bound.into()]), is_above);
        }
        let right = self.extend_compare_operand(right, is_signed);
        let operands = if is_swapped { [right, left] } else { [left, right] };
        (self.emit_form(register_form, Type::I1, &operands.map(Into::into)), is_above != is_swapped)
    }

    /// Like [`emit_set_condition`](Self::emit_set_condition), for floats. `feq`, `flt` and `fle` return false for
    /// unordered operands.
    fn compare_floats(&mut self, compare: SdValue) -> (VReg, bool) {
        let (predicate, a, b) = (self.predicate(compare), self.operand(compare, 0), self.operand(compare, 1));
        let is_negated = predicate.evaluate(None);
        let ordered = if is_negated { predicate.inverse() } else { predicate };
        // `flt` and `fle` raise the invalid exception for a quiet NaN, so a quiet strict comparison restores the flags.
        let is_quiet =
            self.settings.flags.contains(FunctionFlags::STRICTFP) && self.dag.payload(compare) & Op::SIGNALING == 0;
        let exceptions = is_quiet.then(|| self.emit_form(Form::FRFLAGS, Type::I64, &[]));
        let mut emit_compare = |form, [x, y]: [SdValue; 2]| self.emit_form(form, Type::I1, &[x.into(), y.into()]);
        let (combining_form, sides) = match ordered {
            Predicate::OEQ => (None, [emit_compare(Form::FEQ, [a, b]); 2]),
            Predicate::OLT => (None, [emit_compare(Form::FLT, [a, b]); 2]),
            Predicate::OLE => (None, [emit_compare(Form::FLE, [a, b]); 2]),
            Predicate::OGT => (None, [emit_compare(Form::FLT, [b, a]); 2]),
            Predicate::OGE => (None, [emit_compare(Form::FLE, [b, a]); 2]),
            Predicate::ONE => (Some(Form::OR), [emit_compare(Form::FLT, [a, b]), emit_compare(Form::FLT, [b, a])]),
            Predicate::ORD => (Some(Form::AND), [emit_compare(Form::FEQ, [a, a]), emit_compare(Form::FEQ, [b, b])]),
            _ => (Some(Form::AND), [VReg::NONE; 2]),
        };
        if let Some(exceptions) = exceptions {
            self.emit_form(Form::FSFLAGS, Type::VOID, &[exceptions.into()]);
            self.emit_form(Form::FEQ, Type::I1, &[a.into(), b.into()]);
        }
        (combining_form.map_or(sides[0], |form| self.emit_form(form, Type::I1, &sides.map(Into::into))), is_negated)
    }
}
