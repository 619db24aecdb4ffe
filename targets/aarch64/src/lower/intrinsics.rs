//! The `llvm.aarch64.*` intrinsics, and the generic ones that depend on the target.
//!
//! Most map to one row of the instruction table. Those that need consecutive registers become inline assembly.

use super::vector::{build_machine_node, build_machine_node_with_bits, reduce_lanes, size_bits};
use crate::AArch64;
use crate::inst::{FORMS, Form, INTRINSICS};
use ecsel_codegen::{Op, SdValue};
use ecsel_ir::{InlineAsm, Type};
use ecsel_isel::{Builder, Values};
use ecsel_risc::{Info, Isa, inline_asm};

fn find_form(name: &str) -> Option<&'static Info> {
    INTRINSICS.binary_search_by_key(&name, |entry| entry.0).ok().map(|index| &FORMS[INTRINSICS[index].1])
}

/// Lowers a call to the intrinsic `name`, which has at most one result. Returns `None` if it is unsupported.
pub(super) fn lower_intrinsic(
    builder: &mut Builder,
    name: &str,
    results: &[Type],
    arguments: &[SdValue],
) -> Option<SdValue> {
    let ty = match *results {
        [] => Type::VOID,
        [ty] => ty,
        _ => return None,
    };
    let components: Vec<_> = name.split('.').skip(1).collect();
    match (&components[..], arguments) {
        (["clear_cache", ..], [_, _]) => Some(builder.libcall("__clear_cache", Type::VOID, arguments)),
        // FPCR encodes nearest, up, down, zero as 0 to 3, and `FLT_ROUNDS` encodes them as 1, 2, 3, 0.
        (["get", "rounding"], []) => {
            let control = build_machine_node(builder, Form::MRS_FPCR, Type::I64, &[]);
            let mode = builder.binary_imm(Op::LShr, control, 22);
            let mode = builder.binary_imm(Op::Add, mode, 1);
            let mode = builder.binary_imm(Op::And, mode, 3);
            Some(builder.any_ext_or_trunc(mode, ty))
        }
        (["set", "rounding"], &[mode]) => {
            let (control, mode) =
                (build_machine_node(builder, Form::MRS_FPCR, Type::I64, &[]), builder.zext(mode, Type::I64));
            let mode = builder.binary_imm(Op::Sub, mode, 1);
            let mode = builder.binary_imm(Op::And, mode, 3);
            let (others, mode) =
                (builder.binary_imm(Op::And, control, !(3 << 22)), builder.binary_imm(Op::Shl, mode, 22));
            let control = builder.or(others, mode);
            Some(build_machine_node(builder, Form::MSR_FPCR, Type::VOID, &[control]))
        }
        (["aarch64", "crypto", stem, ..] | ["aarch64", "neon", stem @ "pmull64"], _) => {
            // These intrinsics take their integer operands in vector registers.
            let as_float = |ty: Type| match ty {
                Type::I32 => Type::F32,
                Type::I64 => Type::F64,
                _ => ty,
            };
            let form = find_form(&format!("{}.{stem}", components[1]))?;
            let count = arguments.len().checked_sub(usize::from(form.immediate != 0))?;
            let mut operands = Values::from_slice(arguments);
            operands[..count]
                .iter_mut()
                .for_each(|operand| *operand = builder.bitcast(*operand, as_float(builder.type_of(*operand))));
            let value = lower_table_intrinsic(builder, form, as_float(ty), &operands, false)?;
            Some(builder.bitcast(value, ty))
        }
        (["aarch64", "neon", stem, "lane" | "laneq", ..], &[left, right, index]) if ty.is_vector() => {
            let from = builder.type_of(right);
            let fits = |&index: &u64| from.is_vector() && from.scalar() == ty.scalar() && index < from.lanes().into();
            let lane = builder.extract_lane(right, builder.constant(index).filter(fits)? as u32);
            let right = builder.splat(ty, lane);
            lower_neon(builder, stem, ty, &[left, right])
        }
        (["aarch64", "neon", "sqdmulls", "scalar"], _) => lower_neon(builder, "sqdmull", ty, arguments),
        (["aarch64", "neon" | "sisd", "scalar", stem, ..] | ["aarch64", "neon" | "sisd", stem, ..], _) => {
            lower_neon(builder, stem, ty, arguments)
        }
        (["aarch64", stem], _) => lower_table_intrinsic(builder, find_form(stem)?, ty, arguments, true),
        _ => None,
    }
}

