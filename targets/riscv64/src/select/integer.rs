//! Selection of immediates, extensions, and integer operations that need several instructions.

use super::Selection;
use crate::features::ZBB;
use crate::immediates::is_imm12;
use crate::inst::Form;
use ecsel_codegen::{Op, SdValue, VReg};
use ecsel_ir::Type;
use ecsel_isel::known_bits;
use ecsel_risc::RiscSelector;

impl Selection<'_> {
    /// Returns the constant `value` if it fits in a 12-bit immediate.
    #[inline]
    pub(super) fn as_imm12(&self, value: SdValue) -> Option<i64> {
        self.constant(value).map(|_| self.constant_bits(value)).filter(|&number| is_imm12(number))
    }

    /// Returns a register whose low bits are `value` and whose upper bits are undefined, or [`VReg::NONE`] for zero.
    #[inline]
    pub(super) fn low_bits_reg(&mut self, value: SdValue) -> VReg {
        let is_adjusted = self.type_of(value) == Type::I32 && matches!(self.op_of(value), Some(Op::Trunc | Op::AnyExt));
        self.reg_or_zero(if is_adjusted && self.get_vreg(value).is_none() { self.operand(value, 0) } else { value })
    }

    /// Whether the sign bit of the `i32` `value` is known to be zero.
    pub(super) fn is_known_non_negative(&self, value: SdValue) -> bool {
        self.settings.optimize && known_bits(self.dag, value).max(32) >> 31 == 0
    }

    /// Extracts `width` bits of `source` from bit `start`, and sign- or zero-extends them.
    pub(super) fn emit_bitfield_extract(&mut self, is_signed: bool, source: VReg, start: u32, width: u32) -> VReg {
        let (form, args) = match (is_signed, start, width) {
            (false, 0, ..12) => (Form::ANDI, [source.into(), ((1i64 << width) - 1).into()]),
            (false, 0, 16) if self.has_feature(ZBB) => {
                return self.emit_form(Form::ZEXT_H, Type::I64, &[source.into()]);
            }
            (true, 0, 8) if self.has_feature(ZBB) => return self.emit_form(Form::SEXT_B, Type::I64, &[source.into()]),
            (true, 0, 16) if self.has_feature(ZBB) => return self.emit_form(Form::SEXT_H, Type::I64, &[source.into()]),
            _ => {
                let shifted =
                    self.emit_form(Form::SLLI, Type::I64, &[source.into(), i64::from(64 - start - width).into()]);
                (if is_signed { Form::SRAI } else { Form::SRLI }, [shifted.into(), i64::from(64 - width).into()])
            }
        };
        self.emit_form(form, Type::I64, &args)
    }

    /// Returns a register with `value`, sign- or zero-extended if it is narrower than 32 bits. It is never
    /// [`VReg::NONE`].
    #[inline]
    pub(super) fn extended_reg(&mut self, value: SdValue, is_signed: bool) -> VReg {
        use ecsel_isel::Select;
        let bits = self.type_of(value).bits();
        if bits >= 32 || self.is_extended(value, is_signed) {
            return self.reg(value);
        }
        match (self.constant(value), self.signed_constant(value)) {
            (Some(unsigned), Some(signed)) => {
                self.materialize_int(Type::I64, if is_signed { signed } else { unsigned as i64 })
            }
            _ if bits == 1 => self.emit_form(Form::NEG, Type::I64, &[value.into()]),
            _ => {
                let source = self.reg(value);
                self.emit_bitfield_extract(is_signed, source, 0, bits)
            }
        }
    }

    pub(super) fn emit_abs(&mut self, value: SdValue) -> VReg {
        let ty = self.type_of(value);
        let sign = self.emit_form(Form::SRAI, Type::I64, &[value.into(), 63i64.into()]);
        let flipped = self.emit_form(Form::XOR, ty, &[value.into(), sign.into()]);
        self.emit_form(Form::SUB, ty, &[flipped.into(), sign.into()])
    }
}
