//! The validity rules of the IR, shared by the readers, the builder and the verifier.
//!
//! [`OperationBuilder`] and [`InstructionBuilder`] have one method per kind of instruction, which checks the operand
//! types and emits the canonical form. The readers implement them to fill a body, [`ConstantPool`] to create constant
//! expressions, and [`check_instruction`] to infer a result type without emitting anything.

mod constants;
mod dominance;
mod edges;
mod instructions;
mod operations;
pub mod signatures;
mod type_checker;
pub mod types;
mod verifier;

pub use constants::{ConstantPool, INLINE_ASM, UniquingMap};
pub use dominance::{check_dominance, check_dominance_by};
pub use edges::EdgeChecker;
pub use instructions::InstructionBuilder;
pub use operations::OperationBuilder;
pub use type_checker::{Instruction, check_instruction};
pub use verifier::Verifier;

use crate::{Align, AttributeList, Fault, Global, Module, ParamFlags, Type, Value};

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Returns an error for invalid IR, with a formatted message, unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Fault::invalid(format_args!($($message)+)).into());
        }
    };
}

/// A value with its type, so that type checks need no look-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Typed {
    pub value: Value,
    pub ty: Type,
}

impl Typed {
    /// The result of a void instruction.
    pub const VOID: Self = Self { value: Value::NONE, ty: Type::VOID };

    #[inline]
    pub fn global(global: Global) -> Self {
        Self { value: Value::global(global), ty: Type::PTR }
    }

    /// Returns the value, or a type mismatch error if its type is not `ty`.
    #[inline(always)]
    pub fn of_type(self, ty: Type) -> Result<Value> {
        if self.ty == ty { Ok(self.value) } else { Err(mismatch(ty, self.ty)) }
    }

    #[inline(always)]
    fn address(self) -> Result<Value> {
        if self.ty.is_ptr() { Ok(self.value) } else { Err(mismatch(Type::PTR, self.ty)) }
    }
}

#[cold]
#[inline(never)]
fn mismatch(expected: Type, found: Type) -> Fault {
    match expected.kind() == found.kind() && !found.is_primitive() {
        true => Fault::invalid(format_args!("an operand is {found} of the wrong type")),
        false => Fault::invalid(format_args!("an operand has type {found} where {expected} is needed")),
    }
}

/// Checks the signature of the defined `function`, and returns its result type and parameter types.
pub fn check_function_type(module: &Module, function: Global) -> Result<(Type, &[Type])> {
    let signature = module.types.signature(module.globals[function].value_type);
    let (result, params, _) = signature.expect("a function has a function type");
    params.iter().try_for_each(|&ty| types::check_value(&module.types, ty))?;
    types::check_result(&module.types, result)?;
    check_argument_attributes(module.attributes(module.globals[function].attributes()), params.iter().copied())?;
    Ok((result, params))
}

/// Checks that `byval` and `sret` are applied only to pointer arguments.
#[inline]
pub fn check_argument_attributes(list: &AttributeList, arguments: impl Iterator<Item = Type>) -> Result<()> {
    for (param, ty) in list.params.iter().zip(arguments) {
        ensure!(ty.is_ptr() || !param.flags.intersects(ParamFlags::BYVAL | ParamFlags::SRET), "byval or sret on {ty}");
    }
    Ok(())
}

/// The alignment of `2^log` bytes.
#[inline(always)]
pub fn alignment(log: u64) -> Result<Align> {
    ensure!(log <= 32, "the alignment 2^{log} is larger than 4 GiB");
    Ok(Align(log as u8))
}
