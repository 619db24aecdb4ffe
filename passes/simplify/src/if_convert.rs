//! If-conversion: a branch around a few cheap instructions becomes selects.

use crate::edges::has_short_phis;
use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::{get_size_cost, is_scalar_at_most_64_bits, is_speculatable};
use ecsel_ir::*;
use smallvec::SmallVec;

/// The two sides together must have fewer instructions than this.
const SPECULATED_INST_LIMIT: usize = 12;

/// A branch whose weights differ by more than this factor is predicted well, and stays a branch.
const PREDICTABLE_WEIGHT_RATIO: u32 = 50;

/// The highest target cost of an operation that is executed speculatively.
const MAX_OPERATION_COST: u32 = 4;
/// The maximum total cost of the speculated instructions of both sides and of the selects.
const MAX_SPECULATION_COST: u32 = 5;

pub fn run_if_convert(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    costs: &TargetCosts,
    worklist: &mut Worklist,
    _: &mut (),
) {
    let is_pending = !worklist.take(Transforms::IF_CONVERT).is_empty();
    let Some(cost_model) = costs.0.as_deref().filter(|_| is_pending) else { return };
    cfg.update(body);
    for &head in cfg.order.iter().rev() {
        let branch = body.terminator(head);
        let is_biased = body
            .branch_weights(branch)
            .is_some_and(|weights| weights[0].min(weights[1]) < weights[0].max(weights[1]) / PREDICTABLE_WEIGHT_RATIO);
        if body.insts.opcode(branch) != Opcode::CondBr || is_biased {
            continue;
        }
        // The side block and its successor, if `first` has one predecessor and ends in an unconditional branch.
        let get_side_block = |first: Block| {
            let is_side = cfg.predecessors[first].len() == 1
                && !cfg.is_address_taken(first)
                && body.insts.opcode(body.terminator(first)) == Opcode::Br;
            body.successors(first).next().filter(|_| is_side).map(|join| (first, join))
        };
        let [first, second] =
            [1, 2].map(|index| body.operand(branch, index).as_block().expect("the operand is a successor block"));
        let (sides, join) = match (get_side_block(first), get_side_block(second)) {
            (Some((_, join)), Some((_, other))) if join == other => ([first, second], join),
            (Some((_, join)), _) if join == second => ([first, head], join),
            (_, Some((_, join))) if join == first => ([head, second], join),
            _ => continue,
        };
        let moved = sides
            .iter()
            .filter(|&&side| side != head)
            .flat_map(|&side| body.block_insts(side).filter(|&inst| !body.insts.opcode(inst).is_terminator()));
        let moved: SmallVec<[Inst; SPECULATED_INST_LIMIT]> = moved.take(SPECULATED_INST_LIMIT).collect();
        let is_cheap = |&inst: &Inst| {
            is_speculatable(module, body, inst)
                && is_scalar_at_most_64_bits(body.insts.ty(inst))
                && cost_model.get_operation_cost(body.insts.opcode(inst), body.insts.ty(inst)) <= MAX_OPERATION_COST
        };
        if moved.len() == SPECULATED_INST_LIMIT || !moved.iter().all(is_cheap) || !has_short_phis(body, join) {
            continue;
        }
        let inputs: SmallVec<[_; 4]> =
            body.phis(join).map(|phi| (phi, sides.map(|side| body.incoming_from(phi, side)))).collect();
        let differing = || inputs.iter().filter(|(_, [if_true, if_false])| if_true != if_false);
        let total = moved
            .iter()
            .map(|&inst| get_size_cost(body, inst).max((body.insts.opcode(inst) == Opcode::Gep).into()))
            .sum::<u32>()
            + differing().count() as u32;
        if total > MAX_SPECULATION_COST || !differing().all(|&(phi, _)| is_scalar_at_most_64_bits(body.insts.ty(phi))) {
            continue;
        }
        moved.into_iter().for_each(|inst| body.move_before(inst, branch));
        for (phi, [if_true, if_false]) in inputs {
            let operands = [body.operand(branch, 0), if_true, if_false];
            let input = if if_true == if_false {
                if_true
            } else {
                body.insert_before(branch, Opcode::Select, body.insts.ty(phi), 0, &operands).into()
            };
            body.append_operands(phi, &[input, Value::block(head)]);
        }
        body.rewrite(branch, Opcode::Br, &[Value::block(join)]);
        worklist.request(Transforms::SIMPLIFY_CFG | Transforms::IF_CONVERT);
    }
}
