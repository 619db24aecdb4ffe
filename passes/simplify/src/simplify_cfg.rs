//! CFG simplification: merges chains of blocks, and removes empty blocks and landing pads that only resume.

use crate::edges::{can_retarget, has_short_phis};
use crate::{Transforms, Worklist};
use ecsel_ir::*;
use ecsel_tables::Map;

pub fn run_simplify_cfg(
    _: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    worklist: &mut Worklist,
    scratch: &mut CfgSimplifier,
) {
    if !worklist.take(Transforms::SIMPLIFY_CFG).is_empty() {
        scratch.simplify(body, cfg);
    }
}

#[derive(Default)]
pub struct CfgSimplifier {
    /// For each block, the block that contains its instructions after merging.
    merged_into: Map<Block, Block>,
}

impl CfgSimplifier {
    /// Removes needless blocks and edges.
    fn simplify(&mut self, body: &mut Body, cfg: &mut Cfg) {
        cfg.update(body);
        if cfg.order.len() == 1 {
            return;
        }
        self.merge_chains(body, cfg);
        for &block in cfg.order[1..]
            .iter()
            .rev()
            .filter(|&&block| self.merged_into[block] == block && !cfg.is_address_taken(block))
        {
            self.simplify_block(body, cfg, block);
        }
    }

    /// Merges each block into its only predecessor, if that ends in an unconditional branch.
    fn merge_chains(&mut self, body: &mut Body, cfg: &Cfg) {
        self.merged_into.clear();
        body.blocks.ids().for_each(|block| _ = self.merged_into.push(block));
        let mut merged = false;
        for &block in &cfg.order[1..] {
            let &[from] = &cfg.predecessors[block] else { continue };
            let (merged_into, mut first) = (self.merged_into[from], body.blocks.first(block));
            while body.insts.opcode(first) == Opcode::Phi {
                body.replace(first, body.operand(first, 0));
                first = body.insts.next(first);
            }
            if body.insts.opcode(body.terminator(merged_into)) == Opcode::Br && !cfg.is_address_taken(block) {
                body.remove(body.terminator(merged_into));
                body.move_tail(first, merged_into);
                (self.merged_into[block], merged) = (merged_into, true);
            }
        }
        for &block in cfg.order.iter().filter(|_| merged) {
            let mut phi = body.blocks.first(block);
            while phi.is_some() && body.insts.opcode(phi) == Opcode::Phi {
                body.rename_incoming_blocks(phi, |from| self.merged_into[from]);
                phi = body.insts.next(phi);
            }
        }
    }

    /// Removes the edges into `block` if it only branches, resumes or is `unreachable`.
    fn simplify_block(&self, body: &mut Body, cfg: &Cfg, block: Block) {
        let terminator = body.terminator(block);
        let predecessors = cfg.predecessors[block].iter().map(|&from| self.merged_into[from]);
        match body.insts.opcode(terminator) {
            Opcode::Br => {
                let target = body.successors(block).next().expect("a jump has a target");
                // Two loops that share a header would be analysed as one loop.
                if !(cfg.is_cycle_header(block) && cfg.is_cycle_header(target))
                    && is_forwarding_block(body, block, target)
                {
                    predecessors.for_each(|from| forward_empty_block(body, from, block, target));
                }
                if is_trivial_cleanup_pad(body, block) {
                    self.remove_landing_pad(body, cfg, block);
                }
            }
            Opcode::Resume if is_trivial_cleanup_pad(body, block) => self.remove_landing_pad(body, cfg, block),
            Opcode::Unreachable if has_only_lifetime_ends(body, body.first_insertion_point(block)) => {
                if body.block_insts(block).any(|inst| body.insts.opcode(inst) == Opcode::LandingPad) {
                    return self.remove_landing_pad(body, cfg, block);
                }
                predecessors.for_each(|from| remove_edge_to_unreachable(body, from, block));
            }
            _ => {}
        }
    }

