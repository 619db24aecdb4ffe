//! The RISC-V implementation of [`Lowering`].

mod abi;
mod constraints;
mod intrinsics;
mod scalar;
mod variadic;

use crate::RiscV64;
use crate::features::{self, ATOMICS, UNALIGNED, VECTOR};
use crate::registers::{ALLOCATABLE, CLOBBERED, FP, a};
use ecsel_codegen::{MemOperand, PReg, RegSet, SdValue};
use ecsel_ir::{CallConv, Fault, InlineAsm, Module, ModuleFlag, RmwOp, Type};
use ecsel_isel::{Builder, Lowering, Operation, Values};
use ecsel_target::{ArgPart, ConstraintKind, Legality, Signature, TargetInfo, UnsupportedVectorAbi, Variadic};

/// The `Code Model` flag of `-mcmodel=medany`. It is the only model that is generated, and also satisfies `medlow`.
const MEDIUM_MODEL: u64 = 3;

impl TargetInfo for RiscV64 {
    fn check_module(&self, module: &Module) -> Result<(), Fault> {
        match module.flag("target-abi") {
            Some(ModuleFlag::String(abi)) if &**abi != "lp64d" => {
                Err(Fault::unsupported(format_args!("the ABI {abi}")))
            }
            _ if module.int_flag("Code Model") > MEDIUM_MODEL => Err(Fault::unsupported("the large code model")),
            _ if module.int_flag("cf-protection-return") != 0 => {
                Err(Fault::unsupported("the module flag \"cf-protection-return\""))
            }
            _ if module.int_flag("cf-protection-branch") != 0 => {
                Err(Fault::unsupported("landing pads for indirect branches"))
            }
            _ => Ok(()),
        }
    }

    fn parse_features(&self, _: &str, changes: [&str; 2]) -> Result<u64, Fault> {
        features::parse(changes)
    }

    fn initialize_legality(&self, features: u64, legality: &mut Legality) {
        scalar::initialize_legality(features, legality);
        let passing = &mut legality.abi;
        (passing.extended_bits, passing.sign_extends_i32, passing.passes_large_values_indirectly) = (64, true, true);
        legality.is_strictly_aligned = features & UNALIGNED == 0;
    }

    fn get_intrinsic_assembly(&self, name: &str) -> Option<InlineAsm> {
        intrinsics::get_intrinsic_assembly(name)
    }

    fn classify_constraint(&self, code: &str, ty: Type, _: &Legality, allowed: &mut Vec<ConstraintKind>) {
        constraints::classify(code, ty, allowed);
    }

    fn get_inline_asm_registers(&self) -> RegSet {
        ALLOCATABLE - RegSet::singleton(FP)
    }

    fn assign_result_locations(&self, _: CallConv, parts: &mut [ArgPart]) -> bool {
        abi::assign_result_locations(parts)
    }

    fn get_unsupported_vector_abi(&self, features: u64) -> Option<UnsupportedVectorAbi> {
        (features & VECTOR != 0).then_some(UnsupportedVectorAbi { feature_name: "v", max_supported_bits: 0 })
    }

    fn get_call_clobbers(&self, _: CallConv) -> RegSet {
        CLOBBERED
    }

    fn get_exception_registers(&self) -> [PReg; 2] {
        [a(0), a(1)]
    }

    fn get_variadic_registers(&self, _: CallConv, named: &[ArgPart]) -> Vec<ArgPart> {
        ecsel_risc::get_variadic_registers(named, &[0, 1, 2, 3, 4, 5, 6, 7].map(a), Type::I64)
    }

    fn get_va_list_size(&self, _: CallConv) -> u64 {
        8
    }

    fn is_native_atomic(&self, features: u64, bits: u32) -> bool {
        bits <= 64 && features & ATOMICS != 0
    }

    fn is_native_rmw(&self, _: u64, memory: MemOperand, _: bool) -> bool {
        memory.ty.bits() >= 32 && memory.rmw <= RmwOp::UMin && memory.rmw != RmwOp::Nand
    }
}

impl Lowering for RiscV64 {
    fn lower_custom(&self, _: &mut Builder, _: Operation) -> Option<SdValue> {
        None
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
}
