//! Loop rotation.

use crate::preheader::get_or_insert_preheader;
use ecsel_analysis::{Loop, Loops};
use ecsel_ir::*;
use ecsel_simplify::duplicate::{Duplicator, get_duplication_cost};
use ecsel_simplify::{Transforms, Worklist};
use smallvec::SmallVec;

/// The maximum size cost of a header that rotation duplicates.
const MAX_HEADER_COST: u32 = 16;

/// Moves the exit test in the header of each loop to its latch, and guards the entry with a copy of the header.
pub fn run_loop_rotate(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    loops: &mut Loops,
    worklist: &mut Worklist,
    duplicator: &mut Duplicator,
) {
    if worklist.take(Transforms::LOOP_ROTATE).is_empty() {
        return;
    }
    cfg.update(body);
    loops.update(cfg, dominators);
    let is_exiting = |loop_id, block| cfg.successors[block].iter().any(|&to| !loops.contains(loop_id, to));
    let is_rotatable = |body: &Body, loop_id| {
        let header = loops.header(loop_id);
        let mut latches = cfg.predecessors[header].iter().filter(|&&from| loops.contains(loop_id, from));
        body.insts.opcode(body.terminator(header)) == Opcode::CondBr
            && is_exiting(loop_id, header)
            && latches.any(|&latch| {
                !is_exiting(loop_id, latch) || body.insts.opcode(body.terminator(latch)) == Opcode::Invoke
            })
            && get_duplication_cost(module, body, cfg, header, MAX_HEADER_COST).is_some()
    };
    let chosen: SmallVec<[Loop; 8]> = loops.ids().filter(|&loop_id| is_rotatable(body, loop_id)).collect();
    if chosen.is_empty() {
        return;
    }
    // All preheaders are inserted first, or a copied header could branch directly to the header of another loop.
    let preheaders: SmallVec<[_; 8]> =
        loops.ids().map(|loop_id| get_or_insert_preheader(body, cfg, loops, loop_id)).collect();
    duplicator.start(body);
    for loop_id in chosen {
        if let Some(preheader) = preheaders[loop_id.index()] {
            duplicator.duplicate(module, body, preheader, loops.header(loop_id), None);
        }
    }
    if duplicator.finish(module, body) {
        worklist.request(Transforms::SSA_REPAIR | Transforms::SIMPLIFY_CFG);
    }
}
