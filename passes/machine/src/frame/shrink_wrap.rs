//! Shrink-wrapping: moves the prologue to the block that first needs the frame, so that early returns skip it.
//!
//! Every block that is reachable from the prologue's block is framed. A short path to a return that both framed and
//! frameless blocks reach is duplicated.

use ecsel_codegen::{AddressBase, BlockFlags, MBlock, MBlockRow, MachineInstFlags, Mir, RegSet, TerminatorKind};
use ecsel_ir::{Cfg, Dominators};
use ecsel_tables::{Map, Span};

/// The maximum number of instructions that are duplicated to separate framed from frameless paths.
const MAX_DUPLICATED_INSTRUCTIONS: usize = 8;
/// The number of dominators that are tried as the block of the prologue.
const MAX_CANDIDATES: usize = 6;

#[derive(Default)]
pub(super) struct ShrinkWrapper {
    cfg: Cfg<MBlock>,
    dominators: Dominators<MBlock>,
    /// The blocks that are reachable from the candidate. `framed_copy` maps each to its version after the prologue.
    framed: Vec<MBlock>,
    framed_copy: Map<MBlock, MBlock>,
}

fn needs_frame(mir: &Mir, block: MBlock, saved: RegSet) -> bool {
    mir.block_insts(block).iter().any(|&inst| {
        let address_base = mir.insts.address(inst).address_base;
        mir.insts
            .flags(inst)
            .intersects(MachineInstFlags::CALL | MachineInstFlags::NEEDS_FRAME | MachineInstFlags::CLOBBERS)
            || address_base.is_stack() && address_base != AddressBase::Incoming
            || mir.insts.operands(inst).iter().any(|operand| saved.contains(mir.operands.reg(operand)))
    })
}

impl ShrinkWrapper {
    /// Tries to move the prologue out of the entry block. On success, sets `frame.prologue` and flags the framed
    /// blocks.
    pub fn try_shrink_wrap(&mut self, mir: &mut Mir) -> bool {
        let (entry, saved) = (mir.block_order[0], mir.frame.saved);
        if mir.block_order.len() < 3 || !mir.labels.is_empty() || needs_frame(mir, entry, saved) {
            return false;
        }
        self.cfg.compute_order(mir.blocks.len(), |block| mir.successors(block));
        self.cfg.compute_predecessors();
        self.dominators.compute(&self.cfg);
        let mut start = MBlock::NONE;
        for &block in &self.cfg.order {
            if (start.is_none() || !self.dominators.dominates(start, block)) && needs_frame(mir, block, saved) {
                start = start.get().map_or(block, |start| self.dominators.nearest_common_dominator(start, block));
                if start == entry {
                    return false;
                }
            }
        }
        for _ in 0..MAX_CANDIDATES {
            if start.is_none() || start == entry {
                break;
            }
            if self.collect_framed_blocks(mir, start) {
                self.insert_frame(mir, start);
                return true;
            }
            start = self.dominators.immediate_dominator(start);
        }
        false
    }

    /// Collects the blocks that are reachable from `start`, and returns whether `start` can hold the prologue.
    fn collect_framed_blocks(&mut self, mir: &Mir, start: MBlock) -> bool {
        self.framed_copy.reset(mir.blocks.len(), MBlock::NONE);
        self.framed.clear();
        self.framed.push(start);
        let (mut done, mut copied) = (0, 0);
        while let Some(&block) = self.framed.get(done) {
            done += 1;
            if !self.dominators.dominates(start, block) {
                let insts = mir.block_insts(block);
                copied += insts.len().max(1);
                let is_unique =
                    insts.iter().any(|&inst| mir.insts.flags(inst).contains(MachineInstFlags::NOT_DUPLICABLE));
                if copied > MAX_DUPLICATED_INSTRUCTIONS
                    || is_unique
                    || !matches!(mir.blocks.terminator(block), TerminatorKind::Jump | TerminatorKind::Return)
                {
                    return false;
                }
            }
            for to in mir.successors(block) {
                if to == start {
                    return false;
                }
                if std::mem::replace(&mut self.framed_copy[to], to).is_none() {
                    self.framed.push(to);
                }
            }
        }
        true
    }

    fn insert_frame(&mut self, mir: &mut Mir, start: MBlock) {
        mir.frame.prologue = start;
        for block in self.framed.iter_mut().filter(|block| !self.dominators.dominates(start, **block)) {
            let row = mir.blocks.row(*block);
            let (edges, first) = (Span::new(mir.edges.next_id(), row.edges.len()), mir.order.len() as u32);
            row.edges.iter().for_each(|edge| _ = mir.edges.push(mir.edges.row(edge)));
            mir.order.extend_from_within(row.start as usize..row.end as usize);
            let frequency = row.frequency.min(mir.blocks.frequency(start));
            let copy =
                mir.blocks.push(MBlockRow { start: first, end: mir.order.len() as u32, edges, frequency, ..row });
            mir.block_order.push(copy);
            (self.framed_copy[*block], *block) = (copy, copy);
        }
        for &block in &self.framed {
            mir.blocks.set_flags(block, mir.blocks.flags(block) | BlockFlags::FRAMED);
            for edge in mir.blocks.edges(block).iter() {
                mir.edges.set_to(edge, self.framed_copy[mir.edges.to(edge)]);
            }
        }
    }
}
