//! Lowering of `va_start` and `va_arg`.
//!
//! A System V `va_list` holds `gp_offset` and `fp_offset`, the offsets of the next integer and vector register in the
//! save area, then `overflow_arg_area` and `reg_save_area`. A Win64 `va_list` is one pointer.

use super::abi::{SYSTEM_V, VECTOR_ARGUMENTS, WIN64};
use crate::registers::{RAX, xmm};
use ecsel_codegen::{AddressBase, MemOperand, Op, SdValue, SlotKind};
use ecsel_ir::{Align, CallConv, Predicate, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgLocation, ArgPart, Variadic};

const INT_AREA: u32 = 8 * SYSTEM_V.len() as u32;
const SAVE_AREA: u32 = INT_AREA + 16 * VECTOR_ARGUMENTS as u32;

fn field_operand(ty: Type) -> MemOperand {
    MemOperand::simple(ty, Align(2))
}

pub(super) fn get_variadic_registers(conv: CallConv, named: &[ArgPart]) -> Vec<ArgPart> {
    let receive = |ty, reg| ArgPart::new(ty, SdValue::NONE, ArgLocation::Register(reg));
    if conv == CallConv::WIN64 {
        return WIN64.iter().skip(named.len()).map(|&reg| receive(Type::I64, reg)).collect();
    }
    let ints = SYSTEM_V.into_iter().chain([RAX]).map(|reg| receive(Type::I64, reg));
    let vectors = (0..VECTOR_ARGUMENTS).map(|number| receive(Type::I64.vector(2), xmm(number)));
    ints.chain(vectors).filter(|part| named.iter().all(|named| named.location != part.location)).collect()
}

pub(super) fn save_variadic_registers(
    builder: &mut Builder,
    variadic_parts: &[ArgPart],
    stack_bytes_used: u32,
) -> Variadic {
    let mut variadic = Variadic { stack_bytes_used, ..Variadic::default() };
    if builder.settings.conv == CallConv::WIN64 {
        variadic.stack_bytes_used -= 8 * variadic_parts.len() as u32;
        for (part, offset) in variadic_parts.iter().zip((variadic.stack_bytes_used..).step_by(8)) {
            let address = builder.address(AddressBase::Incoming, offset as i32);
            builder.store(field_operand(Type::I64), part.value, address);
        }
        return variadic;
    }
    variadic.save_area = builder.mir.add_slot(SlotKind::Local, SAVE_AREA, Align(4));
    (variadic.int_registers_used, variadic.vector_registers_used) = (SYSTEM_V.len() as u32, VECTOR_ARGUMENTS.into());
    for (part, reg) in
        variadic_parts.iter().filter_map(|part| Some((part, part.register()?))).filter(|&(_, reg)| reg != RAX)
    {
        let (offset, used) = match SYSTEM_V.iter().position(|&int| int == reg) {
            Some(position) => (8 * position as u32, &mut variadic.int_registers_used),
            None => (INT_AREA + 16 * u32::from(reg.number()), &mut variadic.vector_registers_used),
        };
        *used -= 1;
        let address = builder.address(AddressBase::Slot(variadic.save_area), offset as i32);
        builder.store(field_operand(part.ty), part.value, address);
    }
    variadic
}

pub(super) fn lower_va_start(builder: &mut Builder, list: SdValue, variadic: Variadic) {
    let on_stack = builder.address(AddressBase::Incoming, variadic.stack_bytes_used as i32);
    if variadic.save_area.is_none() {
        builder.store(field_operand(Type::I64), on_stack, list);
        return;
    }
    let fields = [
        (0, builder.int(Type::I32, (8 * variadic.int_registers_used).into())),
        (4, builder.int(Type::I32, (INT_AREA + 16 * variadic.vector_registers_used).into())),
        (8, on_stack),
        (16, builder.address(AddressBase::Slot(variadic.save_area), 0)),
    ];
    for (offset, value) in fields {
        builder.store_at_offset(field_operand(Type::I64), value, list, offset);
    }
}

pub(super) fn lower_va_arg(builder: &mut Builder, list: SdValue, ty: Type) -> SdValue {
    let (memory, size) = (field_operand(Type::I64), ty.bytes().next_power_of_two().max(8));
    if builder.settings.conv == CallConv::WIN64 {
        let address = builder.load(memory, list);
        let next = builder.offset_address(address, size.into());
        builder.store(memory, next, list);
        return address;
    }
    let stack = builder.load_at_offset(memory, Type::I64, list, 8);
    let padded = builder.binary_imm(Op::Add, stack, size - 1);
    let on_stack = builder.binary_imm(Op::And, padded, -i64::from(size));
    let after = builder.offset_address(on_stack, size.into());
    if ty == Type::F80 || size > 16 {
        builder.store_at_offset(memory, after, list, 8);
        return on_stack;
    }
    let (counter, step, end) = if ty.is_int() { (0, size, INT_AREA) } else { (4, 16, SAVE_AREA) };
    let (offset, area) =
        (builder.load_at_offset(memory, Type::I32, list, counter), builder.load_at_offset(memory, Type::I64, list, 16));
    let (is_saved, next) =
        (builder.compare_imm(Predicate::ULE, offset, end - step), builder.binary_imm(Op::Add, offset, step));
    let (next, after) = (builder.select(is_saved, next, offset), builder.select(is_saved, stack, after));
    builder.store_at_offset(memory, next, list, counter);
    builder.store_at_offset(memory, after, list, 8);
    let offset = builder.zext(offset, Type::I64);
    let saved = builder.add(area, offset);
    builder.select(is_saved, saved, on_stack)
}
