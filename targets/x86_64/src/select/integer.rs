//! Selection of integer operations that need fixed registers or several instructions.

use super::Selection;
use super::instruction::SourceOperand;
use crate::inst::{Variant, opcode};
use crate::registers::{RAX, RCX, RDX};
use ecsel_codegen::{Extension, MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{Flags, Type};
use ecsel_isel::{Select, def, fixed, read};
use ecsel_x86_asm::{Cond, Form, Size};

impl Selection<'_> {
    /// Whether the instruction that defines `value` zeroes the upper bits of its register.
    pub(super) fn has_zero_upper_bits(&self, value: SdValue) -> bool {
        use Op::*;
        match self.op_of(value) {
            Some(Load) => self.dag.memory(value).extension != Extension::Sign || self.type_of(value) == Type::I32,
            Some(Add | Sub | Mul | And | Or | Xor | Shl | LShr | AShr | RotL | RotR | UDiv | SDiv | URem | SRem) => {
                self.type_of(value) == Type::I32
            }
            Some(ZExt | SExt | Select | SMin | SMax | UMin | UMax | Abs | Ctpop | Bswap | FpToSi) => {
                self.type_of(value) == Type::I32
            }
            Some(Trunc) => self.is_mask_within(self.operand(value, 0), self.type_of(value).bits()),
            Some(Machine) => self.is_mask_within(value, self.type_of(value).bits()),
            _ => false,
        }
    }

    /// Whether `value` is a `movmsk` result with at most `bits` significant bits.
    pub(super) fn is_mask_within(&self, value: SdValue, bits: u32) -> bool {
        let form = self
            .dag
            .is(value, Op::Machine)
            .then(|| crate::inst::MachineNodePayload::from(self.dag.payload(value)).form);
        let lane_bits = match form {
            Some(Form::PMOVMSKB) => 8,
            Some(Form::MOVMSKPS) => 32,
            Some(Form::MOVMSKPD) => 64,
            _ => return false,
        };
        self.type_of(self.operand(value, 0)).bits() / lane_bits <= bits
    }

    pub(super) fn select_division(&mut self, root: SdValue, dividend: SdValue, divisor: SdValue) -> VReg {
        let (op, ty) = (self.dag.op(root), self.type_of(root));
        let (low, is_signed) = (fixed(read(self.reg(dividend)), RAX), matches!(op, Op::SDiv | Op::SRem));
        let high = if is_signed { self.create_vreg(ty) } else { self.materialize_int(0) };
        if is_signed {
            self.selector.emit_machine_inst(
                opcode(Form::CDQ),
                self.get_variant(ty),
                MachineInstFlags::empty(),
                &[low, fixed(def(high), RDX)],
                None,
            );
        }
        let [quotient, remainder] = [(); 2].map(|()| self.create_vreg(ty));
        let implicit = [low, fixed(read(high), RDX), fixed(def(quotient), RAX), fixed(def(remainder), RDX)];
        self.emit_form_with_variant(
            if is_signed { Form::IDIV } else { Form::DIV },
            self.get_variant(ty),
            Type::VOID,
            &[divisor.into()],
            &implicit,
        );
        if matches!(op, Op::UDiv | Op::SDiv) { quotient } else { remainder }
    }

    pub(super) fn select_widening_multiply(&mut self, root: SdValue, left: SdValue, right: SdValue) -> VReg {
        let (op, ty) = (self.dag.op(root), self.type_of(root));
        // Prefer to materialize a constant in `rax`, which is clobbered.
        let (left, right) =
            if self.constant(right).is_some() || self.may_fold(left) { (right, left) } else { (left, right) };
        let (factor, [low, high]) = (self.reg(left), [(); 2].map(|()| self.create_vreg(ty)));
        let implicit = [fixed(read(factor), RAX), fixed(def(low), RAX), fixed(def(high), RDX)];
        self.emit_form_with_variant(
            if op == Op::MulHiS { Form::IMUL_rm } else { Form::MUL },
            self.get_variant(ty),
            Type::VOID,
            &[right.into()],
            &implicit,
        );
        match op {
            Op::UMulO => self.define_flag_result(root, Cond::O),
            Op::UMulLoHi => self.define(root.second(), high),
            _ => return high,
        }
        low
    }

    /// Selects an operation whose second result is its flags, as glue or as an `i1`.
    pub(super) fn select_flag_producing_op(
        &mut self,
        root: SdValue,
        [with_register, with_immediate]: [Form; 2],
        left: SdValue,
        right: SdValue,
    ) -> VReg {
        let (op, ty) = (self.dag.op(root), self.type_of(root));
        if matches!(op, Op::AddE | Op::SubE) {
            self.selector.get_or_create_vreg(self.dag.operand(root, 2));
        }
        let (form, right) = self
            .as_imm32(right)
            .map_or((with_register, SourceOperand::Value(right)), |imm| (with_immediate, imm.into()));
        let result = self.emit_form_with_variant(form, self.get_variant(ty), ty, &[left.into(), right], &[]);
        if op.reports_overflow() {
            self.define_flag_result(root, if matches!(op, Op::UAddO | Op::USubO) { Cond::B } else { Cond::O });
        }
        result
    }

    /// Defines the second result of `node` from the condition `cond`, if it is used.
    pub(super) fn define_flag_result(&mut self, node: SdValue, cond: Cond) {
        if let Some(vreg) = self.get_vreg(node.second()) {
            self.selector.emit_machine_inst(
                opcode(Form::SETCC),
                Variant(0).with_cond(cond),
                MachineInstFlags::empty(),
                &[def(vreg)],
                None,
            );
        }
    }

    /// Returns the register of the shift amount `count`, skipping extensions and truncations.
    pub(super) fn shift_amount(&mut self, mut count: SdValue) -> VReg {
        while matches!(self.op_of(count), Some(Op::ZExt | Op::AnyExt | Op::Trunc)) && self.type_of(count) != Type::I1 {
            count = self.operand(count, 0);
        }
        self.reg(count)
    }

    /// Like `shift_amount`, for an instruction that takes the amount modulo the width of `ty`, which makes a mask
    /// redundant.
    pub(super) fn masked_shift_amount(&mut self, mut count: SdValue, ty: Type) -> VReg {
        let used = u64::from(ty.bits().max(32) - 1);
        loop {
            match self.op_of(count) {
                Some(Op::ZExt) => {}
                Some(Op::And)
                    if self.type_of(count) != Type::I1
                        && self.constant(self.operand(count, 1)).is_some_and(|mask| mask & used == used) => {}
                _ => return self.shift_amount(count),
            }
            count = self.operand(count, 0);
        }
    }

    pub(super) fn emit_variable_shift(&mut self, form: Form, ty: Type, args: &[SourceOperand], count: SdValue) -> VReg {
        let count = fixed(read(self.masked_shift_amount(count, ty)), RCX);
        self.emit_form_with_variant(form, self.get_variant(ty), ty, args, &[count])
    }

    /// Emits `bsr` or `bsf`. The result for zero is `for_zero`, unless it is poison.
    pub(super) fn emit_bit_scan(&mut self, root: SdValue, form: Form, for_zero: i64) -> VReg {
        let ty = self.type_of(root);
        let position = self.emit_form(form, ty, &[self.operand(root, 0).into()]);
        if self.dag.flags(root).contains(Flags::EDGE_IS_POISON) {
            return position;
        }
        let fallback = self.materialize_int(for_zero);
        self.emit_conditional_move(Cond::E, ty, fallback, position)
    }

    /// Emits a move or conversion from an integer register to a vector register, with the integer's operand size.
    pub(super) fn emit_int_to_vector(&mut self, form: Form, ty: Type, value: SdValue) -> VReg {
        let variant = self.get_variant(self.type_of(value));
        let args = [SourceOperand::Ignored, value.into()];
        self.emit_form_with_variant(
            form,
            Variant::new(variant.size().max(Size::D), variant.mode()),
            ty,
            &args[2 - usize::from(form.info().uses)..],
            &[],
        )
    }
}
