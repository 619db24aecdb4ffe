//! Verifies that each definition dominates its uses, the only IR invariant that the readers do not check.

use crate::{Block, Body, Cfg, Dominators, Fault, Inst, Opcode};

/// Checks the reachable blocks of a body whose instruction ids are in program order, as they are after reading.
///
/// `cfg` must be current. `dominators` is computed only if a value that is defined outside the entry block is used in
/// another block, which is rare in unoptimised code.
pub fn check_dominance(body: &Body, cfg: &Cfg, dominators: &mut Dominators) -> Result<(), Fault> {
    let insts = |block| (body.blocks.first(block).index()..body.blocks.last(block).index() + 1).map(Inst::new);
    check_dominance_by(body, cfg, dominators, insts, Inst::index)
}

/// Like [`check_dominance`] for any numbering: `insts` iterates over a block, and `position` returns the index of an
/// instruction in program order.
#[inline]
pub fn check_dominance_by<I: Iterator<Item = Inst>>(
    body: &Body,
    cfg: &Cfg,
    dominators: &mut Dominators,
    insts: impl Fn(Block) -> I,
    position: impl Fn(Inst) -> usize,
) -> Result<(), Fault> {
    let mut has_dominators = false;
    let mut dominates_use = |definition: Inst, use_block: Block, edge_to: Block| {
        let def_block = body.insts.block(definition);
        let is_invoke = body.insts.opcode(definition) == Opcode::Invoke;
        if def_block.is_none() || !is_invoke && (def_block == use_block || def_block == body.entry()) {
            return true;
        }
        if !std::mem::replace(&mut has_dominators, true) {
            dominators.compute(cfg);
        }
        if !is_invoke || !cfg.is_reachable(def_block) {
            return dominators.dominates(def_block, use_block);
        }
        let normal = cfg.successors[def_block][0];
        let is_only_entry_edge =
            || cfg.predecessors[normal].iter().all(|&from| from == def_block || dominators.dominates(normal, from));
        (def_block, normal) == (use_block, edge_to) || dominators.dominates(normal, use_block) && is_only_entry_edge()
    };
    for &block in &cfg.order {
        let (first, last) = (position(body.blocks.first(block)), position(body.blocks.last(block)));
        for user in insts(block) {
            let violation = if body.insts.opcode(user) == Opcode::Phi {
                let incoming = body.incoming(user).filter(|&(_, from)| cfg.is_reachable(from));
                let mut definitions = incoming.filter_map(|(value, from)| Some((value.as_inst()?, from)));
                definitions
                    .find(|&(definition, from)| !dominates_use(definition, from, block))
                    .map(|(definition, _)| definition)
            } else {
                body.operand_values(user).filter_map(|value| value.as_inst()).find(|&definition| {
                    match (first..=last).contains(&position(definition)) {
                        true => position(definition) >= position(user),
                        false => !dominates_use(definition, block, Block::NONE),
                    }
                })
            };
            if let Some(definition) = violation {
                return Err(dominance_error(body, definition, user));
            }
        }
    }
    Ok(())
}

#[cold]
fn dominance_error(body: &Body, definition: Inst, user: Inst) -> Fault {
    let describe = |inst| format!("`{}` in block {}", body.insts.opcode(inst).name(), body.insts.block(inst).index());
    Fault::invalid(format_args!("the {} does not dominate its use by the {}", describe(definition), describe(user)))
}
