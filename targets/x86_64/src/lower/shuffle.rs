//! Lowering of shuffles: to one instruction if possible, and otherwise to simpler shuffles and a blend.
//!
//! A mask is stored per byte, regardless of the lane type, and each matcher widens it to the element size of its
//! instruction. Most 256-bit instructions apply the same pattern to both 128-bit halves, so the 128-bit matchers handle
//! them too.

use super::vector_builder::{VectorBuilder, select_form_by_width, with_lanes_of};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_x86_asm::{Feature, Form};
use smallvec::SmallVec;

/// Tests whether a mask equals a pattern, which maps each position to its source index.
type Matcher<'a> = dyn Fn(&dyn Fn(i32) -> i32) -> bool + 'a;
/// For each element of the result, an index into the concatenation of the two sources, or [`ANY`] or [`ZERO`].
type Mask = SmallVec<[i32; 32]>;
const ANY: i32 = -1;
const ZERO: i32 = -2;
/// The recursion limit for proving that a source consists of comparison masks.
const MAX_MASK_ANALYSIS_DEPTH: u32 = 4;

/// Returns the equivalent of `mask` for elements that are `factor` times as wide, if the elements move in aligned
/// groups.
fn widen_mask(mask: &[i32], factor: usize) -> Option<Mask> {
    let group = |group: &[i32]| {
        (0..).zip(group).try_fold(ANY, |wide, (position, &index)| {
            let element = if index < 0 { index } else { index / factor as i32 };
            let fits =
                (index < 0 || index % factor as i32 == position) && (wide == ANY || element == ANY || wide == element);
            fits.then_some(if element == ANY { wide } else { element })
        })
    };
    mask.chunks(factor).map(group).collect()
}

fn narrow_mask(mask: &[i32], factor: i32) -> Mask {
    mask.iter()
        .flat_map(|&index| (0..factor).map(move |position| if index < 0 { index } else { index * factor + position }))
        .collect()
}

fn map_mask(mask: &[i32], change: impl Fn(i32, i32) -> i32) -> Mask {
    (0..).zip(mask).map(|(position, &index)| if index < 0 { index } else { change(position, index) }).collect()
}

/// Whether each element of `mask` is [`ANY`] or equals `expected` of its position.
fn matches_pattern(mask: &[i32], expected: impl Fn(i32) -> i32) -> bool {
    (0..).zip(mask).all(|(position, &index)| index == ANY || index == expected(position))
}

/// Returns the 16-byte mask that every 128-bit half of `mask` repeats, if no byte crosses halves.
fn get_repeated_mask(mask: &[i32]) -> Option<Mask> {
    let (len, mut merged) = (mask.len() as i32, Mask::from_elem(ANY, 16));
    for (position, &index) in (0..).zip(mask).filter(|&(_, &index)| index != ANY) {
        let element = if index == ZERO { ZERO } else { index % 16 + index / len * 16 };
        let earlier = std::mem::replace(&mut merged[position as usize % 16], element);
        if (index != ZERO && index % len / 16 != position / 16) || (earlier != ANY && earlier != element) {
            return None;
        }
    }
    Some(merged)
}

/// Encodes a 4-element `mask` as a `pshufd` immediate. An [`ANY`] element becomes the splat index if there is one, and
/// otherwise its own position.
fn encode_shuffle_imm(mask: &[i32]) -> i32 {
    let splat_index = mask.iter().copied().find(|&index| index >= 0).filter(|&first| matches_pattern(mask, |_| first));
    (0..)
        .zip(mask)
        .map(|(position, &index)| {
            (if index < 0 { splat_index.unwrap_or(position) } else { index } & 3) << (2 * position)
        })
        .sum()
}

/// Returns one bit per element of `mask`, which is set if its index satisfies `test`.
fn encode_mask_bits(mask: &[i32], test: impl Fn(i32) -> bool) -> i32 {
    (0..).zip(mask).map(|(position, &index)| i32::from(index >= 0 && test(index)) << position).sum()
}

