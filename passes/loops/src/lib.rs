//! The loop transforms of the optimiser. They have the form that `ecsel_simplify` describes.

mod licm;
mod preheader;
mod rotate;
mod unroll;

pub use licm::run_licm;
pub use rotate::run_loop_rotate;
pub use unroll::run_loop_unroll;

use ecsel_analysis::instructions::get_function_flags;
use ecsel_ir::{Body, Cfg, FunctionFlags, Module};
use ecsel_simplify::{Transforms, Worklist};

/// Requests the loop transforms for a function that has a cycle.
pub fn request_loop_transforms(module: &Module, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist, _: &mut ()) {
    cfg.update(body);
    if cfg.order.iter().any(|&block| cfg.is_cycle_header(block)) {
        let prefers_size = get_function_flags(module, body)
            .intersects(FunctionFlags::OPTSIZE | FunctionFlags::MINSIZE | FunctionFlags::COLD);
        let duplicating =
            if prefers_size { Transforms::empty() } else { Transforms::LOOP_ROTATE | Transforms::LOOP_UNROLL };
        worklist.request(duplicating | Transforms::LICM);
    }
}
