//! The legal NEON operations, and the custom lowering of the others.

use super::{lanes, scalar, shuffle};
use crate::AArch64;
use crate::inst::Form;
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{Predicate, Type};
use ecsel_isel::{Builder, Operation, Values};
use ecsel_risc::{Info, Isa, MachineNodePayload};
use ecsel_target::{Action, Legality};

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

fn vectors(lanes: &[Type]) -> Vec<Type> {
    let all = [64, 128].into_iter().flat_map(|bits| lanes.iter().map(move |lane| lane.vector(bits / lane.bits())));
    all.filter(|ty| ty.lanes() > 1).collect()
}

pub(super) fn types() -> Vec<Type> {
    vectors(&[&INTEGERS[..], &FLOATS, &[Type::F16, Type::BF16]].concat())
}

pub(super) fn initialize_legality(legality: &mut Legality) {
    use Action::{Custom, Legal};
    use Op::*;
    let (integers, floats) = (vectors(&INTEGERS), vectors(&FLOATS));
    let mut set = |action, ops: &[Op], types: &[Type]| legality.set(action, ops, types);
    set(Custom, &[BuildVector, ExtractElement, InsertElement, Shuffle, Concat, Subvector, SignBits], &types());
    set(Custom, &[FpExt, FpTrunc, FpToSi, FpToUi, SiToFp, UiToFp], &types());
    set(Legal, &[Add, Sub, And, Or, Xor, Shl, LShr, AShr, Abs, SAddSat, UAddSat, SSubSat, USubSat], &integers);
    set(Legal, &[Mul, SMin, SMax, UMin, UMax, Ctlz], &vectors(&INTEGERS[..3]));
    set(Custom, &[ICmp, Ctpop, ZExt, SExt, AnyExt, Trunc, ReduceAdd], &integers);
    set(Custom, &[ReduceSMin, ReduceSMax, ReduceUMin, ReduceUMax], &vectors(&INTEGERS[..3]));
    set(Custom, &[Mul], &[Type::I64.vector(2)]);
    set(Legal, &[BitReverse], &vectors(&[Type::I8]));
    set(Legal, &[FAdd, FSub, FMul, FDiv, Sqrt, Fma, FMulAdd, FNeg, FAbs], &floats);
    set(Legal, &scalar::ROUNDING_AND_MIN_MAX, &floats);
    set(Custom, &[FCmp], &floats);
}

/// Returns the bits that select the size of each operand of `form` from its type.
pub(super) fn size_bits(builder: &Builder, form: &Info, ty: Type, operands: &[SdValue]) -> u32 {
    let types = form.defines.then_some(ty).into_iter().chain(operands.iter().map(|&operand| builder.type_of(operand)));
    types.zip(form.sizings).fold(0, |bits, (ty, sizing)| bits | AArch64::size_bits(sizing, ty))
}

/// Builds a node for the instruction `form`, with `bits` in addition to the size bits.
pub(super) fn build_machine_node_with_bits(
    builder: &mut Builder,
    form: &'static Info,
    ty: Type,
    operands: &[SdValue],
    bits: u32,
) -> SdValue {
    let machine = MachineNodePayload { form, bits: bits | size_bits(builder, form, ty, operands) };
    builder.build_node_with_payload(
        if form.has_effect { Op::Effect } else { Op::Machine },
        ty,
        machine.pack(),
        operands,
    )
}

pub(super) fn build_machine_node(
    builder: &mut Builder,
    form: &'static Info,
    ty: Type,
    operands: &[SdValue],
) -> SdValue {
    build_machine_node_with_bits(builder, form, ty, operands, 0)
}