/// Builds a node for `form`. Returns `None` unless `arguments` match its operands, which are general registers if
/// `is_general`, and otherwise vector registers.
fn lower_table_intrinsic(
    builder: &mut Builder,
    form: &'static Info,
    ty: Type,
    mut arguments: &[SdValue],
    is_general: bool,
) -> Option<SdValue> {
    let mut bits = 0;
    if form.immediate != 0 {
        let last = *arguments.split_off_last()?;
        let number = builder.constant(last)?;
        bits = match form.sizings[0] {
            b'H' => {
                let (width, is_left) = (u64::from(ty.scalar_bits()), form == Form::SLI_VI || form == Form::SQSHLU_VI);
                (Some(if is_left { number } else { width.checked_sub(number)? }).filter(|&field| field < width)? as u32)
                    << 16
            }
            _ => form.encode_imm(number as i64),
        };
    }
    let types =
        form.defines.then_some(ty).into_iter().chain(arguments.iter().map(|&argument| builder.type_of(argument)));
    let fits = |(ty, sizing): (Type, u8)| {
        builder.legality.is_legal(ty) && ty.is_int() == is_general && (sizing != b'G' || ty.scalar_bits() >= 32)
    };
    let is_well_formed = types.clone().count() == form.registers.into()
        && form.defines == (ty != Type::VOID)
        && types.zip(form.sizings).all(fits)
        && AArch64::table().print(form.bits | bits | size_bits(builder, form, ty, arguments), None).is_some();
    is_well_formed.then(|| build_machine_node_with_bits(builder, form, ty, arguments, bits))
}

fn lower_neon(builder: &mut Builder, stem: &str, ty: Type, arguments: &[SdValue]) -> Option<SdValue> {
    if let &[vector] = arguments
        && builder.type_of(vector).lanes() > 1
        && !ty.is_vector()
    {
        return builder
            .legality
            .is_legal(builder.type_of(vector))
            .then(|| lower_reduction(builder, stem, ty, vector))?;
    }
    let form = find_form(&format!("neon.{stem}"))?;
    let count = arguments.len().checked_sub(usize::from(form.immediate != 0))?;
    let from = builder.type_of(*arguments.first()?);
    if form.sizings[0] == b'G' && from.scalar_bits() != ty.scalar_bits() {
        let scalar = FORMS.iter().find(|scalar| stem.starts_with("fcvt") && scalar.name.eq_ignore_ascii_case(stem))?;
        return (matches!(from, Type::F32 | Type::F64) && matches!(ty, Type::I32 | Type::I64))
            .then(|| build_machine_node(builder, scalar, ty, arguments));
    } else if ty.lanes() > 1 {
        return lower_table_intrinsic(builder, form, ty, arguments, false);
    }
    // A scalar operation is performed on a splat, and lane 0 is extracted.
    let lanes = 128 / from.scalar_bits().max(ty.scalar_bits()).clamp(8, 64);
    let mut operands = Values::from_slice(arguments);
    for operand in &mut operands[..count] {
        let operand_type = builder.type_of(*operand);
        if operand_type.lanes() == 1 {
            let scalar = builder.bitcast(*operand, operand_type.scalar());
            *operand = builder.splat(operand_type.scalar().vector(lanes), scalar);
        } else {
            *operand = builder.subvector(*operand, 0, 2 * operand_type.lanes());
        }
    }
    let full_width = lower_table_intrinsic(builder, form, ty.scalar().vector(lanes), &operands, false)?;
    let lane = builder.extract_lane(full_width, 0);
    Some(builder.bitcast(lane, ty))
}

/// Lowers the across-lanes intrinsic `stem`.
fn lower_reduction(builder: &mut Builder, stem: &str, ty: Type, mut vector: SdValue) -> Option<SdValue> {
    let from = builder.type_of(vector);
    let extension = if stem.starts_with('s') { Op::SExt } else { Op::ZExt };
    let operation = stem.strip_suffix('v')?;
    let scalar = if from.scalar().is_float() {
        let pairwise = find_form(&format!("neon.{operation}p"))
            .filter(|form| form.sizings[0] == b'G' && from.scalar_bits() >= 32)?;
        (0..from.lanes().ilog2()).for_each(|_| vector = build_machine_node(builder, pairwise, from, &[vector; 2]));
        builder.extract_lane(vector, 0)
    } else {
        match operation {
            "saddl" | "uaddl" if from.scalar_bits() < 64 => {
                let forms =
                    if extension == Op::SExt { [Form::SADDLV, Form::SADDLP] } else { [Form::UADDLV, Form::UADDLP] };
                let wide = Type::int(2 * from.scalar_bits()).vector(64 / from.scalar_bits());
                let sum = build_machine_node(builder, forms[usize::from(from.lanes() == 2)], wide, &[vector]);
                builder.extract_lane(sum, 0)
            }
            "sadd" | "uadd" => reduce_lanes(builder, Form::ADDV, Form::ADDP_V, vector),
            _ => {
                let full_width = FORMS
                    .iter()
                    .find(|form| form.name.eq_ignore_ascii_case(stem))
                    .filter(|_| from.scalar_bits() < 64)?;
                reduce_lanes(builder, full_width, find_form(&format!("neon.{operation}p"))?, vector)
            }
        }
    };
    Some(builder.ext_or_trunc(extension, scalar, ty))
}

