//! Simplifies phis and terminators, and tracks which edges are live.

use crate::Transforms;
use crate::combiner::Combiner;
use crate::edges::MAX_EDGE_OPERAND_COUNT;
use ecsel_analysis::instructions::{get_taken_successor, is_scalar_at_most_64_bits, is_undef_or_poison};
use ecsel_analysis::value_tracking::is_never_poison;
use ecsel_ir::*;
use smallvec::SmallVec;

/// A phi of an aggregate with more members is not split.
const MAX_SPLIT_PHI_MEMBER_COUNT: u64 = 4;

/// The default edge of a switch with more operands records no conditions.
const MAX_EXCLUDING_SWITCH_OPERAND_COUNT: usize = 8;

/// The successors that a block can still branch to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LiveSuccessors {
    /// The block has not been visited yet.
    Unknown,
    None,
    Only(Block),
    All,
}

impl Combiner<'_> {
    /// Whether the edge from `from` to `to`, which existed at the start of the traversal, may be taken.
    #[inline]
    pub(crate) fn is_live(&self, from: Block, to: Block) -> bool {
        match self.scratch.live_successors[from] {
            LiveSuccessors::Unknown | LiveSuccessors::All => true,
            LiveSuccessors::None => false,
            LiveSuccessors::Only(target) => target == to,
        }
    }

    #[inline]
    fn is_at_or_after_current(&self, block: Block) -> bool {
        self.cfg.rpo_index(block) >= self.cfg.rpo_index(self.block)
    }

    /// Makes `block` the current block. Returns whether it is reachable.
    pub(crate) fn enter_block(&mut self, block: Block) -> bool {
        self.block = block;
        let is_back_edge = |from| self.is_at_or_after_current(from) && self.dominators.dominates(block, from);
        let mut entries = self.cfg.predecessors[block]
            .iter()
            .copied()
            .filter(|&from| self.is_live(from, block) && !is_back_edge(from));
        let (first, second) = (entries.next(), entries.next());
        if first.is_none() && block != self.body.entry() {
            self.scratch.live_successors[block] = LiveSuccessors::None;
            return false;
        }
        if let (Some(from), None) = (first, second)
            && !self.is_at_or_after_current(from)
        {
            self.record_edge_condition(self.body.terminator(from));
        }
        self.start_block_events();
        self.scratch.live_successors[block] = LiveSuccessors::All;
        true
    }

    /// InstMetadata what the only edge into the current block says.
    fn record_edge_condition(&mut self, terminator: Inst) {
        let (here, count) = (Value::block(self.block), self.body.operand_count(terminator));
        match self.body.insts.opcode(terminator) {
            Opcode::CondBr => {
                self.record_condition(self.body.operand(terminator, 0), self.body.operand(terminator, 1) == here, 2)
            }
            Opcode::Switch
                if count <= MAX_EDGE_OPERAND_COUNT / 4
                    && is_scalar_at_most_64_bits(self.type_of(self.body.operand(terminator, 0))) =>
            {
                let value = self.body.operand(terminator, 0);
                for case in (2..count).step_by(2) {
                    let is_taken = self.body.operand(terminator, case + 1) == here;
                    if is_taken
                        || count <= MAX_EXCLUDING_SWITCH_OPERAND_COUNT && self.body.operand(terminator, 1) == here
                    {
                        self.record_relation(
                            value,
                            if is_taken { Predicate::EQ } else { Predicate::NE },
                            self.body.operand(terminator, case),
                        );
                    }
                }
            }
            _ => {}
        }
    }

    /// The single value that may replace `phi`, if there is one.
    fn find_unique_input(&self, phi: Inst, block: Block) -> Option<Value> {
        let (mut only, mut undef, mut poison) = (None, None, None);
        for (value, _) in
            self.body.incoming(phi).filter(|&(value, from)| value != phi.into() && self.is_live(from, block))
        {
            match self.body.constant(value, self.module) {
                Some(Constant::Undef) => undef = Some(value),
                Some(Constant::Poison) => poison = Some(value),
                _ if only.replace(value).is_some_and(|earlier| earlier != value) => return None,
                _ => {}
            }
        }
        // Poison does not refine undef.
        if undef.is_some() && only.is_some_and(|value| !is_never_poison(self.module, self.body, value)) {
            return None;
        }
        let undefined = undef.or(poison);
        let is_available = |inst: Inst| {
            let def_block = self.body.insts.block(inst);
            let dominates = || {
                def_block != block
                    && self.dominators.dominates(def_block, block)
                    && self.body.insts.opcode(inst) != Opcode::Invoke
            };
            def_block.is_none()
                || if undefined.is_some() {
                    dominates()
                } else {
                    self.cfg.rpo_index(def_block) < self.cfg.rpo_index(block)
                }
        };
        only.or(undefined).filter(|value| value.as_inst().is_none_or(is_available))
    }

    pub(crate) fn simplify_phi(&mut self, phi: Inst) -> Option<Value> {
        self.set_overdefined(phi);
        if !self.is_enabled(Transforms::INSTCOMBINE) {
            return self.find_or_insert_value_number(phi);
        }
        if let Some(value) = self.find_unique_input(phi, self.block) {
            return Some(value);
        }
        let ty = self.body.insts.ty(phi);
        if self.cfg.is_cycle_header(self.block) {
            return None;
        }
        if ty.is_aggregate() {
            return self.split_phi(phi);
        }
        if is_scalar_at_most_64_bits(ty) {
            let inputs = self.body.incoming(phi).filter(|&(_, from)| self.is_live(from, self.block));
            self.set_lattice(phi, inputs.map(|(value, _)| self.get_lattice(value)).reduce(ValueLattice::union)?);
        }
        self.find_or_insert_value_number(phi)
    }

    /// Splits a phi of a small aggregate into a phi for each member, if an input is a constant or an `insertvalue`.
    fn split_phi(&mut self, phi: Inst) -> Option<Value> {
        let ty = self.body.insts.ty(phi);
        let count = self.module.types.member_count(ty);
        let inputs: SmallVec<[_; 4]> =
            self.body.incoming(phi).filter(|&(_, from)| self.is_live(from, self.block)).collect();
        let is_on_edge = |&(value, from): &(Value, Block)| value == self.body.terminator(from).into();
        let is_built =
            |&(value, _): &(Value, Block)| value.is_constant() || self.op_of(value) == Some(Opcode::InsertValue);
        let is_flat = |index| self.module.types.member(ty, index).is_some_and(|(member, _)| member.is_primitive());
        if count > MAX_SPLIT_PHI_MEMBER_COUNT
            || !(0..count).all(is_flat)
            || inputs.iter().any(is_on_edge)
            || !inputs.iter().any(is_built)
        {
            return None;
        }
        let (first, mut whole) = (self.body.first_insertion_point(self.block), self.add_constant(ty, Constant::Poison));
        for index in 0..count {
            let (member_ty, _) = self.module.types.member(ty, index)?;
            let mut operands = Values::new();
            for &(value, from) in &inputs {
                let member = self.find_member(value, index).unwrap_or_else(|| {
                    let member = self.body.insert_before(
                        self.body.terminator(from),
                        Opcode::ExtractValue,
                        member_ty,
                        index,
                        &[value],
                    );
                    self.set_overdefined(member);
                    member.into()
                });
                operands.extend([member, Value::block(from)]);
            }
            let part = self.body.insert_phi(self.block, member_ty, &operands);
            let part = self.simplify_phi(part).unwrap_or(part.into());
            let insert = self.body.insert_before(first, Opcode::InsertValue, ty, index, &[whole, part]);
            self.set_overdefined(insert);
            whole = insert.into();
        }
        Some(whole)
    }

    /// Simplifies the phis in cycle headers again, since they were visited before their inputs on back edges.
    pub(crate) fn simplify_cycle_phis(&mut self) {
        for &block in self.cfg.order.iter().filter(|&&block| self.cfg.is_cycle_header(block)) {
            let mut phi = self.body.blocks.first(block);
            while self.body.insts.opcode(phi) == Opcode::Phi {
                if let Some(value) = self.find_unique_input(phi, block) {
                    self.progress.simplified_loop_phi |= self.body.insts.uses(phi) > 0;
                    self.body.replace(phi, value);
                }
                phi = self.body.insts.next(phi);
            }
        }
    }

    /// Changes `inst` to `unreachable`, and erases the rest of its block.
    pub(crate) fn change_to_unreachable(&mut self, inst: Inst) {
        while let Some(next) = self.body.insts.next(inst).get() {
            self.body.remove(next);
        }
        self.body.rewrite(inst, Opcode::Unreachable, &[]);
        self.body.insts.set_ty(inst, Type::VOID);
        self.body.cfg_version += 1;
        self.scratch.live_successors[self.block] = LiveSuccessors::None;
    }

    fn change_to_jump(&mut self, terminator: Inst, target: Block) {
        self.body.rewrite(terminator, Opcode::Br, &[Value::block(target)]);
        self.scratch.live_successors[self.block] = LiveSuccessors::Only(target);
    }

    pub(crate) fn simplify_branch(&mut self, inst: Inst) {
        let value = self.body.operand(inst, 0);
        if !is_scalar_at_most_64_bits(self.type_of(value)) {
            return;
        }
        let range = self.get_range_at_insert_point(value);
        if let Some(bits) =
            range.get_single_element().or(is_undef_or_poison(self.module, self.body, value).then_some(0))
        {
            return self.change_to_jump(inst, get_taken_successor(self.module, self.body, inst, bits));
        }
        let first = self.body.operand(inst, 1);
        if self.body.insts.opcode(inst) == Opcode::Switch {
            return self.simplify_switch(inst);
        }
        if first == self.body.operand(inst, 2) {
            return self.change_to_jump(inst, first.as_block().expect("the operand is a successor block"));
        }
        if let Some(not) =
            self.body.defined_by(value, Opcode::Xor).filter(|&not| self.body.operand(not, 1) == Value::TRUE)
        {
            let weights = self.body.branch_weights(inst).map(|weights| [weights[1], weights[0]]);
            self.body.set_operands(inst, &[self.body.operand(not, 0), self.body.operand(inst, 2), first]);
            weights.into_iter().for_each(|weights| self.body.set_branch_weights(inst, &weights));
        }
    }

    /// Removes the cases that are impossible or equal to the default, and changes a switch with one case to a branch.
    fn simplify_switch(&mut self, inst: Inst) {
        let (mut value, mut default) = (self.body.operand(inst, 0), self.body.operand(inst, 1));
        let (count, range) = (self.body.operand_count(inst) / 2 - 1, self.get_range_at_insert_point(value));
        let old_weights = self.body.branch_weights(inst);
        let weight = |position: usize| old_weights.map_or(0, |weights| weights[position]);
        let case = |index: usize| {
            Some((
                self.constant(self.body.operand(inst, 2 + 2 * index))?,
                self.body.operand(inst, 3 + 2 * index),
                weight(1 + index),
            ))
        };
        let mut cases: SmallVec<[_; 8]> = (0..count).filter_map(case).filter(|case| range.contains(case.0)).collect();
        let (mut default_weight, has_weights) = (weight(0), old_weights.is_some());
        let first = self.body.blocks.first(default.as_block().expect("the operand is a successor block"));
        let is_covered =
            cases.len() as u64 > range.size_minus_one() || self.body.insts.opcode(first) == Opcode::Unreachable;
        if is_covered
            && cases.len() <= 2
            && let Some(last) = cases.pop()
        {
            (default, default_weight) = (last.1, last.2);
        }
        cases.retain(|case| case.1 != default);
        if let Some(extension) = self
            .body
            .defined_by(value, Opcode::ZExt)
            .filter(|&extension| self.get_width(self.body.operand(extension, 0)) >= 32)
        {
            value = self.body.operand(extension, 0);
            cases.retain(|case| case.0 <= low_mask(self.get_width(value)));
        } else if cases.len() == count && count > 1 {
            return;
        }
        let ty = self.type_of(value);
        let (mut operands, mut weights) =
            (Values::from_slice(&[value, default]), SmallVec::<[u32; 8]>::from_slice(&[default_weight]));
        for &(bits, target, weight) in &cases {
            operands.extend([self.int(ty, bits), target]);
            weights.push(weight);
        }
        match operands[..] {
            [_, _] => return self.change_to_jump(inst, default.as_block().expect("the operand is a successor block")),
            [_, _, constant, target] => {
                let condition = self.make(Opcode::ICmp, Type::I1, Predicate::EQ.into(), &[value, constant]);
                self.body.rewrite(inst, Opcode::CondBr, &[condition, target, default]);
                weights.reverse();
            }
            _ => self.body.rewrite(inst, Opcode::Switch, &operands),
        }
        if has_weights {
            self.body.set_branch_weights(inst, &weights);
        }
        if cases.len() == 1 {
            self.simplify_branch(inst);
        }
    }
}
