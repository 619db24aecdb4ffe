//! Loop-invariant code motion.

use crate::preheader::get_or_insert_preheader;
use ecsel_analysis::alias::{AliasAnalysis, MemoryLocation, get_object_size, may_write_memory};
use ecsel_analysis::instructions::{
    ALWAYS_RETURNS, get_call_flags, get_size_cost, is_speculatable, is_trivially_dead_if_unused,
};
use ecsel_analysis::value_tracking::get_known_alignment;
use ecsel_analysis::{Loop, Loops};
use ecsel_ir::*;
use ecsel_simplify::{Transforms, Worklist};
use ecsel_tables::Map;
use smallvec::SmallVec;

/// Bounds the work for each instruction in a deep loop nest.
const MAX_HOISTED_LEVELS: usize = 4;

/// A loop with more instructions that write memory is assumed to clobber every location.
const MAX_MEMORY_DEF_COUNT: usize = 32;
/// In a larger loop only unconditional instructions are hoisted, since each hoisted value occupies a register.
const MAX_SPECULATING_LOOP_COST: u32 = 80;

#[derive(Clone, Default)]
struct LoopSummary {
    preheader: Block,
    /// The nearest common dominator of the latches; `exit_common_dominator` also dominates the exiting blocks.
    latch_common_dominator: Block,
    exit_common_dominator: Block,
    cost: u32,
    memory_defs: SmallVec<[Inst; 8]>,
    /// Whether an instruction or an inner cycle may not transfer control to its successor.
    may_not_return: bool,
}

#[derive(Default)]
pub struct LicmScratch {
    aliases: AliasAnalysis,
    summaries: Map<Loop, LoopSummary>,
}

pub fn run_licm(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    loops: &mut Loops,
    worklist: &mut Worklist,
    LicmScratch { aliases, summaries }: &mut LicmScratch,
) {
    if worklist.take(Transforms::LICM).is_empty() {
        return;
    }
    cfg.update(body);
    loops.update(cfg, dominators);
    Hoister { cfg, dominators, loops, summaries }.hoist(module, body, aliases);
}

struct Hoister<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    loops: &'a Loops,
    summaries: &'a mut Map<Loop, LoopSummary>,
}

