//! The legal vector operations of x86-64, and the custom lowering of the others.

use super::vector_builder::{VectorBuilder, select_form_by_precision, select_form_by_width, with_lanes_of};
use crate::inst::MachineNodePayload;
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::{Predicate, Type};
use ecsel_isel::{Builder, Operation, Values};
use ecsel_target::{Action, Legality};
use ecsel_x86_asm::{Feature, Features, Form, Size};

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];
const HALVES: [Type; 2] = [Type::F16, Type::BF16];

/// The integer operations that `vector.rules` selects, each with its lane types and the feature that its 128-bit form
/// needs.
const LEGAL_INTEGER_OPS: [(&[Op], &[Type], Feature); 6] = [
    (&[Op::Add, Op::Sub, Op::And, Op::Or, Op::Xor], &INTEGERS, Feature::Sse2),
    (&[Op::SAddSat, Op::UAddSat, Op::SSubSat, Op::USubSat], &[Type::I8, Type::I16], Feature::Sse2),
    (&[Op::Mul, Op::MulHiU, Op::MulHiS, Op::SMin, Op::SMax], &[Type::I16], Feature::Sse2),
    (&[Op::UMin, Op::UMax], &[Type::I8], Feature::Sse2),
    (&[Op::Abs], &[Type::I8, Type::I16, Type::I32], Feature::Ssse3),
    (&[Op::SMin, Op::SMax, Op::UMin, Op::UMax], &[Type::I8, Type::I16, Type::I32], Feature::Sse41),
];

fn vectors(lanes: &[Type], sizes: &[u32]) -> Vec<Type> {
    sizes.iter().flat_map(|&bits| lanes.iter().map(move |lane| lane.vector(bits / lane.bits()))).collect()
}

fn sizes(features: Features) -> &'static [u32] {
    if features.has(Feature::Avx) { &[128, 256] } else { &[128] }
}

pub(super) fn types(features: Features) -> Vec<Type> {
    vectors(&[&INTEGERS[..], &FLOATS, &HALVES].concat(), sizes(features))
}

pub(super) fn initialize_legality(features: Features, legality: &mut Legality) {
    use Op::*;
    let of = |lanes: &[Type]| vectors(lanes, sizes(features));
    let moves = [BuildVector, ExtractElement, InsertElement, Shuffle, Concat, Subvector, SignBits];
    legality.set(Action::Custom, &moves, &types(features));
    legality.set(Action::Custom, &[FpExt, FpTrunc, FpToSi, SiToFp], &types(features));
    legality.set(Action::Custom, &[ICmp, Mul, Shl, LShr, AShr], &of(&INTEGERS));
    legality.set(Action::Custom, &[MulHiU, MulHiS], &of(&[Type::I32]));
    legality.set(Action::Custom, &[Ctpop], &of(&[Type::I8, Type::I64]));
    legality.set(Action::Custom, &[FCmp], &of(&FLOATS));
    legality.set(Action::Legal, &[FAdd, FSub, FMul, FDiv, Sqrt], &of(&FLOATS));
    for (ops, lanes, _) in LEGAL_INTEGER_OPS.iter().filter(|row| features.has(row.2)) {
        legality.set(Action::Legal, ops, &of(lanes));
        if !features.has(Feature::Avx2) {
            legality.set(Action::Custom, ops, &vectors(lanes, &[256]));
        }
    }
    if features.has(Feature::Sse41) {
        legality.set(Action::Custom, &[ZExt, SExt, AnyExt], &of(&INTEGERS));
        legality.set(Action::Legal, &[Floor, Ceil, FTrunc, Rint, NearbyInt, RoundEven], &of(&FLOATS));
    }
    if features.has(Feature::Fma) {
        legality.set(Action::Legal, &[Fma], &of(&FLOATS));
    }
}

