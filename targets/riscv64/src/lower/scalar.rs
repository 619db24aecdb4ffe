//! The legal types and operations of RISC-V.
//!
//! An `i32` is always sign-extended in its register, as in the ABI. So comparisons, bitwise operations and phis use it
//! unchanged, and only a truncation emits an instruction. Vectors are scalarized, and an `fp128` is two integers.

use crate::features::ZBB;
use ecsel_codegen::Op;
use ecsel_ir::Type;
use ecsel_target::{Action, Legality};

const TYPES: [Type; 9] =
    [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64];

pub(super) fn initialize_legality(features: u64, legality: &mut Legality) {
    use Op::*;
    legality.set_types(&TYPES);
    ecsel_risc::initialize_scalar_legality(legality);
    if features & ZBB != 0 {
        legality.set(Action::Legal, &[Ctlz, Cttz, Ctpop, RotL, RotR], &[Type::I32, Type::I64]);
        legality.set(Action::Legal, &[Bswap], &[Type::I16, Type::I32, Type::I64]);
    }
}
