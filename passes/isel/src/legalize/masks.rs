//! Legalization of vectors of `i1`. A mask keeps the lane width of its producer until a user needs another width.

use crate::{Builder, Operation};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Predicate, Type};
use ecsel_target::TypeAction;

pub(super) fn is_lane_width(bits: u32) -> bool {
    matches!(bits, 8 | 16 | 32 | 64)
}

impl Builder<'_> {
    /// Returns the `i1` vector `value` as lanes of `bits` bits, each all ones or all zeros.
    pub fn get_lane_mask(&mut self, value: SdValue, bits: u32) -> SdValue {
        let (legalized, ty) = (self.get_legalized(value), self.type_of(value).with_scalar(Type::int(bits)));
        let from = self.type_of(legalized);
        let is_shuffle_candidate = is_lane_width(bits)
            && from.lanes().is_power_of_two()
            && from.lanes() > 1
            && self.legality.max_vector_bits != 0;
        if is_shuffle_candidate && from.scalar_bits() < bits && !self.legality.has(Op::SExt, self.legality.parts(ty).0)
        {
            return self.resize_by_shuffles(Op::SExt, legalized, ty, true);
        }
        self.sext(legalized, ty)
    }

    /// Converts the masks `values` to a common lane width: that of the first one that is not a constant.
    pub(super) fn unify_mask_widths<const N: usize>(&mut self, values: [SdValue; N]) -> [SdValue; N] {
        let leader = values.into_iter().find(|&value| self.dag.op(value) == Op::Pieces).unwrap_or(values[0]);
        let leader = self.get_legalized(leader);
        values.map(|value| self.get_lane_mask(value, self.type_of(leader).scalar_bits()))
    }

    /// Legalizes a lanewise operation whose result or first operand is a vector of `i1`.
    pub(super) fn legalize_mask_operation(&mut self, operation: Operation) -> Option<SdValue> {
        let Operation { op, ty, operands, .. } = operation;
        let (from, returns_mask) = (self.type_of(operands[0]), ty.scalar_bits() == 1);
        let mask = match op {
            Op::ICmp | Op::FCmp if is_lane_width(from.scalar_bits()) => {
                self.build_operation(Operation { ty: from.to_int(), ..operation })
            }
            Op::And | Op::Or | Op::Xor => {
                let [a, b] = self.unify_mask_widths([operands[0], operands[1]]);
                self.binary(op, a, b)
            }
            Op::Select if returns_mask => {
                let [if_true, if_false] = self.unify_mask_widths([operands[1], operands[2]]);
                self.select(operands[0], if_true, if_false)
            }
            Op::Select if is_lane_width(ty.scalar_bits()) => {
                let mask = self.get_lane_mask(operands[0], ty.scalar_bits());
                return Some(self.select(mask, operands[1], operands[2]));
            }
            Op::SExt | Op::AnyExt | Op::ZExt if is_lane_width(ty.scalar_bits()) => {
                let mask = self.get_lane_mask(operands[0], ty.scalar_bits());
                return Some(if op == Op::ZExt { self.binary_imm(Op::And, mask, 1) } else { mask });
            }
            Op::Trunc => {
                let bit = self.binary_imm(Op::And, operands[0], 1);
                return Some(self.compare_imm(Predicate::EQ, bit, 1));
            }
            _ if from.scalar_bits().max(ty.scalar_bits()) > 64 || op == Op::IsFpClass => {
                return self.expand(operation).or_else(|| self.scalarize(operation));
            }
            _ => return self.promote(operation).or_else(|| self.expand(operation)),
        };
        Some(self.build_pieces(ty, &[mask]))
    }

    /// Packs the sign bit of each lane of `mask` into an integer.
    pub(super) fn pack_mask(&mut self, mask: SdValue) -> SdValue {
        let ty = Type::int(self.type_of(mask).lanes());
        let packed = match self.type_action(mask) {
            TypeAction::Legal => self.build_node(Op::SignBits, Type::I32, &[mask]),
            TypeAction::Split(half) => {
                let [low, high] = self.split_vector(mask).map(|half| {
                    let packed = self.pack_mask(half);
                    self.zext(packed, Type::int(ty.bits().max(32)))
                });
                let high = self.binary_imm(Op::Shl, high, half.lanes());
                self.or(low, high)
            }
            TypeAction::Scalarize => self.get_legalized(mask),
            _ => {
                let legalized = self.get_legalized(mask);
                self.pack_mask(legalized)
            }
        };
        self.any_ext_or_trunc(packed, ty)
    }

    /// Builds the `i1` vector of type `ty` from the integer `bits`.
    pub(super) fn unpack_mask(&mut self, bits: SdValue, ty: Type) -> SdValue {
        let lanes = ty.lanes().next_power_of_two();
        let TypeAction::Mask(wide) = self.legality.type_action(ty.vector(lanes)) else {
            unreachable!("a mask has several lanes")
        };
        let mask = if lanes <= wide.scalar_bits() {
            let word = self.any_ext_or_trunc(bits, wide.scalar());
            let splat = self.splat(wide, word);
            let lane_bits: crate::Values = (0..lanes).map(|lane| self.int(wide.scalar(), 1 << lane)).collect();
            let lane_bits = self.build_node(Op::BuildVector, wide, &lane_bits);
            let kept = self.and(splat, lane_bits);
            self.compare(Predicate::EQ, kept, lane_bits)
        } else {
            let high = self.binary_imm(Op::LShr, bits, lanes / 2);
            let halves = [bits, high].map(|half| {
                let half = self.any_ext_or_trunc(half, Type::int(lanes / 2));
                self.unpack_mask(half, ty.vector(lanes / 2))
            });
            self.concat(halves)
        };
        self.subvector(mask, 0, ty.lanes())
    }
}
