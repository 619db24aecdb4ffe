//! The target hooks of the DAG passes.

use crate::{Builder, Operation, Values};
use ecsel_codegen::{MemOperand, SdValue};
use ecsel_ir::{Align, Type};
use ecsel_target::{ArgPart, Signature, TargetInfo, Variadic};

/// The target hooks that build DAG nodes, like LLVM's `TargetLowering`.
pub trait Lowering: TargetInfo {
    /// Lowers an operation on legal types whose action is `Custom`. Returning `None` selects the generic expansion.
    ///
    /// A conversion between vectors of different lengths converts as many low lanes as the shorter one has. This hook
    /// also receives a double-width `CmpXchg` that [`is_native_atomic`](TargetInfo::is_native_atomic) accepts.
    fn lower_custom(&self, builder: &mut Builder, operation: Operation) -> Option<SdValue>;

    /// Lowers a call of the intrinsic `name`, which has no opcode. Returns the primitive members of its result.
    fn lower_intrinsic(
        &self,
        builder: &mut Builder,
        name: &str,
        results: &[Type],
        arguments: &[SdValue],
    ) -> Option<Values>;

    /// Assigns a location to each of `parts`, and returns the size of the stack arguments. May add parts that the ABI
    /// requires.
    fn assign_argument_locations(&self, builder: &mut Builder, signature: Signature, parts: &mut Vec<ArgPart>) -> u32;

    /// Stores the received variadic argument registers in the register save area.
    fn save_variadic_registers(&self, builder: &mut Builder, unnamed: &[ArgPart], stack_bytes_used: u32) -> Variadic;

    fn lower_va_start(&self, builder: &mut Builder, list: SdValue, variadic: Variadic);

    /// Advances the `va_list` at `list`, and returns the address of the next argument, which has type `ty`.
    fn lower_va_arg(&self, builder: &mut Builder, list: SdValue, ty: Type) -> SdValue;

    /// Loads the stack protector's guard value.
    fn load_stack_guard(&self, builder: &mut Builder) -> SdValue {
        if builder.cx.module.flag("stack-protector-guard").is_some() {
            builder.report_unsupported(Type::I64, "the module flag \"stack-protector-guard\"");
        }
        let guard = builder.mir.external("__stack_chk_guard");
        let address = builder.address(guard, 0);
        builder.load(MemOperand { volatile: true, ..MemOperand::simple(Type::I64, Align(3)) }, address)
    }

    /// Builds a double-width atomic load that does not write to memory, if the target has one.
    fn load_atomic_pair(&self, _builder: &mut Builder, _memory: MemOperand, _address: SdValue) -> Option<SdValue> {
        None
    }

    /// Builds a masked load (if `value` is `None`) or store as one instruction, if the target has one. Inactive lanes
    /// load as zero.
    fn lower_masked_access(
        &self,
        _builder: &mut Builder,
        _memory: MemOperand,
        _address: SdValue,
        _mask: SdValue,
        _value: Option<SdValue>,
    ) -> Option<SdValue> {
        None
    }
}
