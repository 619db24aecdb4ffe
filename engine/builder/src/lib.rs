//! Building and editing IR.
//!
//! A [`ModuleBuilder`] holds types and globals, and a [`FunctionBuilder`] builds or edits one body. Both apply the same
//! type checks as the readers before each change, so a failed call changes nothing. Whole-function invariants are
//! checked by the [`Verifier`] when the function is finished.

mod edit;
mod function;
mod instructions;
mod module;
mod value;

pub use ecsel_ir::Verifier;
pub use function::FunctionBuilder;
pub use instructions::{BinaryOp, CastOp};
pub use module::{Declaration, ModuleBuilder, Signature, declare_function, set_signature};
pub use value::{Block, Function, Phi, Value};

type Result<T, E = ecsel_ir::Fault> = std::result::Result<T, E>;