/// Returns the position of `value` in `slots`, and stores it in a free slot if it is absent. Returns `None` if all
/// slots are taken.
fn find_or_insert_slot(slots: &mut [i32], value: i32) -> Option<i32> {
    let position = slots.iter().position(|&slot| slot == value || slot == ANY)?;
    slots[position] = value;
    Some(position as i32)
}

impl VectorBuilder<'_, '_> {
    pub(super) fn shuffle_lanes(&mut self, ty: Type, sources: [SdValue; 2], mask: &[i32]) -> SdValue {
        let lanes: Mask = mask.iter().map(|&index| index.max(ANY)).collect();
        self.shuffle_bytes(ty, sources, &narrow_mask(&lanes, ty.scalar().bytes() as i32))
    }

    fn permute(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> SdValue {
        self.shuffle_bytes(ty, [source; 2], mask)
    }

    fn shuffle_bytes(&mut self, ty: Type, mut sources: [SdValue; 2], mask: &[i32]) -> SdValue {
        let len = mask.len() as i32;
        let mut mask = map_mask(mask, |_, index| match sources[(index / len) as usize] {
            source if self.constant(source) == Some(0) => ZERO,
            source if self.dag.op(source) == Op::Undef => ANY,
            _ if sources[0] == sources[1] => index % len,
            _ => index,
        });
        if mask.iter().all(|&index| index < 0) {
            return if mask.contains(&ZERO) { self.int(ty, 0) } else { self.undef(ty) };
        } else if mask.iter().all(|&index| index < 0 || index >= len) {
            (sources, mask) = ([sources[1]; 2], map_mask(&mask, |_, index| index - len));
        } else if mask.iter().all(|&index| index < len) {
            sources[1] = sources[0];
        }
        if matches_pattern(&mask, |position| position) {
            return self.bitcast(sources[0], ty);
        } else if let (Some(first), Some(second)) = (self.constant_bytes(sources[0]), self.constant_bytes(sources[1])) {
            let all = [first, second].concat();
            return self.bytes(
                ty,
                &mask.iter().map(|&index| all.get(index as usize).copied().unwrap_or(0)).collect::<Vec<_>>(),
            );
        }
        let is_wide = len > 16;
        (self.match_broadcast(ty, sources[0], &mask))
            .or_else(|| is_wide.then(|| self.match_half_permute(ty, sources, &mask))?)
            .or_else(|| self.match_blend(ty, sources, &mask, false))
            .or_else(|| self.match_repeated_mask(ty, sources, &get_repeated_mask(&mask)?))
            .or_else(|| is_wide.then(|| self.match_256_bit_permute(ty, sources, &mask))?)
            .or_else(|| (sources[0] == sources[1]).then(|| self.match_pshufb(ty, sources[0], &mask))?)
            .unwrap_or_else(|| self.decompose_shuffle(ty, sources, &mask))
    }

    fn prefers_floats(&self, ty: Type) -> bool {
        (ty.scalar().is_float() && ty.scalar_bits() >= 32) || !self.has_form(Form::PSHUFD, ty)
    }

    fn match_broadcast(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> Option<SdValue> {
        let size = [8, 4, 2, 1]
            .into_iter()
            .find(|&size| matches_pattern(mask, |position| position % size))
            .filter(|_| self.has_feature(Feature::Avx2))?;
        let form = match size {
            4 if self.prefers_floats(ty) => Form::VBROADCASTSS,
            8 if self.prefers_floats(ty) && ty.bits() == 128 => Form::MOVDDUP,
            8 if self.prefers_floats(ty) => Form::VBROADCASTSD,
            _ => select_form_by_width(
                8 * size as u32,
                [Form::VPBROADCASTB, Form::VPBROADCASTW, Form::VPBROADCASTD, Form::VPBROADCASTQ],
            ),
        };
        // Looking through the bitcast lets selection fold a scalar load into the broadcast.
        let is_bitcast = self.dag.is(source, Op::Bitcast) && !self.type_of(self.operand(source, 0)).is_int();
        let source = if is_bitcast { self.operand(source, 0) } else { source };
        Some(self.build_machine_node(form, ty, &[source]))
    }

    /// Lowers a shuffle whose elements all keep their positions. A variable blend is used only if
    /// `allows_variable_blend`.
    fn match_blend(
        &mut self,
        ty: Type,
        [a, b]: [SdValue; 2],
        mask: &[i32],
        allows_variable_blend: bool,
    ) -> Option<SdValue> {
        let len = mask.len() as i32;
        if !(0..).zip(mask).all(|(position, &index)| index < 0 || index % len == position) {
            return None;
        }
        let build_byte_mask = |test: &dyn Fn(i32) -> bool| {
            mask.iter().map(|&index| if test(index) { 0xff } else { 0 }).collect::<Vec<u8>>()
        };
        if mask.contains(&ZERO) {
            let kept = (a == b).then(|| self.bytes(ty.to_int(), &build_byte_mask(&|index| index >= 0)))?;
            return Some(self.build_bitwise(Op::And, ty, [a, kept]));
        }
        let form =
            if self.prefers_floats(ty) || !self.has_form(Form::VPBLENDD, ty) { Form::BLENDPS } else { Form::VPBLENDD };
        if let Some(dwords) = widen_mask(mask, 4).filter(|_| self.has_form(form, ty)) {
            return Some(self.build_machine_node_with_imm(
                form,
                ty,
                &[a, b],
                encode_mask_bits(&dwords, |index| index >= len / 4),
            ));
        } else if let Some(words) =
            get_repeated_mask(mask).and_then(|mask| widen_mask(&mask, 2)).filter(|_| self.has_form(Form::PBLENDW, ty))
        {
            return Some(self.build_machine_node_with_imm(
                Form::PBLENDW,
                ty,
                &[a, b],
                encode_mask_bits(&words, |index| index >= 8),
            ));
        }
        for (form, size) in [(Form::MOVSS_merge, 4), (Form::MOVSD_merge, 8)].into_iter().filter(|_| len == 16) {
            for (operands, low) in [([a, b], 16), ([b, a], 0)] {
                if matches_pattern(mask, |position| position + if position < size { low } else { 16 - low }) {
                    return Some(self.build_machine_node(form, ty, &operands));
                }
            }
        }
        allows_variable_blend.then(|| {
            let blend_mask = self.bytes(ty.to_int(), &build_byte_mask(&|index| index >= len));
            self.build_blend(ty, 8, blend_mask, b, a)
        })
    }

    /// Matches a 16-byte `mask` that every half repeats to one instruction or a short sequence.
    fn match_repeated_mask(&mut self, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
        let (has_zeros, dwords) = (mask.contains(&ZERO), widen_mask(mask, 4));
        if a == b && !has_zeros {
            if let Some(dwords) = &dwords {
                return Some(match (self.prefers_floats(ty), self.has_feature(Feature::Avx)) {
                    (false, _) => self.build_machine_node_with_imm(Form::PSHUFD, ty, &[a], encode_shuffle_imm(dwords)),
                    (true, true) => {
                        self.build_machine_node_with_imm(Form::VPERMILPS_i, ty, &[a], encode_shuffle_imm(dwords))
                    }
                    (true, false) => {
                        self.build_machine_node_with_imm(Form::SHUFPS, ty, &[a, a], encode_shuffle_imm(dwords))
                    }
                });
            }
            if let Some(words) = widen_mask(mask, 2).filter(|_| self.has_form(Form::PSHUFLW, ty)) {
                let (low, high) = words.split_at(4);
                if low.iter().all(|&index| index < 4) && matches_pattern(high, |position| position + 4) {
                    return Some(self.build_machine_node_with_imm(Form::PSHUFLW, ty, &[a], encode_shuffle_imm(low)));
                } else if high.iter().all(|&index| !(0..4).contains(&index))
                    && matches_pattern(low, |position| position)
                {
                    return Some(self.build_machine_node_with_imm(Form::PSHUFHW, ty, &[a], encode_shuffle_imm(high)));
                }
            }
        }
        if a == b
            && let Some(shifted) = self.match_shift(ty, a, mask)
        {
            return Some(shifted);
        }
        // Below, a zero vector is the second source.
        let (b, mask): (_, Mask) = match has_zeros {
            true if a != b => return None,
            true => (self.int(ty, 0), mask.into()),
            false => (b, mask.into()),
        };
        let swapped: Mask = mask.iter().map(|&index| if index >= 0 && a != b { index ^ 16 } else { index }).collect();
        let second = |index: i32, is_swapped: bool| match () {
            () if has_zeros && (index >= 16) != is_swapped => ZERO,
            () if a == b => index % 16,
            () => index,
        };
        [([a, b], &mask, false), ([b, a], &swapped, true)].into_iter().find_map(|(sources, mask, is_swapped)| {
            let matches = |expected: &dyn Fn(i32) -> i32| {
                matches_pattern(mask, |position| second(expected(position), is_swapped))
            };
            self.match_fixed_pattern(ty, sources, &matches)
                .or_else(|| self.match_shufps_or_insertps(ty, sources, &widen_mask(mask, 4).filter(|_| !has_zeros)?))
        })
    }

    /// Matches `mask` to a shift of each lane, or of each half, by whole bytes.
    fn match_shift(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> Option<SdValue> {
        use Form::*;
        let (position, first) = (0..).zip(mask).find(|&(_, &index)| index >= 0)?;
        let distance: i32 = position - first;
        let forms = [(2, PSLLW_i, PSRLW_i), (4, PSLLD_i, PSRLD_i), (8, PSLLQ_i, PSRLQ_i), (16, PSLLDQ, PSRLDQ)];
        let (size, left, right) = forms.into_iter().find(|&(size, ..)| {
            matches_pattern(mask, |position| {
                if (0..size).contains(&(position % size - distance)) { position - distance } else { ZERO }
            })
        })?;
        let (form, count) = (if distance > 0 { left } else { right }, distance.abs() * if size == 16 { 1 } else { 8 });
        self.has_form(form, ty).then(|| self.build_machine_node_with_imm(form, ty, &[source], count))
    }

    /// Matches the two-source instructions with a fixed pattern: unpacks, `palignr` and packs.
    fn match_fixed_pattern(&mut self, ty: Type, [a, b]: [SdValue; 2], matches: &Matcher) -> Option<SdValue> {
        use Form::*;
        let wide = match self.prefers_floats(ty) {
            true => [(8, [UNPCKLPD, UNPCKHPD]), (4, [UNPCKLPS, UNPCKHPS])],
            false => [(8, [PUNPCKLQDQ, PUNPCKHQDQ]), (4, [PUNPCKLDQ, PUNPCKHDQ])],
        };
        for (size, forms) in wide.into_iter().chain([(2, [PUNPCKLWD, PUNPCKHWD]), (1, [PUNPCKLBW, PUNPCKHBW])]) {
            for (start, form) in [0, 8].into_iter().zip(forms) {
                if self.has_form(form, ty)
                    && matches(&|position| {
                        start + position / (2 * size) * size + position % size + position / size % 2 * 16
                    })
                {
                    return Some(self.build_machine_node(form, ty, &[a, b]));
                }
            }
        }
        if let Some(count) = (1..16).find(|count| {
            self.has_form(PALIGNR, ty) && !self.prefers_floats(ty) && matches(&|position| position + count)
        }) {
            return Some(self.build_machine_node_with_imm(PALIGNR, ty, &[b, a], count));
        }
        // The even or the odd bytes or words, with a pack whose inputs are masked so that it does not saturate.
        let (size, odd) = [(1, 0), (2, 0), (1, 1), (2, 1)].into_iter().find(|&(size, odd)| {
            matches(&|position| (position / size * 2 + odd) * size + position % size) && self.has_form(PACKSSWB, ty)
        })?;
        let (bits, lanes) = (8 * size as u32, with_lanes_of(ty, 16 * size as u32));
        let is_signed =
            [a, b].iter().all(|&source| self.compute_mask_width(source, MAX_MASK_ANALYSIS_DEPTH) >= 2 * bits);
        let unsigned = if size == 1 { PACKUSWB } else { PACKUSDW };
        let is_unsigned = !is_signed && self.has_form(unsigned, ty);
        if !is_signed && a == b && self.has_form(PSHUFB, ty) {
            return None;
        }
        let sources = [a, b].map(|source| {
            let source = self.bitcast(source, lanes);
            match (is_unsigned, odd) {
                _ if is_signed => source,
                (true, 0) => self.binary_imm(Op::And, source, (1u32 << bits) - 1),
                (true, _) => self.binary_imm(Op::LShr, source, bits),
                (false, _) => {
                    let shifted = self.binary_imm(Op::Shl, source, if odd == 0 { bits } else { 0 });
                    self.binary_imm(Op::AShr, shifted, bits)
                }
            }
        });
        Some(self.build_machine_node(
            if is_unsigned {
                unsigned
            } else if size == 1 {
                PACKSSWB
            } else {
                PACKSSDW
            },
            ty,
            &sources,
        ))
    }

    fn match_shufps_or_insertps(&mut self, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
        if mask[..2].iter().all(|&index| index < 4) && mask[2..].iter().all(|&index| !(0..4).contains(&index)) {
            return Some(self.build_machine_node_with_imm(Form::SHUFPS, ty, &[a, b], encode_shuffle_imm(mask)));
        }
        // With a folded load, `insertps` would ignore the source lane index, so only lane 0 is matched.
        let to = mask.iter().position(|&index| index == 4).filter(|_| self.has_form(Form::INSERTPS, ty))? as i32;
        matches_pattern(mask, |position| if position == to { 4 } else { position })
            .then(|| self.build_machine_node_with_imm(Form::INSERTPS, ty, &[a, b], to << 4))
    }

    /// Lowers a single-source shuffle with `pshufb`, if no byte crosses halves.
    fn match_pshufb(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> Option<SdValue> {
        let is_in_lane = (0..).zip(mask).all(|(position, &index)| index < 0 || index / 16 == position / 16);
        (is_in_lane && self.has_form(Form::PSHUFB, ty)).then(|| {
            let table: Vec<_> = mask.iter().map(|&index| if index < 0 { 0x80 } else { index as u8 % 16 }).collect();
            let table = self.bytes(with_lanes_of(ty, 8), &table);
            self.build_machine_node(Form::PSHUFB, ty, &[source, table])
        })
    }

    /// Matches a 256-bit shuffle that moves whole halves, or whose upper half is undefined.
    fn match_half_permute(&mut self, ty: Type, sources: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
        if matches_pattern(&mask[16..], |_| ANY) {
            return Some(self.split_shuffle(ty, sources, mask));
        }
        let halves = widen_mask(mask, 16).filter(|halves| !matches!(halves[..], [0, 3] | [2, 1]))?;
        if let [low @ (0 | 2), high @ (0 | 2)] = halves[..] {
            let inserted = self.reinterpret_register(sources[high as usize / 2], ty.vector(ty.lanes() / 2));
            let form = self.select_form_by_domain(ty, [Form::VINSERTF128, Form::VINSERTI128]);
            return Some(self.build_machine_node_with_imm(form, ty, &[sources[low as usize / 2], inserted], 1));
        }
        let [low, high] = [halves[0], halves[1]].map(|index| if index < 0 { 8 } else { index });
        Some(self.build_machine_node_with_imm(
            self.select_form_by_domain(ty, [Form::VPERM2F128, Form::VPERM2I128]),
            ty,
            &sources,
            low | high << 4,
        ))
    }

    /// Matches the 256-bit instructions that apply different patterns to the two halves.
    fn match_256_bit_permute(&mut self, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
        let dwords = widen_mask(mask, 4).filter(|dwords| !dwords.contains(&ZERO))?;
        if let Some(qwords) = widen_mask(mask, 8) {
            for (first, second) in [(0, if a == b { 0 } else { 4 }), (4, 0)] {
                if matches_pattern(&map_mask(&qwords, |_, index| index & !1), |position| {
                    (position & 2) + if position % 2 == 0 { first } else { second }
                }) {
                    let operands = if first == 0 { [a, b] } else { [b, a] };
                    return Some(self.build_machine_node_with_imm(
                        Form::SHUFPD,
                        ty,
                        &operands,
                        encode_mask_bits(&qwords, |index| index % 2 == 1),
                    ));
                }
            }
            if a == b && self.has_feature(Feature::Avx2) {
                return Some(self.build_machine_node_with_imm(
                    self.select_form_by_domain(ty, [Form::VPERMPD, Form::VPERMQ]),
                    ty,
                    &[a],
                    encode_shuffle_imm(&qwords),
                ));
            }
        }
        let is_in_lane = (0..).zip(&dwords).all(|(position, &index)| index < 0 || index / 4 == position / 4);
        (a == b && (is_in_lane || self.has_feature(Feature::Avx2))).then(|| {
            let table: Vec<_> = dwords.iter().flat_map(|&index| index.max(0).to_le_bytes()).collect();
            let table = self.bytes(with_lanes_of(ty, 32), &table);
            match is_in_lane {
                true => self.build_machine_node(Form::VPERMILPS, ty, &[a, table]),
                false => self.build_machine_node(
                    self.select_form_by_domain(ty, [Form::VPERMPS, Form::VPERMD]),
                    ty,
                    &[table, a],
                ),
            }
        })
    }

    /// Splits a 256-bit shuffle into a 128-bit shuffle for each half of the result.
    fn split_shuffle(&mut self, ty: Type, sources: [SdValue; 2], mask: &[i32]) -> SdValue {
        let half = ty.vector(ty.lanes() / 2);
        let sources = sources.map(|source| self.bitcast(source, ty));
        let quarters = [self.split_vector(sources[0]), self.split_vector(sources[1])];
        let halves = [&mask[..16], &mask[16..]].map(|mask| {
            let mut used = [ANY; 2];
            let direct = mask.iter().map(|&index| {
                if index < 0 {
                    Some(index)
                } else {
                    Some(find_or_insert_slot(&mut used, index / 16)? * 16 + index % 16)
                }
            });
            if let Some(direct) = direct.collect::<Option<Mask>>() {
                return self.shuffle_bytes(
                    half,
                    used.map(|used| quarters.as_flattened()[used.max(0) as usize]),
                    &direct,
                );
            }
            let parts = [0, 1].map(|side| {
                let element = map_mask(mask, |_, index| if index / 32 == side { index % 32 } else { ANY });
                self.shuffle_bytes(half, quarters[side as usize], &element)
            });
            self.shuffle_bytes(half, parts, &map_mask(mask, |position, index| position + index / 32 * 16))
        });
        self.concat(halves)
    }

    /// Decomposes a 256-bit shuffle into one that repeats in both halves, and a permutation of 64-bit elements.
    fn decompose_cross_lane(&mut self, ty: Type, sources: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
        let (mut in_lane_mask, mut qwords) = (Mask::from_elem(ANY, 32), [ANY; 4]);
        // The masks of the two 64-bit elements of a half, with indices relative to the half.
        let mut patterns: SmallVec<[Mask; 2]> = SmallVec::new();
        for (qword, bytes) in qwords.iter_mut().zip(mask.chunks(8)) {
            let Some(half) = bytes.iter().find(|&&index| index >= 0).map(|index| index % 32 / 16) else {
                matches_pattern(bytes, |_| ANY).then_some(())?;
                continue;
            };
            bytes.iter().all(|&index| index < 0 || index % 32 / 16 == half).then_some(())?;
            let pattern = map_mask(bytes, |_, index| index - 16 * half);
            let slot = patterns.iter().position(|known| *known == pattern).unwrap_or_else(|| {
                patterns.push(pattern);
                patterns.len() - 1
            });
            *qword = 2 * half + Some(slot as i32).filter(|&slot| slot < 2)?;
            in_lane_mask[8 * *qword as usize..][..8].copy_from_slice(bytes);
        }
        self.has_feature(Feature::Avx2).then(|| {
            let moved = self.shuffle_bytes(ty, sources, &in_lane_mask);
            self.permute(ty, moved, &narrow_mask(&qwords, 8))
        })
    }

    /// Decomposes a shuffle that matches no single instruction.
    fn decompose_shuffle(&mut self, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> SdValue {
        let (len, dwords) = (mask.len() as i32, widen_mask(mask, 4));
        let is_in_lane = (0..).zip(mask).all(|(position, &index)| index < 0 || index % len / 16 == position / 16);
        if let Some(shuffled) = (len > 16 && !is_in_lane).then(|| self.decompose_cross_lane(ty, [a, b], mask)).flatten()
        {
            return shuffled;
        }
        if len > 16
            && !(is_in_lane && dwords.is_some() || self.has_feature(Feature::Avx2) && (is_in_lane || dwords.is_some()))
        {
            return self.split_shuffle(ty, [a, b], mask);
        }
        let only =
            |side: i32, rest: i32| map_mask(mask, |_, index| if index / len == side { index % len } else { rest });
        if a != b && dwords.is_none() && self.has_form(Form::PSHUFB, ty) {
            let parts = [(a, 0), (b, 1)].map(|(source, side)| self.permute(ty, source, &only(side, ZERO)));
            return self.build_bitwise(Op::Or, ty, parts);
        } else if mask.contains(&ZERO) {
            let without_zeros: Mask = mask.iter().map(|&index| index.max(ANY)).collect();
            let moved = self.shuffle_bytes(ty, [a, b], &without_zeros);
            return self.permute(ty, moved, &map_mask(mask, |position, _| position));
        } else if a == b {
            return match widen_mask(mask, 2) {
                Some(words) => self.permute_words(ty, a, &words),
                None => self.permute_bytes(ty, a, mask),
            };
        } else if let Some(dwords) = dwords.filter(|_| !self.has_feature(Feature::Sse41)) {
            // Each half of the result is gathered in one register, and a final `shufps` combines the two.
            let [(low, [p, q]), (high, [r, s])] = [&dwords[..2], &dwords[2..]].map(|pair| {
                let [first, second] =
                    [pair[0], pair[1]].map(|index| if index < 0 { pair[0].max(pair[1]).max(0) } else { index });
                let sources = [first, second].map(|index| if index < 4 { a } else { b });
                match sources[0] == sources[1] {
                    true => (sources[0], [first, second]),
                    false => (
                        self.build_machine_node_with_imm(
                            Form::SHUFPS,
                            ty,
                            &sources,
                            encode_shuffle_imm(&[first, first, second, second]),
                        ),
                        [0, 2],
                    ),
                }
            });
            return self.build_machine_node_with_imm(Form::SHUFPS, ty, &[low, high], encode_shuffle_imm(&[p, q, r, s]));
        }
        let parts = [(a, 0), (b, 1)].map(|(source, side)| self.permute(ty, source, &only(side, ANY)));
        self.match_blend(ty, parts, &map_mask(mask, |position, index| position + index / len * len), true)
            .expect("every element is already in its position")
    }

    /// Lowers any permutation of eight words with only SSE2.
    fn permute_words(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> SdValue {
        let permute_within_halves = |builder: &mut Self, source, words: &[i32]| {
            let low = builder.permute(ty, source, &narrow_mask(&[&words[..4], &[4, 5, 6, 7]].concat(), 2));
            builder.permute(ty, low, &narrow_mask(&[&[0, 1, 2, 3], &words[4..]].concat(), 2))
        };
        // Form each pair of result words within the 64-bit half that contains them, and then permute the doublewords.
        let (mut pairs, mut words) = ([ANY; 4], [ANY; 8]);
        let assign_slot = |pair: &[i32]| {
            let [first, second] = [pair[0], pair[1]].map(|index| if index < 0 { pair[0].max(pair[1]) } else { index });
            if first < 0 {
                return Some(ANY);
            }
            let start = Some(first / 4 * 2).filter(|_| first / 4 == second / 4)?;
            let position = start + find_or_insert_slot(&mut pairs[start as usize..][..2], first * 8 + second)?;
            words[2 * position as usize..][..2].copy_from_slice(&[first, second]);
            Some(position)
        };
        if let Some(dwords) = mask.chunks(2).map(assign_slot).collect::<Option<Mask>>() {
            let paired = permute_within_halves(self, source, &words);
            return self.permute(ty, paired, &narrow_mask(&dwords, 4));
        }
        // Otherwise, first move the doublewords that each 64-bit half needs into it.
        let mut dwords = [ANY; 4];
        let assign_slot = |(position, &index): (usize, &i32)| match index {
            ANY => Some(ANY),
            _ => Some(
                position as i32 / 4 * 4
                    + 2 * find_or_insert_slot(&mut dwords[position / 4 * 2..][..2], index / 2)?
                    + index % 2,
            ),
        };
        if let Some(words) = mask.iter().enumerate().map(assign_slot).collect::<Option<Mask>>() {
            let gathered = self.permute(ty, source, &narrow_mask(&dwords, 4));
            return permute_within_halves(self, gathered, &words);
        }
        let parts = [0, 1].map(|side| {
            self.permute(
                ty,
                source,
                &narrow_mask(&map_mask(mask, |_, index| if index / 4 == side { index } else { ANY }), 2),
            )
        });
        self.match_blend(ty, parts, &narrow_mask(&map_mask(mask, |position, index| position + index / 4 * 8), 2), true)
            .expect("every element is already in its position")
    }

    /// Lowers any permutation of 16 bytes with only SSE2.
    fn permute_bytes(&mut self, ty: Type, source: SdValue, mask: &[i32]) -> SdValue {
        let words = with_lanes_of(ty, 16);
        if widen_mask(&map_mask(mask, |_, index| index ^ 1), 2).is_some() {
            let moved = self.permute(words, source, &map_mask(mask, |_, index| index ^ 1));
            let parts = [Op::Shl, Op::LShr].map(|op| self.binary_imm(op, moved, 8));
            return self.build_bitwise(Op::Or, ty, parts);
        }
        // Unpack each byte to a word: duplicated if the result has such pairs, and otherwise zero-extended for
        // `packuswb`.
        let is_doubled = mask.chunks(2).all(|pair| pair[0] == pair[1] || pair.contains(&ANY));
        let other = if is_doubled { source } else { self.int(ty, 0) };
        let unpacked =
            [Form::PUNPCKLBW, Form::PUNPCKHBW].map(|form| self.build_machine_node(form, ty, &[source, other]));
        if is_doubled {
            let word_mask: Mask = mask.chunks(2).map(|pair| pair[0].max(pair[1])).collect();
            return self.shuffle_bytes(ty, unpacked, &narrow_mask(&word_mask, 2));
        }
        let halves = [&mask[..8], &mask[8..]].map(|word_mask| match matches_pattern(word_mask, |_| ANY) {
            true => other,
            false => self.shuffle_bytes(ty, unpacked, &narrow_mask(word_mask, 2)),
        });
        self.build_machine_node(Form::PACKUSWB, ty, &halves)
    }
}
