//! The calling conventions: System V, its variants with other callee-saved registers, and Win64.

use crate::registers::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RCX, RDI, RDX, RSI, X87, xmm};
use ecsel_codegen::{PReg, RegSet};
use ecsel_ir::{Align, CallConv, ParamFlags, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgLocation, ArgPart, Signature};

pub(super) const SYSTEM_V: [PReg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
pub(super) const WIN64: [PReg; 4] = [RCX, RDX, R8, R9];
pub(super) const VECTOR_ARGUMENTS: u8 = 8;
const PRESERVE_NONE: [PReg; 12] = [R12, R13, R14, R15, RDI, RSI, RDX, RCX, R8, R9, R11, RAX];

pub(super) fn assign_argument_locations(builder: &mut Builder, signature: Signature, parts: &mut Vec<ArgPart>) -> u32 {
    use CallConv as C;
    let ints = match signature.conv {
        C::C | C::FAST | C::COLD | C::PRESERVE_MOST | C::PRESERVE_ALL | C::TAIL | C::X86_64_SYSV => &SYSTEM_V[..],
        C::PRESERVE_NONE => &PRESERVE_NONE,
        C::WIN64 => return assign_win64_locations(builder, signature, parts),
        other => {
            builder.report_unsupported_convention(other);
            &SYSTEM_V
        }
    };
    let (mut free, mut next_vector, mut stack) = (RegSet::of(ints), 0, 0u64);
    let mut in_pair_on_stack = false;
    for part in parts.iter_mut() {
        // The halves of an `i128` are both in registers or both on the stack, unless it is a member of an aggregate.
        let starts_pair = part.count == 2 && part.align == Align(4) && !part.is_aggregate_member;
        in_pair_on_stack = if starts_pair {
            (free & RegSet::of(&SYSTEM_V)).len() < 2 && signature.conv != C::PRESERVE_NONE
        } else {
            in_pair_on_stack && part.count == 0
        };
        let register = match part.ty {
            // `preserve_none` passes the address of a `byval` argument while it has a free register.
            _ if part.flags.contains(ParamFlags::BYVAL) && signature.conv == C::PRESERVE_NONE => {
                let register = ints.iter().copied().find(|&reg| free.contains(reg)).inspect(|&reg| free.remove(reg));
                part.indirect = register.is_some();
                register
            }
            _ if part.flags.contains(ParamFlags::BYVAL) || in_pair_on_stack => None,
            _ if part.flags.contains(ParamFlags::NEST) => Some(R10),
            ty if ty.is_int() => {
                // `preserve_none` uses its own register list only for 32- and 64-bit integers.
                let order = if part.count == 1 && part.align < Align(2) { &SYSTEM_V } else { ints };
                order.iter().copied().find(|&reg| free.contains(reg)).inspect(|&reg| free.remove(reg))
            }
            ty if ty == Type::F80 || next_vector == VECTOR_ARGUMENTS || signature.variadic && ty.bits() > 128 => None,
            _ => Some(xmm(next_vector)).inspect(|_| next_vector += 1),
        };
        part.location = register.map(ArgLocation::Register).unwrap_or_else(|| {
            let by_value = part.flags.contains(ParamFlags::BYVAL);
            // `<1 x half>` is widened to a whole vector.
            let is_widened = part.ty == Type::F16 && part.lane_bits != 0 && part.count == 1;
            let value_size = if is_widened { 16 } else { part.ty.bytes().next_power_of_two() };
            let size = if by_value { part.size } else { value_size }.max(8);
            let align = if by_value || starts_pair { part.align } else { Align::at_least(size.into()) };
            let offset = builder.check_stack_size(align.round_up(stack));
            stack = u64::from(offset) + u64::from(size.next_multiple_of(8));
            ArgLocation::Stack(offset)
        });
    }
    if signature.variadic && signature.outgoing {
        let count = builder.int(Type::I32, next_vector.into());
        parts.push(ArgPart::new(Type::I32, count, ArgLocation::Register(RAX)));
    }
    if signature.conv == C::TAIL && stack != 0 {
        builder.report_unsupported(Type::I64, "tailcc with arguments on the stack");
    }
    builder.check_stack_size(stack)
}

/// Assigns Win64 locations: each argument has one 8-byte slot, and the first four slots are passed in registers.
fn assign_win64_locations(builder: &mut Builder, signature: Signature, parts: &mut Vec<ArgPart>) -> u32 {
    let mut position = 0;
    for index in 0..parts.len() {
        let part = &mut parts[index];
        if part.flags.contains(ParamFlags::NEST) {
            part.location = ArgLocation::Register(R10);
            continue;
        }
        part.indirect = part.flags.contains(ParamFlags::BYVAL) || part.ty.bits() > 64;
        let is_float = part.ty.is_float() && !part.indirect;
        part.location = match WIN64.get(position) {
            Some(_) if is_float => ArgLocation::Register(xmm(position as u8)),
            Some(&reg) => ArgLocation::Register(reg),
            None => ArgLocation::Stack(8 * position as u32),
        };
        // A variadic callee reads its floats from the integer registers.
        if let Some(&reg) = WIN64.get(position).filter(|_| is_float && signature.variadic && signature.outgoing) {
            let (ty, value) = (part.ty.to_int(), part.value);
            parts.push(ArgPart::new(ty, builder.bitcast(value, ty), ArgLocation::Register(reg)));
        }
        position += 1;
    }
    8 * position.max(WIN64.len()) as u32
}

pub(super) fn assign_result_locations(conv: CallConv, parts: &mut [ArgPart]) -> bool {
    let (mut ints, mut x87, mut next_vector) = ([RAX, RDX, RCX].into_iter(), X87.into_iter(), 0);
    parts.iter_mut().all(|part| {
        let register = match part.ty {
            ty if ty.is_int() => ints.next(),
            Type::F16 | Type::BF16 if next_vector == 2 => Some(xmm(2)).inspect(|_| next_vector += 1),
            Type::F32 | Type::F64 if conv == CallConv::FAST && next_vector == 2 => {
                Some(xmm(2)).inspect(|_| next_vector += 1)
            }
            ty if ty != Type::F80 && next_vector < if ty.is_vector() { 4 } else { 2 } => {
                Some(xmm(next_vector)).inspect(|_| next_vector += 1)
            }
            Type::F32 | Type::F64 | Type::F80 => x87.next(),
            _ => None,
        };
        register.inspect(|&reg| part.location = ArgLocation::Register(reg)).is_some()
    })
}
