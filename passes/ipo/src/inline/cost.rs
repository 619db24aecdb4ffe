//! The inline cost of a callee after the constant arguments of one call have been propagated through it.

use ecsel_analysis::instructions::{evaluate_constant, get_size_cost, get_taken_successor};
use ecsel_ir::*;
use ecsel_tables::Map;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockReachability {
    Dead,
    /// Its terminator folds to a branch to this block.
    FoldedTo(Block),
    Live,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LatticeValue {
    Overdefined,
    Constant(u64),
    /// An address in one of the caller's allocas, which SROA may promote after inlining.
    AllocaAddress,
}

#[derive(Default)]
pub(super) struct CostAnalyzer {
    pub reachability: Map<Block, BlockReachability>,
    lattice: Map<Inst, LatticeValue>,
}

impl CostAnalyzer {
    pub fn keep_all(&mut self, callee: &Body) {
        self.reachability.reset(callee.blocks.len(), BlockReachability::Live);
    }

    /// Propagates `arguments` through the compact body `callee`. Returns the cost of the live code, if it is at most
    /// `limit`.
    pub fn specialize(
        &mut self,
        module: &Module,
        callee: &Body,
        arguments: impl Iterator<Item = LatticeValue>,
        limit: u32,
    ) -> Option<u32> {
        self.lattice.grow(callee.insts.len(), LatticeValue::Overdefined);
        callee.insts.ids().zip(arguments).for_each(|(param, get_lattice)| self.lattice[param] = get_lattice);
        self.reachability.reset(callee.blocks.len(), BlockReachability::Dead);
        self.reachability[callee.entry()] = BlockReachability::Live;
        let mut total = 0;
        for block in callee.blocks.ids() {
            if self.reachability[block] == BlockReachability::Dead {
                continue;
            }
            for inst in callee.block_insts(block) {
                let (get_lattice, is_free) = self.visit(module, callee, inst, block);
                self.lattice[inst] = get_lattice;
                total += if is_free { 0 } else { get_size_cost(callee, inst) };
            }
            for to in callee.successors(block).filter(|&to| to > block) {
                if self.is_edge_live(block, to) {
                    self.reachability[to] = BlockReachability::Live;
                }
            }
            // An irreducible cycle may branch back to a block that was skipped as dead.
            if callee.successors(block).any(|to| to < block && self.reachability[to] == BlockReachability::Dead) {
                self.keep_all(callee);
                return Some(callee.insts.ids().map(|inst| get_size_cost(callee, inst)).sum())
                    .filter(|&total| total <= limit);
            }
            if total > limit {
                return None;
            }
        }
        Some(total)
    }

    fn is_edge_live(&self, from: Block, to: Block) -> bool {
        self.reachability[from] == BlockReachability::Live || self.reachability[from] == BlockReachability::FoldedTo(to)
    }

    /// The lattice value of `inst`, and whether it is folded away.
    fn visit(&mut self, module: &Module, callee: &Body, inst: Inst, block: Block) -> (LatticeValue, bool) {
        let get_lattice = |value: Value| match value.as_inst() {
            Some(inst) => self.lattice[inst],
            None => callee.scalar(value, module).map_or(LatticeValue::Overdefined, LatticeValue::Constant),
        };
        let constant = |value| if let LatticeValue::Constant(bits) = get_lattice(value) { Some(bits) } else { None };
        let is_alloca_address = |index| get_lattice(callee.operand(inst, index)) == LatticeValue::AllocaAddress;
        match callee.insts.opcode(inst) {
            Opcode::Phi => {
                let live = callee.incoming(inst).filter(|&(_, from)| from >= block || self.is_edge_live(from, block));
                let inputs = live
                    .map(|(value, from)| if from >= block { LatticeValue::Overdefined } else { get_lattice(value) });
                (
                    inputs
                        .reduce(|first, second| if first == second { first } else { LatticeValue::Overdefined })
                        .unwrap_or(LatticeValue::Overdefined),
                    true,
                )
            }
            Opcode::Gep
                if is_alloca_address(0)
                    && (callee.operand_count(inst) == 1 || constant(callee.operand(inst, 1)).is_some()) =>
            {
                (LatticeValue::AllocaAddress, true)
            }
            Opcode::Load => (LatticeValue::Overdefined, is_alloca_address(0)),
            Opcode::Store => (LatticeValue::Overdefined, is_alloca_address(1)),
            Opcode::CondBr | Opcode::Switch if let Some(bits) = constant(callee.operand(inst, 0)) => {
                self.reachability[block] = BlockReachability::FoldedTo(get_taken_successor(module, callee, inst, bits));
                (LatticeValue::Overdefined, true)
            }
            _ => evaluate_constant(module, callee, inst, constant)
                .map_or((LatticeValue::Overdefined, false), |bits| (LatticeValue::Constant(bits), true)),
        }
    }
}
