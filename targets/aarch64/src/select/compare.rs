//! Selection of comparisons and of the instructions that read their flags.
//!
//! Each branch or select recomputes its comparison directly before it, so that the flags have short live ranges.
//! `reuse_flags` then removes the redundant comparisons.

use super::Selection;
use super::integer::{COMPARISON, encode_extension};
use crate::immediates;
use crate::inst::{Cond, Form};
use ecsel_codegen::{Op, SdValue, VReg};
use ecsel_ir::{Predicate, Type};
use ecsel_isel::{Select, def, read, tied};
use ecsel_risc::{Pseudo, RiscSelector, SourceOperand};

/// The maximum number of comparisons in a `ccmp` chain.
const MAX_CHAIN: u32 = 4;

impl Selection<'_> {
    /// Sets the flags from the `i1` `condition`, and returns the condition code that is true if it is.
    pub(super) fn emit_condition(&mut self, condition: SdValue) -> Cond {
        self.emit_condition_chain(condition, MAX_CHAIN)
    }

    fn emit_condition_chain(&mut self, condition: SdValue, remaining_depth: u32) -> Cond {
        let (condition, is_inverted) = self.strip_negations(condition);
        let is_in_same_block = self.dag.nodes.block(condition.node()) == self.block;
        let cond = match self.op_of(condition) {
            Some(Op::ICmp | Op::FCmp) if self.should_rematerialize_compare(condition) => {
                self.emit_comparison(condition)
            }
            Some(op @ (Op::And | Op::Or))
                if remaining_depth > 1
                    && self.has_one_use(condition)
                    && let Some([first, second]) = self.match_ccmp_operands(condition) =>
            {
                // If `first` determines the result, `ccmp` skips the second comparison and sets flags that produce that
                // result.
                let continue_condition = self.emit_condition_chain(first, remaining_depth - 1).inverse_if(op == Op::Or);
                let cond = Cond::from_predicate(self.predicate(second));
                let bits = continue_condition.bits() | cond.inverse_if(op == Op::And).flags();
                let [left, right] = [0, 1].map(|side| self.operand(second, side));
                let (form, right) = match self.signed_constant(right) {
                    Some(number @ 0..32) => (Form::CCMP_I, SourceOperand::Bits((number as u32) << 16)),
                    Some(number @ -31..0) => (Form::CCMN_I, SourceOperand::Bits((-number as u32) << 16)),
                    _ => (Form::CCMP, right.into()),
                };
                self.emit_form(form, self.type_of(left), &[left.into(), right, bits.into()]);
                cond
            }
            None if is_in_same_block && self.dag.op(condition).reports_overflow() => {
                self.emit_flag_setting(condition.node().into()).1
            }
            op => {
                let source = if op == Some(Op::Trunc) { self.operand(condition, 0) } else { condition };
                self.emit_form(Form::TST_I, Type::I32, &[source.into()]);
                Cond::NE
            }
        };
        cond.inverse_if(is_inverted)
    }

    /// Returns the operands of the `and` or `or` `logic`, ordered so that the second is a comparison that `ccmp` can
    /// perform.
    fn match_ccmp_operands(&self, logic: SdValue) -> Option<[SdValue; 2]> {
        let (a, b) = (self.operand(logic, 0), self.operand(logic, 1));
        let is_ccmp_candidate = |side| {
            self.dag.is(side, Op::ICmp) && self.has_one_use(side) && self.type_of(self.operand(side, 0)).bits() >= 32
        };
        [[a, b], [b, a]].into_iter().find(|&[_, second]| is_ccmp_candidate(second))
    }

    pub(super) fn emit_comparison(&mut self, compare: SdValue) -> Cond {
        let (predicate, left, right) = (self.predicate(compare), self.operand(compare, 0), self.operand(compare, 1));
        if predicate.is_int() {
            return self.emit_int_compare(predicate, left, right);
        } else if matches!(predicate, Predicate::FALSE | Predicate::TRUE) {
            self.emit_form(Form::CMP, Type::I32, &[VReg::NONE.into(); 2]);
            return Cond::NE.inverse_if(predicate == Predicate::TRUE);
        }
        let (ty, signals) = (self.type_of(left), self.dag.payload(compare) & Op::SIGNALING != 0);
        match self.constant(right) {
            Some(0) => self.emit_form(if signals { Form::FCMPE_ZERO } else { Form::FCMP_ZERO }, ty, &[left.into()]),
            _ => self.emit_form(if signals { Form::FCMPE } else { Form::FCMP }, ty, &[left.into(), right.into()]),
        };
        if matches!(predicate, Predicate::ONE | Predicate::UEQ) {
            self.emit_form(Form::FCCMP, ty, &[left.into(), right.into(), (Cond::VC.bits() | Cond::EQ.flags()).into()]);
        }
        Cond::from_predicate(predicate)
    }

    /// Compares `value` with zero, and returns the condition code for "not negative".
    pub(super) fn compare_with_zero(&mut self, value: SdValue) -> Cond {
        self.emit_form(Form::CMP_I, self.type_of(value), &[value.into()]);
        Cond::PL
    }

    pub(super) fn emit_int_compare(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> Cond {
        let (ty, cond) = (self.type_of(left), Cond::from_predicate(predicate));
        if predicate.is_equality()
            && self.constant(right) == Some(0)
            && self.dag.is(left, Op::And)
            && self.has_one_use(left)
        {
            let (value, mask) = (self.operand(left, 0), self.operand(left, 1));
            match self.constant(mask).and_then(|mask| immediates::encode_logical(mask, ty.bits().max(32))) {
                Some(bits) => self.emit_form(Form::TST_I, ty, &[value.into(), bits.into()]),
                None if ty.bits() >= 32 => self.emit_form(Form::TST, ty, &[value.into(), mask.into()]),
                None => return self.compare_narrow(predicate, left, right),
            };
        } else if ty.bits() < 32 {
            return self.compare_narrow(predicate, left, right);
        } else {
            self.emit_add_sub(&COMPARISON, ty, left, right);
        }
        cond
    }

    fn compare_narrow(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> Cond {
        let is_signed = predicate.is_signed()
            || predicate.is_equality() && !self.is_extended(left, false) && self.is_extended(left, true);
        let (bits, left) = (self.type_of(left).bits(), self.extended_reg(left, is_signed));
        let number = if is_signed { self.signed_constant(right) } else { self.constant(right).map(|bits| bits as i64) };
        match number.and_then(|number| COMPARISON.encode_immediate(number)) {
            Some((form, immediate)) => self.emit_form(form, Type::I32, &[left.into(), immediate.into()]),
            None => self.emit_form(
                Form::CMP_E,
                Type::I32,
                &[left.into(), right.into(), encode_extension(is_signed, bits).into()],
            ),
        };
        Cond::from_predicate(predicate)
    }

    pub(super) fn select_conditional(&mut self, condition: SdValue, yes: SdValue, no: SdValue) -> VReg {
        let (ty, cond) = (self.type_of(yes), self.emit_condition(condition));
        if ty.is_int() {
            for (cond, kept, other) in [(cond, yes, no), (cond.inverse(), no, yes)] {
                if let Some((form, source)) = self.match_select_operand(other) {
                    return self.emit_form(form, ty, &[kept.into(), source, cond.bits().into()]);
                }
            }
            return self.emit_form(Form::CSEL, ty, &[yes.into(), no.into(), cond.bits().into()]);
        } else if ty.bits() <= 64 {
            let size: u32 = if ty.bits() == 64 { 1 << 22 } else { 0 };
            return self.emit_form(Form::FCSEL, ty, &[yes.into(), no.into(), (cond.bits() | size).into()]);
        }
        let (yes, no, result) = (self.reg(yes), self.reg(no), self.create_vreg(ty));
        self.emit_pseudo(Pseudo::ConditionalMove, cond.0.into(), &[tied(def(result)), tied(read(no)), read(yes)]);
        result
    }

    /// Matches `value` to the operation that `csinc`, `csinv` or `csneg` applies to its second operand. Returns the
    /// form and that operand.
    fn match_select_operand(&self, value: SdValue) -> Option<(&'static ecsel_risc::Info, SourceOperand)> {
        let operand = |index| self.operand(value, index);
        Some(match self.op_of(value)? {
            Op::Constant if self.constant(value) == Some(1) => (Form::CSINC, VReg::NONE.into()),
            Op::Constant if self.signed_constant(value) == Some(-1) => (Form::CSINV, VReg::NONE.into()),
            _ if !self.has_one_use(value) || self.type_of(value) == Type::I1 => return None,
            Op::Add if self.constant(operand(1)) == Some(1) => (Form::CSINC, operand(0).into()),
            Op::Xor if self.signed_constant(operand(1)) == Some(-1) => (Form::CSINV, operand(0).into()),
            Op::Sub if self.constant(operand(0)) == Some(0) => (Form::CSNEG, operand(1).into()),
            _ => return None,
        })
    }

    /// Emits a conditional branch to the block's first successor.
    pub(super) fn select_branch(&mut self, branch_condition: SdValue) -> VReg {
        let (condition, is_inverted) = self.strip_negations(branch_condition);
        let emit_test_bit_branch = |selector: &mut Self, value: SdValue, bit: u32, if_set: bool| {
            let forms = if if_set != is_inverted { [Form::TBNZ_W, Form::TBNZ_X] } else { [Form::TBZ_W, Form::TBZ_X] };
            selector.emit_form(forms[bit as usize / 32], Type::VOID, &[value.into(), ((bit % 32) << 19).into()])
        };
        match self.op_of(condition) {
            Some(Op::ICmp) if self.should_rematerialize_compare(condition) => {
                let (predicate, left) = (self.predicate(condition), self.operand(condition, 0));
                let ty = self.type_of(left);
                match (predicate, self.signed_constant(self.operand(condition, 1))) {
                    (Predicate::SLT, Some(0)) | (Predicate::SLE, Some(-1)) => {
                        return emit_test_bit_branch(self, left, ty.bits() - 1, true);
                    }
                    (Predicate::SGE, Some(0)) | (Predicate::SGT, Some(-1)) => {
                        return emit_test_bit_branch(self, left, ty.bits() - 1, false);
                    }
                    (Predicate::EQ | Predicate::NE, Some(0)) => {
                        let is_and = self.dag.is(left, Op::And) && self.has_one_use(left);
                        match is_and.then(|| self.constant(self.operand(left, 1))).flatten() {
                            Some(mask) if mask.is_power_of_two() => {
                                return emit_test_bit_branch(
                                    self,
                                    self.operand(left, 0),
                                    mask.ilog2(),
                                    predicate == Predicate::NE,
                                );
                            }
                            _ if is_and => {}
                            _ => {
                                let value = self.extended_reg(left, self.is_extended(left, true));
                                let form =
                                    if (predicate == Predicate::NE) != is_inverted { Form::CBNZ } else { Form::CBZ };
                                return self.emit_form(form, ty, &[value.into()]);
                            }
                        }
                    }
                    _ => {}
                }
            }
            Some(Op::FCmp) if self.should_rematerialize_compare(condition) => {}
            Some(Op::And | Op::Or) if self.has_one_use(condition) && self.match_ccmp_operands(condition).is_some() => {}
            None if self.dag.op(condition).reports_overflow() => {}
            Some(Op::Trunc) => return emit_test_bit_branch(self, self.operand(condition, 0), 0, true),
            _ => return emit_test_bit_branch(self, condition, 0, true),
        }
        let cond = self.emit_condition(branch_condition);
        self.emit_form(Form::B_IF, Type::VOID, &[u32::from(cond.0).into()])
    }
}
