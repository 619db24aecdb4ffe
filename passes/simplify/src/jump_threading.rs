//! Jump threading: an edge that decides the branch of the small block that it enters is redirected to a copy of that
//! block with an unconditional branch.

use crate::duplicate::{Duplicator, get_duplication_cost};
use crate::edges::can_retarget;
use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::{
    evaluate_constant, get_taken_successor, is_scalar_at_most_64_bits, is_undef_or_poison,
};
use ecsel_analysis::value_tracking::is_known_non_null;
use ecsel_ir::*;

/// The maximum depth of the expression that a branch condition is evaluated from.
const MAX_EVALUATION_DEPTH: u32 = 3;

/// The number of edges that are searched backwards for conditions.
const MAX_PREDECESSOR_DEPTH: usize = 4;

/// The maximum size cost of all copies of one block.
const MAX_TOTAL_DUPLICATED_COST: u32 = 36;

/// The maximum size cost of a duplicated block.
const MAX_DUPLICATED_BLOCK_COST: u32 = 6;

pub fn run_jump_threading(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    worklist: &mut Worklist,
    duplicator: &mut Duplicator,
) {
    // Threading needs two predecessors and the block that they enter.
    if worklist.take(Transforms::JUMP_THREADING).is_empty() || body.blocks.len() < 3 {
        return;
    }
    cfg.update(body);
    duplicator.start(body);
    let blocks = body.blocks.len();
    for &block in &cfg.order {
        let (terminator, predecessors) = (body.terminator(block), &cfg.predecessors[block]);
        // Threading through a loop header would make the loop irreducible.
        if predecessors.len() < 2
            || !matches!(body.insts.opcode(terminator), Opcode::CondBr | Opcode::Switch)
            || cfg.is_cycle_header(block)
        {
            continue;
        }
        let Some(cost) = get_duplication_cost(module, body, cfg, block, MAX_DUPLICATED_BLOCK_COST) else { continue };
        let mut budget = MAX_TOTAL_DUPLICATED_COST;
        for &from in predecessors {
            if budget >= cost && can_retarget(body, from) && body.successors(from).any(|to| to == block) {
                let edge = Edge { module, body, cfg, duplicator, from, block };
                let Some(bits) = edge.evaluate(body.operand(terminator, 0), MAX_EVALUATION_DEPTH) else { continue };
                let target = get_taken_successor(module, body, terminator, bits);
                duplicator.duplicate(module, body, from, block, Some(target));
                budget -= cost.saturating_sub(1);
            }
        }
    }
    duplicator.finish(module, body);
    // Another round costs time in proportion to the whole function, so it needs a proportionate change.
    worklist.request(match body.blocks.len() - blocks {
        0 => return,
        copy_count if copy_count * crate::SMALL_FUNCTION_BLOCK_COUNT >= cfg.order.len() => {
            Transforms::SSA_REPAIR | Transforms::COMBINER | Transforms::JUMP_THREADING
        }
        _ => Transforms::SSA_REPAIR | Transforms::CLEANUP,
    });
    worklist.is_modified = true;
}

/// Evaluates values on the edge from `from` to `block`.
struct Edge<'a> {
    module: &'a Module,
    body: &'a Body,
    cfg: &'a Cfg,
    duplicator: &'a Duplicator,
    from: Block,
    block: Block,
}

