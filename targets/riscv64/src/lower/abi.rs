//! The LP64D calling convention. A float is passed like an integer if it is variadic or no float register remains.

use crate::registers::{T2, a, fa};
use ecsel_codegen::PReg;
use ecsel_ir::{CallConv, ParamFlags, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgLocation, ArgPart, Signature};

/// The number of allocated registers of each class, and the number that each class has.
struct RegisterCounts {
    ints: u8,
    floats: u8,
    limit: u8,
}

impl RegisterCounts {
    fn allocate(&mut self, part: &ArgPart) -> Option<PReg> {
        let is_float = part.ty.is_float() && !part.is_variadic_argument && self.floats < self.limit;
        let (used, register) =
            if is_float { (&mut self.floats, fa as fn(u8) -> PReg) } else { (&mut self.ints, a as _) };
        (*used < self.limit).then(|| register(std::mem::replace(used, *used + 1)))
    }
}

pub(super) fn assign_argument_locations(builder: &mut Builder, signature: Signature, parts: &mut [ArgPart]) -> u32 {
    if !matches!(signature.conv, CallConv::C | CallConv::FAST | CallConv::COLD) {
        builder.report_unsupported_convention(signature.conv);
    }
    let (mut registers, mut stack) = (RegisterCounts { ints: 0, floats: 0, limit: 8 }, 0u32);
    for part in parts {
        // A 128-bit value is aligned to an even register if it is variadic, and always to 16 bytes on the stack.
        let starts_pair = part.count == 2 && part.ty == Type::I64;
        if starts_pair && part.is_variadic_argument {
            registers.ints = registers.ints.next_multiple_of(2);
        }
        part.indirect = part.flags.contains(ParamFlags::BYVAL);
        let register = if part.flags.contains(ParamFlags::NEST) { Some(T2) } else { registers.allocate(part) };
        part.location = register.map(ArgLocation::Register).unwrap_or_else(|| {
            let offset = stack.next_multiple_of(if starts_pair { 16 } else { 8 });
            stack = offset + 8;
            ArgLocation::Stack(offset)
        });
    }
    stack
}

pub(super) fn assign_result_locations(parts: &mut [ArgPart]) -> bool {
    let mut registers = RegisterCounts { ints: 0, floats: 0, limit: 2 };
    parts.len() <= 2
        && parts
            .iter_mut()
            .all(|part| registers.allocate(part).inspect(|&reg| part.location = ArgLocation::Register(reg)).is_some())
}
