//! Known-bits analysis of scalar DAG values of at most 64 bits, to a bounded operand depth and across blocks.

use ecsel_codegen::{Dag, Extension, Op, SdValue};
use ecsel_ir::{ConstantRange, KnownBits, Opcode, low_mask};

/// The number of operand levels that are visited, which bounds the cost of a query.
const MAX_DEPTH: u32 = 4;

/// Returns the known bits of `value`. Nothing is known of a value that is not an integer of at most 64 bits.
pub fn known_bits(dag: &Dag, value: SdValue) -> KnownBits {
    compute_known_bits(dag, value, MAX_DEPTH)
}

fn compute_known_bits(dag: &Dag, value: SdValue, depth: u32) -> KnownBits {
    let (ty, unknown) = (dag.ty(value), KnownBits::default());
    if !ty.is_int() || ty.bits() > 64 || value.result() != 0 {
        return unknown;
    }
    let (width, op) = (ty.bits(), dag.op(value));
    let mask = low_mask(width);
    let visit_operand =
        |index| if depth == 0 { unknown } else { compute_known_bits(dag, dag.operand(value, index), depth - 1) };
    let bound_by_range = |opcode, left: KnownBits, right: KnownBits| {
        let [left, right] = [left, right].map(|operand| ConstantRange::new(0, operand.max(width), mask));
        KnownBits::from_range(ConstantRange::apply(opcode, width, left, right))
    };
    let Some(opcode) = op.to_shared() else {
        return match op {
            Op::Constant => KnownBits::from_constant(dag.payload(value), width),
            Op::Load if dag.memory(value).extension == Extension::Zero => {
                KnownBits { zeros: mask & !low_mask(dag.memory(value).ty.bits()), ones: 0 }
            }
            _ => unknown,
        };
    };
    match opcode {
        Opcode::Select => visit_operand(1).intersect_with(visit_operand(2)),
        Opcode::And | Opcode::Or | Opcode::Xor => {
            KnownBits::apply(opcode, width, width, visit_operand(0), visit_operand(1))
        }
        Opcode::Shl | Opcode::LShr | Opcode::AShr if let Some(amount) = dag.constant(dag.operand(value, 1)) => {
            KnownBits::apply(opcode, width, width, visit_operand(0), KnownBits::from_constant(amount, width))
        }
        Opcode::Add | Opcode::Mul => {
            let (left, right) = (visit_operand(0), visit_operand(1));
            KnownBits::apply(opcode, width, width, left, right).union_with(bound_by_range(opcode, left, right))
        }
        Opcode::ZExt | Opcode::SExt | Opcode::Trunc => {
            KnownBits::apply(opcode, width, dag.ty(dag.operand(value, 0)).bits(), visit_operand(0), unknown)
        }
        Opcode::Ctlz | Opcode::Cttz | Opcode::Ctpop => bound_by_range(opcode, unknown, unknown),
        _ => unknown,
    }
}

/// Returns a lower bound on the number of leading bits of `value` that equal its sign bit, including that bit.
pub fn sign_bits(dag: &Dag, value: SdValue) -> u32 {
    let width = dag.ty(value).scalar_bits();
    match dag.op(value) {
        _ if value.result() != 0 || width > 64 => 1,
        Op::SExt => width + 1 - dag.ty(dag.operand(value, 0)).scalar_bits(),
        Op::Load if dag.memory(value).extension == Extension::Sign => width + 1 - dag.memory(value).ty.bits(),
        Op::AShr if let Some(amount) = dag.constant(dag.operand(value, 1)) => amount.min(width as u64 - 1) as u32 + 1,
        _ => {
            let KnownBits { zeros, ones } = known_bits(dag, value);
            (zeros.max(ones) << (64 - width)).leading_ones().max(1)
        }
    }
}
