//! The `layout` pass: block placement.
//!
//! Jumps are first threaded, and block tails are merged or duplicated. Each block is then followed by its most probable
//! successor, unless that has a more probable predecessor that is still unplaced. Loops stay contiguous and are rotated
//! to end in their exit test. Cold blocks go last.

mod branch_folding;

use crate::Flow;
use ecsel_analysis::Loop;
use ecsel_codegen::{BlockFlags, LabelTarget, MBlock, MOpcode, Mir, Settings, TerminatorKind};
use ecsel_tables::{Lists, Map, Span};

/// Returns whether the condition flags are live before an opcode, given their liveness after it.
pub type FlagsLiveness<'a> = &'a dyn Fn(MOpcode, bool) -> bool;

/// A block is cold if its frequency is below this fraction of that of its loop header, or of the entry block.
const COLD_FREQUENCY_RATIO: f32 = 1.0 / 400.0;
/// An edge may be the fallthrough ahead of the successor's other predecessors if both its probability and its share of
/// the successor's frequency reach this value.
const HOT_EDGE_PROBABILITY: f32 = 0.7;

/// A block flagged `COLD` is laid out as cold only below this fraction of the frequency of its loop header.
const COLD_FLAG_FREQUENCY_RATIO: f32 = 0.2;
/// An innermost loop is aligned if its top runs more often than this per call of the function.
const MIN_ALIGNED_LOOP_FREQUENCY: f32 = 2.0;
/// Larger loops are not rotated, which keeps the work for deep loop nests linear.
const MAX_ROTATED_BLOCKS: usize = 64;

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// The loop that the block is laid out in.
    enclosing_loop: Loop,
    is_reached: bool,
    is_placed: bool,
    is_cold: bool,
    /// The frequency of its incoming edges other than back edges, and the number of their sources that are still
    /// unplaced.
    entry_frequency: f32,
    unplaced_predecessors: u32,
}

/// The per-worker scratch memory of block placement.
#[derive(Default)]
pub struct LayoutScratch {
    states: Map<MBlock, BlockState>,
    blocks: Vec<MBlock>,
    stack: Vec<MBlock>,
    tails: Vec<(u32, MBlock)>,
    members: Lists<Loop, MBlock>,
    /// The stack of open loops, each with the number of its processed members and its first position in the order.
    open: Vec<(Loop, usize, usize)>,
}

/// Orders the blocks, and removes the unreachable ones.
pub fn lay_out_blocks(
    are_flags_live_before: FlagsLiveness,
    settings: &Settings,
    flow: &Flow,
    mir: &mut Mir,
    scratch: &mut LayoutScratch,
) {
    if !settings.optimize || mir.block_order.len() < 2 {
        return;
    }
    branch_folding::remove_empty_instructions(mir);
    branch_folding::thread_jumps(mir);
    if branch_folding::merge_tails(mir, are_flags_live_before, &mut scratch.tails) {
        branch_folding::thread_jumps(mir);
    }
    if settings.allow_code_growth {
        branch_folding::duplicate_tails(mir);
    }
    scratch.compute_block_states(mir, flow);
    scratch.place_blocks(mir, flow, settings.allow_code_growth);
}

