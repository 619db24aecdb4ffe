//! The AArch64 implementation of [`Lowering`].

mod abi;
mod constraints;
mod intrinsics;
mod lanes;
mod scalar;
mod shuffle;
mod variadic;
mod vector;

use crate::AArch64;
use crate::features::{self, LSE, LSE2, OUTLINE_ATOMICS};
use crate::registers::{ALLOCATABLE, FP, LR, callee_saved, x};
use ecsel_codegen::{MemOperand, Op, PReg, RegSet, SdValue};
use ecsel_ir::{CallConv, Fault, InlineAsm, RmwOp, Type};
use ecsel_isel::{Builder, Lowering, Operation, Values};
use ecsel_target::{ArgPart, ConstraintKind, Legality, Signature, TargetInfo, Variadic};

impl TargetInfo for AArch64 {
    fn parse_features(&self, _: &str, changes: [&str; 2]) -> Result<u64, Fault> {
        features::parse(changes)
    }

    fn initialize_legality(&self, features: u64, legality: &mut Legality) {
        legality.set_types(&[&scalar::TYPES[..], &vector::types()].concat());
        scalar::initialize_legality(features, legality);
        vector::initialize_legality(legality);
        let passing = &mut legality.abi;
        (passing.extended_bits, passing.extends_booleans, passing.widens_lanes) = (32, true, true);
        (legality.has_pairs, legality.max_index_offset) = (true, 256);
    }

    fn get_intrinsic_assembly(&self, name: &str) -> Option<InlineAsm> {
        intrinsics::get_intrinsic_assembly(name)
    }

    fn classify_constraint(&self, code: &str, ty: Type, _: &Legality, allowed: &mut Vec<ConstraintKind>) {
        constraints::classify(code, ty, allowed);
    }

    fn get_inline_asm_registers(&self) -> RegSet {
        ALLOCATABLE - RegSet::of(&[FP, x(18)])
    }

    fn assign_result_locations(&self, _: CallConv, parts: &mut [ArgPart]) -> bool {
        abi::assign_result_locations(parts)
    }

    fn get_call_clobbers(&self, conv: CallConv) -> RegSet {
        (ALLOCATABLE - callee_saved(conv)) | RegSet::singleton(LR)
    }

    fn get_exception_registers(&self) -> [PReg; 2] {
        [x(0), x(1)]
    }

    fn get_variadic_registers(&self, _: CallConv, named: &[ArgPart]) -> Vec<ArgPart> {
        variadic::get_variadic_registers(named)
    }

    fn get_va_list_size(&self, _: CallConv) -> u64 {
        32
    }

    fn is_native_atomic(&self, _: u64, bits: u32) -> bool {
        bits <= 128
    }

    fn is_native_rmw(&self, features: u64, memory: MemOperand, _: bool) -> bool {
        match memory.rmw {
            RmwOp::Xchg | RmwOp::Add | RmwOp::Sub | RmwOp::And | RmwOp::Or | RmwOp::Xor => {
                features & (LSE | OUTLINE_ATOMICS) != 0
            }
            RmwOp::Max | RmwOp::Min | RmwOp::UMax | RmwOp::UMin => features & LSE != 0,
            _ => false,
        }
    }
}

impl Lowering for AArch64 {
    fn lower_custom(&self, builder: &mut Builder, operation: Operation) -> Option<SdValue> {
        match operation.op {
            Op::CmpXchg | Op::AtomicRmw => Some(scalar::lower_atomic(builder, operation)),
            _ => vector::lower_custom(builder, operation),
        }
    }

    fn lower_intrinsic(
        &self,
        builder: &mut Builder,
        name: &str,
        results: &[Type],
        arguments: &[SdValue],
    ) -> Option<Values> {
        let value = intrinsics::lower_intrinsic(builder, name, results, arguments)?;
        Some(Values::from_elem(value, results.len()))
    }

    fn assign_argument_locations(&self, builder: &mut Builder, signature: Signature, parts: &mut Vec<ArgPart>) -> u32 {
        abi::assign_argument_locations(builder, signature, parts)
    }

    fn save_variadic_registers(
        &self,
        builder: &mut Builder,
        variadic_parts: &[ArgPart],
        stack_bytes_used: u32,
    ) -> Variadic {
        variadic::save_variadic_registers(builder, variadic_parts, stack_bytes_used)
    }

    fn lower_va_start(&self, builder: &mut Builder, list: SdValue, variadic: Variadic) {
        variadic::lower_va_start(builder, list, variadic);
    }

    fn lower_va_arg(&self, builder: &mut Builder, list: SdValue, ty: Type) -> SdValue {
        variadic::lower_va_arg(builder, list, ty)
    }

    fn load_atomic_pair(&self, builder: &mut Builder, memory: MemOperand, address: SdValue) -> Option<SdValue> {
        (builder.settings.features & LSE2 != 0).then(|| scalar::load_atomic_pair(builder, memory, address))
    }
}
