//! Lowering of vector construction, lane insertion and extraction, and 128-bit subvectors of 256-bit vectors.

use super::vector_builder::{VectorBuilder, select_form_by_width, with_lanes_of};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_isel::Values;
use ecsel_x86_asm::{Feature, Form, Size};

/// Whether the lanes of `ty` are 16-bit floats, which are moved as integers.
fn is_half(ty: Type) -> bool {
    ty.scalar().is_float() && ty.scalar_bits() == 16
}

impl VectorBuilder<'_, '_> {
    /// Returns a vector of type `ty` whose lane 0 is `scalar`. For a 32- or 64-bit integer, the rest of the low 128
    /// bits is zero.
    pub(super) fn scalar_to_vector(&mut self, ty: Type, scalar: SdValue) -> SdValue {
        if !self.type_of(scalar).is_int() {
            return self.reinterpret_register(scalar, ty);
        }
        let size = if ty.scalar_bits() == 64 { Size::Q } else { Size::D };
        let word = self.any_ext_or_trunc(scalar, Type::int(8 * size.bytes()));
        let moved =
            self.build_sized_machine_node(Form::MOVD_to_xmm, size, ty.vector(128 / ty.scalar_bits()), &[word], 0);
        self.reinterpret_register(moved, ty)
    }

    /// Returns the `pinsr*` form for the 128-bit type `ty`, if the features have it.
    fn get_insert_form(&self, ty: Type) -> Option<Form> {
        let form = select_form_by_width(ty.scalar_bits(), [Form::PINSRB, Form::PINSRW, Form::PINSRD, Form::PINSRQ]);
        (ty.scalar().is_int() && self.has_form(form, ty)).then_some(form)
    }

    pub(super) fn lower_build_vector(&mut self, ty: Type, lanes: &[SdValue]) -> SdValue {
        let (count, is_undefined) = (lanes.len(), |builder: &Self, lane| builder.dag.op(lane) == Op::Undef);
        let defined: Values = lanes.iter().copied().filter(|&lane| !is_undefined(self, lane)).collect();
        let Some(&first) = defined.first() else { return self.undef(ty) };
        if is_half(ty) {
            let lanes: Values = lanes.iter().map(|&lane| self.bitcast(lane, Type::I16)).collect();
            let built = self.build_node(Op::BuildVector, ty.to_int(), &lanes);
            return self.bitcast(built, ty);
        } else if defined.iter().all(|&lane| lane == first) {
            let (vector, is_single) = (self.scalar_to_vector(ty, first), defined.len() == 1);
            let shuffle_mask: Vec<_> = lanes.iter().map(|&lane| -i32::from(is_single && lane != first)).collect();
            return self.shuffle(vector, vector, &shuffle_mask);
        } else if ty.bits() > 128 {
            let (low, high) = lanes.split_at(count / 2);
            let halves = [low, high].map(|lanes| self.build_node(Op::BuildVector, ty.vector(count as u32 / 2), lanes));
            return self.concat(halves);
        }

        let variable: Vec<_> =
            (0..count).filter(|&position| !matches!(self.dag.op(lanes[position]), Op::Constant | Op::Undef)).collect();
        if self.get_insert_form(ty).is_some()
            || variable.len() <= 1
            || (ty.scalar() == Type::F32 && self.has_feature(Feature::Sse41))
        {
            let size = ty.scalar().bytes() as usize;
            let known =
                lanes.iter().flat_map(|&lane| self.constant(lane).unwrap_or(0).to_le_bytes().into_iter().take(size));
            let known: Vec<_> = known.collect();
            let zeroes_upper_lanes = ty.scalar().is_int() && size >= 4 && known.iter().all(|&byte| byte == 0);
            let (start, rest) = match &variable[..] {
                [0, rest @ ..] if variable.len() == defined.len() || zeroes_upper_lanes => {
                    (self.scalar_to_vector(ty, lanes[0]), rest)
                }
                all => (self.bytes(ty, &known), all),
            };
            return rest
                .iter()
                .fold(start, |vector, &position| self.lower_insert_element(vector, lanes[position], position as u64));
        } else if ty.scalar() == Type::I8 {
            let pair = |pair: &[SdValue]| {
                if pair.iter().all(|&lane| is_undefined(self, lane)) {
                    return self.undef(Type::I16);
                }
                let [low, high] = [pair[0], pair[1]].map(|lane| {
                    if is_undefined(self, lane) { self.int(Type::I8, 0) } else { self.any_ext_or_trunc(lane, Type::I8) }
                });
                let (low, high) = (self.zext(low, Type::I32), self.any_ext_or_trunc(high, Type::I32));
                let high = self.binary_imm(Op::Shl, high, 8);
                let word = self.or(low, high);
                self.any_ext_or_trunc(word, Type::I16)
            };
            let words: Values = lanes.chunks(2).map(pair).collect();
            let built = self.build_node(Op::BuildVector, with_lanes_of(ty, 16), &words);
            return self.bitcast(built, ty);
        }
        // Adjacent runs are concatenated with shuffles, until one vector remains.
        let mut runs: Values = lanes
            .iter()
            .map(|&lane| if is_undefined(self, lane) { self.undef(ty) } else { self.scalar_to_vector(ty, lane) })
            .collect();
        while runs.len() > 1 {
            let (len, count) = ((count / runs.len()) as i32, count as i32);
            let shuffle_mask: Vec<_> =
                (0..len).chain(count..count + len).chain(std::iter::repeat(-1)).take(count as usize).collect();
            runs = runs.chunks(2).map(|pair| self.shuffle(pair[0], pair[1], &shuffle_mask)).collect();
        }
        runs[0]
    }

