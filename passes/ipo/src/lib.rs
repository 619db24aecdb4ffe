//! The interprocedural transforms of the optimiser: inlining, function summaries, and the removal of unreferenced globals.

mod always_inline;
mod bottom_up;
mod inline;
mod reachability;
mod summary;

pub use always_inline::{AlwaysInliner, AlwaysInlinerScratch, BodyLoader, is_always_inlined};
pub use bottom_up::*;
pub use reachability::{Reachability, is_discardable};

use ecsel_ir::{Global, GlobalKind, Module, Value};

/// Bounds the nesting of calls that become candidates only after their caller has been inlined.
pub const MAX_INLINING_ROUNDS: usize = 100;

fn get_personality(module: &Module, function: Global) -> Value {
    if let GlobalKind::Function { personality, .. } = module.globals[function].kind { personality } else { Value::NONE }
}