/// Lowers an operation whose action is `Custom`.
pub(super) fn lower_custom(builder: &mut Builder, operation: Operation) -> Option<SdValue> {
    use Op::*;
    let Operation { op, ty, payload, operands, .. } = operation;
    let (a, b) = (operands[0], operands.get(1).copied().unwrap_or(SdValue::NONE));
    match op {
        FShl | FShr => {
            let amount = builder.constant(operands[2])? as u32 % ty.bits();
            let form = if ty == Type::I64 { Form::EXTR_X } else { Form::EXTR_W };
            let position = if op == FShl { ty.bits() - amount } else { amount };
            (amount != 0)
                .then(|| build_machine_node_with_bits(builder, form, ty, &[a, b], form.encode_imm(position.into())))
        }
        BuildVector => Some(lanes::lower_build_vector(builder, ty, operands)),
        ExtractElement => Some(lanes::lower_extract_element(builder, a, builder.constant(b)? as u32)),
        InsertElement => Some(lanes::lower_insert_element(builder, a, b, builder.constant(operands[2])?)),
        Shuffle => {
            let mask = builder.dag.masks[payload as usize..][..ty.lanes() as usize].to_vec();
            Some(shuffle::lower_shuffle(builder, ty, [a, b], &mask))
        }
        Concat => Some(lanes::lower_concat(builder, ty, [a, b])),
        Subvector => lanes::lower_subvector(builder, ty, a, payload as u32),
        SignBits => Some(lower_sign_bits(builder, a)),
        Select => Some(build_machine_node(builder, Form::BSL_V, ty, operands)),
        ZExt | SExt | AnyExt | Trunc => Some(resize_lanes(builder, op, ty, a)),
        FpExt | FpTrunc | FpToSi | FpToUi | SiToFp | UiToFp => lower_conversion(builder, op, ty, a),
        ReduceAdd => Some(reduce_lanes(builder, Form::ADDV, Form::ADDP_V, a)),
        ReduceSMin => Some(reduce_lanes(builder, Form::SMINV, Form::SMINP_V, a)),
        ReduceSMax => Some(reduce_lanes(builder, Form::SMAXV, Form::SMAXP_V, a)),
        ReduceUMin => Some(reduce_lanes(builder, Form::UMINV, Form::UMINP_V, a)),
        ReduceUMax => Some(reduce_lanes(builder, Form::UMAXV, Form::UMAXP_V, a)),
        _ if builder.type_of(a).to_int() != ty => None,
        ICmp => Some(compare_integers(builder, ty, payload.into(), a, b)),
        FCmp => Some(compare_floats(builder, ty, payload.into(), a, b)),
        Ctpop => Some(lower_ctpop(builder, ty, a)),
        Mul => multiply_long(builder, ty, [a, b]),
        _ => None,
    }
}

/// Reduces `vector` to a scalar with `across_lanes`, or with `pairwise` if it has two lanes.
pub(super) fn reduce_lanes(
    builder: &mut Builder,
    across_lanes: &'static Info,
    pairwise: &'static Info,
    vector: SdValue,
) -> SdValue {
    let ty = builder.type_of(vector);
    let combined = if ty.lanes() == 2 {
        build_machine_node(builder, pairwise, ty, &[vector; 2])
    } else {
        build_machine_node(builder, across_lanes, ty, &[vector])
    };
    builder.extract_lane(combined, 0)
}

/// Packs the lanes of `mask` into the bits of an `i32`.
fn lower_sign_bits(builder: &mut Builder, mask: SdValue) -> SdValue {
    let ty = builder.type_of(mask);
    let weights: Values = (0..ty.lanes()).map(|lane| builder.int(ty.scalar(), 1 << (lane % 8))).collect();
    let weights = builder.build_node(Op::BuildVector, ty, &weights);
    let mut bits = builder.and(mask, weights);
    if ty.lanes() == 16 {
        let interleaved = builder.shuffle(bits, bits, &Vec::from_iter((0..16).map(|lane| lane / 2 + lane % 2 * 8)));
        bits = builder.bitcast(interleaved, Type::I16.vector(8));
    }
    let sum = reduce_lanes(builder, Form::ADDV, Form::ADDP_V, bits);
    builder.zext(sum, Type::I32)
}

/// Returns the low half of `vector`, or `vector` widened, so that it has `bits` bits.
fn resize_vector(builder: &mut Builder, vector: SdValue, bits: u32) -> SdValue {
    builder.subvector(vector, 0, bits / builder.type_of(vector).scalar_bits())
}

/// Narrows or widens the low lanes of `value`, a factor of two at a time, to the lane width of `ty`.
fn resize_lanes(builder: &mut Builder, op: Op, ty: Type, mut value: SdValue) -> SdValue {
    while let bits = builder.type_of(value).scalar_bits()
        && bits != ty.scalar_bits()
    {
        value = if op == Op::Trunc {
            let source = resize_vector(builder, value, 128);
            build_machine_node(builder, Form::XTN, Type::int(bits / 2).vector(128 / bits), &[source])
        } else {
            // `sshll2` and `ushll2` read the upper half directly.
            let source = lanes::match_upper_half(builder, value).unwrap_or_else(|| resize_vector(builder, value, 64));
            build_machine_node(
                builder,
                if op == Op::SExt { Form::SSHLL } else { Form::USHLL },
                Type::int(2 * bits).vector(64 / bits),
                &[source],
            )
        };
    }
    resize_vector(builder, value, ty.bits())
}