impl LayoutScratch {
    /// Computes the reachable blocks, the loop of each, and the frequency and number of its incoming edges.
    fn compute_block_states(&mut self, mir: &Mir, flow: &Flow) {
        let (loops, states) = (&flow.loops, &mut self.states);
        states.reset(mir.blocks.len(), BlockState::default());
        self.stack.push(mir.block_order[0]);
        self.stack.extend(mir.labels.iter().map(|&(_, target): &(_, LabelTarget)| mir.label_block(target)));
        let mut has_seen_indirect_branch = false;
        while let Some(block) = self.stack.pop() {
            let is_copy = mir.blocks.terminator(block) == TerminatorKind::Indirect
                && std::mem::replace(&mut has_seen_indirect_branch, true);
            if !std::mem::replace(&mut states[block].is_reached, true) && !is_copy {
                self.stack.extend(mir.successors(block));
            }
        }

        // A block that was created after the analysis directly follows a predecessor, in the innermost loop that
        // contains both ends of its edge.
        let is_new = |block: MBlock| block.index() >= flow.cfg.block_count();
        self.blocks.clear();
        for &old in mir.block_order.iter().filter(|&&block| !is_new(block)) {
            states[old].enclosing_loop = loops.innermost(old);
            self.stack.push(old);
            while let Some(block) = self.stack.pop() {
                self.blocks.extend(Some(block).filter(|&block| states[block].is_reached));
                for new in mir
                    .successors(block)
                    .filter(|&to| is_new(to) && mir.blocks.terminator(block) != TerminatorKind::Indirect)
                {
                    if !std::mem::replace(&mut states[new].is_placed, true) {
                        let mut enclosing_loop = states[block].enclosing_loop;
                        let leaves = |enclosing_loop| {
                            mir.successors(new).all(|to| !is_new(to) && !loops.contains(enclosing_loop, to))
                        };
                        while enclosing_loop.is_some() && leaves(enclosing_loop) {
                            enclosing_loop = loops.parent(enclosing_loop);
                        }
                        states[new].enclosing_loop = enclosing_loop;
                        self.stack.push(new);
                    }
                }
            }
        }
        for &block in &mir.block_order {
            let is_listed = std::mem::take(&mut states[block].is_placed) || !is_new(block);
            self.blocks.extend(Some(block).filter(|&block| states[block].is_reached && !is_listed));
        }

        for &block in &self.blocks[1..] {
            let reference_frequency = states[block]
                .enclosing_loop
                .get()
                .map_or(1.0, |enclosing_loop| mir.blocks.frequency(loops.header(enclosing_loop)));
            let is_rare = mir.blocks.frequency(block) < COLD_FREQUENCY_RATIO * reference_frequency.min(1.0);
            states[block].is_cold = mir.blocks.flags(block).contains(BlockFlags::COLD)
                && mir.blocks.frequency(block) < COLD_FLAG_FREQUENCY_RATIO * reference_frequency
                || is_rare;
        }
        for &block in self.blocks.iter().filter(|&&block| mir.blocks.terminator(block) != TerminatorKind::Indirect) {
            for edge in mir.blocks.edges(block).iter() {
                let to = mir.edges.to(edge);
                let is_back_edge = loops.headed_by(to).is_some_and(|loop_id| self.is_within(flow, block, loop_id));
                if !is_back_edge && (!self.states[block].is_cold || self.states[to].is_cold) {
                    self.states[to].entry_frequency += mir.blocks.frequency(block) * mir.edges.probability(edge);
                    self.states[to].unplaced_predecessors += 1;
                }
            }
        }
    }

    fn is_within(&self, flow: &Flow, block: MBlock, loop_id: Loop) -> bool {
        self.states[block]
            .enclosing_loop
            .get()
            .is_some_and(|enclosing_loop| flow.loops.contains(loop_id, flow.loops.header(enclosing_loop)))
    }

    fn place_blocks(&mut self, mir: &mut Mir, flow: &Flow, align: bool) {
        let (loops, outside) = (&flow.loops, Loop::new(flow.loops.len()));
        let states = &self.states;
        let level = |enclosing_loop: Loop| enclosing_loop.get().unwrap_or(outside);
        // A loop is represented in its parent by its header, even if jump threading has made that unreachable.
        let headers = loops.ids().map(|loop_id| (level(loops.parent(loop_id)), loops.header(loop_id)));
        let owner = |block: MBlock| {
            level(loops.headed_by(block).map_or(states[block].enclosing_loop, |headed_loop| loops.parent(headed_loop)))
        };
        let unreachable_headers = headers.filter(|&(_, header)| !states[header].is_reached);
        self.members
            .group(loops.len() + 1, self.blocks.iter().map(|&block| (owner(block), block)).chain(unreachable_headers));
        mir.block_order.clear();
        self.open.push((outside, 0, 0));
        while let Some(&(loop_id, done, start)) = self.open.last() {
            let is_member = |states: &Map<MBlock, BlockState>, block: MBlock| {
                !states[block].is_cold
                    && level(
                        loops
                            .headed_by(block)
                            .map_or(states[block].enclosing_loop, |headed_loop| loops.parent(headed_loop)),
                    ) == loop_id
            };
            let last = mir.block_order.last();
            let next = last
                .and_then(|&last| self.find_best_successor(mir, last, |to| is_member(&self.states, to)))
                .or_else(|| {
                    let rest = &self.members[loop_id][done..];
                    let is_ready = |&block: &MBlock| {
                        !self.states[block].is_placed
                            && (!self.states[block].is_cold || loops.headed_by(block).is_some())
                    };
                    let skipped = rest.iter().position(is_ready)?;
                    self.open.last_mut()?.1 += skipped + 1;
                    Some(rest[skipped])
                });
            let Some(block) = next else {
                self.open.pop();
                if loop_id != outside {
                    self.finish_loop(mir, flow, loop_id, start, align);
                }
                continue;
            };
            if let Some(inner) = loops.headed_by(block) {
                self.open.push((inner, 0, mir.block_order.len()));
            }
            if self.states[block].is_reached && !self.states[block].is_cold {
                self.place_block(mir, block);
            }
        }
        for index in 0..self.blocks.len() {
            let mut next = Some(self.blocks[index]).filter(|&block| !self.states[block].is_placed);
            while let Some(block) = next {
                self.place_block(mir, block);
                next = self.find_best_successor(mir, block, |_| true);
            }
        }
    }

