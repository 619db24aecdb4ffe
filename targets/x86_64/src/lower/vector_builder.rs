//! Helpers for vector lowering that build and match machine nodes.
//!
//! A machine node ignores the lane types of its operands, so they need no bitcasts.

use crate::inst::{MachineNodePayload, Variant, mode};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_isel::Builder;
use ecsel_x86_asm::{Feature, Features, Form, Size};
use std::ops::{Deref, DerefMut};

/// A DAG builder with the function's target features.
pub(super) struct VectorBuilder<'a, 'b> {
    builder: &'a mut Builder<'b>,
    features: Features,
}

impl<'b> Deref for VectorBuilder<'_, 'b> {
    type Target = Builder<'b>;

    fn deref(&self) -> &Builder<'b> {
        self.builder
    }
}

impl<'b> DerefMut for VectorBuilder<'_, 'b> {
    fn deref_mut(&mut self) -> &mut Builder<'b> {
        self.builder
    }
}

/// Returns the element of `forms`, which are for 8-, 16-, 32- and 64-bit lanes, for `bits`.
pub(super) fn select_form_by_width(bits: u32, forms: [Form; 4]) -> Form {
    forms[bits.ilog2() as usize - 3]
}

/// Returns the element of `forms`, which are for `float` and `double`, for the lanes of `ty`.
pub(super) fn select_form_by_precision(ty: Type, forms: [Form; 2]) -> Form {
    forms[usize::from(ty.scalar_bits() == 64)]
}

/// Returns the vector type with the size of `ty` and integer lanes of `bits` bits.
pub(super) fn with_lanes_of(ty: Type, bits: u32) -> Type {
    Type::int(bits).vector(ty.bits() / bits)
}

impl<'a, 'b> VectorBuilder<'a, 'b> {
    pub fn new(builder: &'a mut Builder<'b>) -> Self {
        Self { features: Features::from_bits(builder.settings.features), builder }
    }