impl Edge<'_> {
    fn get_local_inst(&self, value: Value) -> Option<Inst> {
        value.as_inst().filter(|&inst| self.body.insts.block(inst) == self.block)
    }

    /// For a phi of `block`, its input from `from`. `None` for another instruction of `block`. Otherwise `value`.
    fn translate_to_predecessor(&self, value: Value) -> Option<Value> {
        match self.get_local_inst(value) {
            Some(inst) => {
                (self.body.insts.opcode(inst) == Opcode::Phi).then(|| self.body.incoming_from(inst, self.from))
            }
            None => Some(value),
        }
    }

    fn evaluate(&self, value: Value, depth: u32) -> Option<u64> {
        if let Some(value) = self.translate_to_predecessor(value) {
            return self.get_range(value)?.get_single_element();
        }
        let inst = self.get_local_inst(value).filter(|_| depth > 0)?;
        // Ranges hold unless the value is undef or poison, which `freeze` turns into any value.
        if self.body.insts.opcode(inst) == Opcode::Freeze {
            return self.body.scalar(self.translate_to_predecessor(self.body.operand(inst, 0))?, self.module);
        }
        if self.body.insts.opcode(inst) == Opcode::ICmp
            && let Some(left) = self.translate_to_predecessor(self.body.operand(inst, 0))
            && let Some(right) = self.translate_to_predecessor(self.body.operand(inst, 1))
        {
            let predicate = Predicate::from(self.body.insts.payload(inst));
            let is_same = |(compare, holds): &(Inst, bool)| {
                self.body
                    .operand_values(*compare)
                    .eq([left, right])
                    .then_some((self.body.insts.payload(*compare), *holds))
            };
            let implied =
                self.get_dominating_comparisons().filter_map(|known| is_same(&known)).find_map(|(payload, holds)| {
                    let known = if holds { Predicate::from(payload) } else { Predicate::from(payload).inverse() };
                    (known == predicate || known == predicate.inverse()).then_some(known == predicate)
                });
            return implied.or_else(|| self.get_range(left)?.compare(predicate, self.get_range(right)?)).map(u64::from);
        }
        evaluate_constant(self.module, self.body, inst, |operand| self.evaluate(operand, depth - 1))
    }

    /// The conditions of the nearest branches on the chain of single predecessors before the edge, with their values.
    fn get_dominating_conditions(&self) -> impl Iterator<Item = (Value, bool)> {
        let step = |&(from, _): &(Block, Block)| match self.cfg.predecessors[from] {
            // The copies of a duplicated block are predecessors that `cfg` does not have.
            [above] if !self.duplicator.is_duplicated(above) => Some((above, from)),
            _ => None,
        };
        std::iter::successors(Some((self.from, self.block)), step).take(MAX_PREDECESSOR_DEPTH).filter_map(
            |(from, to)| {
                let branch = Some(self.body.terminator(from))
                    .filter(|&branch| self.body.insts.opcode(branch) == Opcode::CondBr)?;
                let [if_true, if_false] = [1, 2].map(|index| self.body.operand(branch, index) == Value::block(to));
                (if_true != if_false).then(|| (self.body.operand(branch, 0), if_true))
            },
        )
    }

    fn get_dominating_comparisons(&self) -> impl Iterator<Item = (Inst, bool)> {
        self.get_dominating_conditions()
            .filter_map(|(condition, holds)| Some((self.body.defined_by(condition, Opcode::ICmp)?, holds)))
    }

    /// The range of `value` at the end of `from`.
    fn get_range(&self, value: Value) -> Option<ConstantRange> {
        let mask =
            low_mask(Some(self.body.type_of(value, self.module)).filter(|&ty| is_scalar_at_most_64_bits(ty))?.bits());
        if let Some(bits) =
            self.body.scalar(value, self.module).or(is_undef_or_poison(self.module, self.body, value).then_some(0))
        {
            return Some(ConstantRange::new(bits, bits, mask));
        }
        if let Some((_, holds)) = self.get_dominating_conditions().find(|known| known.0 == value) {
            return Some(ConstantRange::new(holds.into(), holds.into(), mask));
        }
        let narrow = |range: ConstantRange, (compare, holds): (Inst, bool)| {
            let predicate = Predicate::from(self.body.insts.payload(compare));
            match self
                .body
                .scalar(self.body.operand(compare, 1), self.module)
                .filter(|_| self.body.operand(compare, 0) == value)
            {
                Some(bits) => {
                    range.intersection(ConstantRange::new(bits, bits, mask).get_allowed_icmp_region(if holds {
                        predicate
                    } else {
                        predicate.inverse()
                    }))
                }
                None => range,
            }
        };
        Some(self.get_dominating_comparisons().fold(self.get_definition_range(value, mask), narrow))
    }

    fn get_definition_range(&self, value: Value, mask: u64) -> ConstantRange {
        let (module, body) = (self.module, self.body);
        if let Some(range) = value.as_inst().and_then(|load| body.access_metadata.get(load).range.get()) {
            let &ValueRange { start, end } = module.metadata.range(range);
            return ConstantRange::new(start, end.wrapping_sub(1), mask);
        }
        ConstantRange::new(is_known_non_null(module, body, value).into(), mask, mask)
    }
}
