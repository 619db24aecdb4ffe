//! The inline assembly constraint codes of x86-64.

use crate::registers::{ALLOCATABLE, RAX, RBX, RCX, RDI, RDX, RSI, xmm};
use ecsel_codegen::{PReg, RegClass, RegSet};
use ecsel_ir::Type;
use ecsel_target::{ConstraintKind, Legality};
use ecsel_x86_asm::{Cond, Register};

/// Appends the alternatives of the constraint `code` to `out`, for an operand of type `ty`, which is void for a
/// clobber.
pub fn classify(code: &str, ty: Type, legality: &Legality, out: &mut Vec<ConstraintKind>) {
    let bits = if ty.is_primitive() { ty.bits() } else { u32::MAX * u32::from(ty != Type::VOID) };
    let general =
        |set: RegSet| (bits <= 64).then_some(ConstraintKind::Registers(set & ALLOCATABLE & RegClass::Int.registers()));
    let fits_vector = bits <= 64 || (matches!(bits, 128 | 256) && bits <= legality.max_vector_bits);
    let vector = |set: RegSet| {
        fits_vector.then_some(ConstraintKind::Registers(set & ALLOCATABLE & RegClass::Vector.registers()))
    };
    let stack = |position| {
        matches!(ty, Type::VOID | Type::F32 | Type::F64 | Type::F80).then_some(ConstraintKind::Stack(position))
    };
    let immediate_range = |low, high| Some(ConstraintKind::Immediate(low, high));
    let allowed = match code {
        "r" | "q" | "l" | "p" | "jr" | "jR" => general(ALLOCATABLE),
        "R" => general(RegSet(0xff)),
        "Q" => general(RegSet::of(&[RAX, RBX, RCX, RDX])),
        "A" if bits == 128 => Some(ConstraintKind::Pair(RAX, RDX)),
        "a" | "A" => general(RegSet::singleton(RAX)),
        "b" => general(RegSet::singleton(RBX)),
        "c" => general(RegSet::singleton(RCX)),
        "d" => general(RegSet::singleton(RDX)),
        "S" => general(RegSet::singleton(RSI)),
        "D" => general(RegSet::singleton(RDI)),
        "x" | "v" | "Yi" | "Yt" | "Y2" => vector(ALLOCATABLE),
        "Yz" => vector(RegSet::singleton(xmm(0))),
        "f" => stack(None),
        "t" => stack(Some(0)),
        "u" => stack(Some(1)),
        "m" | "o" | "V" | "<" | ">" => Some(ConstraintKind::Memory),
        "n" | "E" | "F" => immediate_range(i64::MIN, i64::MAX),
        "I" => immediate_range(0, 31),
        "J" => immediate_range(0, 63),
        "K" => immediate_range(-128, 127),
        "M" => immediate_range(0, 3),
        "N" => immediate_range(0, 255),
        "O" => immediate_range(0, 127),
        "e" => immediate_range(i32::MIN.into(), i32::MAX.into()),
        "Z" => immediate_range(0, u32::MAX.into()),
        "s" | "Ws" => Some(ConstraintKind::Symbol),
        "L" => return out.extend([0xff, 0xffff, 0xffff_ffff].map(|mask| ConstraintKind::Immediate(mask, mask))),
        "i" => return ["n", "s"].into_iter().for_each(|code| classify(code, ty, legality, out)),
        "g" => return ["i", "r", "m"].into_iter().for_each(|code| classify(code, ty, legality, out)),
        "X" => {
            let register = if ty.is_int() { "r" } else { "x" };
            return ["i", register, "m"].into_iter().for_each(|code| classify(code, ty, legality, out));
        }
        _ => {
            let name = code.trim_matches(['{', '}']);
            match (name.strip_prefix("@cc"), Register::parse(name)) {
                (Some(condition), _) => Cond::parse(condition).map(|cond| ConstraintKind::Condition(cond as u8)),
                // The high byte registers are numbered after the 16 general registers.
                (_, Some(Register::Gpr(number @ 16.., _))) => {
                    general(RegSet::singleton(PReg::int(number & 3))).filter(|_| bits == 0)
                }
                (_, Some(Register::Gpr(number, _))) => general(RegSet::singleton(PReg::int(number))),
                (_, Some(Register::Xmm(number) | Register::Ymm(number))) => vector(RegSet::singleton(xmm(number))),
                (_, Some(Register::Stack(position))) => stack(Some(position)),
                _ => name
                    .strip_prefix("zmm")
                    .and_then(|number| number.parse().ok())
                    .filter(|&number| number < 16 && bits == 0)
                    .and_then(|number| vector(RegSet::singleton(xmm(number)))),
            }
        }
    };
    out.extend(allowed);
}