/// Lowers an operation whose result or first operand is a vector.
pub(super) fn lower_custom(builder: &mut Builder, operation: Operation) -> Option<SdValue> {
    use Op::*;
    let (Operation { op, ty, payload, operands, .. }, mut simd) = (operation, VectorBuilder::new(builder));
    let (a, b) = (operands[0], operands.get(1).copied().unwrap_or(SdValue::NONE));
    let needs_split = ty.bits() > 128 && !simd.has_feature(Feature::Avx2);
    match op {
        BuildVector => Some(simd.lower_build_vector(ty, operands)),
        ExtractElement => Some(simd.lower_extract_element(a, simd.constant(b)? as u32)),
        InsertElement => Some(simd.lower_insert_element(a, b, simd.constant(operands[2])?)),
        Shuffle => {
            let mask = simd.dag.masks[payload as usize..][..ty.lanes() as usize].to_vec();
            Some(simd.shuffle_lanes(ty, [a, b], &mask))
        }
        Concat => Some(simd.lower_concat(ty, [a, b])),
        Subvector => simd.lower_subvector(ty, a, payload as u32),
        SignBits => Some(simd.lower_sign_bits(a)),
        Select => Some(simd.lower_select(ty, a, b, operands[2])),
        FCmp => Some(simd.compare_floats(ty, payload.into(), a, b)),
        FpExt | FpTrunc | FpToSi | SiToFp => simd.lower_conversion(op, ty, a),
        ZExt | SExt | AnyExt => simd.lower_extension(op == SExt, ty, a),
        And | Or | Xor => Some(simd.build_machine_node(
            [Form::ANDPS, Form::ORPS, Form::XORPS][op as usize - And as usize],
            ty,
            operands,
        )),
        _ if simd.type_of(a).bits() != ty.bits() || simd.type_of(a).lanes() != ty.lanes() => None,
        _ if needs_split => Some(simd.split_operation(operation)),
        ICmp => Some(simd.compare_integers(ty, payload.into(), a, b)),
        Mul => Some(simd.lower_multiply(ty, a, b)),
        MulHiU | MulHiS => simd.multiply_high(op == MulHiS, ty, a, b),
        Shl | LShr | AShr => Some(simd.lower_shift(op, ty, a, b)),
        Ctpop => simd.lower_ctpop(ty, a),
        _ => None,
    }
}

/// Lowers a masked load or store to `vmaskmov`, if the features have it for the type.
pub(super) fn lower_masked_access(
    builder: &mut Builder,
    memory: MemOperand,
    address: SdValue,
    mask: SdValue,
    value: Option<SdValue>,
) -> Option<SdValue> {
    let (mut simd, ty) = (VectorBuilder::new(builder), memory.ty);
    if !simd.has_feature(Feature::Avx) || !simd.legality.is_legal(ty) || ty.scalar_bits() < 32 || memory.segment != 0 {
        return None;
    }
    let forms = [[Form::VMASKMOVPS_load, Form::VMASKMOVPD_load], [Form::VMASKMOVPS_store, Form::VMASKMOVPD_store]];
    let machine =
        simd.create_payload(select_form_by_precision(ty, forms[usize::from(value.is_some())]), Size::D, ty.bits(), 0);
    let operands: Values = [simd.sext(mask, ty.to_int())].into_iter().chain(value).chain([address]).collect();
    let result = if value.is_some() { Type::VOID } else { ty };
    Some(simd.build_node_with_payload(
        Op::Effect,
        result,
        MachineNodePayload { in_memory: true, ..machine }.into(),
        &operands,
    ))
}

impl VectorBuilder<'_, '_> {
    fn split_operation(&mut self, operation: Operation) -> SdValue {
        let ty = operation.ty.vector(operation.ty.lanes() / 2);
        let halves = [0, 1].map(|half| {
            let operands: Values = operation.operands.iter().map(|&operand| self.split_vector(operand)[half]).collect();
            self.build_operation(Operation { ty, operands: &operands, ..operation })
        });
        self.concat(halves)
    }

    fn lower_sign_bits(&mut self, value: SdValue) -> SdValue {
        let ty = self.type_of(value);
        // `0 > x` has the same sign bits as `x`.
        let negative =
            select_form_by_width(ty.scalar_bits(), [Form::PCMPGTB, Form::PCMPGTW, Form::PCMPGTD, Form::PCMPGTQ]);
        let value = match self.match_machine_node(value) {
            Some((form, _, node)) if form == negative && self.constant(self.operand(node, 0)) == Some(0) => {
                let tested = self.operand(node, 1);
                self.bitcast(tested, ty)
            }
            _ => value,
        };
        match ty.scalar_bits() {
            32 | 64 => self.build_machine_node(
                select_form_by_precision(ty, [Form::MOVMSKPS, Form::MOVMSKPD]),
                Type::I32,
                &[value],
            ),
            16 => {
                let halves = if ty.bits() > 128 { self.split_vector(value) } else { [value, self.int(ty, 0)] };
                let packed = self.build_machine_node(Form::PACKSSWB, Type::I8.vector(16), &halves);
                self.lower_sign_bits(packed)
            }
            _ if self.has_form(Form::PMOVMSKB, ty) => self.build_machine_node(Form::PMOVMSKB, Type::I32, &[value]),
            _ => {
                let [low, high] = self.split_vector(value).map(|half| self.lower_sign_bits(half));
                let high = self.binary_imm(Op::Shl, high, 16);
                self.or(low, high)
            }
        }
    }