/// Returns the inline assembly that implements the intrinsic `name`.
pub(super) fn get_intrinsic_assembly(name: &str) -> Option<InlineAsm> {
    let components: Vec<_> = name.split('.').skip(1).collect();
    Some(match components[..] {
        ["readcyclecounter"] => inline_asm("mrs $0, cntvct_el0", "=r"),
        ["eh", "unwind", "init"] => inline_asm(
            "",
            &Vec::from_iter((19..29).map(|number| format!("~{{x{number}}},~{{d{}}}", 8 + number % 8))).join(","),
        ),
        ["read_register" | "read_volatile_register", "i64", register @ ("sp" | "fp" | "x18" | "x29")] => {
            inline_asm(&format!("mov $0, {register}"), "=r")
        }
        ["read_register" | "read_volatile_register", "i64", register] => {
            inline_asm(&format!("mrs $0, {}", system_register(register)), "=r")
        }
        ["write_register", "i64", register @ ("sp" | "x18")] => inline_asm(&format!("mov {register}, $0"), "r"),
        ["write_register", "i64", register] => inline_asm(&format!("msr {}, $0", system_register(register)), "r"),
        ["aarch64", "get", register @ ("fpcr" | "fpsr")] => inline_asm(&format!("mrs $0, {register}"), "=r"),
        ["aarch64", "set", register @ ("fpcr" | "fpsr")] => inline_asm(&format!("msr {register}, $0"), "r"),
        ["aarch64", "neon", stem, ty, ..] => get_register_list_assembly(stem, ty)?,
        _ => return None,
    })
}

/// Returns the assembler name of a system register, which the IR may specify as `op0:op1:CRn:CRm:op2`.
fn system_register(name: &str) -> String {
    match name.split(':').collect::<Vec<_>>()[..] {
        [op0, op1, n, m, op2] => format!("s{op0}_{op1}_c{n}_c{m}_{op2}"),
        _ => name.into(),
    }
}

/// Returns the assembly for a load, store or table lookup with a register list, which uses the highest vector
/// registers. `ty` is a mangled type such as `v4i32`.
fn get_register_list_assembly(stem: &str, ty: &str) -> Option<InlineAsm> {
    let (lanes, bits) = ty.strip_prefix('v')?.split_once(char::is_alphabetic)?;
    let bits = if bits == "0" { 64 } else { bits.trim_start_matches('f').parse::<u32>().ok()? };
    let letter = ["b", "h", "s", "d"].get(bits.checked_ilog2()?.checked_sub(3)? as usize)?;
    let (kind, rest) = stem.split_at(stem.find(|c: char| c.is_ascii_digit())?);
    let (interleave_factor, variant) = rest.split_at(1);
    let count = variant
        .strip_prefix('x')
        .unwrap_or(interleave_factor)
        .parse::<u32>()
        .ok()
        .filter(|count| (2..=4).contains(count))?;
    let each = |item: &dyn Fn(u32) -> String| Vec::from_iter((32 - count..32).map(item)).join(",");
    let list = |arrangement: &str| format!("{{{}}}", each(&|number| format!("v{number}.{arrangement}")));
    let (inputs, outputs) = (each(&|number| format!("{{v{number}}}")), each(&|number| format!("={{v{number}}}")));
    let vector_arrangement = format!("{lanes}{letter}");
    // With one 64-bit lane there is nothing to de-interleave, so `ld1` or `st1` is used.
    let interleave_factor = if lanes == "1" && variant.is_empty() { "1" } else { interleave_factor };
    let (text, constraints) = match (kind, variant) {
        ("tbl", "") => (
            format!("tbl $0.{vector_arrangement}, {}, ${}.{vector_arrangement}", list("16b"), count + 1),
            format!("=w,{inputs},w"),
        ),
        ("tbx", "") => (
            format!("tbx $0.{vector_arrangement}, {}, ${}.{vector_arrangement}", list("16b"), count + 2),
            format!("=w,0,{inputs},w"),
        ),
        ("ld", "r") => {
            (format!("ld{interleave_factor}r {}, [${count}]", list(&vector_arrangement)), format!("{outputs},r"))
        }
        ("ld", "lane") => (
            format!("ld{interleave_factor} {}[${}], [${}]", list(letter), 2 * count, 2 * count + 1),
            format!("{outputs},{inputs},n,r"),
        ),
        ("st", "lane") => {
            (format!("st{interleave_factor} {}[${count}], [${}]", list(letter), count + 1), format!("{inputs},n,r"))
        }
        ("ld", _) => {
            (format!("ld{interleave_factor} {}, [${count}]", list(&vector_arrangement)), format!("{outputs},r"))
        }
        ("st", _) => {
            (format!("st{interleave_factor} {}, [${count}]", list(&vector_arrangement)), format!("{inputs},r"))
        }
        _ => return None,
    };
    Some(inline_asm(&text, &constraints))
}
