//! Lowering of `va_start` and `va_arg`.
//!
//! The variadic argument registers are stored directly below the stack arguments, so that a `va_list` is one pointer.

use ecsel_codegen::{AddressBase, MemOperand, Op, SdValue};
use ecsel_ir::{Align, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgPart, Variadic};

fn doubleword_operand() -> MemOperand {
    MemOperand::simple(Type::I64, Align(3))
}

pub(super) fn save_variadic_registers(
    builder: &mut Builder,
    variadic_parts: &[ArgPart],
    stack_bytes_used: u32,
) -> Variadic {
    builder.mir.frame.register_save_area_size = (8 * variadic_parts.len() as u32).next_multiple_of(16);
    for (part, depth) in variadic_parts.iter().rev().zip(1..) {
        let address = builder.address(AddressBase::Incoming, -8 * depth);
        builder.store(doubleword_operand(), part.value, address);
    }
    Variadic { int_registers_used: 8 - variadic_parts.len() as u32, stack_bytes_used, ..Variadic::default() }
}

pub(super) fn lower_va_start(builder: &mut Builder, list: SdValue, variadic: Variadic) {
    let first = builder
        .address(AddressBase::Incoming, (variadic.stack_bytes_used + 8 * variadic.int_registers_used) as i32 - 64);
    builder.store(doubleword_operand(), first, list);
}

pub(super) fn lower_va_arg(builder: &mut Builder, list: SdValue, ty: Type) -> SdValue {
    if ty.is_vector() {
        return builder.report_unsupported(Type::I64, format_args!("va_arg of {ty}"));
    }
    let size = if (9..=16).contains(&ty.bytes()) { 16 } else { 8 };
    let position = builder.load(doubleword_operand(), list);
    let padded = builder.binary_imm(Op::Add, position, size - 1);
    let address = builder.binary_imm(Op::And, padded, -size);
    let next = builder.offset_address(address, size);
    builder.store(doubleword_operand(), next, list);
    if ty.bytes() > 16 { builder.load(doubleword_operand(), address) } else { address }
}