    fn lower_select(&mut self, ty: Type, mask: SdValue, yes: SdValue, no: SdValue) -> SdValue {
        if self.dag.is(mask, Op::Xor) && self.signed_constant(self.operand(mask, 1)) == Some(-1) {
            return self.lower_select(ty, self.operand(mask, 0), no, yes);
        }
        if let Some(bytes) = self.constant_bytes(mask) {
            let lanes = (0..).zip(bytes.iter().step_by(ty.scalar().bytes() as usize));
            let shuffle_mask: Vec<_> =
                lanes.map(|(lane, &byte)| if byte != 0 { lane } else { lane + ty.lanes() as i32 }).collect();
            return self.shuffle(yes, no, &shuffle_mask);
        }
        // `minps` is exactly `a < b ? a : b`.
        if let Some((form @ (Form::CMPPS | Form::CMPPD), CMP_LT_OS, node)) = self.match_machine_node(mask)
            && form == select_form_by_precision(ty, [Form::CMPPS, Form::CMPPD])
        {
            let compared = [self.operand(node, 0), self.operand(node, 1)];
            if compared == [yes, no] || compared == [no, yes] {
                let forms = if compared[0] == yes { [Form::MINPS, Form::MINPD] } else { [Form::MAXPS, Form::MAXPD] };
                return self.build_machine_node(select_form_by_precision(ty, forms), ty, &[yes, no]);
            }
        }
        self.build_blend(ty, ty.scalar_bits(), mask, yes, no)
    }

    fn compare_floats(&mut self, ty: Type, predicate: Predicate, a: SdValue, b: SdValue) -> SdValue {
        let imm = match predicate {
            Predicate::FALSE => return self.int(ty, 0),
            Predicate::TRUE => return self.int(ty, u64::MAX),
            Predicate::OEQ => 0,
            Predicate::OLT => CMP_LT_OS.into(),
            Predicate::OLE => 2,
            Predicate::UNO => 3,
            Predicate::UNE => 4,
            Predicate::FUGE => 5,
            Predicate::FUGT => 6,
            Predicate::ORD => 7,
            Predicate::UEQ if self.has_feature(Feature::Avx) => 8,
            Predicate::ONE if self.has_feature(Feature::Avx) => 12,
            Predicate::UEQ | Predicate::ONE => {
                let (op, parts) = match predicate {
                    Predicate::UEQ => (Op::Or, [Predicate::UNO, Predicate::OEQ]),
                    _ => (Op::And, [Predicate::ORD, Predicate::UNE]),
                };
                let [first, second] = parts.map(|part| self.compare_floats(ty, part, a, b));
                return self.binary(op, first, second);
            }
            _ => return self.compare_floats(ty, predicate.swapped(), b, a),
        };
        self.build_machine_node_with_imm(select_form_by_precision(ty, [Form::CMPPS, Form::CMPPD]), ty, &[a, b], imm)
    }