/// Lowers the conversion `op` of the low lanes of `value`.
fn lower_conversion(builder: &mut Builder, op: Op, ty: Type, value: SdValue) -> Option<SdValue> {
    let from = builder.type_of(value);
    let (form, source_bits, result_bits) = match (op, from.scalar(), ty.scalar()) {
        _ if !from.is_vector() => return None,
        (Op::FpExt, Type::F16, Type::F32) => (Form::FCVTL_H, 64, 128),
        (Op::FpExt, Type::F32, Type::F64) => (Form::FCVTL_S, 64, 128),
        (Op::FpTrunc, Type::F32, Type::F16) => (Form::FCVTN_H, 128, 64),
        (Op::FpTrunc, Type::F64, Type::F32) => (Form::FCVTN_S, 128, 64),
        (Op::FpToSi | Op::FpToUi, Type::F32 | Type::F64, _) if from.scalar_bits() >= ty.scalar_bits() => {
            let integers = build_machine_node(
                builder,
                if op == Op::FpToSi { Form::FCVTZS_V } else { Form::FCVTZU_V },
                from.to_int(),
                &[value],
            );
            return Some(resize_lanes(builder, Op::Trunc, ty, integers));
        }
        (Op::SiToFp | Op::UiToFp, _, Type::F32 | Type::F64) if from.scalar_bits() <= ty.scalar_bits() => {
            let (extension, form) =
                if op == Op::SiToFp { (Op::SExt, Form::SCVTF_V) } else { (Op::ZExt, Form::UCVTF_V) };
            let integers = resize_lanes(builder, extension, ty.to_int(), value);
            return Some(build_machine_node(builder, form, ty, &[integers]));
        }
        _ => return None,
    };
    let source = resize_vector(builder, value, source_bits);
    let converted = build_machine_node(builder, form, ty.vector(result_bits / ty.scalar_bits()), &[source]);
    Some(resize_vector(builder, converted, ty.bits()))
}

fn compare_integers(builder: &mut Builder, ty: Type, predicate: Predicate, a: SdValue, b: SdValue) -> SdValue {
    let is_zero = builder.constant(b) == Some(0);
    let form = match predicate {
        Predicate::EQ if is_zero => return build_machine_node(builder, Form::CMEQ_ZERO, ty, &[a]),
        Predicate::SLT if is_zero => return build_machine_node(builder, Form::CMLT_ZERO, ty, &[a]),
        Predicate::NE if is_zero => return build_machine_node(builder, Form::CMTST_V, ty, &[a, a]),
        Predicate::NE => {
            let equal = build_machine_node(builder, Form::CMEQ_V, ty, &[a, b]);
            return builder.not(equal);
        }
        Predicate::EQ => Form::CMEQ_V,
        Predicate::SGT => Form::CMGT_V,
        Predicate::SGE => Form::CMGE_V,
        Predicate::UGT => Form::CMHI_V,
        Predicate::UGE => Form::CMHS_V,
        _ => return compare_integers(builder, ty, predicate.swapped(), b, a),
    };
    build_machine_node(builder, form, ty, &[a, b])
}

fn compare_floats(builder: &mut Builder, ty: Type, predicate: Predicate, a: SdValue, b: SdValue) -> SdValue {
    match predicate {
        Predicate::FALSE => builder.int(ty, 0),
        Predicate::OEQ => build_machine_node(builder, Form::FCMEQ_V, ty, &[a, b]),
        Predicate::OGT => build_machine_node(builder, Form::FCMGT_V, ty, &[a, b]),
        Predicate::OGE => build_machine_node(builder, Form::FCMGE_V, ty, &[a, b]),
        Predicate::OLT | Predicate::OLE => compare_floats(builder, ty, predicate.swapped(), b, a),
        Predicate::ONE | Predicate::ORD => {
            let above = if predicate == Predicate::ONE { Predicate::OGT } else { Predicate::OGE };
            let [above, below] = [above, Predicate::OLT].map(|part| compare_floats(builder, ty, part, a, b));
            builder.or(above, below)
        }
        _ => {
            let inverse = compare_floats(builder, ty, predicate.inverse(), a, b);
            builder.not(inverse)
        }
    }
}

fn lower_ctpop(builder: &mut Builder, ty: Type, value: SdValue) -> SdValue {
    let bytes = builder.bitcast(value, Type::I8.vector(ty.bytes()));
    let counts = build_machine_node(builder, Form::CNT, builder.type_of(bytes), &[bytes]);
    let widths = [16, 32, 64].into_iter().take_while(|&bits| bits <= ty.scalar_bits());
    widths.fold(counts, |counts, bits| {
        build_machine_node(builder, Form::UADDLP, Type::int(bits).vector(ty.bits() / bits), &[counts])
    })
}

/// Lowers a product of 64-bit lanes that are both sign-extended, or both zero-extended, from 32 bits.
fn multiply_long(builder: &mut Builder, ty: Type, sides: [SdValue; 2]) -> Option<SdValue> {
    let [first, second] = sides.map(|side| builder.dag.is(side, Op::Machine).then(|| builder.dag.payload(side)));
    let machine = MachineNodePayload::unpack::<AArch64>(first.filter(|_| first == second)?);
    let (_, form) =
        [(Form::SSHLL, Form::SMULL_V), (Form::USHLL, Form::UMULL_V)].into_iter().find(|pair| pair.0 == machine.form)?;
    Some(build_machine_node(builder, form, ty, &sides.map(|side| builder.operand(side, 0))))
}