    pub fn has_feature(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Whether the features have `form` for vectors of the size of `ty`.
    pub fn has_form(&self, form: Form, ty: Type) -> bool {
        let mode = mode(self.features, ty.bits());
        (ty.bits() <= 128 || form.has_mode(mode))
            && form.info().feature(mode).is_none_or(|feature| self.has_feature(feature))
    }

    /// Creates the payload for `form`, whose widest operand has `bits` bits.
    pub fn create_payload(&self, form: Form, size: Size, bits: u32, imm: i32) -> MachineNodePayload {
        MachineNodePayload {
            form,
            variant: Variant::new(size, mode(self.features, bits)),
            imm: imm as i16,
            in_memory: false,
        }
    }

    pub fn build_sized_machine_node(
        &mut self,
        form: Form,
        size: Size,
        ty: Type,
        operands: &[SdValue],
        imm: i32,
    ) -> SdValue {
        let bits = operands.iter().map(|&operand| self.type_of(operand).bits()).fold(ty.bits(), u32::max);
        let machine = self.create_payload(form, size, bits, imm);
        self.build_node_with_payload(Op::Machine, ty, machine.into(), operands)
    }

    pub fn build_machine_node_with_imm(&mut self, form: Form, ty: Type, operands: &[SdValue], imm: i32) -> SdValue {
        self.build_sized_machine_node(form, Size::D, ty, operands, imm)
    }

    pub fn build_machine_node(&mut self, form: Form, ty: Type, operands: &[SdValue]) -> SdValue {
        self.build_machine_node_with_imm(form, ty, operands, 0)
    }

    /// Strips the size-preserving vector bitcasts from `value`.
    pub fn peek_through_bitcasts(&self, mut value: SdValue) -> SdValue {
        while self.dag.is(value, Op::Bitcast)
            && let inner = self.operand(value, 0)
            && self.type_of(inner).is_vector()
            && self.type_of(inner).bits() == self.type_of(value).bits()
        {
            value = inner;
        }
        value
    }

    /// Returns the form, the immediate and the node of the machine node that defines `value`.
    pub fn match_machine_node(&self, value: SdValue) -> Option<(Form, i16, SdValue)> {
        let value = self.peek_through_bitcasts(value);
        let machine = self.dag.is(value, Op::Machine).then(|| MachineNodePayload::from(self.dag.payload(value)))?;
        Some((machine.form, machine.imm, value))
    }

    /// Returns the element width at which each element of `value` is known to be all ones or all zeros, or 0 if there
    /// is none. `depth` limits the recursion.
    pub fn compute_mask_width(&self, value: SdValue, depth: u32) -> u32 {
        use Form::*;
        let value = self.peek_through_bitcasts(value);
        let of_operands =
            || self.dag.operands(value).map(|operand| self.compute_mask_width(operand, depth - 1)).min().unwrap_or(0);
        match (self.dag.op(value), self.match_machine_node(value)) {
            (Op::Constant, _) if matches!(self.signed_constant(value), Some(0 | -1)) => 64,
            (_, Some((PCMPEQB | PCMPGTB, ..))) => 8,
            (_, Some((PCMPEQW | PCMPGTW, ..) | (PSRAW_i, 15, _))) => 16,
            (_, Some((PCMPEQD | PCMPGTD | CMPPS, ..) | (PSRAD_i, 31, _))) => 32,
            (_, Some((PCMPEQQ | PCMPGTQ | CMPPD, ..))) => 64,
            _ if depth == 0 => 0,
            (Op::And | Op::Or | Op::Xor, _) | (_, Some((ANDPS | ORPS | XORPS | VEXTRACTF128 | VEXTRACTI128, ..))) => {
                of_operands()
            }
            (Op::Bitcast, _) if self.type_of(self.operand(value, 0)).bits() > self.type_of(value).bits() => {
                of_operands()
            }
            (_, Some((SHUFPS | PSHUFD, ..))) => of_operands().min(32),
            (_, Some((PACKSSDW, ..))) if of_operands() >= 32 => 16,
            _ => 0,
        }
    }

    /// Builds the bitwise operation `op` on whole registers.
    pub fn build_bitwise(&mut self, op: Op, ty: Type, operands: [SdValue; 2]) -> SdValue {
        let int = if self.type_of(operands[0]).scalar().is_int() { self.type_of(operands[0]) } else { ty.to_int() };
        let [left, right] = operands.map(|operand| self.bitcast(operand, int));
        let result = self.binary(op, left, right);
        self.bitcast(result, ty)
    }

    /// Builds `!inverted & other`.
    pub fn build_and_not(&mut self, ty: Type, inverted: SdValue, other: SdValue) -> SdValue {
        let form = if ty.scalar().is_int() && self.has_form(Form::PANDN, ty) { Form::PANDN } else { Form::ANDNPS };
        self.build_machine_node(form, ty, &[inverted, other])
    }

    /// Selects each byte from `yes` or `no`. Each `bits`-bit element of `mask` is all ones or all zeros.
    pub fn build_blend(&mut self, ty: Type, bits: u32, mask: SdValue, yes: SdValue, no: SdValue) -> SdValue {
        let form = match bits {
            32 | 64 if ty.scalar().is_float() || !self.has_form(Form::PBLENDVB, ty) => Form::BLENDVPS,
            _ => Form::PBLENDVB,
        };
        if self.constant(no) == Some(0) {
            return self.build_bitwise(Op::And, ty, [mask, yes]);
        } else if self.constant(yes) == Some(0) {
            return self.build_and_not(ty, mask, no);
        } else if self.signed_constant(yes) == Some(-1) {
            return self.build_bitwise(Op::Or, ty, [mask, no]);
        } else if self.has_form(form, ty) {
            return self.build_machine_node(form, ty, &[no, yes, mask]);
        }
        let parts = [self.build_bitwise(Op::And, ty, [mask, yes]), self.build_and_not(ty, mask, no)];
        self.build_bitwise(Op::Or, ty, parts)
    }
}
