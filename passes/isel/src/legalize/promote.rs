//! Promotion: performs an operation in a wider type, for illegal integer widths and where the target requests it.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Flags, Predicate, Type};
use ecsel_target::{Action, TypeAction};

impl Builder<'_> {
    pub(super) fn has_promoted_type(&self, operation: Operation) -> bool {
        let mut types = operation.operands.iter().map(|&operand| self.type_of(operand)).chain([operation.ty]);
        types.any(|ty| matches!(self.legality.type_action(ty), TypeAction::Promote(_)))
    }

    /// Returns the type that `op` is promoted to from `ty`, which may be `ty` itself.
    fn get_promoted_type(&self, op: Op, ty: Type) -> Type {
        match self.legality.type_action(ty) {
            TypeAction::Promote(wide) | TypeAction::Mask(wide) => wide,
            TypeAction::Legal if self.legality.action(op, ty) == Action::Promote => match ty.scalar().is_int() {
                true => self.get_promoted_type(op, ty.with_scalar(Type::int((2 * ty.scalar_bits()).max(8)))),
                // A fused multiply-add of narrow floats is exact only in `double`.
                false => ty.with_scalar(if op == Op::Fma { Type::F64 } else { Type::F32 }),
            },
            _ => ty,
        }
    }

    /// Promotes `operation`. Returns `None` if its result depends on the width in a way that requires expansion.
    pub(super) fn promote(&mut self, operation: Operation) -> Option<SdValue> {
        use Op::*;
        let Operation { op, ty, payload, operands, .. } = operation;
        let extension = match op {
            Trunc | ZExt | SExt | AnyExt => return Some(self.resize_promoted(op, operands[0], ty)),
            Add | Sub | Mul | And | Or | Xor | Shl | Select | Cttz | Bswap | BitReverse => AnyExt,
            UDiv | URem | LShr | UMin | UMax | USubSat | Ctpop | Ctlz | UiToFp => ZExt,
            SDiv | SRem | AShr | SMin | SMax | Abs | SiToFp | Powi | Ldexp => SExt,
            ICmp if Predicate::from(payload).is_signed() => SExt,
            ICmp => ZExt,
            FpToUiSat | FpToSiSat => return None,
            _ if self.type_of(operands[0]).scalar().is_float() => AnyExt,
            _ => return None,
        };
        let is_comparison = matches!(op, ICmp | FCmp);
        let mut wide_operands = Values::new();
        for (position, &operand) in operands.iter().enumerate() {
            let wide = self.get_promoted_type(op, self.type_of(operand));
            wide_operands.push(match (op, position) {
                (Select, 0) => operand,
                _ if wide.scalar().is_float() => self.convert_float(operand, wide),
                (Shl | AShr, 1) => self.zext(operand, wide),
                _ => self.ext_or_trunc(extension, operand, wide),
            });
        }
        if is_comparison {
            let result = self.compare(payload.into(), wide_operands[0], wide_operands[1]);
            return Some(self.sext(result, ty));
        }

        let wide = self.get_promoted_type(op, ty);
        let extra = wide.scalar_bits() - ty.scalar_bits();
        let mut flags = operation.flags & Flags::FAST;
        match op {
            Cttz => {
                let sentinel_bit = self.constant_with_bits_set(wide, ty.scalar_bits()..ty.scalar_bits() + 1);
                (wide_operands[0], flags) = (self.or(wide_operands[0], sentinel_bit), Flags::EDGE_IS_POISON);
            }
            Ctlz => flags = operation.flags,
            _ => {}
        }
        // A wider signed integer can represent every unsigned value.
        let op = match op {
            FpToUi if extra != 0 => FpToSi,
            UiToFp if self.type_of(wide_operands[0]) != self.type_of(operands[0]) => SiToFp,
            _ => op,
        };
        let result = self.build_operation(Operation { op, ty: wide, flags, payload, operands: &wide_operands });
        let result = match op {
            Ctlz => self.binary_imm(Sub, result, extra),
            Bswap | BitReverse => self.binary_imm(LShr, result, extra),
            _ => result,
        };
        Some(if ty.scalar().is_float() { self.convert_float(result, ty) } else { self.any_ext_or_trunc(result, ty) })
    }

    /// Legalizes a truncation or an extension from or to a promoted type.
    fn resize_promoted(&mut self, op: Op, value: SdValue, ty: Type) -> SdValue {
        if let TypeAction::Promote(wide) = self.legality.type_action(ty) {
            let legalized = self.ext_or_trunc(if op == Op::Trunc { Op::AnyExt } else { op }, value, wide);
            return self.build_pieces(ty, &[legalized]);
        }
        let (bits, legalized) = (self.type_of(value).scalar_bits(), self.get_legalized(value));
        let wide = self.type_of(legalized);
        let extended = match op {
            Op::ZExt => {
                let mask = self.constant_with_bits_set(wide, 0..bits);
                self.and(legalized, mask)
            }
            Op::SExt => {
                let shifted = self.binary_imm(Op::Shl, legalized, wide.scalar_bits() - bits);
                self.binary_imm(Op::AShr, shifted, wide.scalar_bits() - bits)
            }
            _ => return self.any_ext_or_trunc(legalized, ty),
        };
        self.ext_or_trunc(op, extended, ty)
    }
}
