//! Selection of integer instructions, with immediate, shifted-register and extended-register operands.

use super::Selection;
use crate::immediates;
use crate::inst::{Cond, Form};
use ecsel_codegen::{Extension, Op, SdValue, VReg};
use ecsel_ir::Type;
use ecsel_isel::Select;
use ecsel_risc::{Info, RiscSelector, SourceOperand};

/// The forms of an addition, a subtraction or a comparison.
pub(super) struct Arithmetic {
    immediate: &'static Info,
    /// The form that takes the negated immediate.
    negated_immediate: &'static Info,
    shifted: &'static Info,
    extended: &'static Info,
    commutes: bool,
}

pub(super) const ADDITION: Arithmetic = Arithmetic {
    immediate: Form::ADD_I,
    negated_immediate: Form::SUB_I,
    shifted: Form::ADD,
    extended: Form::ADD_E,
    commutes: true,
};
pub(super) const SUBTRACTION: Arithmetic = Arithmetic {
    immediate: Form::SUB_I,
    negated_immediate: Form::ADD_I,
    shifted: Form::SUB,
    extended: Form::SUB_E,
    commutes: false,
};
pub(super) const COMPARISON: Arithmetic = Arithmetic {
    immediate: Form::CMP_I,
    negated_immediate: Form::CMN_I,
    shifted: Form::CMP,
    extended: Form::CMP_E,
    commutes: false,
};
const FLAG_SETTING_ADDITION: Arithmetic = Arithmetic {
    immediate: Form::ADDS_I,
    negated_immediate: Form::SUBS_I,
    shifted: Form::ADDS,
    extended: Form::ADDS_E,
    commutes: true,
};
const FLAG_SETTING_SUBTRACTION: Arithmetic = Arithmetic {
    immediate: Form::SUBS_I,
    negated_immediate: Form::ADDS_I,
    shifted: Form::SUBS,
    extended: Form::SUBS_E,
    commutes: false,
};

/// Encodes the sign or zero extension of a `bits`-bit operand.
pub(super) fn encode_extension(is_signed: bool, bits: u32) -> u32 {
    (u32::from(is_signed) << 2 | (bits / 8).ilog2()) << 13
}

impl Arithmetic {
    /// Returns the form and the immediate bits for the second operand `number`, if it is encodable.
    #[inline]
    pub fn encode_immediate(&self, number: i64) -> Option<(&'static Info, u32)> {
        let form = if number < 0 { self.negated_immediate } else { self.immediate };
        Some((form, immediates::encode_arithmetic(number.unsigned_abs())?))
    }
}

