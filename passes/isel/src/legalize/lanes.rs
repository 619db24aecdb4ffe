//! Legalization of the operations that move lanes: `BuildVector`, `ExtractElement`, `InsertElement`, `Shuffle`,
//! `Subvector` and `Concat`.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::Type;
use ecsel_target::TypeAction;

impl Builder<'_> {
    /// Legalizes a lane operation that has an illegal type.
    pub(super) fn legalize_lane_operation(&mut self, operation: Operation) -> SdValue {
        let Operation { op, ty, payload, operands, .. } = operation;
        match op {
            Op::BuildVector => self.legalize_build_vector(ty, operands),
            Op::ExtractElement => self.legalize_extract_element(operands[0], operands[1]),
            Op::InsertElement => self.legalize_insert_element(operands[0], operands[1], operands[2]),
            Op::Subvector => self.legalize_subvector(operands[0], payload as u32, ty),
            Op::Concat => self.legalize_concat(ty, [operands[0], operands[1]]),
            _ => {
                let mask = self.dag.masks[payload as usize..][..ty.lanes() as usize].to_vec();
                self.legalize_shuffle(ty, [operands[0], operands[1]], &mask)
            }
        }
    }

    /// Expands a lane operation on legal types that the target does not lower itself.
    pub(super) fn expand_lane_operation(
        &mut self,
        Operation { op, ty, payload, operands, .. }: Operation,
    ) -> Option<SdValue> {
        Some(match op {
            Op::ExtractElement => self.access_lane_through_stack(operands[0], operands[1], None),
            Op::InsertElement => self.access_lane_through_stack(operands[0], operands[2], Some(operands[1])),
            Op::Subvector => self.legalize_subvector(operands[0], payload as u32, ty),
            Op::Shuffle => {
                let (mask, count) = (self.dag.masks[payload as usize..][..ty.lanes() as usize].to_vec(), ty.lanes());
                let pick = |&index: &i32| match u32::try_from(index) {
                    Ok(index) => self.extract_lane(operands[(index / count) as usize], index % count),
                    Err(_) => self.undef(ty.scalar()),
                };
                let lanes: Values = mask.iter().map(pick).collect();
                self.build_node(Op::BuildVector, ty, &lanes)
            }
            _ => return None,
        })
    }

    /// Extracts lane `index`, or replaces it with `new`, through a stack copy of `vector`.
    fn access_lane_through_stack(&mut self, vector: SdValue, index: SdValue, new: Option<SdValue>) -> SdValue {
        let ty = self.type_of(vector);
        let (copy, memory) = self.create_stack_temporary(ty);
        self.store(memory, vector, copy);
        // An out-of-range index yields poison, but must not access other memory.
        let index =
            self.binary_imm(if ty.lanes().is_power_of_two() { Op::And } else { Op::UMin }, index, ty.lanes() - 1);
        let offset = self.binary_imm(Op::Mul, index, ty.scalar().bytes());
        let (address, lane) = (self.add(copy, offset), MemOperand::simple(ty.scalar(), ecsel_ir::Align::ONE));
        match new {
            Some(new) => {
                self.store(lane, new, address);
                self.load(memory, copy)
            }
            None => self.load(lane, address),
        }
    }

    fn legalize_build_vector(&mut self, ty: Type, lanes: &[SdValue]) -> SdValue {
        let mut lanes = Values::from_slice(lanes);
        let legalized = match self.legality.type_action(ty) {
            TypeAction::Split(half) => {
                let (low, high) = lanes.split_at(half.lanes() as usize);
                let halves = [low, high].map(|lanes| self.build_node(Op::BuildVector, half, lanes));
                return self.build_pieces(ty, &halves);
            }
            TypeAction::Widen(wide) => {
                lanes.resize(wide.lanes() as usize, self.undef(ty.scalar()));
                self.build_node(Op::BuildVector, wide, &lanes)
            }
            TypeAction::Promote(wide) | TypeAction::Mask(wide) => {
                lanes.iter_mut().for_each(|lane| *lane = self.promote_lane(*lane, wide));
                self.build_node(Op::BuildVector, wide, &lanes)
            }
            _ => lanes[0],
        };
        self.build_pieces(ty, &[legalized])
    }

    fn promote_lane(&mut self, lane: SdValue, wide: Type) -> SdValue {
        self.ext_or_trunc(if self.type_of(lane) == Type::I1 { Op::SExt } else { Op::AnyExt }, lane, wide.scalar())
    }

    /// Whether each lane of `vector` is byte-addressable in its legalized form.
    fn is_addressable(&self, vector: SdValue) -> bool {
        let is_packed = matches!(self.type_action(vector), TypeAction::Promote(_) | TypeAction::Mask(_));
        !is_packed && self.type_of(vector).scalar_bits().is_multiple_of(8)
    }

    fn legalize_extract_element(&mut self, vector: SdValue, index: SdValue) -> SdValue {
        let (ty, legalized) = (self.type_of(vector), self.get_legalized(vector));
        match (self.type_action(vector), self.constant(index)) {
            (TypeAction::Scalarize, _) => legalized,
            (TypeAction::Split(half), Some(lane_index)) => {
                let side = self.split_vector(vector)[lane_index as usize / half.lanes() as usize];
                self.extract_lane(side, lane_index as u32 % half.lanes())
            }
            (TypeAction::Split(_), None) if self.is_addressable(vector) => {
                self.access_lane_through_stack(vector, index, None)
            }
            (TypeAction::Split(half), None) => {
                let within = self.binary_imm(Op::And, index, half.lanes() - 1);
                let [low, high] = self
                    .split_vector(vector)
                    .map(|side| self.build_node(Op::ExtractElement, ty.scalar(), &[side, within]));
                let is_low = self.compare_imm(ecsel_ir::Predicate::ULT, index, half.lanes());
                self.select(is_low, low, high)
            }
            _ => {
                let lane = self.build_node(Op::ExtractElement, self.type_of(legalized).scalar(), &[legalized, index]);
                self.any_ext_or_trunc(lane, ty.scalar())
            }
        }
    }

    fn legalize_insert_element(&mut self, vector: SdValue, lane: SdValue, index: SdValue) -> SdValue {
        let (ty, legalized) = (self.type_of(vector), self.get_legalized(vector));
        let legalized = match (self.type_action(vector), self.constant(index)) {
            (TypeAction::Scalarize, _) => lane,
            (TypeAction::Split(half), Some(lane_index)) => {
                let (mut halves, side) = (self.split_vector(vector), usize::from(lane_index >= half.lanes().into()));
                halves[side] = self.insert_lane(halves[side], lane_index as u32 % half.lanes(), lane);
                return self.build_pieces(ty, &halves);
            }
            (TypeAction::Split(_), None) if self.is_addressable(vector) => {
                return self.access_lane_through_stack(vector, index, Some(lane));
            }
            (TypeAction::Split(_), None) => {
                let mut lanes = self.extract_lanes(vector);
                for (lane_index, old) in lanes.iter_mut().enumerate() {
                    let is_selected = self.compare_imm(ecsel_ir::Predicate::EQ, index, lane_index as i64);
                    *old = self.select(is_selected, lane, *old);
                }
                return self.build_node(Op::BuildVector, ty, &lanes);
            }
            _ => {
                let lane = self.promote_lane(lane, self.type_of(legalized));
                self.build_node(Op::InsertElement, self.type_of(legalized), &[legalized, lane, index])
            }
        };
        self.build_pieces(ty, &[legalized])
    }

    /// Extracts the lanes of `ty` from index `start` on. The source is narrowed as far as possible before the result is
    /// built.
    fn legalize_subvector(&mut self, vector: SdValue, start: u32, ty: Type) -> SdValue {
        let (from, lanes) = (self.type_of(vector), ty.lanes());
        if lanes == 1 || from.lanes() == 1 {
            let mut built = Values::from_elem(self.undef(ty.scalar()), lanes as usize);
            built[0] = self.extract_lane(vector, start);
            return self.build_node(Op::BuildVector, ty, &built);
        }
        let (half, legalized) = (from.lanes() / 2, self.get_legalized(vector));
        let in_one_half = start >= half || start + lanes <= half;
        let has_halves = match self.type_action(vector) {
            TypeAction::Promote(_) | TypeAction::Mask(_) => {
                let part = self.subvector(legalized, start, lanes);
                return self.build_pieces(ty, &[part]);
            }
            TypeAction::Widen(_) => return self.subvector(legalized, start, lanes),
            TypeAction::Split(_) => true,
            _ => self.legality.is_legal(from.vector(half)) && (lanes != half || !start.is_multiple_of(half)),
        };
        if has_halves && in_one_half {
            let side = match self.type_action(vector) {
                TypeAction::Split(_) => self.split_vector(vector)[(start / half) as usize],
                _ => self.subvector(vector, start / half * half, half),
            };
            return self.subvector(side, start % half, lanes);
        }
        match self.legality.type_action(ty) {
            TypeAction::Widen(wide) => {
                let part = self.subvector(vector, start, wide.lanes());
                self.build_pieces(ty, &[part])
            }
            TypeAction::Split(half) => {
                let halves = [0, half.lanes()].map(|skip| self.subvector(vector, start + skip, half.lanes()));
                self.build_pieces(ty, &halves)
            }
            _ => {
                let index =
                    |lane: u32| if lane < lanes && start + lane < from.lanes() { (start + lane) as i32 } else { -1 };
                let moved = self.shuffle(vector, vector, &(0..from.lanes()).map(index).collect::<Vec<_>>());
                self.subvector(moved, 0, lanes)
            }
        }
    }

    /// Returns the legalized forms of two vectors of one promoted or mask type, converted to a common type.
    fn get_legalized_pair(&mut self, pair: [SdValue; 2]) -> [SdValue; 2] {
        if self.type_of(pair[0]).scalar_bits() == 1 {
            self.unify_mask_widths(pair)
        } else {
            pair.map(|side| self.get_legalized(side))
        }
    }

    fn legalize_concat(&mut self, ty: Type, halves: [SdValue; 2]) -> SdValue {
        let (lanes, half) = (ty.lanes() as i32, ty.lanes() as i32 / 2);
        match self.legality.type_action(ty) {
            TypeAction::Split(_) => self.build_pieces(ty, &halves),
            _ if half == 1 => {
                let lanes = halves.map(|half| self.extract_lane(half, 0));
                self.build_node(Op::BuildVector, ty, &lanes)
            }
            TypeAction::Promote(_) | TypeAction::Mask(_) => {
                let legalized = self.get_legalized_pair(halves);
                let joined = self.concat(legalized);
                self.build_pieces(ty, &[joined])
            }
            _ => {
                let [low, high] = halves.map(|half| self.subvector(half, 0, ty.lanes()));
                self.shuffle(low, high, &(0..half).chain(lanes..lanes + half).collect::<Vec<_>>())
            }
        }
    }

    fn legalize_shuffle(&mut self, ty: Type, sources: [SdValue; 2], mask: &[i32]) -> SdValue {
        let lanes = ty.lanes() as i32;
        let legalized = match self.legality.type_action(ty) {
            TypeAction::Split(half) => {
                let quarters = [self.split_vector(sources[0]), self.split_vector(sources[1])].concat();
                let (low, high) = mask.split_at(half.lanes() as usize);
                let halves = [low, high].map(|mask| self.shuffle_many(&quarters, mask));
                return self.build_pieces(ty, &halves);
            }
            TypeAction::Widen(wide) => {
                let [first, second] = sources.map(|source| self.get_legalized(source));
                let mut mask: Vec<_> = mask
                    .iter()
                    .map(|&index| if index < lanes { index } else { index - lanes + wide.lanes() as i32 })
                    .collect();
                mask.resize(wide.lanes() as usize, -1);
                self.shuffle(first, second, &mask)
            }
            _ => {
                let [first, second] = self.get_legalized_pair(sources);
                self.shuffle(first, second, mask)
            }
        };
        self.build_pieces(ty, &[legalized])
    }

    /// Shuffles any number of `sources`, each with as many lanes as `mask`, by merging in one source at a time.
    pub fn shuffle_many(&mut self, sources: &[SdValue], mask: &[i32]) -> SdValue {
        let lanes = mask.len() as i32;
        let mut result = self.undef(self.type_of(sources[0]));
        // For each lane that has been merged so far, its index in `result`.
        let mut merged_mask = vec![-1; mask.len()];
        for (number, &source) in (0..).zip(sources) {
            let is_from_source = |index: i32| index >= 0 && index / lanes == number;
            if !mask.iter().any(|&index| is_from_source(index)) {
                continue;
            }
            let is_first = merged_mask.iter().all(|&lane_index| lane_index < 0);
            for (lane_index, &index) in merged_mask.iter_mut().zip(mask).filter(|&(_, &index)| is_from_source(index)) {
                *lane_index = index % lanes + if is_first { 0 } else { lanes };
            }
            result = if is_first { source } else { self.shuffle(result, source, &merged_mask) };
            if !is_first {
                (0..)
                    .zip(&mut merged_mask)
                    .filter(|(_, lane_index)| **lane_index >= 0)
                    .for_each(|(lane, lane_index)| *lane_index = lane);
            }
        }
        self.shuffle(result, result, &merged_mask)
    }
}