    fn compare_integers(&mut self, ty: Type, predicate: Predicate, a: SdValue, b: SdValue) -> SdValue {
        let bits = ty.scalar_bits();
        let equal = select_form_by_width(bits, [Form::PCMPEQB, Form::PCMPEQW, Form::PCMPEQD, Form::PCMPEQQ]);
        let greater = select_form_by_width(bits, [Form::PCMPGTB, Form::PCMPGTW, Form::PCMPGTD, Form::PCMPGTQ]);
        let has_minimum = self.legality.action(Op::UMin, ty) == Action::Legal;
        // `x < c` is `x <= c - 1`, if `c` is not 0.
        let below = self.constant(b).filter(|&bound| bound != 0).map(|bound| bound - 1);
        match predicate {
            Predicate::EQ if self.has_form(equal, ty) => self.build_machine_node(equal, ty, &[a, b]),
            Predicate::EQ => {
                let halves = self.build_machine_node(Form::PCMPEQD, ty, &[a, b]);
                let swapped = self.build_machine_node_with_imm(Form::PSHUFD, ty, &[halves], 0b10_11_00_01);
                self.and(halves, swapped)
            }
            Predicate::SGT if self.has_form(greater, ty) => self.build_machine_node(greater, ty, &[a, b]),
            Predicate::SGT if self.constant(a) == Some(0) => self.sign_mask(b),
            Predicate::SGT => {
                // The low halves are compared as unsigned, and determine the result only if the high halves are equal.
                let [a, b] = [a, b].map(|side| self.binary_imm(Op::Xor, side, 1u32 << 31));
                let [above, same] =
                    [Form::PCMPGTD, Form::PCMPEQD].map(|form| self.build_machine_node(form, ty, &[a, b]));
                let low_above = self.build_machine_node_with_imm(Form::PSHUFD, ty, &[above], LOW_HALVES);
                let low_half_result = self.and(same, low_above);
                let result = self.or(above, low_half_result);
                self.build_machine_node_with_imm(Form::PSHUFD, ty, &[result], HIGH_HALVES)
            }
            Predicate::SLT => self.compare_integers(ty, Predicate::SGT, b, a),
            Predicate::ULE | Predicate::UGE if has_minimum => {
                let min_or_max = self.binary(if predicate == Predicate::ULE { Op::UMin } else { Op::UMax }, a, b);
                self.build_machine_node(equal, ty, &[min_or_max, a])
            }
            Predicate::ULT if has_minimum && let Some(below) = below => {
                let below = self.int(ty, below);
                self.compare_integers(ty, Predicate::ULE, a, below)
            }
            Predicate::ULT | Predicate::UGT if !has_minimum || self.constant(b).is_some() => {
                let top = self.sign_bit(ty);
                let [a, b] = [a, b].map(|side| self.xor(side, top));
                self.compare_integers(ty, predicate.signed(), a, b)
            }
            _ => {
                let inverse = self.compare_integers(ty, predicate.inverse(), a, b);
                self.not(inverse)
            }
        }
    }

    fn lower_conversion(&mut self, op: Op, ty: Type, value: SdValue) -> Option<SdValue> {
        let from = self.type_of(value);
        let (form, imm) = match (op, from.scalar(), ty.scalar()) {
            (Op::SiToFp, Type::I32, Type::F32) => (Form::CVTDQ2PS, 0),
            (Op::SiToFp, Type::I32, Type::F64) => (Form::CVTDQ2PD, 0),
            (Op::FpToSi, Type::F32, Type::I32) => (Form::CVTTPS2DQ, 0),
            (Op::FpToSi, Type::F64, Type::I32) => (Form::CVTTPD2DQ, 0),
            (Op::FpExt, Type::F32, Type::F64) => (Form::CVTPS2PD, 0),
            (Op::FpTrunc, Type::F64, Type::F32) => (Form::CVTPD2PS, 0),
            (Op::FpExt, Type::F16, Type::F32) => (Form::VCVTPH2PS, 0),
            // The immediate 4 selects the rounding mode in MXCSR.
            (Op::FpTrunc, Type::F32, Type::F16) => (Form::VCVTPS2PH, 4),
            _ => return None,
        };
        (from.is_vector() && self.has_form(form, ty)).then(|| self.build_machine_node_with_imm(form, ty, &[value], imm))
    }

    fn lower_extension(&mut self, is_signed: bool, ty: Type, value: SdValue) -> Option<SdValue> {
        use Form::*;
        let from = self.type_of(value);
        let forms = match (from.scalar_bits(), ty.scalar_bits()) {
            (8, 16) => [PMOVZXBW, PMOVSXBW],
            (8, 32) => [PMOVZXBD, PMOVSXBD],
            (8, 64) => [PMOVZXBQ, PMOVSXBQ],
            (16, 32) => [PMOVZXWD, PMOVSXWD],
            (16, 64) => [PMOVZXWQ, PMOVSXWQ],
            (32, 64) => [PMOVZXDQ, PMOVSXDQ],
            _ => return None,
        };
        let (form, half) = (forms[usize::from(is_signed)], ty.vector(ty.lanes() / 2));
        if self.has_form(form, ty) {
            return Some(self.build_machine_node(form, ty, &[value]));
        }
        let skipped = half.lanes() * from.scalar().bytes();
        let upper = self
            .has_form(form, half)
            .then(|| self.build_machine_node_with_imm(PSRLDQ, from, &[value], skipped as i32))?;
        let halves = [value, upper].map(|source| self.build_machine_node(form, half, &[source]));
        Some(self.concat(halves))
    }

