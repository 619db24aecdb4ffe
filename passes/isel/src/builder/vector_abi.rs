//! The passing of vectors whose type is illegal. The psABIs define no such vectors, so this follows LLVM:
//!
//! | Vector | Is passed |
//! | --- | --- |
//! | `<4 x i1>`, `<4 x i3>` | In the legal type with the same lane count and the narrowest wider lanes; otherwise scalarized |
//! | `<3 x float>` | In the legal type with the next power-of-two lane count; otherwise scalarized |
//! | Any other | In the parts that hold it across blocks |

use crate::{Builder, Values};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;

fn has_odd_integer_lanes(ty: Type) -> bool {
    ty.scalar().is_int() && !matches!(ty.scalar_bits(), 8 | 16 | 32 | 64..)
}

impl Builder<'_> {
    /// Returns the legal type with wider integer lanes in which the illegal type `ty` is passed, if there is one.
    pub(crate) fn get_promoted_abi_type(&self, ty: Type) -> Option<Type> {
        let may_widen =
            ty.lanes() > 1 && ty.scalar().is_int() && (self.legality.abi.widens_lanes || has_odd_integer_lanes(ty));
        if !may_widen {
            return None;
        }
        let wider =
            [Type::I8, Type::I16, Type::I32, Type::I64].into_iter().filter(|lane| lane.bits() > ty.scalar_bits());
        wider.filter_map(|lane| lane.try_vector(ty.lanes())).find(|&wide| self.legality.is_legal(wide))
    }

    /// Whether `ty`, an illegal type that is not promoted, is passed as one scalar per lane.
    fn is_passed_as_lanes(&self, ty: Type) -> bool {
        if !ty.is_vector() {
            return false;
        }
        let is_half = matches!(ty.scalar(), Type::F16 | Type::BF16);
        if ty.lanes().is_power_of_two() {
            return has_odd_integer_lanes(ty) || is_half && self.legality.max_vector_bits == 0;
        }
        let min_lane_count = if is_half { self.legality.min_vector_bits / 16 } else { 0 };
        let widened = ty.scalar().try_vector(ty.lanes().next_power_of_two().max(min_lane_count));
        !widened.is_some_and(|widened| self.legality.is_legal(widened))
    }

    /// Returns the type and the number of the parts of one `lane` of a vector that is passed as scalars.
    fn get_lane_parts(&self, lane: Type) -> (Type, usize) {
        match lane {
            // Only the lowest bit of the part is defined, whereas an `i1` in a register is always 0 or 1.
            Type::I1 => (Type::I8, 1),
            Type::F16 | Type::BF16 if self.legality.max_vector_bits == 0 => (Type::I16, 1),
            _ => self.legality.parts(lane),
        }
    }

    /// The type and the number of the parts in which a value of the illegal type `ty` is passed.
    pub(crate) fn get_passed_parts(&self, ty: Type) -> (Type, usize) {
        if !self.is_passed_as_lanes(ty) {
            return self.legality.parts(ty);
        }
        let (part_type, parts_per_lane) = self.get_lane_parts(ty.scalar());
        (part_type, parts_per_lane * ty.lanes() as usize)
    }

    /// The part at `index` of those that [`get_passed_parts`](Self::get_passed_parts) counts.
    pub(crate) fn extract_part(&mut self, value: SdValue, part_type: Type, index: usize) -> SdValue {
        let ty = self.type_of(value);
        if !self.is_passed_as_lanes(ty) {
            return self.build_node_with_payload(Op::Part, part_type, index as u64, &[value]);
        }
        let (_, parts_per_lane) = self.get_lane_parts(ty.scalar());
        let lane = self.extract_lane(value, (index / parts_per_lane) as u32);
        match parts_per_lane {
            1 if ty.scalar().is_int() => self.any_ext_or_trunc(lane, part_type),
            1 => self.bitcast(lane, part_type),
            _ => self.build_node_with_payload(Op::Part, part_type, (index % parts_per_lane) as u64, &[lane]),
        }
    }

    /// The inverse of [`extract_part`](Self::extract_part).
    pub(crate) fn join_passed_parts(&mut self, ty: Type, parts: &[SdValue]) -> SdValue {
        if !self.is_passed_as_lanes(ty) {
            return self.build_node(Op::Join, ty, parts);
        }
        let lane_type = ty.scalar();
        let lanes: Values = parts
            .chunks(parts.len() / ty.lanes() as usize)
            .map(|lane_parts| match *lane_parts {
                [part] if lane_type.is_int() => self.any_ext_or_trunc(part, lane_type),
                [part] => self.bitcast(part, lane_type),
                _ => self.build_node(Op::Join, lane_type, lane_parts),
            })
            .collect();
        self.build_node(Op::BuildVector, ty, &lanes)
    }
}
