//! The inline assembly constraint codes of AArch64.

use crate::immediates;
use crate::inst::Cond;
use crate::registers::{self, ALLOCATABLE, x};
use ecsel_codegen::{RegClass, RegSet};
use ecsel_ir::Type;
use ecsel_target::ConstraintKind;

/// Appends the alternatives of the constraint `code` to `out`, for an operand of type `ty`, which is void for a
/// clobber.
pub fn classify(code: &str, ty: Type, out: &mut Vec<ConstraintKind>) {
    let bits = if ty.is_primitive() { ty.bits() } else { u32::MAX * u32::from(ty != Type::VOID) };
    let register_set = |set: RegSet| {
        let fits = bits <= 64 || bits == 128 && (set & RegClass::Int.registers()).is_empty();
        fits.then_some(ConstraintKind::Registers(if ty == Type::VOID { set } else { set & ALLOCATABLE }))
    };
    let mut classify_each = |codes: &[&str]| codes.iter().for_each(|code| classify(code, ty, out));
    let allowed = match code {
        "r" | "p" => register_set(RegClass::Int.registers() - RegSet::singleton(x(18))),
        "w" => register_set(RegClass::Vector.registers()),
        "x" => register_set(RegSet(0xffff << 32)),
        "y" => register_set(RegSet(0xff << 32)),
        "m" | "o" | "Q" | "Ump" => Some(ConstraintKind::RegisterIndirect),
        "n" => Some(ConstraintKind::Immediate(i64::MIN, i64::MAX)),
        "z" | "Z" | "Y" => Some(ConstraintKind::Immediate(0, 0)),
        "I" => Some(ConstraintKind::Encodable(|number| immediates::encode_arithmetic(number as u64).is_some())),
        "J" => Some(ConstraintKind::Encodable(|number| {
            immediates::encode_arithmetic(number.wrapping_neg() as u64).is_some()
        })),
        "K" => Some(ConstraintKind::Encodable(|number| immediates::encode_logical(number as u64, 32).is_some())),
        "L" => Some(ConstraintKind::Encodable(|number| immediates::encode_logical(number as u64, 64).is_some())),
        "M" => Some(ConstraintKind::Encodable(|number| immediates::materialize((number as u32).into()).count() == 1)),
        "N" => Some(ConstraintKind::Encodable(|number| immediates::materialize(number as u64).count() == 1)),
        "s" | "S" => Some(ConstraintKind::Symbol),
        "i" => return classify_each(&["n", "s"]),
        "g" => return classify_each(&["i", "r", "m"]),
        "X" => return classify_each(&["i", if ty.is_int() { "r" } else { "w" }, "m"]),
        _ => {
            let name = code.trim_matches(['{', '}']).to_ascii_lowercase();
            match name.strip_prefix("@cc") {
                Some(condition) => Cond::parse(condition).map(|cond| ConstraintKind::Condition(cond.0)),
                None => registers::parse(&name).and_then(|reg| register_set(RegSet::singleton(reg))),
            }
        }
    };
    out.extend(allowed);
}
