//! The inline assembly constraint codes of RISC-V.

use crate::registers::{self, ALLOCATABLE, CLOBBERED, SCRATCH};
use ecsel_codegen::{RegClass, RegSet};
use ecsel_ir::Type;
use ecsel_target::ConstraintKind;

/// Appends the alternatives of the constraint `code` to `out`, for an operand of type `ty`, which is void for a
/// clobber.
pub fn classify(code: &str, ty: Type, out: &mut Vec<ConstraintKind>) {
    let fits = ty == Type::VOID || ty.is_primitive() && ty.bits() <= 64;
    let register_set = |set: RegSet| fits.then_some(ConstraintKind::Registers(set));
    let mut classify_each = |codes: &[&str]| codes.iter().for_each(|code| classify(code, ty, out));
    let allowed = match code {
        "r" | "p" => register_set(ALLOCATABLE & RegClass::Int.registers()),
        "f" => register_set(RegClass::Vector.registers()),
        "cr" => register_set(RegSet(0xff00)),
        "cf" => register_set(RegSet(0xff00 << 32)),
        "m" | "o" | "A" => Some(ConstraintKind::RegisterIndirect),
        "n" => Some(ConstraintKind::Immediate(i64::MIN, i64::MAX)),
        "I" => Some(ConstraintKind::Immediate(-2048, 2047)),
        "J" => Some(ConstraintKind::Immediate(0, 0)),
        "K" => Some(ConstraintKind::Immediate(0, 31)),
        "s" | "S" => Some(ConstraintKind::Symbol),
        "i" => return classify_each(&["n", "s"]),
        "g" => return classify_each(&["i", "r", "m"]),
        "X" => return classify_each(&["i", if ty.is_int() { "r" } else { "f" }, "m"]),
        _ => {
            let usable = (ALLOCATABLE | CLOBBERED) - RegSet::singleton(SCRATCH);
            let named = registers::parse(code.trim_matches(['{', '}']));
            named
                .filter(|&reg| ty == Type::VOID || usable.contains(reg))
                .and_then(|reg| register_set(RegSet::singleton(reg)))
        }
    };
    out.extend(allowed);
}
