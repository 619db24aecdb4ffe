//! Code sinking.

use crate::{Transforms, Worklist};
use ecsel_analysis::Loops;
use ecsel_analysis::instructions::is_speculatable;
use ecsel_ir::*;
use ecsel_tables::Map;

/// Moves each pure instruction to the common dominator of its uses, if that is conditional and in the same loop.
pub fn run_sink(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    loops: &mut Loops,
    worklist: &mut Worklist,
    use_blocks: &mut Map<Inst, Block>,
) {
    if worklist.take(Transforms::SINK).is_empty() {
        return;
    }
    cfg.update(body);
    loops.update(cfg, dominators);
    use_blocks.reset(body.insts.len(), Block::NONE);
    let add_use = |use_blocks: &mut Map<Inst, Block>, value: Value, block: Block| {
        if let Some(inst) = value.as_inst() {
            use_blocks[inst] =
                use_blocks[inst].get().map_or(block, |other| dominators.nearest_common_dominator(other, block));
        }
    };
    for phi in cfg.order.iter().flat_map(|&block| body.phis(block)) {
        body.incoming(phi).for_each(|(value, from)| add_use(use_blocks, value, from));
    }
    for &block in cfg.order.iter().rev() {
        let mut previous = body.blocks.last(block);
        while let Some(inst) = previous.get().filter(|&inst| body.insts.opcode(inst) != Opcode::Phi) {
            previous = body.insts.previous(inst);
            let mut new_block = block;
            // With several operands, sinking further than a successor would increase the register pressure.
            if let Some(target) = use_blocks[inst].get().filter(|&target| target != block)
                && is_speculatable(module, body, inst)
                && cfg.predecessors[target].len() == 1
                && (cfg.predecessors[target] == [block] && body.insts.opcode(body.terminator(block)) != Opcode::Invoke
                    || body.operand_values(inst).filter(|value| !value.is_constant()).count() <= 1)
                && loops.innermost(target) == loops.innermost(block)
            {
                body.move_before(inst, body.first_insertion_point(target));
                new_block = target;
            }
            body.operand_values(inst).for_each(|value| add_use(use_blocks, value, new_block));
        }
    }
}
