//! The `llvm.riscv.*` intrinsics, and the generic ones that depend on the target.

use crate::inst::{FORMS, Form, INTRINSICS};
use crate::registers::{self, CALLEE_SAVED, FP};
use ecsel_codegen::{Op, RegSet, SdValue};
use ecsel_ir::{InlineAsm, Type};
use ecsel_isel::Builder;
use ecsel_risc::{Info, MachineNodePayload, inline_asm};

fn build_machine_node(builder: &mut Builder, form: &'static Info, ty: Type, operands: &[SdValue]) -> SdValue {
    builder.build_node_with_payload(
        if form.has_effect { Op::Effect } else { Op::Machine },
        ty,
        MachineNodePayload { form, bits: 0 }.pack(),
        operands,
    )
}

/// Converts `mode` between the `frm` encoding (nearest, zero, down, up) and that of `FLT_ROUNDS` (zero, nearest, up,
/// down), in either direction.
fn convert_rounding_mode(builder: &mut Builder, mode: SdValue) -> SdValue {
    let is_swapped = builder.compare_imm(ecsel_ir::Predicate::ULT, mode, 4);
    let change = builder.zext(is_swapped, Type::I32);
    builder.xor(mode, change)
}

/// Lowers a call to the intrinsic `name`, which has at most one result. Returns `None` if it is unsupported.
pub(super) fn lower_intrinsic(
    builder: &mut Builder,
    name: &str,
    results: &[Type],
    arguments: &[SdValue],
) -> Option<SdValue> {
    match (name.trim_end_matches(".p0"), results, arguments) {
        ("llvm.clear_cache", [], &[start, end]) => {
            let on_all_harts = builder.int(Type::I64, 0);
            Some(builder.libcall("__riscv_flush_icache", Type::VOID, &[start, end, on_all_harts]))
        }
        ("llvm.readcyclecounter", [Type::I64], []) => Some(build_machine_node(builder, Form::RDCYCLE, Type::I64, &[])),
        ("llvm.readsteadycounter", [Type::I64], []) => Some(build_machine_node(builder, Form::RDTIME, Type::I64, &[])),
        ("llvm.get.rounding", [Type::I32], []) => {
            let mode = build_machine_node(builder, Form::FRRM, Type::I32, &[]);
            Some(convert_rounding_mode(builder, mode))
        }
        ("llvm.set.rounding", [], &[mode]) => {
            let mode = convert_rounding_mode(builder, mode);
            Some(build_machine_node(builder, Form::FSRM, Type::VOID, &[mode]))
        }
        _ => {
            let stem = name.strip_prefix("llvm.riscv.")?.trim_end_matches(".i64").trim_end_matches(".i32");
            let form = &FORMS[INTRINSICS.iter().find(|entry| entry.0 == stem)?.1];
            let ty = results.first().copied().unwrap_or(Type::VOID);
            // The low 32 bits of these results depend only on the low 32 bits of the operands.
            let fits = ty == Type::I64 || ty == Type::I32 && [Form::ORC_B, Form::CLMUL].contains(&form);
            let is_well_formed = results.len() == usize::from(form.defines)
                && results.len() + arguments.len() == form.registers.into()
                && (fits || !form.defines)
                && arguments.iter().all(|&argument| builder.type_of(argument) == ty);
            let value = is_well_formed
                .then(|| build_machine_node(builder, form, if form.defines { Type::I64 } else { ty }, arguments))?;
            Some(builder.any_ext_or_trunc(value, ty))
        }
    }
}

/// Returns the inline assembly that implements the intrinsic `name`.
pub(super) fn get_intrinsic_assembly(name: &str) -> Option<InlineAsm> {
    Some(match name.split('.').skip(1).collect::<Vec<_>>()[..] {
        ["eh", "unwind", "init"] => {
            let saved =
                (CALLEE_SAVED - RegSet::singleton(FP)).iter().map(|reg| format!("~{{{}}}", registers::name(reg)));
            inline_asm("", &Vec::from_iter(saved).join(","))
        }
        ["read_register" | "read_volatile_register", "i64", register @ ("sp" | "gp" | "tp" | "fp" | "s0")] => {
            inline_asm(&format!("mv $0, {register}"), "=r")
        }
        ["write_register", "i64", register @ ("sp" | "gp" | "tp")] => inline_asm(&format!("mv {register}, $0"), "r"),
        _ => return None,
    })
}
