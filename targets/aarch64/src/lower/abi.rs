//! The AAPCS64 calling convention.

use crate::registers::{v, x};
use ecsel_ir::{Align, CallConv, ParamFlags, Type};
use ecsel_isel::Builder;
use ecsel_target::{ArgLocation, ArgPart, Signature};

/// The number of argument registers in each class.
pub(super) const ARGUMENT_REGISTERS: u8 = 8;

/// Returns 0 if `part` is passed in a general register, and 1 for a vector register, as are `<1 x i32>` and each lane
/// of `<3 x i64>`.
fn get_class_index(part: &ArgPart) -> usize {
    usize::from(!part.ty.is_int() || part.lane_bits == 64 || part.count == 1 && matches!(part.lane_bits, 8 | 16 | 32))
}

pub(super) fn assign_argument_locations(builder: &mut Builder, signature: Signature, parts: &mut [ArgPart]) -> u32 {
    use CallConv as C;
    if !matches!(signature.conv, C::C | C::FAST | C::COLD | C::PRESERVE_MOST | C::TAIL) {
        builder.report_unsupported_convention(signature.conv);
    }
    let (mut next, mut stack, mut rest) = ([0u8; 2], 0u64, parts);
    while let Some(&first) = rest.first() {
        // A 128-bit integer starts at an even register. The elements of an array are all in registers or all on the
        // stack.
        let class = get_class_index(&first);
        let is_wide = class == 0 && first.count > 1 && first.ty == Type::I64 && first.array_parts == 0;
        let is_block = first.array_parts != 0 && (class == 1 || first.ty == Type::I64);
        let count = if is_block { first.array_parts } else { 1 };
        let group;
        (group, rest) = rest.split_at_mut(count as usize);

        let is_byval = first.flags.contains(ParamFlags::BYVAL);
        if first.flags.intersects(ParamFlags::SRET | ParamFlags::NEST) {
            group[0].location = ArgLocation::Register(x(if first.flags.contains(ParamFlags::SRET) { 8 } else { 15 }));
            continue;
        } else if !is_byval {
            let start = if is_wide { next[class].next_multiple_of(2) } else { next[class] };
            let end = u32::from(start) + count;
            next[class] = end.min(ARGUMENT_REGISTERS.into()) as u8;
            if end <= ARGUMENT_REGISTERS.into() {
                (start..)
                    .zip(group)
                    .for_each(|(number, part)| part.location = ArgLocation::Register([x, v][class](number)));
                continue;
            }
        }
        let size = if is_byval { first.size } else { first.ty.bytes() };
        let is_aligned = is_wide
            || is_block && first.align == Align(4)
            || !is_byval && size == 16
            || first.flags.contains(ParamFlags::STACK_ALIGNED);
        let align = if is_aligned {
            Align(4)
        } else if is_byval {
            first.align.max(Align(3))
        } else {
            Align(3)
        };
        stack = align.round_up(stack);
        for part in group {
            part.location = ArgLocation::Stack(builder.check_stack_size(stack));
            stack += u64::from(size);
        }
        stack = stack.next_multiple_of(8);
    }
    if signature.conv == C::TAIL && stack != 0 {
        builder.report_unsupported(Type::I64, "tailcc with arguments on the stack");
    }
    builder.check_stack_size(stack)
}

pub(super) fn assign_result_locations(parts: &mut [ArgPart]) -> bool {
    let mut next = [0u8; 2];
    parts.iter_mut().all(|part| {
        let class = get_class_index(part);
        if class == 0 && part.count > 1 && part.ty == Type::I64 {
            next[class] = next[class].next_multiple_of(2);
        }
        part.location = ArgLocation::Register([x, v][class](next[class]));
        next[class] += 1;
        next[class] <= ARGUMENT_REGISTERS
    })
}
