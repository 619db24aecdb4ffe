//! The `flow` pass: the analyses of the machine CFG, branch probabilities and block frequencies.
//!
//! Probabilities come from branch weights if there are any, and otherwise from the static estimates of `build-dag`,
//! adjusted for cold blocks and loop exits. Frequencies are propagated in an order in which each loop is contiguous: at
//! the end of a loop, the frequency of its back edges determines its trip count.

use bevy_ecs::component::Component;
use ecsel_analysis::{Loop, Loops};
use ecsel_codegen::{BlockFlags, Edge, MBlock, Mir, Settings};
use ecsel_ir::{Cfg, Dominators};
use ecsel_tables::{Lists, Map};
use std::ops::Range;

/// The relative weights of an edge to a cold block and of a loop exit.
const COLD_EDGE_WEIGHT: f32 = 1.0 / 2000.0;
const LOOP_EXIT_WEIGHT: f32 = 1.0 / 16.0;
/// Caps the estimated trip count, which is infinite for a loop without exits.
const MAX_TRIP_COUNT: f32 = 1000.0;

/// The analyses of the machine CFG as `build-dag` created it. They are only computed when optimising.
#[derive(Component, Default)]
pub struct Flow {
    pub cfg: Cfg<MBlock>,
    pub dominators: Dominators<MBlock>,
    pub loops: Loops<MBlock>,
    /// Each loop's range of the block order.
    pub extent: Map<Loop, Range<u32>>,
    /// The estimated number of header executions per entry of each loop.
    pub trips: Map<Loop, f32>,
    /// The blocks and subloop headers directly in each loop. The last list has those outside all loops.
    members: Lists<Loop, MBlock>,
    /// The stack of open loops, each with the number of its processed members and its first index in `exits`.
    open: Vec<(Loop, usize, usize)>,
    exits: Vec<(MBlock, f32)>,
    scale: Map<Loop, f32>,
}

/// Analyses the machine CFG, estimates block frequencies, and makes each loop contiguous in the block order.
pub fn compute_block_frequencies(settings: &Settings, mir: &mut Mir, flow: &mut Flow) {
    if !settings.optimize {
        return;
    }
    flow.cfg.compute_order(mir.blocks.len(), |block| mir.successors(block));
    flow.cfg.compute_predecessors();
    flow.dominators.compute(&flow.cfg);
    flow.loops.compute(&flow.cfg, &flow.dominators);
    for &block in flow.cfg.order.iter().rev() {
        normalize_probabilities(mir, &flow.loops, block);
        mir.blocks.set_frequency(block, 0.0);
    }
    flow.propagate_frequencies(mir);
}

fn normalize_probabilities(mir: &mut Mir, loops: &Loops<MBlock>, block: MBlock) {
    let is_cold = |mir: &Mir, block| mir.blocks.flags(block).contains(BlockFlags::COLD);
    let edges = mir.blocks.edges(block);
    if !edges.is_empty() && block.index() != 0 && mir.successors(block).all(|to| is_cold(mir, to)) {
        mir.blocks.set_flags(block, mir.blocks.flags(block) | BlockFlags::COLD);
    }
    let weight = |mir: &Mir, edge: Edge| {
        let (to, given) = (mir.edges.to(edge), mir.edges.probability(edge));
        match loops.innermost(block).get() {
            _ if !mir.edges.is_heuristic(edge) => given.max(1e-6),
            _ if is_cold(mir, to) => COLD_EDGE_WEIGHT / edges.len() as f32,
            Some(enclosing_loop) if !loops.contains(enclosing_loop, to) => LOOP_EXIT_WEIGHT / edges.len() as f32,
            _ => given,
        }
    };
    let total: f32 = edges.iter().map(|edge| weight(mir, edge)).sum();
    for edge in edges.iter() {
        mir.edges.set_probability(edge, weight(mir, edge) / total);
    }
}

impl Flow {
    fn propagate_frequencies(&mut self, mir: &mut Mir) {
        let Self { cfg, loops, extent, trips, members, open, exits, scale, .. } = self;
        let outside = Loop::new(loops.len());
        let owner =
            |block| loops.headed_by(block).map_or(loops.innermost(block), |headed_loop| loops.parent(headed_loop));
        members.group(loops.len() + 1, cfg.order.iter().map(|&block| (owner(block).get().unwrap_or(outside), block)));
        extent.reset(loops.len(), 0..0);
        // While a loop is open, its entry in `trips` accumulates the frequency of its back edges.
        trips.reset(loops.len(), 0.0);
        let add_frequency =
            |mir: &mut Mir, block, flow: f32| mir.blocks.set_frequency(block, mir.blocks.frequency(block) + flow);
        add_frequency(mir, cfg.order[0], 1.0);
        mir.block_order.clear();
        open.push((outside, 0, 0));
        while let Some((loop_id, done, first_exit)) = open.last_mut() {
            let mut first_new = exits.len();
            if let Some(&block) = members[*loop_id].get(*done) {
                *done += 1;
                if let Some(inner) = loops.headed_by(block) {
                    extent[inner].start = mir.block_order.len() as u32;
                    open.push((inner, 0, exits.len()));
                }
                mir.block_order.push(block);
                let frequency = mir.blocks.frequency(block).max(1e-9);
                mir.blocks.set_frequency(block, frequency);
                let flows = mir
                    .blocks
                    .edges(block)
                    .iter()
                    .map(|edge| (mir.edges.to(edge), frequency * mir.edges.probability(edge)));
                exits.extend(flows);
            } else if *loop_id == outside {
                open.pop();
                break;
            } else {
                let back_edge_probability = trips[*loop_id] / mir.blocks.frequency(loops.header(*loop_id));
                trips[*loop_id] = 1.0 / (1.0 - back_edge_probability).max(1.0 / MAX_TRIP_COUNT);
                extent[*loop_id].end = mir.block_order.len() as u32;
                first_new = *first_exit;
                exits[first_new..].iter_mut().for_each(|(_, flow)| *flow *= trips[*loop_id]);
                open.pop();
            }
            // Edges that leave the current loop are deferred until its trip count is known; the others are propagated
            // now.
            let (loop_id, mut kept) = (open[open.len() - 1].0, first_new);
            for index in first_new..exits.len() {
                match exits[index] {
                    (to, flow) if loop_id != outside && to == loops.header(loop_id) => trips[loop_id] += flow,
                    (to, flow) if loop_id == outside || loops.contains(loop_id, to) => add_frequency(mir, to, flow),
                    exit => {
                        exits[kept] = exit;
                        kept += 1;
                    }
                }
            }
            exits.truncate(kept);
        }

        scale.reset(loops.len(), 1.0);
        for loop_id in loops.ids().rev() {
            scale[loop_id] =
                (trips[loop_id] * loops.parent(loop_id).get().map_or(1.0, |parent| scale[parent])).min(1e12);
        }
        for &block in &cfg.order {
            if let Some(enclosing_loop) = loops.innermost(block).get() {
                mir.blocks.set_frequency(block, mir.blocks.frequency(block) * scale[enclosing_loop]);
            }
        }
    }
}
