//! The representations between the IR and machine code: the SelectionDAG and the machine IR.
//!
//! Both describe one function and share one control-flow graph, that of the machine IR. Both are target-independent.

mod address;
mod assembly;
mod context;
mod dag;
mod debug;
mod frame;
mod mir;
mod op;
mod print;
mod register;
mod verify;

pub use address::*;
pub use assembly::*;
pub use context::*;
pub use dag::*;
pub use debug::*;
pub use frame::*;
pub use mir::*;
pub use op::*;
pub use print::*;
pub use register::*;
pub use verify::*;
