//! The optimiser's cost model, derived from what legalization would do with each operation.

use crate::{Action, Legality};
use ecsel_codegen::Op;
use ecsel_ir::{CostModel, Opcode, Type};

/// A comparison and a select, or a similar short sequence.
const SHORT_EXPANSION_COST: u32 = 3;
/// A conversion between the integer and the floating-point registers.
const CONVERSION_COST: u32 = 5;
/// A bit count or a bit permutation in shifts and masks.
const LONG_EXPANSION_COST: u32 = 12;
/// A division, a square root or a library call.
const SLOW_OPERATION_COST: u32 = 20;

impl CostModel for Legality {
    fn get_operation_cost(&self, opcode: Opcode, ty: Type) -> u32 {
        use Opcode::*;
        if !opcode.is_shared() || !ty.is_primitive() {
            return if opcode == ThreadLocalAddress { SLOW_OPERATION_COST } else { 1 };
        }
        let register_type = if ty.scalar().is_ptr() { ty.to_int() } else { ty };
        let (part_type, part_count) = self.parts(register_type);
        let part_cost = match (opcode, self.action(Op::from_shared(opcode), part_type)) {
            (UDiv | SDiv | URem | SRem | FDiv | FRem | Sqrt, _) | (_, Action::Libcall) => SLOW_OPERATION_COST,
            (FpToSi | FpToUi | SiToFp | UiToFp, _) => CONVERSION_COST,
            (_, Action::Legal | Action::Promote) => 1,
            (_, Action::Custom) => 2,
            (Ctpop | Ctlz | Cttz | Bswap | BitReverse, Action::Expand) => LONG_EXPANSION_COST,
            (_, Action::Expand) => SHORT_EXPANSION_COST,
            (_, Action::Scalarize) => SHORT_EXPANSION_COST * part_type.lanes().max(1),
        };
        part_cost.saturating_mul(part_count as u32)
    }

    fn is_legal_type(&self, ty: Type) -> bool {
        ty.is_ptr() || self.is_legal(ty)
    }

    fn get_vector_register_bits(&self) -> u32 {
        self.max_vector_bits
    }
}