    pub(super) fn lower_insert_element(&mut self, vector: SdValue, scalar: SdValue, index: u64) -> SdValue {
        let ty = self.type_of(vector);
        let (lanes, half) = (ty.lanes() as i32, ty.lanes() / 2);
        if index >= ty.lanes().into() || self.dag.op(scalar) == Op::Undef {
            return vector;
        } else if self.dag.op(vector) == Op::Undef {
            let mut built = Values::from_elem(self.undef(ty.scalar()), lanes as usize);
            built[index as usize] = scalar;
            return self.build_node(Op::BuildVector, ty, &built);
        } else if is_half(ty) {
            let (vector, scalar) = (self.bitcast(vector, ty.to_int()), self.bitcast(scalar, Type::I16));
            let inserted = self.lower_insert_element(vector, scalar, index);
            return self.bitcast(inserted, ty);
        } else if ty.bits() > 128 {
            let (mut halves, side) = (self.split_vector(vector), usize::from(index >= half.into()));
            halves[side] = self.insert_lane(halves[side], index as u32 % half, scalar);
            return self.concat(halves);
        } else if let Some(form) = self.get_insert_form(ty) {
            return self.build_machine_node_with_imm(form, ty, &[vector, scalar], index as i32);
        }
        let (source, index) = (self.scalar_to_vector(ty, scalar), index as i32);
        self.shuffle(
            vector,
            source,
            &(0..lanes).map(|lane| if lane == index { lanes } else { lane }).collect::<Vec<_>>(),
        )
    }

    pub(super) fn lower_extract_element(&mut self, vector: SdValue, index: u32) -> SdValue {
        let ty = self.type_of(vector);
        let (lane, half, bits) = (ty.scalar(), ty.lanes() / 2, ty.scalar_bits());
        if ty.bits() > 128 {
            let side = self.subvector(vector, index / half * half, half);
            return self.extract_lane(side, index % half);
        } else if is_half(ty) {
            let words = self.bitcast(vector, ty.to_int());
            let word = self.extract_lane(words, index);
            return self.bitcast(word, lane);
        }
        let (form, word) = (
            select_form_by_width(bits, [Form::PEXTRB, Form::PEXTRW, Form::PEXTRD, Form::PEXTRQ]),
            Type::int(bits.max(32)),
        );
        let value = match index {
            0 if lane.is_float() => return self.reinterpret_register(vector, lane),
            0 => self.build_sized_machine_node(Form::MOVD_from_xmm, Size::for_bits(word.bits()), word, &[vector], 0),
            _ if lane.is_int() && self.has_form(form, ty) => {
                self.build_machine_node_with_imm(form, word, &[vector], index as i32)
            }
            _ if bits == 8 => {
                let pair = self.build_machine_node_with_imm(Form::PEXTRW, word, &[vector], index as i32 / 2);
                self.binary_imm(Op::LShr, pair, 8 * (index % 2))
            }
            _ => {
                let shuffle_mask: Vec<_> =
                    (0..ty.lanes()).map(|lane| if lane == 0 { index as i32 } else { -1 }).collect();
                let moved = self.shuffle(vector, vector, &shuffle_mask);
                return self.extract_lane(moved, 0);
            }
        };
        self.any_ext_or_trunc(value, lane)
    }

    /// Returns the float form or the integer form of `forms`, for the execution domain of the 256-bit type `ty`.
    pub(super) fn select_form_by_domain(&self, ty: Type, forms: [Form; 2]) -> Form {
        forms[usize::from(ty.scalar().is_int() && self.has_feature(Feature::Avx2))]
    }

    pub(super) fn lower_concat(&mut self, ty: Type, [low, high]: [SdValue; 2]) -> SdValue {
        if let (Some(low), Some(high)) = (self.constant_bytes(low), self.constant_bytes(high)) {
            return self.bytes(ty, &[low, high].concat());
        } else if self.dag.op(high) == Op::Undef {
            return self.reinterpret_register(low, ty);
        }
        let first = if self.dag.op(low) == Op::Undef { high } else { low };
        let wide = self.reinterpret_register(first, ty);
        self.build_machine_node_with_imm(
            self.select_form_by_domain(ty, [Form::VINSERTF128, Form::VINSERTI128]),
            ty,
            &[wide, high],
            1,
        )
    }

    /// Lowers `Subvector`: extracts a half of a 256-bit vector, or widens a 128-bit one.
    pub(super) fn lower_subvector(&mut self, ty: Type, vector: SdValue, start: u32) -> Option<SdValue> {
        let from = self.type_of(vector);
        if from.bits() == ty.bits() || (start != 0 && start != ty.lanes()) {
            return None;
        }
        let mut vector = self.peek_through_bitcasts(vector);
        if let Some((Form::VINSERTF128 | Form::VINSERTI128, 1, node)) = self.match_machine_node(vector) {
            vector = self.operand(node, usize::from(start != 0));
        } else if start != 0 {
            return Some(self.build_machine_node_with_imm(
                self.select_form_by_domain(from, [Form::VEXTRACTF128, Form::VEXTRACTI128]),
                ty,
                &[vector],
                1,
            ));
        }
        if self.dag.is(vector, Op::Bitcast) && self.type_of(self.operand(vector, 0)).bits() == ty.bits() {
            vector = self.operand(vector, 0);
        }
        Some(self.reinterpret_register(vector, ty))
    }
}
