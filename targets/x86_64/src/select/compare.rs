//! Selection of comparisons and of the instructions that read their flags.
//!
//! Each branch, select or `setcc` recomputes its comparison directly before it, so that the flags have short live
//! ranges. `reuse_flags` then removes the redundant comparisons.

use super::Selection;
use super::instruction::SourceOperand;
use crate::inst::{MachineNodePayload, Pseudo, Variant, opcode};
use ecsel_codegen::{MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{Predicate, Type};
use ecsel_isel::{Select, def, read, tied};
use ecsel_x86_asm::{Cond, Feature, Form, Mode, Size};

/// A predicate on the flags.
#[derive(Clone, Copy)]
pub(super) enum FlagCondition {
    Flags(Cond),
    /// Two floats differ or are unordered: `ne` or `p`.
    Unequal,
    Equal,
}

impl FlagCondition {
    fn inverse(self) -> Self {
        match self {
            Self::Flags(cond) => Self::Flags(cond.inverse()),
            Self::Unequal => Self::Equal,
            Self::Equal => Self::Unequal,
        }
    }
}

fn get_int_condition(predicate: Predicate) -> Cond {
    match predicate {
        Predicate::EQ => Cond::E,
        Predicate::NE => Cond::NE,
        Predicate::UGT => Cond::A,
        Predicate::UGE => Cond::AE,
        Predicate::ULT => Cond::B,
        Predicate::ULE => Cond::BE,
        Predicate::SGT => Cond::G,
        Predicate::SGE => Cond::GE,
        Predicate::SLT => Cond::L,
        _ => Cond::LE,
    }
}

impl Selection<'_> {
    fn emit_compare(&mut self, form: Form, ty: Type, args: &[SourceOperand]) {
        self.emit_form_with_variant(form, self.get_variant(ty), Type::VOID, args, &[]);
    }

    /// Sets the flags from the `i1` `condition`, and returns the predicate that is true if it is.
    pub(super) fn emit_condition(&mut self, mut condition: SdValue) -> FlagCondition {
        let (mut is_inverted, mut has_one_use) = (false, self.dag.has_one_use(condition));
        while self.dag.is(condition, Op::Xor) && self.constant(self.operand(condition, 1)) == Some(1) {
            condition = self.operand(condition, 0);
            (is_inverted, has_one_use) = (!is_inverted, has_one_use && self.dag.has_one_use(condition));
        }
        let is_in_same_block = self.dag.nodes.block(condition.node()) == self.block;
        self.folds_loads = has_one_use;
        let test = match self.op_of(condition) {
            Some(Op::ICmp | Op::FCmp) if self.should_rematerialize_compare(condition) => {
                self.emit_comparison(condition)
            }
            Some(Op::Machine)
                if is_in_same_block && MachineNodePayload::from(self.dag.payload(condition)).form.info().defs == 0 =>
            {
                self.emit_machine_node(condition);
                FlagCondition::Flags(MachineNodePayload::from(self.dag.payload(condition)).variant.cond())
            }
            Some(Op::Trunc) => {
                self.emit_compare(Form::TEST_rm_i, Type::I8, &[self.operand(condition, 0).into(), 1.into()]);
                FlagCondition::Flags(Cond::NE)
            }
            _ => {
                self.compare_with_zero(condition);
                FlagCondition::Flags(Cond::NE)
            }
        };
        self.folds_loads = true;
        if is_inverted { test.inverse() } else { test }
    }

    fn emit_comparison(&mut self, compare: SdValue) -> FlagCondition {
        let (predicate, left, right) = (self.predicate(compare), self.operand(compare, 0), self.operand(compare, 1));
        match predicate.is_int() {
            true => FlagCondition::Flags(self.emit_int_compare(predicate, left, right)),
            false => self.compare_floats(predicate, left, right, self.dag.payload(compare) & Op::SIGNALING != 0),
        }
    }

    fn compare_with_zero(&mut self, value: SdValue) {
        let ty = self.type_of(value);
        if self.folds_loads && self.may_fold(value) && self.dag.memory(value).ty == ty {
            return self.emit_compare(Form::CMP_rm_i, ty, &[value.into(), 0.into()]);
        }
        let vreg = self.reg(value);
        self.selector.emit_machine_inst(
            opcode(Form::TEST_rm_r),
            self.get_variant(ty),
            MachineInstFlags::empty(),
            &[read(vreg); 2],
            None,
        );
    }

    fn emit_int_compare(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> Cond {
        let (ty, cond) = (self.type_of(left), get_int_condition(predicate));
        match (self.as_imm32(right), predicate) {
            (Some(0), Predicate::EQ | Predicate::NE) if self.dag.is(left, Op::And) && self.dag.has_one_use(left) => {
                return self.test_bits(left, cond);
            }
            (Some(0), Predicate::SLT | Predicate::SGE) | (Some(-1), Predicate::SGT | Predicate::SLE) => {
                self.compare_with_zero(left);
                return if matches!(predicate, Predicate::SLT | Predicate::SLE) { Cond::S } else { Cond::NS };
            }
            (Some(1), Predicate::SLT) => return self.compare_ints_with_zero(left, Cond::LE),
            (Some(0), _) => return self.compare_ints_with_zero(left, cond),
            (Some(imm), _) => self.emit_compare(Form::CMP_rm_i, ty, &[left.into(), imm.into()]),
            (None, _) if self.may_fold(left) => self.emit_compare(Form::CMP_rm_r, ty, &[left.into(), right.into()]),
            (None, _) => self.emit_compare(Form::CMP_r_rm, ty, &[left.into(), right.into()]),
        }
        cond
    }

    fn compare_ints_with_zero(&mut self, value: SdValue, cond: Cond) -> Cond {
        self.compare_with_zero(value);
        cond
    }

    /// Compares the result of `and` with zero, using `test` or `bt`.
    fn test_bits(&mut self, and: SdValue, cond: Cond) -> Cond {
        let (ty, value, mask) = (self.type_of(and), self.operand(and, 0), self.operand(and, 1));
        let is_shift = |side, op| {
            self.dag.is(side, op) && self.dag.has_one_use(side) && self.constant(self.operand(side, 1)).is_none()
        };
        let is_bit = |side| is_shift(side, Op::Shl) && self.constant(self.operand(side, 0)) == Some(1);
        let single_bit = match () {
            () if self.constant(mask) == Some(1) && is_shift(value, Op::LShr) => {
                Some((self.operand(value, 0), self.operand(value, 1)))
            }
            () if is_bit(mask) => Some((value, self.operand(mask, 1))),
            () if is_bit(value) => Some((mask, self.operand(value, 1))),
            () => None,
        };
        let carry_cond = if cond == Cond::NE { Cond::B } else { Cond::AE };
        if let Some((bits, position)) = single_bit {
            // `bt` with a memory operand would index a bit string, so no load is folded.
            let operands = [read(self.reg(bits)), read(self.masked_shift_amount(position, ty))];
            let size = if ty == Type::I64 { ty } else { Type::I32 };
            self.selector.emit_machine_inst(
                opcode(Form::BT_rm_r),
                self.get_variant(size),
                MachineInstFlags::empty(),
                &operands,
                None,
            );
            return carry_cond;
        }
        match (self.constant(mask), self.as_imm32(mask)) {
            (Some(bits @ ..=0xff), _) => {
                self.emit_compare(Form::TEST_rm_i, Type::I8, &[value.into(), i64::from(bits as i8).into()])
            }
            (Some(bits @ ..=0xffff_ffff), _) => {
                self.emit_compare(Form::TEST_rm_i, Type::I32, &[value.into(), i64::from(bits as i32).into()])
            }
            (_, Some(imm)) => self.emit_compare(Form::TEST_rm_i, ty, &[value.into(), imm.into()]),
            (Some(bits), _) if bits.is_power_of_two() => {
                self.emit_compare(Form::BT_rm_i, ty, &[value.into(), i64::from(bits.ilog2()).into()]);
                return carry_cond;
            }
            _ if self.may_fold(mask) => self.emit_compare(Form::TEST_rm_r, ty, &[mask.into(), value.into()]),
            _ => self.emit_compare(Form::TEST_rm_r, ty, &[value.into(), mask.into()]),
        }
        cond
    }

    /// Unordered operands set ZF, PF and CF, so only `a` and `ae` are false for them.
    fn compare_floats(&mut self, predicate: Predicate, left: SdValue, right: SdValue, signals: bool) -> FlagCondition {
        let test = match predicate {
            Predicate::OLT | Predicate::OLE | Predicate::FUGT | Predicate::FUGE => {
                return self.compare_floats(predicate.swapped(), right, left, signals);
            }
            Predicate::FALSE | Predicate::TRUE => {
                let zero = self.materialize_int(0);
                self.selector.emit_machine_inst(
                    opcode(Form::TEST_rm_r),
                    self.get_variant(Type::I32),
                    MachineInstFlags::empty(),
                    &[read(zero); 2],
                    None,
                );
                return FlagCondition::Flags(if predicate == Predicate::TRUE { Cond::E } else { Cond::NE });
            }
            Predicate::OEQ => FlagCondition::Equal,
            Predicate::UNE => FlagCondition::Unequal,
            Predicate::OGT => FlagCondition::Flags(Cond::A),
            Predicate::OGE => FlagCondition::Flags(Cond::AE),
            Predicate::FULT => FlagCondition::Flags(Cond::B),
            Predicate::FULE => FlagCondition::Flags(Cond::BE),
            Predicate::ONE => FlagCondition::Flags(Cond::NE),
            Predicate::UEQ => FlagCondition::Flags(Cond::E),
            Predicate::ORD => FlagCondition::Flags(Cond::NP),
            _ => FlagCondition::Flags(Cond::P),
        };
        let form = match (self.type_of(left), signals) {
            (Type::F32, false) => Form::UCOMISS,
            (Type::F32, true) => Form::COMISS,
            (Type::F64, false) => Form::UCOMISD,
            (Type::F64, true) => Form::COMISD,
            _ => {
                self.compare_x87(left, right, signals);
                return test;
            }
        };
        self.emit_compare(form, self.type_of(left), &[left.into(), right.into()]);
        test
    }

    pub(super) fn emit_set_condition(&mut self, cond: Cond) -> VReg {
        let vreg = self.create_vreg(Type::I8);
        self.selector.emit_machine_inst(
            opcode(Form::SETCC),
            Variant(0).with_cond(cond),
            MachineInstFlags::empty(),
            &[def(vreg)],
            None,
        );
        vreg
    }

    /// Materializes `compare` as an `i1`.
    pub(super) fn materialize_compare(&mut self, compare: SdValue) -> VReg {
        self.folds_loads = self.dag.has_one_use(compare);
        let test = self.emit_comparison(compare);
        self.folds_loads = true;
        let (conds, form) = match test {
            FlagCondition::Flags(cond) => return self.emit_set_condition(cond),
            FlagCondition::Equal => ([Cond::E, Cond::NP], Form::AND_r_rm),
            FlagCondition::Unequal => ([Cond::NE, Cond::P], Form::OR_r_rm),
        };
        let args = conds.map(|cond| self.emit_set_condition(cond).into());
        self.emit_form(form, Type::I8, &args)
    }

    /// Emits `cond ? yes : no`.
    pub(super) fn emit_conditional_move(
        &mut self,
        cond: Cond,
        ty: Type,
        yes: impl Into<SourceOperand>,
        no: impl Into<SourceOperand>,
    ) -> VReg {
        let (yes, no) = (yes.into(), no.into());
        if ty.is_int() {
            let variant = Variant::new(if ty == Type::I64 { Size::Q } else { Size::D }, Mode::Sse).with_cond(cond);
            return self.emit_form_with_variant(Form::CMOVCC, variant, ty, &[no, yes], &[]);
        }
        let [yes, no] = [yes, no].map(|side| match side {
            SourceOperand::Value(value) => self.reg(value),
            SourceOperand::Reg(vreg) => vreg,
            _ => unreachable!("a select chooses between values"),
        });
        let result = self.create_vreg(ty);
        let variant = self.get_variant(ty).with_cond(cond);
        self.selector.emit_machine_inst(
            Pseudo::ConditionalVectorMove.opcode(),
            variant,
            MachineInstFlags::empty(),
            &[tied(def(result)), tied(read(no)), read(yes)],
            None,
        );
        result
    }

    pub(super) fn select_min_max(&mut self, predicate: Predicate, left: SdValue, right: SdValue) -> VReg {
        self.folds_loads = false;
        let cond = self.emit_int_compare(predicate, left, right);
        let result = self.emit_commuted_cmov(cond, left, right);
        self.folds_loads = true;
        result
    }

    /// Emits a conditional move that overwrites the operand that is more likely to be dead: a constant, or a value with
    /// no other use.
    fn emit_commuted_cmov(&mut self, cond: Cond, yes: SdValue, no: SdValue) -> VReg {
        let is_dead_after_use =
            |value| self.dag.op(value).is_leaf() || self.dag.has_one_use(value) && !self.may_fold(value);
        let (cond, yes, no) =
            if is_dead_after_use(yes) && !is_dead_after_use(no) { (cond.inverse(), no, yes) } else { (cond, yes, no) };
        self.emit_conditional_move(cond, self.type_of(yes), yes, no)
    }

    pub(super) fn select_conditional(&mut self, condition: SdValue, yes: SdValue, no: SdValue) -> VReg {
        let ty = self.type_of(yes);
        if matches!(ty, Type::F32 | Type::F64)
            && self.dag.is(condition, Op::FCmp)
            && self.type_of(self.operand(condition, 0)) == ty
            && self.settings.optimize
            && let Some(result) = self.select_float_select(condition, yes, no)
        {
            return result;
        }
        let (yes, no) = match self.emit_condition(condition) {
            FlagCondition::Flags(cond) => return self.emit_commuted_cmov(cond, yes, no),
            FlagCondition::Unequal => (yes, no),
            FlagCondition::Equal => (no, yes),
        };
        let (yes, no) = (self.reg(yes), self.reg(no));
        let first = self.emit_conditional_move(Cond::NE, ty, yes, no);
        self.emit_conditional_move(Cond::P, ty, yes, first)
    }

    /// Selects a float `select` on a float comparison without a branch.
    fn select_float_select(&mut self, compare: SdValue, yes: SdValue, no: SdValue) -> Option<VReg> {
        let (ty, predicate) = (self.type_of(yes), self.predicate(compare));
        let (left, right) = (self.operand(compare, 0), self.operand(compare, 1));
        let [min, max, mask] = if ty == Type::F32 {
            [Form::MINSS, Form::MAXSS, Form::CMPSS]
        } else {
            [Form::MINSD, Form::MAXSD, Form::CMPSD]
        };
        // `minss` and `maxss` return their second operand unless the first is strictly less or strictly greater.
        for (predicate, yes, no) in [(predicate, yes, no), (predicate.inverse(), no, yes)] {
            let normalized = if (left, right) == (yes, no) {
                predicate
            } else if (right, left) == (yes, no) {
                predicate.swapped()
            } else {
                continue;
            };
            if let Some(form) = [(Predicate::OLT, min), (Predicate::OGT, max)]
                .into_iter()
                .find_map(|(form_predicate, form)| (normalized == form_predicate).then_some(form))
            {
                return Some(self.emit_form(form, ty, &[yes.into(), no.into()]));
            }
        }
        const CODES: [Predicate; 8] = [
            Predicate::OEQ,
            Predicate::OLT,
            Predicate::OLE,
            Predicate::UNO,
            Predicate::UNE,
            Predicate::FUGE,
            Predicate::FUGT,
            Predicate::ORD,
        ];
        let code = |predicate| CODES.iter().position(|&known| known == predicate).map(|code| code as i64);
        let (code, left, right) = code(predicate)
            .map(|code| (code, left, right))
            .or_else(|| Some((code(predicate.swapped())?, right, left)))?;
        let [left, right, yes, no] = [left, right, yes, no].map(|value| SourceOperand::Reg(self.reg(value)));
        let mask = self.emit_form(mask, ty, &[left, right, code.into()]).into();
        if self.has_feature(Feature::Avx) {
            return Some(self.emit_form(Form::BLENDVPS, ty, &[no, yes, mask]));
        }
        let sides = [
            self.emit_form(Form::ANDPS, ty, &[yes, mask]).into(),
            self.emit_form(Form::ANDNPS, ty, &[mask, no]).into(),
        ];
        Some(self.emit_form(Form::ORPS, ty, &sides))
    }

    /// Emits a conditional branch to the block's first successor.
    pub(super) fn select_branch(&mut self, condition: SdValue) {
        let (code, cond) = match self.emit_condition(condition) {
            FlagCondition::Flags(cond) => (opcode(Form::JCC), cond),
            test => {
                if let FlagCondition::Equal = test {
                    self.swap_edges();
                }
                (Pseudo::JumpIfNotEqualOrUnordered.opcode(), Cond::NE)
            }
        };
        self.selector.emit_machine_inst(code, Variant(0).with_cond(cond), MachineInstFlags::empty(), &[], None);
    }
}
