//! The x86-64 implementation of [`Lowering`].

mod abi;
mod constraints;
mod intrinsics;
mod lanes;
mod scalar;
mod shuffle;
mod variadic;
mod vector;
mod vector_builder;

use crate::X86;
use crate::inst::SymbolAccess;
use crate::registers::{ALLOCATABLE, RAX, RBP, RDX, callee_saved};
use ecsel_codegen::{MemOperand, Op, PReg, RegSet, SdValue};
use ecsel_ir::{Align, CallConv, Fault, FunctionFlags, InlineAsm, RmwOp, Type};
use ecsel_isel::{Builder, Lowering, Operation, Values};
use ecsel_target::{ArgPart, ConstraintKind, Legality, Signature, TargetInfo, UnsupportedVectorAbi, Variadic};
use ecsel_x86_asm::{Feature, Features};

impl TargetInfo for X86 {
    fn parse_features(&self, cpu: &str, [function, command]: [&str; 2]) -> Result<u64, Fault> {
        ecsel_ir::check_target_features(&crate::features::FEATURES, [function, command])?;
        // A front end that lists the features also names the processor. Without a list, the processor alone determines
        // the vector ABI.
        if function.is_empty() && !cpu.is_empty() && Features::of_cpu(cpu).is_none() {
            return Err(Fault::unsupported(format_args!("the processor {cpu}")));
        }
        let features = Features::new(cpu, function).changed(command);
        if features.has(Feature::Sse2) {
            Ok(features.to_bits() | crate::features::parse_vzeroupper([function, command]))
        } else {
            Err(Fault::unsupported("code without SSE2"))
        }
    }

    fn get_vector_argument_bits(&self, features: u64) -> u32 {
        match Features::from_bits(features) {
            features if features.has(Feature::Avx512f) => 512,
            features if features.has(Feature::Avx) => 256,
            _ => 128,
        }
    }

    fn initialize_legality(&self, features: u64, legality: &mut Legality) {
        let features = Features::from_bits(features);
        legality.set_types(&[&scalar::TYPES[..], &vector::types(features)].concat());
        scalar::initialize_legality(features, legality);
        vector::initialize_legality(features, legality);
        legality.abi.returns_sret_pointer = true;
    }

    fn get_intrinsic_assembly(&self, name: &str) -> Option<InlineAsm> {
        let (text, constraints) = intrinsics::get_intrinsic_assembly(name)?;
        let (text, constraints) = (text.into_bytes().into(), constraints.into());
        Some(InlineAsm { text, constraints, side_effects: true, align_stack: false, intel: false, unwind: false })
    }

    fn classify_constraint(&self, code: &str, ty: Type, legality: &Legality, allowed: &mut Vec<ConstraintKind>) {
        constraints::classify(code, ty, legality, allowed);
    }

    fn get_inline_asm_registers(&self) -> RegSet {
        ALLOCATABLE - RegSet::singleton(RBP)
    }

    fn assign_result_locations(&self, conv: CallConv, parts: &mut [ArgPart]) -> bool {
        abi::assign_result_locations(conv, parts)
    }

    fn get_unsupported_vector_abi(&self, features: u64) -> Option<UnsupportedVectorAbi> {
        let abi = UnsupportedVectorAbi { feature_name: "avx512f", max_supported_bits: 256 };
        Features::from_bits(features).has(Feature::Avx512f).then_some(abi)
    }

    fn get_call_clobbers(&self, conv: CallConv) -> RegSet {
        ALLOCATABLE - callee_saved(conv)
    }

    fn get_exception_registers(&self) -> [PReg; 2] {
        [RAX, RDX]
    }

    fn get_variadic_registers(&self, conv: CallConv, named: &[ArgPart]) -> Vec<ArgPart> {
        variadic::get_variadic_registers(conv, named)
    }

    fn get_va_list_size(&self, conv: CallConv) -> u64 {
        if conv == CallConv::WIN64 { 8 } else { 24 }
    }

    fn get_segment(&self, address_space: u32) -> Option<u8> {
        match address_space {
            ..256 | 272 => Some(SymbolAccess::Direct as u8),
            256 => Some(SymbolAccess::Gs as u8),
            257 => Some(SymbolAccess::Fs as u8),
            _ => None,
        }
    }

    fn is_native_atomic(&self, features: u64, bits: u32) -> bool {
        bits <= 64 || bits == 128 && Features::from_bits(features).has(Feature::Cx16)
    }

    fn is_native_rmw(&self, _: u64, MemOperand { rmw: op, .. }: MemOperand, result_is_used: bool) -> bool {
        matches!(op, RmwOp::Xchg | RmwOp::Add | RmwOp::Sub)
            || !result_is_used && matches!(op, RmwOp::And | RmwOp::Or | RmwOp::Xor)
    }
}

impl Lowering for X86 {
    fn lower_custom(&self, builder: &mut Builder, operation: Operation) -> Option<SdValue> {
        match operation.op {
            Op::CmpXchg => Some(scalar::compare_exchange_pair(builder, operation)),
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
        intrinsics::lower_intrinsic(builder, name, results, arguments)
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

    fn load_stack_guard(&self, builder: &mut Builder) -> SdValue {
        let address = builder.int(Type::I64, 0x28);
        builder.load(
            MemOperand { volatile: true, segment: SymbolAccess::Fs as u8, ..MemOperand::simple(Type::I64, Align(3)) },
            address,
        )
    }

    fn load_atomic_pair(&self, builder: &mut Builder, memory: MemOperand, address: SdValue) -> Option<SdValue> {
        // Processors with AVX guarantee that an aligned `vmovaps` of 16 bytes is atomic.
        let may_use_avx = Features::from_bits(builder.settings.features).has(Feature::Avx)
            && !builder.settings.flags.contains(FunctionFlags::NOIMPLICITFLOAT);
        may_use_avx.then(|| {
            let vector = builder.load(MemOperand { ty: Type::I64.vector(2), ..memory }, address);
            builder.bitcast(vector, memory.ty)
        })
    }

    fn lower_masked_access(
        &self,
        builder: &mut Builder,
        memory: MemOperand,
        address: SdValue,
        mask: SdValue,
        value: Option<SdValue>,
    ) -> Option<SdValue> {
        vector::lower_masked_access(builder, memory, address, mask, value)
    }
}
