//! Bitcasts from or to an illegal type. Lane 0 is in the least significant bits, and lanes are packed without padding.

use crate::{Builder, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_target::TypeAction;

impl Builder<'_> {
    /// Whether the lane type of `ty` is the lane type of a legal vector.
    fn has_legal_lane_type(&self, ty: Type) -> bool {
        self.legality.parts(ty.vector(2)).0.is_vector() && ty.scalar_bits().is_power_of_two() && ty.scalar_bits() >= 8
    }

    /// Rounds `bits` up to a power of two that is at least the width of a vector register.
    fn round_to_register_bits(&self, bits: u32) -> u32 {
        bits.next_power_of_two().max(self.legality.min_vector_bits)
    }

    pub(super) fn legalize_bitcast(&mut self, value: SdValue, ty: Type) -> SdValue {
        let (from, int) = (self.type_of(value), Type::int(ty.bits()));
        if from.is_vector() && from.lanes() == 1 {
            let lane = self.extract_lane(value, 0);
            return self.bitcast(lane, ty);
        }
        if ty.is_vector() && ty.lanes() == 1 {
            let lane = self.bitcast(value, ty.scalar());
            return self.build_node(Op::BuildVector, ty, &[lane]);
        }
        // Without vector registers, a wide float is held as 64-bit words.
        if !from.is_vector() && !ty.is_vector() && self.legality.max_vector_bits == 0 {
            let words = self.split_into_words(value);
            return self.build_pieces(ty, &words);
        }
        let total = self.round_to_register_bits(ty.bits());
        let widen = |ty: Type| ty.vector(total / ty.scalar_bits());
        if self.has_legal_lane_type(from) && self.has_legal_lane_type(ty) {
            if total == ty.bits() {
                let halves = self.split_vector(value).map(|half| self.bitcast(half, ty.vector(ty.lanes() / 2)));
                return self.concat(halves);
            }
            let wide = self.widen_to_vector(value, widen(from));
            let wide = self.bitcast(wide, widen(ty));
            return if ty.is_vector() { self.subvector(wide, 0, ty.lanes()) } else { self.extract_lane(wide, 0) };
        }
        if from == int {
            self.unpack_from_integer(value, ty)
        } else if ty == int {
            self.pack_into_integer(value)
        } else {
            let bits = self.pack_into_integer(value);
            self.unpack_from_integer(bits, ty)
        }
    }

    /// Widens `value`, a scalar or a shorter vector, to the vector type `ty` with undefined lanes.
    fn widen_to_vector(&mut self, value: SdValue, ty: Type) -> SdValue {
        if self.type_of(value).is_vector() {
            return self.subvector(value, 0, ty.lanes());
        }
        let mut lanes = Values::from_elem(self.undef(ty.scalar()), ty.lanes() as usize);
        lanes[0] = value;
        self.build_node(Op::BuildVector, ty, &lanes)
    }

    /// Returns the bits of a vector or of a wide float as an integer.
    fn pack_into_integer(&mut self, value: SdValue) -> SdValue {
        let from = self.type_of(value);
        let (int, total) = (Type::int(from.bits()), self.round_to_register_bits(from.bits()));
        let lanes = if let TypeAction::Mask(_) = self.type_action(value) {
            let mask = self.get_legalized(value);
            return self.pack_mask(mask);
        } else if !from.is_vector() && self.legality.max_vector_bits == 0 {
            return self.bitcast(value, int);
        } else if !from.is_vector() || self.has_legal_lane_type(from) {
            let wide = if from.is_vector() { self.subvector(value, 0, total / from.scalar_bits()) } else { value };
            let words = self.bitcast(wide, Type::I64.vector(total / 64));
            (0..from.bits().div_ceil(64)).map(|word| self.extract_lane(words, word)).collect()
        } else {
            self.extract_lanes(value)
        };
        let mut packed = self.int(int, 0);
        for (index, lane) in (0..).zip(lanes) {
            let lane_type = self.type_of(lane).to_int();
            let lane = self.bitcast(lane, lane_type);
            let lane = self.zext(lane, int);
            let shifted = self.binary_imm(Op::Shl, lane, index * lane_type.bits());
            packed = self.or(packed, shifted);
        }
        packed
    }

    /// The inverse of [`pack_into_integer`](Self::pack_into_integer).
    fn unpack_from_integer(&mut self, bits: SdValue, ty: Type) -> SdValue {
        if let TypeAction::Mask(_) = self.legality.type_action(ty) {
            return self.unpack_mask(bits, ty);
        } else if !ty.is_vector() && self.legality.max_vector_bits == 0 {
            return self.bitcast(bits, ty);
        }
        let (total, by_words) =
            (self.round_to_register_bits(ty.bits()), !ty.is_vector() || self.has_legal_lane_type(ty));
        let shape = if by_words { Type::I64.vector(total / 64) } else { ty };
        let lane = |start: u32| {
            if start >= ty.bits() {
                return self.undef(shape.scalar());
            }
            let shifted = self.binary_imm(Op::LShr, bits, start);
            let lane = self.any_ext_or_trunc(shifted, shape.scalar().to_int());
            self.bitcast(lane, shape.scalar())
        };
        let lanes: Values = (0..shape.bits()).step_by(shape.scalar_bits() as usize).map(lane).collect();
        let built = self.build_node(Op::BuildVector, shape, &lanes);
        if !by_words || !ty.is_vector() {
            return self.bitcast(built, ty);
        }
        let wide = self.bitcast(built, ty.vector(total / ty.scalar_bits()));
        self.subvector(wide, 0, ty.lanes())
    }
}