impl Selection<'_> {
    /// Whether folding the node of `value` into the current instruction is no more expensive than using its register.
    pub(super) fn is_profitable_to_fold(&self, value: SdValue) -> bool {
        self.dag.nodes.block(value.node()) == self.block && self.get_vreg(value).is_none()
    }

    /// Matches `value` as a shifted-register operand. Returns the source and the shift bits.
    #[inline]
    pub(super) fn match_shifted_operand(&self, value: SdValue, may_rotate: bool) -> Option<(SdValue, u32)> {
        let bits = self.type_of(value).bits();
        let (kind, op) = match self.op_of(value)? {
            op @ Op::Shl => (0, op),
            _ if bits < 32 => return None,
            op @ Op::LShr => (1, op),
            op @ Op::AShr => (2, op),
            op @ (Op::RotR | Op::RotL) if may_rotate => (3, op),
            _ => return None,
        };
        let amount = self
            .constant(self.operand(value, 1))
            .filter(|&amount| amount < bits.into() && self.is_profitable_to_fold(value))? as u32;
        Some((self.operand(value, 0), kind << 22 | if op == Op::RotL { (bits - amount) % bits } else { amount } << 10))
    }

    /// Matches `value` as an extended-register operand with a left shift of at most 4.
    #[inline]
    fn match_extended_operand(&self, mut value: SdValue) -> Option<(SdValue, u32)> {
        let mut amount = 0;
        if self.dag.is(value, Op::Shl) && self.is_profitable_to_fold(value) {
            amount = self.constant(self.operand(value, 1)).filter(|&amount| amount <= 4)? as u32;
            value = self.operand(value, 0);
        }
        let op =
            self.op_of(value).filter(|op| matches!(op, Op::ZExt | Op::SExt) && self.is_profitable_to_fold(value))?;
        let source = self.operand(value, 0);
        let bits = self.type_of(source).bits();
        (bits > 1).then(|| (source, encode_extension(op == Op::SExt, bits) | amount << 10))
    }

    #[inline]
    pub(super) fn emit_add_sub(&mut self, forms: &Arithmetic, ty: Type, x: SdValue, y: SdValue) -> VReg {
        if let Some((form, bits)) = self.signed_constant(y).and_then(|number| forms.encode_immediate(number)) {
            return self.emit_form(form, ty, &[x.into(), bits.into()]);
        }
        for (x, y) in [(x, y), (y, x)].into_iter().take(1 + usize::from(forms.commutes)) {
            let extended = self.match_extended_operand(y).map(|operand| (forms.extended, operand));
            if let Some((form, (y, bits))) =
                extended.or_else(|| Some((forms.shifted, self.match_shifted_operand(y, false)?)))
            {
                return self.emit_form(form, ty, &[x.into(), y.into(), bits.into()]);
            }
        }
        self.emit_form(forms.shifted, ty, &[x.into(), y.into()])
    }

    pub(super) fn emit_with_carry(&mut self, form: &'static Info, x: SdValue, y: SdValue, carry: SdValue) -> VReg {
        self.get_or_create_vreg(carry);
        self.emit_form(form, Type::I64, &[x.into(), y.into()])
    }

    /// Emits the overflow-checking operation `node`. Returns its result, and the condition code for overflow.
    pub(super) fn emit_flag_setting(&mut self, node: SdValue) -> (VReg, Cond) {
        let (forms, cond) = match self.dag.op(node) {
            Op::SAddO => (&FLAG_SETTING_ADDITION, Cond::VS),
            Op::UAddO => (&FLAG_SETTING_ADDITION, Cond::HS),
            Op::SSubO => (&FLAG_SETTING_SUBTRACTION, Cond::VS),
            _ => (&FLAG_SETTING_SUBTRACTION, Cond::LO),
        };
        (self.emit_add_sub(forms, self.type_of(node), self.operand(node, 0), self.operand(node, 1)), cond)
    }

    pub(super) fn select_overflow_op(&mut self, node: SdValue) -> VReg {
        let (result, cond) = self.emit_flag_setting(node);
        if self.get_vreg(node.second()).is_some() {
            let overflows = self.emit_form(Form::CSET, Type::I1, &[cond.inverse().bits().into()]);
            self.define(node.second(), overflows);
        }
        result
    }

    /// Whether a multiplication by `factor` is one addition of a shifted register.
    pub(super) fn is_shift_add_factor(&self, factor: SdValue) -> bool {
        self.constant(factor).is_some_and(|factor| factor.wrapping_sub(1).is_power_of_two())
    }

    /// Encodes the constant `value` as a logical immediate. A narrow constant is sign-extended.
    #[inline]
    pub(super) fn as_logical_imm(&self, value: SdValue) -> Option<u32> {
        match self.type_of(value) {
            Type::I1 => immediates::encode_logical(self.constant(value)?, 32),
            ty => immediates::encode_logical(self.signed_constant(value)? as u64, ty.bits().max(32)),
        }
    }

    fn emit_bitfield_move(
        &mut self,
        is_signed: bool,
        ty: Type,
        source: SourceOperand,
        rotation: u32,
        top: u32,
    ) -> VReg {
        let forms = if is_signed { [Form::SBFM_W, Form::SBFM_X] } else { [Form::UBFM_W, Form::UBFM_X] };
        self.emit_form(forms[usize::from(ty == Type::I64)], ty, &[source, (rotation << 16 | top << 10).into()])
    }

    /// Extracts `width` bits of `source` from bit `start`, and sign- or zero-extends them.
    pub(super) fn emit_bitfield_extract(
        &mut self,
        is_signed: bool,
        ty: Type,
        source: impl Into<SourceOperand>,
        start: u32,
        width: u32,
    ) -> VReg {
        self.emit_bitfield_move(is_signed, ty, source.into(), start, start + width - 1)
    }

    /// Extends the low `width` bits of `source`, and shifts them left by `start`.
    pub(super) fn emit_bitfield_insert(
        &mut self,
        is_signed: bool,
        ty: Type,
        source: SdValue,
        start: u32,
        width: u32,
    ) -> VReg {
        let size = ty.bits().max(32);
        self.emit_bitfield_move(is_signed, ty, source.into(), (size - start) % size, width.min(size - start) - 1)
    }

    pub(super) fn emit_rotate(&mut self, ty: Type, value: SdValue, amount: u64) -> VReg {
        let (form, amount) =
            (if ty == Type::I64 { Form::EXTR_X } else { Form::EXTR_W }, amount as i64 & i64::from(ty.bits() - 1));
        self.emit_form(form, ty, &[value.into(), value.into(), amount.into()])
    }

    /// Returns a register with `value`, extended to at least 32 bits.
    #[inline]
    pub(super) fn extended_reg(&mut self, value: SdValue, is_signed: bool) -> VReg {
        let bits = self.type_of(value).bits();
        if bits >= 32 || self.is_extended(value, is_signed) {
            self.reg(value)
        } else {
            self.emit_bitfield_extract(is_signed, Type::I32, value, 0, bits)
        }
    }

    /// Whether the instruction that defines the `i32` `value` zeroes the upper 32 bits of its register.
    pub(super) fn has_zero_upper_bits(&self, value: SdValue) -> bool {
        use Op::*;
        match self.op_of(value) {
            Some(Load) => self.dag.memory(value).extension != Extension::Sign,
            Some(ZExt) => self.dag.op(self.operand(value, 0)) != Trunc,
            Some(
                Add | Sub | Mul | And | Or | Xor | Shl | LShr | AShr | RotL | RotR | UDiv | SDiv | URem | SRem | MulHiU,
            ) => true,
            Some(
                Select | SMin | SMax | UMin | UMax | Abs | Ctlz | Cttz | Ctpop | Bswap | BitReverse | FpToSi | FpToUi,
            ) => true,
            _ => false,
        }
    }

    pub(super) fn emit_ctpop(&mut self, value: SdValue) -> VReg {
        let (ty, bytes) = (self.type_of(value), Type::I8.vector(8));
        let bits = self.emit_form(if ty == Type::I64 { Form::FMOV_DX } else { Form::FMOV_SW }, bytes, &[value.into()]);
        let counts = self.emit_form(Form::CNT, bytes, &[bits.into()]);
        let sum = self.emit_form(Form::ADDV, bytes, &[counts.into()]);
        self.emit_form(Form::FMOV_WS, ty, &[sum.into()])
    }
}