    fn place_block(&mut self, mir: &mut Mir, block: MBlock) {
        mir.block_order.push(block);
        self.states[block].is_placed = true;
        if mir.blocks.terminator(block) != TerminatorKind::Indirect {
            for to in mir.successors(block) {
                self.states[to].unplaced_predecessors = self.states[to].unplaced_predecessors.saturating_sub(1);
            }
        }
    }

    /// Returns the best fallthrough successor of `block` among those that satisfy `is_allowed`.
    fn find_best_successor(&self, mir: &Mir, block: MBlock, is_allowed: impl Fn(MBlock) -> bool) -> Option<MBlock> {
        let edges = match mir.blocks.terminator(block) {
            TerminatorKind::Jump | TerminatorKind::Branch => mir.blocks.edges(block),
            TerminatorKind::Invoke(_) => Span::new(mir.blocks.edges(block).start(), 1),
            _ => return None,
        };
        let is_candidate = |&edge: &ecsel_codegen::Edge| {
            let (to, probability) = (mir.edges.to(edge), mir.edges.probability(edge));
            let state = self.states[to];
            let dominates = probability >= HOT_EDGE_PROBABILITY
                && probability * mir.blocks.frequency(block) >= HOT_EDGE_PROBABILITY * state.entry_frequency;
            !state.is_placed && is_allowed(to) && (state.unplaced_predecessors == 0 || dominates)
        };
        let best = edges
            .iter()
            .rev()
            .filter(is_candidate)
            .max_by(|&a, &b| mir.edges.probability(a).total_cmp(&mir.edges.probability(b)));
        best.map(|edge| mir.edges.to(edge))
    }

    /// Rotates a loop that ends in a jump to its top so that it ends in its most frequent exit test, and aligns it.
    fn finish_loop(&self, mir: &mut Mir, flow: &Flow, loop_id: Loop, start: usize, align: bool) {
        let blocks = &mir.block_order[start..];
        let (Some(&top), Some(&bottom)) = (blocks.first(), blocks.last()) else { return };
        if blocks.len() <= MAX_ROTATED_BLOCKS
            && mir.blocks.terminator(bottom) == TerminatorKind::Jump
            && mir.successors(bottom).eq([top])
        {
            let get_exit_frequency = |block: MBlock| {
                let exits =
                    mir.blocks.edges(block).iter().filter(|&edge| !self.is_within(flow, mir.edges.to(edge), loop_id));
                exits.map(|edge| mir.edges.probability(edge) * mir.blocks.frequency(block)).sum::<f32>()
            };
            let is_test = |&index: &usize| {
                mir.blocks.terminator(blocks[index]) == TerminatorKind::Branch
                    && self.states[blocks[index]].enclosing_loop == loop_id
                    && get_exit_frequency(blocks[index]) > 0.0
            };
            let runs_every_iteration =
                |&index: &usize| mir.blocks.frequency(blocks[index]) >= mir.blocks.frequency(bottom);
            if let Some(index) = (0..blocks.len())
                .filter(is_test)
                .filter(runs_every_iteration)
                .max_by(|&a, &b| get_exit_frequency(blocks[a]).total_cmp(&get_exit_frequency(blocks[b])))
            {
                mir.block_order[start..].rotate_left(index + 1);
            }
        }
        let top = mir.block_order[start];
        if align && flow.loops.is_leaf(loop_id) && mir.blocks.frequency(top) > MIN_ALIGNED_LOOP_FREQUENCY {
            mir.blocks.set_flags(top, mir.blocks.flags(top) | BlockFlags::ALIGNED);
        }
    }
}
