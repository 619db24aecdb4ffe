//! A fast, parallel back end for LLVM IR.
//!
//! A [`Compiler`] turns a module, as bitcode, as text or [built](build) in memory, into an ELF object:
//!
//! ```
//! use ecsel::{Compiler, OptLevel};
//!
//! let compiler = Compiler::new(OptLevel::O2);
//! let object = compiler.compile("define i32 @answer() { ret i32 42 }")?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # Ok::<_, ecsel::Error>(())
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | Compile many modules, with progress and cancellation | [`Compiler::compile_all`] |
//! | Make IR without writing text | [`build`] |
//! | Run a module in this process | [`jit`] |
//! | Add passes and components | [`passes`] |
//! | Print, draw, time or disable passes | [`Inspection`] |
//!
//! The library holds no global state and prints nothing. Bad input is an [`Error`], and so is a panic in a
//! pass, after the process's panic hook has seen it.

mod compiler;
mod cost_model;
mod error;
mod inspect;
#[cfg(feature = "jit")]
pub mod jit;
mod job;
mod options;
pub mod passes;
mod phases;
mod pipeline;
mod pipeline_builder;
mod source;
mod targets;

pub use compiler::{Cancellation, Compiler, Finished};
pub use ecsel_codegen::{CodegenOptions, OptLevel, RelocationModel};
pub use ecsel_ir::Fault;
pub use ecsel_ir::SourceLocation;
pub use ecsel_reader::Input;
pub use ecsel_runtime::{Span, WaveOptions};
pub use error::Error;
pub use inspect::{Dump, Report};
pub use options::{FileType, Inspection, Options};
pub use source::Source;

/// The tables of the SelectionDAG and of the machine IR.
pub use ecsel_codegen as codegen;
/// The tables of the IR, and its types, flags and attributes.
pub use ecsel_ir as ir;
/// The side tables in which a pass keeps data for each row.
pub use ecsel_tables as tables;

/// A typed builder of IR, in the spirit of LLVM's `IRBuilder`.
///
/// ```
/// use ecsel::build::{ModuleBuilder, Predicate, Signature, Type};
///
/// let module = ModuleBuilder::new("example");
/// let max = module.declare("max", &Signature::new(Type::I64, &[Type::I64, Type::I64]))?;
/// let mut f = module.define(max)?;
/// let (a, b) = (f.param(0)?, f.param(1)?);
/// let is_less = f.compare(Predicate::SLT, a, b)?;
/// let larger = f.select(is_less, b, a)?;
/// assert!(f.ret(is_less).is_err(), "misuse is an error, and changes nothing");
/// f.ret(larger)?;
/// f.finish()?;
/// let object = ecsel::Compiler::default().compile(module)?;
/// # assert!(object.starts_with(b"\x7fELF"));
/// # Ok::<_, ecsel::Error>(())
/// ```
pub mod build {
    pub use ecsel_builder::*;
    pub use ecsel_ir::{Access, Align, Flags, Linkage, Opcode, Ordering, Predicate, RmwOp, Type, Visibility};
}

/// Compiles one module. To compile several, keep a [`Compiler`].
pub fn compile(source: impl Into<Source>, options: &Options) -> Result<Vec<u8>, Error> {
    Compiler::new(options.clone()).compile(source)
}