    fn remove_landing_pad(&self, body: &mut Body, cfg: &Cfg, pad: Block) {
        for &from in &cfg.predecessors[pad] {
            let invoke = body.terminator(self.merged_into[from]);
            if body.insts.opcode(invoke) == Opcode::Invoke {
                body.convert_invoke_to_call(invoke);
            }
        }
    }
}

/// Whether there are only `lifetime.end` markers from `inst` to the terminator.
fn has_only_lifetime_ends(body: &Body, mut inst: Inst) -> bool {
    while body.insts.opcode(inst) == Opcode::LifetimeEnd {
        inst = body.insts.next(inst);
    }
    body.insts.opcode(inst).is_terminator()
}

/// Whether `block` is a cleanup landing pad that only resumes, directly or through one shared block.
fn is_trivial_cleanup_pad(body: &Body, block: Block) -> bool {
    let first = body.first_insertion_point(block);
    let Some(pad) = body.insts.previous(first).get().filter(|&pad| body.insts.opcode(pad) == Opcode::LandingPad) else {
        return false;
    };
    let last = body.successors(block).next().unwrap_or(block);
    let resume = body.terminator(last);
    if body.operand_count(pad) != 0
        || body.insts.opcode(resume) != Opcode::Resume
        || !has_only_lifetime_ends(body, first)
        || !has_only_lifetime_ends(body, body.first_insertion_point(last))
    {
        return false;
    }
    match body.defined_by(body.operand(resume, 0), Opcode::Phi) {
        Some(phi) => {
            last != block
                && body.insts.block(phi) == last
                && has_short_phis(body, last)
                && body.incoming_from(phi, block) == pad.into()
        }
        None => body.operand(resume, 0) == pad.into(),
    }
}

/// Whether `block` has only phis and a branch, and only the phis of `target` use its phis.
fn is_forwarding_block(body: &Body, block: Block, target: Block) -> bool {
    let is_empty = body.block_insts(block).all(|inst| matches!(body.insts.opcode(inst), Opcode::Phi | Opcode::Br));
    if !is_empty || target == block || !has_short_phis(body, target) || !has_short_phis(body, block) {
        return false;
    }
    let uses: usize = body.phis(block).map(|phi| body.insts.uses(phi) as usize).sum();
    let is_own =
        |&phi: &Inst| body.incoming_from(phi, block).as_inst().is_some_and(|input| body.insts.block(input) == block);
    uses == 0 || uses == body.phis(target).filter(is_own).count()
}

/// Redirects the edges from `from` to the empty `block` to its successor `target`.
fn forward_empty_block(body: &mut Body, from: Block, block: Block, target: Block) {
    if !can_retarget(body, from) || !body.successors(from).any(|to| to == block) {
        return;
    }
    let translate_phi = |body: &Body, value: Value| match value.as_inst() {
        Some(phi) if body.insts.block(phi) == block => body.incoming_from(phi, from),
        _ => value,
    };
    let is_already_predecessor = body.successors(from).any(|to| to == target);
    if !is_already_predecessor {
        body.add_edge(target, block, from, translate_phi);
    } else if body
        .phis(target)
        .any(|phi| body.incoming_from(phi, from) != translate_phi(body, body.incoming_from(phi, block)))
    {
        return;
    }
    body.redirect_edges(from, block, target);
    let is_jump = is_already_predecessor && body.successors(from).all(|to| to == target);
    if is_jump {
        body.rewrite(body.terminator(from), Opcode::Br, &[Value::block(target)]);
    }
}

/// Removes the edge from `from` to `block`, which ends in `unreachable`.
fn remove_edge_to_unreachable(body: &mut Body, from: Block, block: Block) {
    let terminator = body.terminator(from);
    if !matches!(body.insts.opcode(terminator), Opcode::Br | Opcode::CondBr)
        || !body.successors(from).any(|to| to == block)
    {
        return;
    }
    let other = body.successors(from).find(|&to| to != block).map(Value::block);
    body.rewrite(terminator, if other.is_some() { Opcode::Br } else { Opcode::Unreachable }, other.as_slice());
}
