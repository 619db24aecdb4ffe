//! Analyses of the IR, and the loop forest, which also serves the machine IR.
//!
//! Each keeps its memory between functions. None recurses on the depth of its input.

pub mod alias;
mod call_graph;
pub mod instructions;
mod loops;
pub mod value_tracking;

pub use call_graph::{CallGraph, References, for_each_global, for_each_global_use};
pub use loops::{Loop, Loops};
