//! Lowering of vector construction, lane insertion and extraction, and subvectors.

use super::vector::{build_machine_node, build_machine_node_with_bits};
use crate::AArch64;
use crate::inst::Form;
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_isel::{Builder, Values};
use ecsel_risc::MachineNodePayload;

const DOUBLEWORDS: Type = Type::I64.vector(2);

/// Encodes the lane `index` of a vector of type `ty`.
fn encode_lane_index(ty: Type, index: u32) -> u32 {
    (2 * index * ty.scalar().bytes()) << 16
}

/// Splats lane `index` of `source`, which has the same lane width, across a vector of type `ty`.
pub(super) fn splat_lane(builder: &mut Builder, ty: Type, source: SdValue, index: u32) -> SdValue {
    build_machine_node_with_bits(builder, Form::DUP_LANE, ty, &[source], encode_lane_index(ty, index))
}

/// Replaces lane `to` of `vector` with lane `from` of `source`, which has the same lane width.
pub(super) fn move_lane(builder: &mut Builder, vector: SdValue, to: u32, source: SdValue, from: u32) -> SdValue {
    let ty = builder.type_of(vector);
    build_machine_node_with_bits(
        builder,
        Form::INS_LANE,
        ty,
        &[vector, source],
        encode_lane_index(ty, to) | (from * ty.scalar().bytes()) << 11,
    )
}

pub(super) fn lower_build_vector(builder: &mut Builder, ty: Type, lanes: &[SdValue]) -> SdValue {
    let defined: Values = lanes.iter().copied().filter(|&lane| builder.dag.op(lane) != Op::Undef).collect();
    let Some(&first) = defined.first() else { return builder.undef(ty) };
    let is_constant = |builder: &Builder, lane| builder.dag.op(lane) == Op::Constant;
    let (mut vector, mut filler) = (builder.undef(ty), first);
    if defined.iter().filter(|&&lane| is_constant(builder, lane)).count() > 1 {
        let bytes =
            |&lane| builder.constant(lane).unwrap_or(0).to_le_bytes().into_iter().take(ty.scalar().bytes() as usize);
        let constant_bytes: Vec<_> = lanes.iter().flat_map(bytes).collect();
        (vector, filler) = (builder.bytes(ty, &constant_bytes), SdValue::NONE);
    } else if ty.scalar().is_int() {
        vector =
            build_machine_node(builder, if ty.scalar_bits() == 64 { Form::DUP_X } else { Form::DUP_W }, ty, &[first]);
    } else if lanes[0] == first && !lanes[1..].contains(&first) && !is_constant(builder, first) {
        vector = builder.reinterpret_register(first, ty);
    } else if builder.dag.op(first) != Op::Undef {
        vector = splat_lane(builder, ty, first, 0);
    }
    for (index, &lane) in (0..).zip(lanes) {
        if lane != filler && !(filler == SdValue::NONE && is_constant(builder, lane)) {
            vector = lower_insert_element(builder, vector, lane, index);
        }
    }
    vector
}

pub(super) fn lower_insert_element(builder: &mut Builder, vector: SdValue, scalar: SdValue, index: u64) -> SdValue {
    let ty = builder.type_of(vector);
    if index >= ty.lanes().into() || builder.dag.op(scalar) == Op::Undef {
        return vector;
    }
    match (ty.scalar().is_int(), ty.scalar_bits()) {
        (true, 64) => build_machine_node_with_bits(
            builder,
            Form::INS_X,
            ty,
            &[vector, scalar],
            encode_lane_index(ty, index as u32),
        ),
        (true, _) => build_machine_node_with_bits(
            builder,
            Form::INS_W,
            ty,
            &[vector, scalar],
            encode_lane_index(ty, index as u32),
        ),
        (false, _) => move_lane(builder, vector, index as u32, scalar, 0),
    }
}

pub(super) fn lower_extract_element(builder: &mut Builder, vector: SdValue, index: u32) -> SdValue {
    let ty = builder.type_of(vector);
    if ty.scalar().is_float() {
        let moved = if index == 0 { vector } else { splat_lane(builder, ty, vector, index) };
        return builder.reinterpret_register(moved, ty.scalar());
    }
    build_machine_node_with_bits(
        builder,
        if ty.scalar_bits() == 64 { Form::UMOV_X } else { Form::UMOV_W },
        ty.scalar(),
        &[vector],
        encode_lane_index(ty, index),
    )
}

pub(super) fn lower_concat(builder: &mut Builder, ty: Type, [low, high]: [SdValue; 2]) -> SdValue {
    if let (Some(low), Some(high)) = (builder.constant_bytes(low), builder.constant_bytes(high)) {
        return builder.bytes(ty, &[low, high].concat());
    }
    let has_high_half = builder.dag.op(high) != Op::Undef;
    let [low, high] = [low, high].map(|half| widen_half(builder, half, DOUBLEWORDS));
    let joined = if has_high_half { build_machine_node(builder, Form::ZIP1_V, DOUBLEWORDS, &[low, high]) } else { low };
    builder.bitcast(joined, ty)
}

/// Widens the 64-bit vector `half` to `ty`, with an unspecified upper half.
fn widen_half(builder: &mut Builder, half: SdValue, ty: Type) -> SdValue {
    match builder.constant_bytes(half) {
        Some(bytes) => builder.bytes(ty, &bytes.repeat(2)),
        None => builder.reinterpret_register(half, ty),
    }
}

/// Lowers `Subvector`: extracts a half of a 128-bit vector, or widens a 64-bit one.
pub(super) fn lower_subvector(builder: &mut Builder, ty: Type, vector: SdValue, start: u32) -> Option<SdValue> {
    match (builder.type_of(vector).bits(), ty.bits(), start) {
        (64, 128, 0) => Some(widen_half(builder, vector, ty)),
        (128, 64, 0) => Some(builder.reinterpret_register(vector, ty)),
        (128, 64, _) if start == ty.lanes() => {
            Some(build_machine_node_with_bits(builder, Form::EXT_16, ty, &[vector; 2], Form::EXT_16.encode_imm(8)))
        }
        _ => None,
    }
}

/// Returns the vector whose upper half is `half`, if it has the same lane type.
pub(super) fn match_upper_half(builder: &Builder, half: SdValue) -> Option<SdValue> {
    let machine =
        builder.dag.is(half, Op::Machine).then(|| MachineNodePayload::unpack::<AArch64>(builder.dag.payload(half)))?;
    let source =
        (machine.form == Form::EXT_16 && builder.type_of(half).bits() == 64).then(|| builder.operand(half, 0))?;
    (builder.type_of(source).scalar() == builder.type_of(half).scalar()).then_some(source)
}