    /// Returns an operand for `pmuludq` if the upper half of each 64-bit lane of `value` is known to be zero.
    fn as_unsigned_half(&self, value: SdValue) -> Option<SdValue> {
        let is_narrow =
            |value| self.constant_bytes(value).is_some_and(|bytes| bytes.chunks(8).all(|lane| lane[4..] == [0; 4]));
        let node = self.peek_through_bitcasts(value);
        match self.match_machine_node(value) {
            Some((Form::PMOVZXDQ | Form::PMOVZXWQ | Form::PMOVZXBQ, ..) | (Form::PSRLQ_i, 32.., _)) => Some(value),
            Some((Form::PUNPCKLDQ | Form::PUNPCKHDQ, ..)) if self.constant(self.operand(node, 1)) == Some(0) => {
                Some(value)
            }
            _ if self.dag.is(value, Op::And) && self.constant(self.operand(value, 1)) == Some(u32::MAX.into()) => {
                Some(self.operand(value, 0))
            }
            _ => {
                (is_narrow(value) || (self.dag.is(node, Op::And) && is_narrow(self.operand(node, 1)))).then_some(value)
            }
        }
    }

    /// Whether each 32-bit lane of `value` is known to fit in a signed 16-bit integer.
    fn fits_in_word(&self, value: SdValue) -> bool {
        use Form::*;
        let is_small = self.signed_constant(value).is_some_and(|number| i16::try_from(number).is_ok());
        is_small
            || matches!(
                self.match_machine_node(value),
                Some((PMOVSXWD | PMOVSXBD | PMOVZXBD, ..) | (PSRAD_i, 16.., _) | (PSRLD_i, 17.., _))
            )
    }

    fn lower_multiply(&mut self, ty: Type, a: SdValue, b: SdValue) -> SdValue {
        match ty.scalar_bits() {
            8 => {
                let words = with_lanes_of(ty, 16);
                let [a, b] = [a, b].map(|side| self.bitcast(side, words));
                let (even, a_odd, b_odd) =
                    (self.mul(a, b), self.binary_imm(Op::LShr, a, 8), self.binary_imm(Op::And, b, 0xff00));
                let parts = [self.binary_imm(Op::And, even, 0xff), self.mul(a_odd, b_odd)];
                self.build_bitwise(Op::Or, ty, parts)
            }
            32 if [a, b].iter().all(|&side| self.fits_in_word(side)) => {
                // With the upper half of one operand cleared, the second product of `pmaddwd` is zero.
                let low = self.binary_imm(Op::And, b, 0xffff);
                self.build_machine_node(Form::PMADDWD, ty, &[a, low])
            }
            32 if self.has_form(Form::PMULLD, ty) => self.build_machine_node(Form::PMULLD, ty, &[a, b]),
            32 => self.multiply_in_pairs(Form::PMULUDQ, ty, [a, b], 0),
            _ => {
                if [a, b].iter().all(|&side| matches!(self.match_machine_node(side), Some((Form::PMOVSXDQ, ..)))) {
                    return self.build_machine_node(Form::PMULDQ, ty, &[a, b]);
                }
                let narrow = [a, b].map(|side| self.as_unsigned_half(side));
                let low = [narrow[0].unwrap_or(a), narrow[1].unwrap_or(b)];
                let mut cross_products = self.int(ty, 0);
                for side in (0..2).filter(|&side| narrow[side].is_none()) {
                    let high = self.binary_imm(Op::LShr, low[side], 32);
                    let product = self.build_machine_node(Form::PMULUDQ, ty, &[high, low[1 - side]]);
                    cross_products = self.add(cross_products, product);
                }
                let (product, cross_products) =
                    (self.build_machine_node(Form::PMULUDQ, ty, &low), self.binary_imm(Op::Shl, cross_products, 32));
                self.add(product, cross_products)
            }
        }
    }

