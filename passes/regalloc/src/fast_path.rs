//! Finds the blocks on frameless paths from the entry to a return.
//!
//! In these blocks no value moves to its callee-saved register yet, so that shrink-wrapping can place the prologue
//! after them.

use ecsel_codegen::{MBlock, MachineInstFlags, Mir, TerminatorKind};
use ecsel_machine::Flow;
use ecsel_tables::Map;

/// The minimum probability of returning without a call for which a fast path is worthwhile.
const MIN_FRAMELESS_PROBABILITY: f32 = 0.15;
/// The maximum number of instructions that are allocated without the callee-saved registers.
const MAX_INSTRUCTIONS: usize = 48;

const MAX_SHARED_RETURN_SIZE: usize = 5;

#[derive(Default)]
pub(crate) struct FastPath {
    /// The frequency with which each block is reached without a call; zero if it is not on the fast path.
    flow: Map<MBlock, f32>,
    blocks: Vec<MBlock>,
}

impl FastPath {
    pub fn contains(&self, block: MBlock) -> bool {
        self.flow.get(block).is_some_and(|&flow| flow > 0.0)
    }

    pub fn clear(&mut self) {
        self.flow.clear();
    }

    pub fn find(&mut self, mir: &Mir, flow: &Flow) {
        self.flow.reset(mir.blocks.len(), 0.0);
        self.blocks.clear();
        self.flow[mir.block_order[0]] = 1.0;
        let (mut return_frequency, mut size) = (0.0, 0);
        for &block in &mir.block_order {
            let (block_frequency, insts) = (self.flow[block], mir.block_insts(block));
            if block_frequency == 0.0 {
                continue;
            }
            let needs_frame = |&inst| {
                mir.insts.flags(inst).contains(MachineInstFlags::CALL)
                    || matches!(mir.insts.address(inst).address_base, ecsel_codegen::AddressBase::Slot(_))
            };
            // Only a short return block may be shared with framed paths, because shrink-wrapping duplicates it.
            let is_shared = !flow.cfg.predecessors[block].iter().all(|&from| self.contains(from));
            let is_tail =
                insts.len() <= MAX_SHARED_RETURN_SIZE && mir.blocks.terminator(block) == TerminatorKind::Return;
            if is_shared && !is_tail
                || size + insts.len() > MAX_INSTRUCTIONS
                || flow.loops.innermost(block).is_some()
                || insts.iter().any(needs_frame)
            {
                self.flow[block] = 0.0;
                continue;
            }
            size += insts.len();
            self.blocks.push(block);
            return_frequency +=
                if mir.blocks.terminator(block) == TerminatorKind::Return { block_frequency } else { 0.0 };
            for edge in mir.blocks.edges(block).iter() {
                self.flow[mir.edges.to(edge)] += block_frequency * mir.edges.probability(edge);
            }
        }
        if return_frequency < MIN_FRAMELESS_PROBABILITY {
            return self.clear();
        }
        for &block in self.blocks.iter().rev() {
            if mir.blocks.terminator(block) != TerminatorKind::Return
                && !mir.successors(block).any(|to| self.contains(to))
            {
                self.flow[block] = 0.0;
            }
        }
    }
}
