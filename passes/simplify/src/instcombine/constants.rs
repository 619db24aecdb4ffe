//! Interns constants, and reads members of aggregate constants.

use super::create_non_null_lattice;
use crate::combiner::Combiner;
use ahash::RandomState;
use ecsel_analysis::alias::is_interposable;
use ecsel_analysis::instructions::is_scalar_at_most_64_bits;
use ecsel_analysis::value_tracking::is_known_non_null;
use ecsel_ir::*;
use std::collections::HashMap;

/// Maps each short constant to the first value that was seen for it, so that equal constants compare equal.
#[derive(Default)]
pub(crate) struct ConstantInterner(HashMap<Key, Value, RandomState>);

/// A constant's type, kind, bits and operand.
type Key = (Type, u8, u128, Value);

impl ConstantInterner {
    pub fn get_canonical(&mut self, pools: Pools, value: Value) -> Value {
        let key = pools.view(value).and_then(|(ty, constant)| create_key(ty, constant));
        key.map_or(value, |key| *self.0.entry(key).or_insert(value))
    }

    pub fn start(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
            self.0.shrink_to(128);
        }
    }
}

fn create_key(ty: Type, constant: Constant) -> Option<Key> {
    Some(match constant {
        Constant::Scalar(bits) => (ty, 0, bits.into(), Value::NONE),
        Constant::Zero => (ty, 1, 0, Value::NONE),
        Constant::Undef => (ty, 2, 0, Value::NONE),
        Constant::Poison => (ty, 3, 0, Value::NONE),
        Constant::Expr(Opcode::Gep, payload, &[base]) => (ty, 4, payload.into(), base),
        Constant::Expr(Opcode::IntToPtr, _, &[bits]) => (ty, 5, 0, bits),
        Constant::Bytes(bytes) if bytes.len() <= 16 => {
            (ty, 6, bytes.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte)), Value::NONE)
        }
        _ => return None,
    })
}

impl Combiner<'_> {
    pub(crate) fn add_constant(&mut self, ty: Type, constant: Constant) -> Value {
        let constant = if constant == Constant::Zero && ty.is_primitive() && !ty.is_vector() && ty.bits() <= 64 {
            Constant::Scalar(0)
        } else {
            constant
        };
        match create_key(ty, constant) {
            _ if let Constant::Scalar(bits) = constant
                && let Some(small) = Value::small(ty, bits) =>
            {
                small
            }
            Some(key) => *self.scratch.constants.0.entry(key).or_insert_with(|| self.body.add_constant(ty, constant)),
            None => self.body.add_constant(ty, constant),
        }
    }

    /// The constant `bits` in every lane of `ty`, sign-extended if a lane is wider than 64 bits.
    pub(crate) fn int(&mut self, ty: Type, bits: u64) -> Value {
        if is_scalar_at_most_64_bits(ty) {
            return self.add_constant(ty, Constant::Scalar(bits & low_mask(ty.bits())));
        }
        if bits == 0 {
            return self.add_constant(ty, Constant::Zero);
        }
        if ty.is_vector() {
            let lane = self.int(ty.scalar(), bits);
            return self.add_constant(ty, Constant::Splat(lane));
        }
        let mut bytes = vec![(bits as i64 >> 63) as u8; ty.bytes() as usize];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        bytes[ty.bytes() as usize - 1] &= 0xff >> (ty.bytes() * 8 - ty.bits());
        self.add_constant(ty, Constant::Bytes(&bytes))
    }

    #[inline(never)]
    pub(crate) fn get_constant_lattice(&self, value: Value) -> ValueLattice {
        let ty = self.type_of(value);
        match self.body.constant(value, self.module) {
            _ if !is_scalar_at_most_64_bits(ty) => ValueLattice::overdefined(64),
            Some(Constant::Scalar(bits)) => ValueLattice::from_constant(bits, ty.bits()),
            Some(Constant::Expr(Opcode::IntToPtr, _, &[bits])) if let Some(bits) = self.constant(bits) => {
                ValueLattice::from_constant(bits, 64)
            }
            _ if is_known_non_null(self.module, self.body, value) => create_non_null_lattice(),
            _ => ValueLattice::overdefined(ty.bits()),
        }
    }

    /// The initializer of `object`, if that is a constant global variable that cannot be interposed.
    pub(crate) fn get_constant_initializer(&self, object: Value) -> Option<Value> {
        let global = &self.module.globals[object.as_global()?];
        match global.kind {
            GlobalKind::Variable { constant: true, initializer }
                if initializer != Value::NONE && !is_interposable(self.module, global) =>
            {
                Some(initializer)
            }
            _ => None,
        }
    }

    /// The innermost member of `value` that contains the `size` bytes at `offset`, and their offset in that member.
    pub(crate) fn find_member_at(
        &self,
        mut value: Value,
        mut offset: u64,
        size: u64,
        expected_type: Type,
    ) -> Option<(Value, u64)> {
        let types = &self.module.types;
        loop {
            let ty = self.type_of(value);
            if offset.checked_add(size)? > types.store_size(ty) {
                return None;
            }
            let Some(Constant::Aggregate(members)) =
                self.body.constant(value, self.module).filter(|_| ty != expected_type && ty.is_aggregate())
            else {
                return Some((value, offset));
            };
            let (mut low, mut high) = (0, members.len());
            while high - low > 1 {
                let middle = low.midpoint(high);
                *if types.member(ty, middle as u64)?.1 <= offset { &mut low } else { &mut high } = middle;
            }
            (value, offset) = (*members.get(low)?, offset - types.member(ty, low as u64)?.1);
        }
    }

    /// The value of type `ty` at byte `offset` of the constant `whole`.
    pub(crate) fn read_constant(&mut self, whole: Value, offset: u64, ty: Type) -> Option<Value> {
        let size = self.module.types.store_size(ty);
        let (value, offset) = self.find_member_at(whole, offset, size, ty)?;
        if self.type_of(value) == ty {
            return Some(self.scratch.constants.get_canonical(self.body.pools(self.module), value));
        }
        let word;
        let bytes = match self.body.constant(value, self.module)? {
            Constant::Zero => return Some(self.add_constant(ty, Constant::Zero)),
            Constant::Undef | Constant::Poison => return Some(self.add_constant(ty, Constant::Undef)),
            Constant::Bytes(bytes) => bytes,
            Constant::Scalar(bits) => {
                word = bits.to_le_bytes();
                &word[..]
            }
            _ => return None,
        };
        let bytes = smallvec::SmallVec::<[u8; 32]>::from_slice(bytes.get(offset as usize..(offset + size) as usize)?);
        match ty {
            _ if !ty.is_primitive() => None,
            _ if ty.is_ptr() => {
                let bits = self.int(Type::I64, little_endian(&bytes));
                Some(self.create_pointer_constant(ty, bits))
            }
            _ if !ty.is_vector() && size <= 8 => {
                Some(self.add_constant(ty, Constant::Scalar(little_endian(&bytes) & low_mask(ty.bits()))))
            }
            _ if ty.is_vector() && (ty.scalar().is_ptr() || !matches!(ty.scalar_bits(), 8 | 16 | 32 | 64)) => None,
            _ => ty.bits().is_multiple_of(8).then(|| self.add_constant(ty, Constant::Bytes(&bytes))),
        }
    }

    pub(crate) fn create_pointer_constant(&mut self, ty: Type, bits: Value) -> Value {
        match self.constant(bits) {
            Some(0) => self.add_constant(ty, Constant::Zero),
            _ => self.add_constant(ty, Constant::Expr(Opcode::IntToPtr, 0, &[bits])),
        }
    }
}
