//! Lowering of shuffles: to one instruction if possible, and otherwise to a table lookup.

use super::lanes::{move_lane, splat_lane};
use super::vector::{build_machine_node, build_machine_node_with_bits};
use crate::inst::Form;
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::Type;
use ecsel_isel::Builder;

/// Returns the equivalent of `mask` for lanes of twice the width, if the lanes move in aligned pairs.
fn widen_mask(mask: &[i32]) -> Option<Vec<i32>> {
    let pair = |pair: &[i32]| match *pair {
        [..0, ..0] => Some(-1),
        [low, high]
            if (low < 0 || low % 2 == 0) && (high < 0 || high % 2 == 1) && (low < 0 || high < 0 || high == low + 1) =>
        {
            Some(low.max(high) / 2)
        }
        _ => None,
    };
    mask.chunks(2).map(pair).collect()
}

pub(super) fn lower_shuffle(builder: &mut Builder, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> SdValue {
    if let Some(wider) = widen_mask(mask).filter(|wider| wider.len() > 1) {
        let wide = Type::int(2 * ty.scalar_bits()).vector(ty.lanes() / 2);
        let sources = [a, b].map(|source| builder.bitcast(source, wide));
        let shuffled = lower_shuffle(builder, wide, sources, &wider);
        return builder.bitcast(shuffled, ty);
    }
    let b = if builder.dag.op(b) == Op::Undef { a } else { b };
    let swapped = Vec::from_iter(mask.iter().map(|&index| if index < 0 { index } else { index ^ ty.lanes() as i32 }));
    match_single_instruction(builder, ty, [a, b], mask)
        .or_else(|| match_single_instruction(builder, ty, [b, a], &swapped))
        .unwrap_or_else(|| lower_with_table(builder, ty, [a, b], mask))
}

fn match_single_instruction(builder: &mut Builder, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> Option<SdValue> {
    let (lanes, bytes) = (ty.lanes() as i32, ty.scalar().bytes() as i32);
    let period = if a == b { lanes } else { 2 * lanes };
    let find_mismatches = |expected: &dyn Fn(i32) -> i32| {
        Vec::from_iter((0..lanes).filter(|&lane_index| {
            mask[lane_index as usize] >= 0 && (mask[lane_index as usize] - expected(lane_index)) % period != 0
        }))
    };
    let matches_pattern = |expected: &dyn Fn(i32) -> i32| find_mismatches(expected).is_empty();

    let moved = find_mismatches(&|lane_index| lane_index);
    if moved.is_empty() {
        return Some(a);
    } else if let Some(index) = (0..lanes).find(|&index| matches_pattern(&|_| index)) {
        return Some(splat_lane(builder, ty, a, index as u32));
    }
    for (half, [zip, unzip, transpose]) in
        (0..).zip([[Form::ZIP1_V, Form::UZP1_V, Form::TRN1_V], [Form::ZIP2_V, Form::UZP2_V, Form::TRN2_V]])
    {
        let form = match () {
            () if matches_pattern(&|lane_index| half * lanes / 2 + lane_index / 2 + lane_index % 2 * lanes) => zip,
            () if matches_pattern(&|lane_index| 2 * lane_index + half) => unzip,
            () if matches_pattern(&|lane_index| (lane_index & !1) + half + lane_index % 2 * lanes) => transpose,
            () => continue,
        };
        return Some(build_machine_node(builder, form, ty, &[a, b]));
    }
    if let Some(start) = (1..lanes).find(|&start| matches_pattern(&|lane_index| lane_index + start)) {
        let form = if ty.bits() == 128 { Form::EXT_16 } else { Form::EXT_8 };
        return Some(build_machine_node_with_bits(builder, form, ty, &[a, b], form.encode_imm((start * bytes).into())));
    }
    let reversals = [(2, Form::REV16_V), (4, Form::REV32_V), (8, Form::REV64_V)];
    if let Some((_, form)) = reversals
        .into_iter()
        .find(|&(group, _)| group > bytes && matches_pattern(&|lane_index| lane_index ^ (group / bytes - 1)))
    {
        return Some(build_machine_node(builder, form, ty, &[a]));
    }
    let [to] = moved[..] else { return None };
    let from = mask[to as usize];
    Some(move_lane(builder, a, to as u32, if from < lanes { a } else { b }, (from % lanes) as u32))
}

/// Lowers any shuffle with `tbl`, and with `tbx` for a second source.
fn lower_with_table(builder: &mut Builder, ty: Type, [a, b]: [SdValue; 2], mask: &[i32]) -> SdValue {
    let (size, length) = (ty.scalar().bytes() as i32, ty.bytes() as i32);
    let mut table = |start: i32| {
        let positions = mask.iter().flat_map(|&index| (0..size).map(move |byte| index * size + byte));
        let positions = positions.map(|position| if a == b { position % length } else { position - start });
        let bytes = Vec::from_iter(
            positions.map(|position| if (0..length).contains(&position) { position as u8 } else { u8::MAX }),
        );
        builder.bytes(Type::I8.vector(ty.bytes()), &bytes)
    };
    let (first, second) = (table(0), table(length));
    let first_result = build_machine_node(builder, Form::TBL, ty, &[a, first]);
    if a == b { first_result } else { build_machine_node(builder, Form::TBX, ty, &[first_result, b, second]) }
}