impl Hoister<'_> {
    fn summarize(&mut self, module: &Module, body: &mut Body) {
        self.summaries.reset(self.loops.len(), LoopSummary::default());
        let intersect = |earlier: Block, block| {
            earlier.get().map_or(block, |earlier| self.dominators.nearest_common_dominator(earlier, block))
        };
        for &block in &self.cfg.order {
            let Some(loop_id) = self.loops.innermost(block).get() else { continue };
            for &to in &self.cfg.successors[block] {
                if let Some(repeated_loop) = self.loops.headed_by(to).filter(|&outer| self.loops.contains(outer, block))
                {
                    self.summaries[repeated_loop].latch_common_dominator =
                        intersect(self.summaries[repeated_loop].latch_common_dominator, block);
                }
                if to == self.loops.header(loop_id) || !self.loops.contains(loop_id, to) {
                    self.summaries[loop_id].exit_common_dominator =
                        intersect(self.summaries[loop_id].exit_common_dominator, block);
                }
            }
            let summary = &mut self.summaries[loop_id];
            // An irreducible cycle is no loop of its own, and may not terminate either.
            summary.may_not_return |= self.cfg.is_cycle_header(block) && block != self.loops.header(loop_id);
            for inst in body.block_insts(block) {
                summary.cost += get_size_cost(body, inst);
                if !body.insts.opcode(inst).is_pure() {
                    summary.may_not_return |= may_not_return(module, body, inst);
                    summary.memory_defs.extend(
                        (summary.memory_defs.len() <= MAX_MEMORY_DEF_COUNT && may_write_memory(module, body, inst))
                            .then_some(inst),
                    );
                }
            }
        }
        for loop_id in self.loops.ids() {
            self.summaries[loop_id].preheader =
                get_or_insert_preheader(body, self.cfg, self.loops, loop_id).unwrap_or_default();
            let (inner, Some(outer)) = (self.summaries[loop_id].clone(), self.loops.parent(loop_id).get()) else {
                continue;
            };
            let outer = &mut self.summaries[outer];
            (outer.cost, outer.may_not_return) = (outer.cost + inner.cost, true);
            outer.memory_defs.extend(
                inner.memory_defs.into_iter().take((MAX_MEMORY_DEF_COUNT + 1).saturating_sub(outer.memory_defs.len())),
            );
        }
    }

    /// Moves each invariant instruction to the preheader of the outermost loop in which it is invariant.
    fn hoist(&mut self, module: &Module, body: &mut Body, aliases: &mut AliasAnalysis) {
        aliases.compute(module, body, self.cfg);
        let first_new = body.blocks.len();
        self.summarize(module, body);
        // A new preheader is in no analysis. It belongs to the parent of the loop that it precedes.
        let depends = |body: &Body, loop_id: Loop, inst: Inst| {
            let mut def_blocks = body.operand_values(inst).filter_map(|value| body.insts.block(value.as_inst()?).get());
            def_blocks.any(|def_block| {
                match body.successors(def_block).next().filter(|_| def_block.index() >= first_new) {
                    Some(header) => header != self.loops.header(loop_id) && self.loops.contains(loop_id, header),
                    None => self.loops.contains(loop_id, def_block),
                }
            })
        };
        for &block in self.cfg.order.iter().filter(|&&block| self.loops.innermost(block).is_some()) {
            let (mut next, mut is_guaranteed_in_header) = (body.blocks.first(block), true);
            while let Some(inst) = next.get() {
                next = body.insts.next(inst);
                let is_load =
                    body.insts.opcode(inst) == Opcode::Load && is_trivially_dead_if_unused(module, body, inst);
                if !is_load && !is_speculatable(module, body, inst) {
                    is_guaranteed_in_header &= !may_not_return(module, body, inst);
                    continue;
                }
                let (mut loop_id, mut target, mut position) = (self.loops.innermost(block), Block::NONE, block);
                let mut is_speculated = false;
                for _ in 0..MAX_HOISTED_LEVELS {
                    let Some(summary) = self.summaries.get(loop_id).filter(|summary| summary.preheader.is_some())
                    else {
                        break;
                    };
                    let dominates = |below: Block| below.is_some() && self.dominators.dominates(position, below);
                    if depends(body, loop_id, inst)
                        || summary.cost > MAX_SPECULATING_LOOP_COST && !dominates(summary.latch_common_dominator)
                    {
                        break;
                    }
                    if is_load {
                        let (location, facts) =
                            (MemoryLocation::of_access(module, body, inst), body.access_metadata.get(inst));
                        let is_unchanged = facts.invariant
                            || aliases.is_invariant(module, location.object)
                            || summary.memory_defs.len() <= MAX_MEMORY_DEF_COUNT
                                && !summary
                                    .memory_defs
                                    .iter()
                                    .any(|&memory_def| aliases.may_write(module, body, memory_def, &location));
                        let always_runs = target.is_none()
                            && (block == self.loops.header(loop_id) && is_guaranteed_in_header
                                || !summary.may_not_return && dominates(summary.exit_common_dominator));
                        if !is_unchanged || !always_runs && !is_dereferenceable(module, body, &location) {
                            break;
                        }
                        is_speculated |= !always_runs;
                    }
                    (target, position, loop_id) =
                        (summary.preheader, self.loops.header(loop_id), self.loops.parent(loop_id));
                }
                if is_speculated {
                    drop_guarded_facts(module, body, inst);
                }
                if target.is_some() {
                    body.move_before(inst, body.terminator(target));
                }
            }
        }
    }
}

/// Removes the metadata and the alignment of `load` that hold only on the paths that executed it.
fn drop_guarded_facts(module: &Module, body: &mut Body, load: Inst) {
    let access = Access::from(body.insts.payload(load));
    let align = access.align.min(get_known_alignment(module, body, &MemoryLocation::of_access(module, body, load)));
    body.insts.set_payload(load, Access { align, ..access }.into());
    body.access_metadata.set(load, MemoryAccessMetadata::default());
}

fn may_not_return(module: &Module, body: &Body, inst: Inst) -> bool {
    use Opcode::*;
    match body.insts.opcode(inst) {
        Call | Invoke => !get_call_flags(module, body, inst).contains(ALWAYS_RETURNS),
        Load | Store => Access::from(body.insts.payload(inst)).volatile,
        opcode => matches!(opcode, CallBr | Trap | DebugTrap | UbsanTrap),
    }
}

/// Whether `location` may be loaded anywhere in the function.
fn is_dereferenceable(module: &Module, body: &Body, location: &MemoryLocation) -> bool {
    let size = match body.defined_by(location.object, Opcode::Param) {
        Some(param) => {
            Some(module.attributes(module.globals[body.function].attributes()).param(param.index()).dereferenceable)
        }
        None => get_object_size(module, body, location.object),
    };
    size.zip(location.get_constant_offset()).is_some_and(|(size, offset)| offset + u64::from(location.size) <= size)
}
