//! Full unrolling of small loops.

use ecsel_analysis::Loops;
use ecsel_analysis::instructions::{evaluate_constant, get_taken_successor};
use ecsel_ir::*;
use ecsel_simplify::duplicate::{Duplicator, get_duplication_cost};
use ecsel_simplify::edges::can_retarget;
use ecsel_simplify::{Transforms, Worklist};
use ecsel_tables::Map;
use smallvec::SmallVec;

/// The maximum number of copies of a loop.
const MAX_TRIP_COUNT: u32 = 16;

/// The maximum size cost of all copies of an unrolled loop.
const MAX_UNROLLED_COST: u32 = 120;

#[derive(Default)]
pub struct UnrollScratch {
    duplicator: Duplicator,
    /// The value of each instruction in the simulated iteration, if it is a constant.
    values: Map<Inst, Option<u64>>,
}

/// Replaces each single-block loop with a small constant trip count by that many copies of its block.
pub fn run_loop_unroll(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    loops: &mut Loops,
    worklist: &mut Worklist,
    UnrollScratch { duplicator, values }: &mut UnrollScratch,
) {
    if worklist.take(Transforms::LOOP_UNROLL).is_empty() {
        return;
    }
    cfg.update(body);
    loops.update(cfg, dominators);
    duplicator.start(body);
    for loop_id in loops.ids() {
        let block = loops.header(loop_id);
        let (&[mut from, latch], Opcode::CondBr) =
            (&cfg.predecessors[block], body.insts.opcode(body.terminator(block)))
        else {
            continue;
        };
        if latch != block || duplicator.is_duplicated(from) || !can_retarget(body, from) {
            continue;
        }
        let Some(cost) = get_duplication_cost(module, body, cfg, block, MAX_UNROLLED_COST / 2) else { continue };
        // The increment and the exit test are folded in each copy.
        let max_trip_count = (MAX_UNROLLED_COST / cost.saturating_sub(2).max(1)).min(MAX_TRIP_COUNT);
        let Some((trips, exit)) = count_trips(values, module, body, from, block, max_trip_count) else { continue };
        for trip in 1..=trips {
            from = duplicator.duplicate(module, body, from, block, Some(if trip == trips { exit } else { block }));
        }
    }
    // Constant indices may make an array promotable, and the enclosing loop may now be a single block.
    if duplicator.finish(module, body) {
        worklist.request(Transforms::SROA | Transforms::COMBINER | Transforms::LOOP_UNROLL);
    }
}

fn count_trips(
    values: &mut Map<Inst, Option<u64>>,
    module: &Module,
    body: &Body,
    mut from: Block,
    block: Block,
    max_trip_count: u32,
) -> Option<(u32, Block)> {
    values.grow(body.insts.len(), None);
    let known = |values: &Map<Inst, _>, value: Value| match value.as_inst() {
        Some(inst) if body.insts.block(inst) == block => values[inst],
        _ => body.scalar(value, module),
    };
    for trip in 1..=max_trip_count {
        let inputs: SmallVec<[_; 8]> =
            body.phis(block).map(|phi| known(values, body.incoming_from(phi, from))).collect();
        for (position, inst) in body.block_insts(block).enumerate() {
            values[inst] = inputs
                .get(position)
                .copied()
                .unwrap_or_else(|| evaluate_constant(module, body, inst, |value| known(values, value)));
        }
        let branch = body.terminator(block);
        from = get_taken_successor(module, body, branch, known(values, body.operand(branch, 0))?);
        if from != block {
            return Some((trip, from));
        }
    }
    None
}
