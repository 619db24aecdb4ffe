//! Lowering of `va_start` and `va_arg`.
//!
//! A `va_list` holds `__stack`, `__gr_top` and `__vr_top`: pointers to the next stack argument and to the ends of the
//! two register save areas. Then `__gr_offs` and `__vr_offs` are the offsets from those ends to the next register,
//! which are negative while one remains.

use super::abi::ARGUMENT_REGISTERS;
use crate::registers::{v, x};
use ecsel_codegen::{AddressBase, MemOperand, Op, PReg, RegClass, SdValue, SlotKind};
use ecsel_ir::{Align, Predicate, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgLocation, ArgPart, Variadic};

const REGISTER_COUNT: u32 = ARGUMENT_REGISTERS as u32;
const INT_AREA: u32 = 8 * REGISTER_COUNT;
const SAVE_AREA: u32 = INT_AREA + 16 * REGISTER_COUNT;

fn field_operand(ty: Type) -> MemOperand {
    MemOperand::simple(ty, Align(2))
}

pub(super) fn get_variadic_registers(named: &[ArgPart]) -> Vec<ArgPart> {
    let classes = [(x as fn(u8) -> PReg, Type::I64), (v, Type::F128)];
    let variadic_parts = classes.map(|(register, ty)| {
        let registers = Vec::from_iter((0..ARGUMENT_REGISTERS).map(register));
        // Once an argument is passed on the stack, no register of its class remains.
        let is_spilled = |part: &ArgPart| {
            matches!(part.location, ArgLocation::Stack(_)) && part.size == 0 && part.ty.is_int() == ty.is_int()
        };
        if named.iter().any(is_spilled) {
            Vec::new()
        } else {
            ecsel_risc::get_variadic_registers(named, &registers, ty)
        }
    });
    variadic_parts.concat()
}

pub(super) fn save_variadic_registers(
    builder: &mut Builder,
    variadic_parts: &[ArgPart],
    stack_bytes_used: u32,
) -> Variadic {
    let save_area = builder.mir.add_slot(SlotKind::Local, SAVE_AREA, Align(4));
    let mut variadic = Variadic {
        save_area,
        int_registers_used: REGISTER_COUNT,
        vector_registers_used: REGISTER_COUNT,
        stack_bytes_used,
    };
    for (part, reg) in variadic_parts.iter().filter_map(|part| Some((part, part.register()?))) {
        let (offset, used) = match reg.class() {
            RegClass::Int => (8 * u32::from(reg.number()), &mut variadic.int_registers_used),
            RegClass::Vector => (INT_AREA + 16 * u32::from(reg.number()), &mut variadic.vector_registers_used),
        };
        *used -= 1;
        let address = builder.address(AddressBase::Slot(save_area), offset as i32);
        builder.store(field_operand(part.ty), part.value, address);
    }
    variadic
}

pub(super) fn lower_va_start(builder: &mut Builder, list: SdValue, variadic: Variadic) {
    let area = AddressBase::Slot(variadic.save_area);
    let get_initial_offset = |used: u32, size: u32| u64::from((REGISTER_COUNT - used) * size).wrapping_neg();
    let fields = [
        (0, builder.address(AddressBase::Incoming, variadic.stack_bytes_used as i32)),
        (8, builder.address(area, INT_AREA as i32)),
        (16, builder.address(area, SAVE_AREA as i32)),
        (24, builder.int(Type::I32, get_initial_offset(variadic.int_registers_used, 8))),
        (28, builder.int(Type::I32, get_initial_offset(variadic.vector_registers_used, 16))),
    ];
    for (offset, value) in fields {
        builder.store_at_offset(field_operand(Type::I64), value, list, offset);
    }
}

pub(super) fn lower_va_arg(builder: &mut Builder, list: SdValue, ty: Type) -> SdValue {
    if ty.bytes() > 16 {
        return builder.report_unsupported(Type::I64, format_args!("va_arg of {ty}"));
    }
    let (memory, size) = (field_operand(Type::I64), ty.bytes().next_power_of_two().max(8));
    let (end, counter, step) = if ty.is_int() { (8, 24, size) } else { (16, 28, 16) };
    let [stack, end, offset] = [(Type::I64, 0), (Type::I64, end), (Type::I32, counter)]
        .map(|(ty, field_offset)| builder.load_at_offset(memory, ty, list, field_offset));
    let [on_stack, offset] = [stack, offset].map(|position| {
        let padded = builder.binary_imm(Op::Add, position, size - 1);
        builder.binary_imm(Op::And, padded, -i64::from(size))
    });
    let (after, next) = (builder.offset_address(on_stack, size.into()), builder.binary_imm(Op::Add, offset, step));
    let is_saved = builder.compare_imm(Predicate::SLE, next, 0);
    let (next, after) = (builder.binary_imm(Op::SMin, next, 0), builder.select(is_saved, stack, after));
    builder.store_at_offset(memory, next, list, counter);
    builder.store_at_offset(memory, after, list, 0);
    let offset = builder.sext(offset, Type::I64);
    let saved = builder.add(end, offset);
    builder.select(is_saved, saved, on_stack)
}