    /// Returns the low (`half` = 0) or high (1) halves of the products of 32-bit lanes, by multiplying the even and the
    /// odd lanes separately.
    fn multiply_in_pairs(&mut self, form: Form, ty: Type, sides: [SdValue; 2], half: i32) -> SdValue {
        let odd = sides.map(|side| {
            if self.constant(side).is_some() {
                side
            } else {
                self.build_machine_node_with_imm(Form::PSHUFD, ty, &[side], HIGH_HALVES)
            }
        });
        let [even, odd] = [sides, odd].map(|sides| self.build_machine_node(form, ty, &sides));
        let lanes = ty.lanes() as i32;
        self.shuffle(even, odd, &(0..lanes).map(|lane| (lane & !1) + half + (lane & 1) * lanes).collect::<Vec<_>>())
    }

    fn multiply_high(&mut self, is_signed: bool, ty: Type, a: SdValue, b: SdValue) -> Option<SdValue> {
        let form = if is_signed { Form::PMULDQ } else { Form::PMULUDQ };
        self.has_form(form, ty).then(|| self.multiply_in_pairs(form, ty, [a, b], 1))
    }

    fn lower_ctpop(&mut self, ty: Type, value: SdValue) -> Option<SdValue> {
        let bytes = with_lanes_of(ty, 8);
        if ty != bytes {
            let value = self.bitcast(value, bytes);
            let operands = [self.unary(Op::Ctpop, value), self.int(bytes, 0)];
            return Some(self.build_machine_node(Form::PSADBW, ty, &operands));
        }
        self.has_form(Form::PSHUFB, ty).then(|| {
            let table = self.bytes(ty, &std::array::from_fn::<_, 32, _>(|nibble| (nibble % 16).count_ones() as u8));
            let nibbles = [self.binary_imm(Op::And, value, 15), self.binary_imm(Op::LShr, value, 4)];
            let [low, high] = nibbles.map(|nibble| self.build_machine_node(Form::PSHUFB, ty, &[table, nibble]));
            self.add(low, high)
        })
    }

    /// Whether all `bits`-bit lanes of `value` are known to be equal.
    fn is_splat(&self, value: SdValue, bits: u32) -> bool {
        let is_narrow = self.type_of(value).bits() == 128;
        match self.match_machine_node(value) {
            Some((Form::VPBROADCASTB, ..)) => true,
            Some((Form::VPBROADCASTW, ..)) => bits >= 16,
            Some((Form::VPBROADCASTD, ..)) => bits >= 32,
            Some((Form::VPBROADCASTQ, ..)) => bits == 64,
            Some((Form::PSHUFD, 0, node)) if is_narrow => {
                bits >= 32
                    || (bits == 16
                        && matches!(self.match_machine_node(self.operand(node, 0)), Some((Form::PSHUFLW, imm, _)) if imm & 15 == 0))
            }
            Some((Form::PSHUFD, 0b01_00_01_00, _)) => is_narrow && bits == 64,
            _ => false,
        }
    }

