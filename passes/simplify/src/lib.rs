//! The scalar transforms of the optimiser.
//!
//! Each `run_*` function is a pass over one function. Its parameters are the module, the components that it reads and
//! writes, and its scratch space. It does nothing unless the function's [`Worklist`] has it pending.

mod combiner;
mod constant_intrinsics;
mod dce;
mod drop_assumptions;
mod dse;
pub mod duplicate;
pub mod edges;
mod gvn;
mod if_convert;
mod instcombine;
mod jump_threading;
mod lower_expect;
mod memcpy_opt;
mod memory_events;
mod object_size;
mod simplify_cfg;
mod sink;
mod sroa;
mod tail_calls;
mod worklist;

pub use combiner::run_combiner;
pub use constant_intrinsics::{request_constant_intrinsic_lowering, run_lower_constant_intrinsics};
pub use dce::run_dce;
pub use drop_assumptions::run_drop_assumptions;
pub use if_convert::run_if_convert;
pub use jump_threading::run_jump_threading;
pub use lower_expect::run_lower_expect;
pub use simplify_cfg::run_simplify_cfg;
pub use sink::run_sink;
pub use sroa::run_sroa;
pub use tail_calls::run_tail_calls;
pub use worklist::{Transforms, Worklist};

use ecsel_ir::{Body, Cfg, Dominators, Module};

/// The maximum number of iterations of the simplification fixpoint.
pub const MAX_SIMPLIFICATION_ROUNDS: usize = 4;
/// A function with at most this many blocks is cheap enough to traverse again for a small gain.
const SMALL_FUNCTION_BLOCK_COUNT: usize = 24;

/// Runs the simplification fixpoint on a body that is not an entity, such as an `alwaysinline` callee below `-O3`.
#[derive(Default)]
pub struct Simplifier {
    dominators: Dominators,
    sroa: sroa::ScalarReplacement,
    combiner: combiner::CombinerScratch,
    dce: dce::DceScratch,
    simplify_cfg: simplify_cfg::CfgSimplifier,
}

impl Simplifier {
    /// Runs the pending transforms of `worklist`.
    pub fn run(&mut self, module: &Module, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist) {
        // The last call may have had another `cfg`, whose versions are unrelated.
        self.dominators.invalidate();
        for _ in 0..MAX_SIMPLIFICATION_ROUNDS {
            run_sroa(module, body, cfg, &mut self.dominators, worklist, &mut self.sroa);
            run_lower_expect(module, body, cfg, worklist, &mut ());
            run_combiner(module, body, cfg, &mut self.dominators, worklist, &mut self.combiner);
            run_dce(module, body, cfg, worklist, &mut self.dce);
            run_simplify_cfg(module, body, cfg, worklist, &mut self.simplify_cfg);
        }
    }
}
