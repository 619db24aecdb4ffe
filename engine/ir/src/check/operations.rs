//! Type checks and canonical forms of the operations that can be instructions or constant expressions.

use super::{Result, Typed, types};
use crate::*;

/// A destination for type-checked operations: a body or a constant pool.
pub trait OperationBuilder<'a> {
    fn types(&self) -> &'a Types;
    fn pools(&self) -> Pools<'_>;
    fn get_constant(&mut self, ty: Type, constant: Constant) -> Typed;
    fn emit(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Typed;

    #[inline]
    fn build_binary(&mut self, opcode: Opcode, flags: Flags, left: Typed, right: Typed) -> Result<Typed> {
        let lane = left.ty.scalar();
        ensure!(
            if opcode >= Opcode::FAdd { lane.is_float() } else { lane.is_int() },
            "{} of {}",
            opcode.name(),
            left.ty
        );
        Ok(self.emit(opcode, left.ty, flags, 0, &[left.value, right.of_type(left.ty)?]))
    }

    fn build_negate(&mut self, flags: Flags, operand: Typed) -> Result<Typed> {
        ensure!(operand.ty.scalar().is_float(), "fneg of {}", operand.ty);
        Ok(self.emit(Opcode::FNeg, operand.ty, flags, 0, &[operand.value]))
    }

    #[inline]
    fn build_compare(&mut self, predicate: Predicate, flags: Flags, left: Typed, right: Typed) -> Result<Typed> {
        let lane = left.ty.scalar();
        let (opcode, is_valid) = match predicate.is_int() {
            true => (Opcode::ICmp, lane.is_int() || lane.is_ptr()),
            false => (Opcode::FCmp, lane.is_float()),
        };
        ensure!(is_valid, "{} of {}", opcode.name(), left.ty);
        let operands = [left.value, right.of_type(left.ty)?];
        Ok(self.emit(opcode, left.ty.with_scalar(Type::I1), flags, predicate.into(), &operands))
    }

    fn build_select(&mut self, flags: Flags, condition: Typed, if_true: Typed, if_false: Typed) -> Result<Typed> {
        let ty = if_true.ty;
        types::check_value(self.types(), ty)?;
        let condition =
            condition.of_type(if condition.ty.is_vector() { ty.with_scalar(Type::I1) } else { Type::I1 })?;
        Ok(self.emit(Opcode::Select, ty, flags, 0, &[condition, if_true.value, if_false.of_type(ty)?]))
    }

    #[inline]
    fn build_cast(&mut self, opcode: Opcode, flags: Flags, operand: Typed, ty: Type) -> Result<Typed> {
        types::check_value(self.types(), ty)?;
        let (from, to) = (operand.ty.scalar(), ty.scalar());
        let same_shape = operand.ty.is_vector() == ty.is_vector() && operand.ty.lanes() == ty.lanes();
        let is_valid = match opcode {
            Opcode::Trunc => from.is_int() && to.is_int() && from.bits() > to.bits(),
            Opcode::ZExt | Opcode::SExt => from.is_int() && to.is_int() && from.bits() < to.bits(),
            Opcode::FpTrunc => from.is_float() && to.is_float() && from.bits() > to.bits(),
            Opcode::FpExt => from.is_float() && to.is_float() && from.bits() < to.bits(),
            Opcode::FpToUi | Opcode::FpToSi => from.is_float() && to.is_int(),
            Opcode::UiToFp | Opcode::SiToFp => from.is_int() && to.is_float(),
            Opcode::PtrToInt => from.is_ptr() && to.is_int(),
            Opcode::IntToPtr => from.is_int() && to.is_ptr(),
            Opcode::AddrSpaceCast => from.is_ptr() && to.is_ptr() && from != to,
            _ => {
                let keeps_pointers = from == to || !(from.is_ptr() || to.is_ptr());
                from.is_primitive() && to.is_primitive() && operand.ty.bits() == ty.bits() && keeps_pointers
            }
        };
        ensure!(is_valid && (same_shape || opcode == Opcode::Bitcast), "{} from {} to {ty}", opcode.name(), operand.ty);
        Ok(if operand.ty == ty {
            self.build_identity(operand)
        } else {
            self.emit(opcode, ty, flags, 0, &[operand.value])
        })
    }

    /// The result of a no-op. A forward reference is wrapped in a `freeze`, because in unreachable code it may refer to
    /// this very result.
    #[inline]
    fn build_identity(&mut self, operand: Typed) -> Typed {
        match operand.value.as_placeholder() {
            Some(_) => self.emit(Opcode::Freeze, operand.ty, Flags::NONE, 0, &[operand.value]),
            None => operand,
        }
    }

    fn build_extract_element(&mut self, vector: Typed, index: Typed) -> Result<Typed> {
        ensure!(vector.ty.is_vector() && index.ty.is_int(), "extractelement of {} by {}", vector.ty, index.ty);
        Ok(self.emit(Opcode::ExtractElement, vector.ty.scalar(), Flags::NONE, 0, &[vector.value, index.value]))
    }

    fn build_insert_element(&mut self, vector: Typed, lane: Typed, index: Typed) -> Result<Typed> {
        ensure!(vector.ty.is_vector() && index.ty.is_int(), "insertelement of {} by {}", vector.ty, index.ty);
        let operands = [vector.value, lane.of_type(vector.ty.scalar())?, index.value];
        Ok(self.emit(Opcode::InsertElement, vector.ty, Flags::NONE, 0, &operands))
    }

    fn build_shuffle(&mut self, first: Typed, second: Typed, mask: Typed) -> Result<Typed> {
        let is_valid = first.ty.is_vector() && mask.ty.is_vector() && mask.ty.scalar() == Type::I32;
        ensure!(is_valid, "shufflevector of {} by {}", first.ty, mask.ty);
        let in_range = |index| match self.pools().lane(mask.value, index) {
            Some(Lane::Bits(lane)) => lane < 2 * u64::from(first.ty.lanes()),
            lane => lane.is_some(),
        };
        ensure!((0..mask.ty.lanes() as usize).all(in_range), "the mask of a shufflevector is not a constant in range");
        let operands = [first.value, second.of_type(first.ty)?, mask.value];
        Ok(self.emit(Opcode::ShuffleVector, first.ty.vector(mask.ty.lanes()), Flags::NONE, 0, &operands))
    }

    /// The sign-extended value of `index`, if it is a constant scalar or splat.
    #[inline(always)]
    fn constant_index(&self, index: Typed) -> Option<i64> {
        match index.value.kind() {
            ValueKind::Small(_, number) => Some(number),
            ValueKind::LocalConst(_) | ValueKind::ModuleConst(_) => uniform_index(self.pools(), index),
            _ => None,
        }
    }

    /// Lowers a `getelementptr` to one [`Gep`] for each non-constant index.
    ///
    /// Each of them yields an intermediate address of the original, so `flags` is valid for all of them.
    #[inline]
    fn build_element_address(&mut self, flags: Flags, source: Type, base: Typed, indices: &[Typed]) -> Result<Typed> {
        let types = self.types();
        types::check_value(types, source)?;
        ensure!(base.ty.scalar().is_ptr(), "getelementptr on {}", base.ty);
        let (mut address, mut result_ty, mut element) = (base, base.ty, source);
        let (mut offset, mut scaled) = (0u64, None);
        for (position, &index) in indices.iter().enumerate() {
            ensure!(index.ty.scalar().is_int(), "an index of a getelementptr has type {}", index.ty);
            if index.ty.is_vector() {
                ensure!(
                    !result_ty.is_vector() || result_ty.lanes() == index.ty.lanes(),
                    "a getelementptr combines {result_ty} and {}, which differ in length",
                    index.ty
                );
                result_ty = types::vector_of(result_ty.scalar(), index.ty.lanes().into())?;
            }
            let constant = self.constant_index(index);
            if position > 0 {
                element = match types.compound(element) {
                    Some(Compound::Struct { .. }) => {
                        let field = constant.and_then(|field| types.member(element, field as u64));
                        let (ty, field_offset) =
                            field.ok_or_else(|| Fault::invalid("a getelementptr names no field of its struct"))?;
                        (element, offset) = (ty, offset.wrapping_add(field_offset));
                        continue;
                    }
                    Some(&Compound::Array { element, .. }) => element,
                    _ if element.is_vector() => element.scalar(),
                    _ => return Err(Fault::invalid(format_args!("a getelementptr indexes into {element}"))),
                };
            }
            match constant {
                Some(0) => {}
                Some(count) => offset = offset.wrapping_add(types.size(element).wrapping_mul(count as u64)),
                None => {
                    let size = types.size(element);
                    if size != 0
                        && let Some(previous) = scaled.replace((index, size))
                    {
                        address = self.build_gep_step(flags, address, Some(previous), std::mem::take(&mut offset))?;
                    }
                }
            }
        }
        if scaled.is_some() || offset != 0 {
            address = self.build_gep_step(flags, address, scaled, offset)?;
        }
        if address.ty != result_ty {
            let zeros = self.get_constant(result_ty.to_int(), Constant::Zero);
            address = self.build_gep_step(flags, address, Some((zeros, 1)), 0)?;
        }
        Ok(self.build_identity(address))
    }

    /// Builds `base + index * scale + offset` with as few operations as the magnitude of the constants allows.
    #[inline]
    fn build_gep_step(
        &mut self,
        flags: Flags,
        base: Typed,
        scaled: Option<(Typed, u64)>,
        offset: u64,
    ) -> Result<Typed> {
        let small_offset = i32::try_from(offset as i64);
        match (scaled, small_offset) {
            (None, Ok(offset)) => {
                Ok(self.emit(Opcode::Gep, base.ty, flags, Gep { scale: 0, offset }.into(), &[base.value]))
            }
            (Some((index, scale)), Ok(offset)) if scale <= u32::MAX.into() && index.ty.scalar_bits() <= 64 => {
                let ty = if index.ty.is_vector() { base.ty.vector(index.ty.lanes()) } else { base.ty };
                let payload = Gep { scale: scale as u32, offset }.into();
                Ok(self.emit(Opcode::Gep, ty, flags, payload, &[base.value, index.value]))
            }
            _ => self.build_large_gep_step(base, scaled, offset),
        }
    }

    #[cold]
    #[inline(never)]
    fn build_large_gep_step(&mut self, mut base: Typed, scaled: Option<(Typed, u64)>, offset: u64) -> Result<Typed> {
        if let Some((mut index, scale)) = scaled {
            let index_ty = index.ty.with_scalar(Type::I64);
            if index.ty != index_ty {
                let resize = if index.ty.scalar_bits() > 64 { Opcode::Trunc } else { Opcode::SExt };
                index = self.build_cast(resize, Flags::NONE, index, index_ty)?;
            }
            let mut scale = self.get_constant(Type::I64, Constant::Scalar(scale));
            if index_ty.is_vector() {
                scale = self.get_constant(index_ty, Constant::Splat(scale.value));
            }
            let bytes = self.build_binary(Opcode::Mul, Flags::NONE, index, scale)?;
            base = self.build_gep_step(Flags::NONE, base, Some((bytes, 1)), 0)?;
        }
        if offset == 0 {
            return Ok(base);
        }
        let offset = self.get_constant(Type::I64, Constant::Scalar(offset));
        self.build_gep_step(Flags::NONE, base, Some((offset, 1)), 0)
    }
}

fn uniform_index(pools: Pools, index: Typed) -> Option<i64> {
    let first = pools.lane(index.value, 0)?;
    let uniform = (1..index.ty.lanes() as usize).all(|lane| pools.lane(index.value, lane) == Some(first));
    match first {
        Lane::Bits(bits) if uniform => Some(sign_extend(bits, index.ty.scalar_bits())),
        _ => None,
    }
}