    fn lower_shift(&mut self, op: Op, ty: Type, value: SdValue, amount: SdValue) -> SdValue {
        use Form::*;
        let (bits, constant) = (ty.scalar_bits(), self.constant(amount));
        // The forms for an immediate amount, a uniform amount and a per-lane amount.
        let forms = match (op, bits) {
            (Op::AShr, 8) if constant == Some(7) => {
                let zero = self.int(ty, 0);
                return self.build_machine_node(PCMPGTB, ty, &[zero, value]);
            }
            (Op::AShr, 64) if constant == Some(63) => {
                let signs = self.build_machine_node_with_imm(PSRAD_i, ty, &[value], 31);
                return self.build_machine_node_with_imm(PSHUFD, ty, &[signs], HIGH_HALVES);
            }
            (Op::AShr, 8 | 64) => {
                let top = self.sign_bit(ty);
                let [shifted, sign] = [value, top].map(|side| self.binary(Op::LShr, side, amount));
                let flipped = self.xor(shifted, sign);
                return self.sub(flipped, sign);
            }
            (Op::Shl, _) if constant == Some(1) => return self.add(value, value),
            (Op::Shl, ..=16) => (PSLLW_i, PSLLW, None),
            (Op::Shl, 32) => (PSLLD_i, PSLLD, Some(VPSLLVD)),
            (Op::Shl, _) => (PSLLQ_i, PSLLQ, Some(VPSLLVQ)),
            (Op::LShr, ..=16) => (PSRLW_i, PSRLW, None),
            (Op::LShr, 32) => (PSRLD_i, PSRLD, Some(VPSRLVD)),
            (Op::LShr, _) => (PSRLQ_i, PSRLQ, Some(VPSRLVQ)),
            (_, 16) => (PSRAW_i, PSRAW, None),
            _ => (PSRAD_i, PSRAD, Some(VPSRAVD)),
        };
        if let Some(count) = constant.map(|count| count.min(bits.into()) as i32) {
            let shifted = self.build_machine_node_with_imm(forms.0, ty, &[value], count);
            let kept = if op == Op::Shl { 0xff << count.min(8) } else { 0xff >> count.min(8) };
            return if bits == 8 { self.binary_imm(Op::And, shifted, kept) } else { shifted };
        } else if let Some(form) = forms.2.filter(|&form| self.has_form(form, ty)) {
            return self.build_machine_node(form, ty, &[value, amount]);
        } else if bits > 8 && self.is_splat(amount, bits) {
            let low = self.reinterpret_register(amount, Type::I64.vector(2));
            let count = self.binary_imm(Op::And, low, ecsel_ir::low_mask(bits) as i64);
            return self.build_machine_node(forms.1, ty, &[value, count]);
        } else if let Some(shifted) = self.shift_by_constants(op, ty, value, amount) {
            return shifted;
        } else if bits == 64 {
            let upper = self.build_machine_node_with_imm(PSHUFD, ty, &[amount], 0b11_10_11_10);
            let [low, high] = [amount, upper].map(|count| self.build_machine_node(forms.1, ty, &[value, count]));
            return self.shuffle(low, high, &[0, 3]);
        }
        // Each bit of the amount, shifted into the sign bit, selects one power-of-two shift.
        (0..bits.ilog2()).fold(value, |value, step| {
            let step_bit = self.binary_imm(Op::Shl, amount, bits - 1 - step);
            let (mask, moved) = (self.sign_mask(step_bit), self.binary_imm(op, value, 1u32 << step));
            self.build_blend(ty, bits, mask, moved, value)
        })
    }

    /// Lowers a shift by a non-uniform constant, to a multiplication or to a blend of uniform shifts.
    fn shift_by_constants(&mut self, op: Op, ty: Type, value: SdValue, amount: SdValue) -> Option<SdValue> {
        let (size, lanes) = (ty.scalar().bytes() as usize, ty.lanes() as i32);
        let counts: Vec<_> = self.constant_bytes(amount)?.into_iter().step_by(size).collect();
        if op == Op::Shl && (size == 2 || size == 4 && self.has_form(Form::PMULLD, ty)) {
            let powers =
                counts.iter().flat_map(|&count| 1u64.unbounded_shl(count.into()).to_le_bytes().into_iter().take(size));
            let powers = self.bytes(ty, &powers.collect::<Vec<_>>());
            return Some(self.mul(value, powers));
        }
        let mut distinct = counts.clone();
        distinct.sort_unstable();
        distinct.dedup();
        (distinct.len() <= MAX_BLENDED_SHIFTS).then(|| {
            let first = self.binary_imm(op, value, distinct[0]);
            distinct[1..].iter().fold(first, |merged, &count| {
                let shuffle_mask: Vec<_> = (0..)
                    .zip(&counts)
                    .map(|(lane, &lane_count)| if lane_count == count { lane + lanes } else { lane })
                    .collect();
                let shifted = self.binary_imm(op, value, count);
                self.shuffle(merged, shifted, &shuffle_mask)
            })
        })
    }
}

/// The maximum number of distinct shift amounts that are lowered to one shift and one blend each.
const MAX_BLENDED_SHIFTS: usize = 4;
/// The `cmpps` predicate for ordered less-than.
const CMP_LT_OS: i16 = 1;
/// The immediates of `pshufd` that copy one half of each 64-bit lane over the other.
const LOW_HALVES: i32 = 0b10_10_00_00;
const HIGH_HALVES: i32 = 0b11_11_01_01;
