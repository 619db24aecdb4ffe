//! The description of a target as data: legal types and operations, costs, registers and the ABI.
//!
//! Nothing here depends on a pass. The hooks that build nodes or emit code are the traits `Lowering`, in `ecsel-isel`,
//! and `Target`, in `ecsel-target-interface`.

mod abi;
mod constraint;
mod cost_model;
mod legality;
mod register_file;

pub use abi::{AbiRules, ArgLocation, ArgPart, Signature, UnsupportedVectorAbi, Variadic};
pub use constraint::ConstraintKind;
pub use legality::{Action, Legality, TypeAction};
pub use register_file::RegisterFile;

use ecsel_codegen::{MemOperand, PReg, RegSet};
use ecsel_ir::{Align, CallConv, Fault, InlineAsm, Module, Type};

/// The queries about a target's features, legality and calling conventions.
pub trait TargetInfo: Sync {
    /// Rejects a `module` whose flags request something that the target does not support.
    fn check_module(&self, module: &Module) -> Result<(), Fault> {
        // LLVM numbers the code models tiny, small, kernel, medium and large. Small-model code is also valid for tiny.
        match module.int_flag("Code Model") {
            0 | 1 => Ok(()),
            2 => Err(Fault::unsupported("the kernel code model")),
            _ => Err(Fault::unsupported("the medium and large code models")),
        }
    }

    /// Returns the feature bits of `cpu` after applying `changes`, which are lists such as `+avx2,-fma`.
    fn parse_features(&self, cpu: &str, changes: [&str; 2]) -> Result<u64, Fault>;

    /// Returns the width of the registers in which a function with `features` passes vectors.
    fn get_vector_argument_bits(&self, _features: u64) -> u32 {
        128
    }

    /// Declares the legal types for `features`, and the action of each operation on them.
    fn initialize_legality(&self, features: u64, legality: &mut Legality);

    /// Returns inline assembly that implements the intrinsic `name`, which `Lowering::lower_intrinsic` did not lower.
    fn get_intrinsic_assembly(&self, name: &str) -> Option<InlineAsm>;

    /// Appends to `allowed` the operand kinds that the constraint `code` accepts for `ty`. `ty` is void for a clobber.
    fn classify_constraint(&self, code: &str, ty: Type, legality: &Legality, allowed: &mut Vec<ConstraintKind>);

    /// Returns the registers that are preferred for inline assembly operands. Others are used only if these run out.
    fn get_inline_asm_registers(&self) -> RegSet;

    fn stack_align(&self) -> Align {
        Align(4)
    }

    /// Assigns a register to each of `parts`. Returns false if they do not all fit in registers.
    fn assign_result_locations(&self, conv: CallConv, parts: &mut [ArgPart]) -> bool;

    /// Returns the vector ABI that `features` select, if the target does not implement it.
    fn get_unsupported_vector_abi(&self, _features: u64) -> Option<UnsupportedVectorAbi> {
        None
    }

    /// Returns the registers that a call with convention `conv` clobbers, besides its result registers.
    fn get_call_clobbers(&self, conv: CallConv) -> RegSet;

    /// Returns the registers that hold the exception pointer and the selector in a landing pad.
    fn get_exception_registers(&self) -> [PReg; 2];

    /// Returns the argument registers that the `named` parameters of a variadic function leave unused.
    fn get_variadic_registers(&self, conv: CallConv, named: &[ArgPart]) -> Vec<ArgPart>;

    fn get_va_list_size(&self, conv: CallConv) -> u64;

    /// Returns the `MemOperand::segment` for `address_space`, or `None` if that is unsupported.
    fn get_segment(&self, address_space: u32) -> Option<u8> {
        (address_space < 256).then_some(0)
    }

    /// Whether an aligned atomic access of `bits` bits needs no libcall.
    fn is_native_atomic(&self, features: u64, bits: u32) -> bool;

    /// Whether an `atomicrmw` of at most register width needs no compare-exchange loop.
    fn is_native_rmw(&self, features: u64, memory: MemOperand, result_is_used: bool) -> bool;
}
