//! Lowering of blocks, edges, phis and terminators.

use super::FunctionLowering;
use super::probability::Probability;
use crate::Values;
use ecsel_codegen::{BlockFlags, Edge, EdgeRow, LabelTarget, MBlock, Op, SdValue, SlotKind, TerminatorKind};
use ecsel_ir::{Access, Block, Inst, Opcode, Predicate, Type, Value};
use ecsel_tables::Span;

/// The maximum number of `and`s and `or`s of one condition that become branches, which also bounds the recursion.
const MAX_SHORT_CIRCUITS: usize = 6;

pub(super) fn machine_block(value: Value) -> MBlock {
    MBlock::new(value.as_block().expect("the reader has checked that a successor is a block").index())
}

impl FunctionLowering<'_> {
    /// Creates a machine block for each IR block, and collects the phi inputs that each block provides to its
    /// successors.
    pub(super) fn prepare_blocks(&mut self, order: &[Block]) {
        let body = self.body;
        for _ in body.blocks.ids() {
            self.mir.add_block();
        }
        self.dag.blocks.reset(body.blocks.len(), 0..0);
        let state = &mut *self.state;
        state.reached.reset(body.blocks.len());
        state.reached.insert(MBlock::new(0));
        state.phi_input_pairs.clear();
        state.phi_slots.clear();
        for phi in order.iter().flat_map(|&block| body.phis(block)).filter(|&phi| body.insts.uses(phi) != 0) {
            state.phi_input_pairs.extend(body.incoming(phi).map(|(value, from)| (from, (phi, value))));
        }
        if !state.phi_input_pairs.is_empty() {
            state.phi_inputs.group(body.blocks.len(), state.phi_input_pairs.iter().copied());
            state.first_phi_input.reset(body.blocks.len(), u32::MAX);
        }

        // The edges of a single `indirectbr` can be split by retargeting the labels. The edges of several cannot.
        let is_indirect = |block: &&Block| body.insts.opcode(body.blocks.last(**block)) == Opcode::IndirectBr;
        if body.labels.is_empty() || order.iter().filter(is_indirect).count() < 2 {
            return;
        }
        for &(_, block) in &body.labels {
            self.add_block_flags(MBlock::new(block.index()), BlockFlags::UNSPLITTABLE_IN_EDGES);
            for phi in body.phis(block) {
                let (types, ty) = (&self.builder.cx.module.types, body.insts.ty(phi));
                let slot = self.create_stack_slot(SlotKind::Local, types.size(ty) as u32, ecsel_ir::Align(3));
                self.state.phi_slots.set(phi, slot);
            }
        }
    }

    /// Binds each label that is not bound to an edge to its block.
    pub(super) fn finish_labels(&mut self) {
        let bound_count = self.mir.labels.len();
        self.mir.labels.sort_by_key(|&(label, _)| label);
        for &(label, block) in &self.body.labels {
            let block = MBlock::new(block.index());
            let is_unbound = self.mir.labels[..bound_count].binary_search_by_key(&label, |&(label, _)| label).is_err();
            if is_unbound && self.state.reached.contains(block) {
                self.mir.labels.push((label, LabelTarget::Block(block)));
            }
        }
    }

    pub(super) fn add_block_flags(&mut self, block: MBlock, marks: BlockFlags) {
        let marks = self.mir.blocks.flags(block) | marks;
        self.mir.blocks.set_flags(block, marks);
    }

    pub(super) fn new_block(&mut self) -> MBlock {
        self.dag.blocks.push(0..0);
        self.mir.add_block()
    }

    #[inline]
    pub(super) fn begin_block(&mut self, block: MBlock) {
        self.mir.block_order.push(block);
        self.begin_dag_block(block);
    }

    /// Indexes the phi inputs of the current IR block, and collects the conditions that become short-circuit branches.
    #[inline]
    pub(super) fn prepare_terminator(&mut self) {
        let (body, state) = (self.body, &mut *self.state);
        if !state.phi_input_pairs.is_empty() {
            for (index, &(phi, _)) in state.phi_inputs[self.source].iter().enumerate().rev() {
                state.first_phi_input[body.insts.block(phi)] = index as u32;
            }
        }
        state.short_circuits.clear();
        let last = body.blocks.last(self.source);
        if self.builder.settings.optimize && body.insts.opcode(last) == Opcode::CondBr {
            self.collect_short_circuits(body.operand(last, 0));
        }
    }

    fn collect_short_circuits(&mut self, condition: Value) {
        if let Some(inst) = condition.as_inst()
            && self.state.short_circuits.len() < MAX_SHORT_CIRCUITS
            && let Some((_, operands)) = self.as_logical(inst)
            && self.body.insts.uses(inst) == 1
            && self.body.insts.block(inst) == self.source
        {
            self.state.short_circuits.push(inst);
            operands.into_iter().for_each(|operand| self.collect_short_circuits(operand));
        }
    }

    /// If `inst` is a logical `and` or `or`, returns whether it is an `and`, and its operands.
    fn as_logical(&self, inst: Inst) -> Option<(bool, [Value; 2])> {
        let operand = |index| self.body.operand(inst, index);
        match self.body.insts.opcode(inst) {
            opcode @ (Opcode::And | Opcode::Or) => Some((opcode == Opcode::And, [operand(0), operand(1)])),
            Opcode::Select if operand(2) == Value::FALSE => Some((true, [operand(0), operand(1)])),
            Opcode::Select if operand(1) == Value::TRUE => Some((false, [operand(0), operand(2)])),
            _ => None,
        }
    }

    pub(super) fn lower_phi(&mut self, phi: Inst) -> SdValue {
        let ty = self.body.insts.ty(phi);
        match self.state.phi_slots.get(phi) {
            Some(&slot) => self.load_value(ty, slot, Access::default(), 0),
            None => self.build_aggregate(ty, |this, ty, _| this.build_phi(ty)),
        }
    }

    /// Builds a parameter of the block that has just begun.
    pub(super) fn build_phi(&mut self, ty: Type) -> SdValue {
        self.build_node(Op::Phi, ty, &[])
    }

    /// Sets the terminator and the edges of the current block. The caller passes the edge arguments.
    #[inline]
    pub(super) fn set_terminator(
        &mut self,
        terminator: TerminatorKind,
        targets: &[(MBlock, Probability)],
    ) -> Span<Edge> {
        let (edges, block) = (Span::new(self.mir.edges.next_id(), targets.len()), self.builder.block);
        for &(to, Probability { value: probability, is_heuristic }) in targets {
            self.mir.edges.push(EdgeRow { to, probability, is_heuristic, arguments: Span::default() });
            self.state.reached.insert(to);
        }
        self.mir.blocks.set_terminator(block, terminator);
        self.mir.blocks.set_edges(block, edges);
        edges
    }

    /// Passes along `edge` the inputs that the successor's phis take from the current IR block.
    #[inline]
    pub(super) fn pass_phi_arguments(&mut self, edge: Edge) {
        if !self.state.phi_input_pairs.is_empty() {
            self.pass_phi_inputs(edge);
        }
    }

    fn pass_phi_inputs(&mut self, edge: Edge) {
        let to = Block::new(self.mir.edges.to(edge).index());
        let Some(&first) = self.state.first_phi_input.get(to) else { return };
        let (mut arguments, mut previous) = (Values::new(), Inst::NONE);
        for index in first as usize..self.state.phi_inputs[self.source].len() {
            let (phi, value) = self.state.phi_inputs[self.source][index];
            if self.body.insts.block(phi) != to {
                break;
            }
            // A phi lists a predecessor once for each edge from it.
            if std::mem::replace(&mut previous, phi) == phi {
                continue;
            }
            let (ty, value) = (self.body.insts.ty(phi), self.get_value_or_undef(value));
            match self.state.phi_slots.get(phi) {
                Some(&slot) => self.store_value(ty, value, slot, Access::default(), 0),
                None if ty.is_primitive() => arguments.push(value),
                None => arguments.extend(self.get_members(value)),
            }
        }
        self.pass_block_arguments(edge, &arguments);
    }

    pub(super) fn pass_block_arguments(&mut self, edge: Edge, arguments: &[SdValue]) {
        if !arguments.is_empty() {
            self.build_node_with_payload(Op::Arguments, Type::VOID, edge.index() as u64, arguments);
        }
    }

    /// Ends the block with a jump. `arguments` are the block arguments if `to` is not an IR block.
    pub(super) fn build_jump(&mut self, to: MBlock, arguments: &[SdValue]) {
        let edge = self.set_terminator(TerminatorKind::Jump, &[(to, Probability::known(1.0))]).start();
        self.pass_phi_arguments(edge);
        self.pass_block_arguments(edge, arguments);
        self.end_dag_block();
    }

    /// Ends the block with a conditional branch that goes to `targets[0]` with `probability`.
    pub(super) fn build_branch(&mut self, condition: SdValue, targets: [MBlock; 2], probability: Probability) {
        self.build_branch_with_arguments(condition, [(targets[0], &[]), (targets[1], &[])], probability);
    }

    pub(super) fn build_branch_with_arguments(
        &mut self,
        condition: SdValue,
        targets: [(MBlock, &[SdValue]); 2],
        probability: Probability,
    ) {
        let [(if_true, _), (if_false, arguments)] = targets;
        if if_true == if_false {
            return self.build_jump(if_false, arguments);
        }
        let edges = self
            .set_terminator(TerminatorKind::Branch, &[(if_true, probability), (if_false, probability.complement())]);
        for (edge, (_, arguments)) in edges.iter().zip(targets) {
            self.pass_phi_arguments(edge);
            self.pass_block_arguments(edge, arguments);
        }
        self.build_node(Op::BrCond, Type::VOID, &[condition]);
        self.end_dag_block();
    }

    /// Ends the block without successors.
    pub(super) fn end_without_successors(&mut self) {
        self.add_block_flags(self.builder.block, BlockFlags::COLD);
        self.end_dag_block();
    }

    pub(super) fn lower_terminator(&mut self, inst: Inst, opcode: Opcode) {
        let body = self.body;
        match opcode {
            Opcode::Br => self.build_jump(machine_block(body.operand(inst, 0)), &[]),
            Opcode::CondBr => {
                let profile_probability = match body.branch_weights(inst) {
                    Some(&[if_true, if_false]) => {
                        Some((if_true as f32 + 0.5) / (if_true as f32 + if_false as f32 + 1.0))
                    }
                    _ => None,
                };
                let targets = [1, 2].map(|index| machine_block(body.operand(inst, index)));
                self.lower_condition(body.operand(inst, 0), targets, profile_probability);
            }
            Opcode::Ret => self.lower_return(inst),
            Opcode::Switch => self.lower_switch(inst),
            Opcode::IndirectBr => self.lower_indirect_branch(inst),
            Opcode::Invoke | Opcode::CallBr => drop(self.lower_call(inst)),
            Opcode::Resume => {
                let exception = self.get_operand_value(inst, 0);
                let pointer = self.get_members(exception).first().copied().unwrap_or(exception);
                self.libcall("_Unwind_Resume", Type::VOID, &[pointer]);
                self.end_without_successors();
            }
            _ => {
                if self.cx.options.trap_unreachable && !self.never_returns(body.insts.previous(inst)) {
                    self.build_node(Op::Trap, Type::VOID, &[]);
                }
                self.end_without_successors();
            }
        }
    }

    /// Branches on `condition`, with a separate branch for each operand of an `and` or `or` in `short_circuits`.
    fn lower_condition(
        &mut self,
        condition: Value,
        [if_true, if_false]: [MBlock; 2],
        profile_probability: Option<f32>,
    ) {
        let logical_inst = condition.as_inst().filter(|inst| self.state.short_circuits.contains(inst));
        let Some((is_and, [first, second])) = logical_inst.and_then(|inst| self.as_logical(inst)) else {
            let probability = profile_probability.map(Probability::known).unwrap_or_else(|| {
                if self.settings.optimize { self.estimate_probability(condition) } else { Probability::EVEN }
            });
            let condition = self.get_value(condition);
            return self.build_branch(condition, [if_true, if_false], probability);
        };
        // Both operands are assumed to take their common successor with equal probability.
        let operand_probability =
            profile_probability.map(|taken| if is_and { taken.sqrt() } else { 1.0 - (1.0 - taken).sqrt() });
        let middle = self.new_block();
        self.lower_condition(first, if is_and { [middle, if_false] } else { [if_true, middle] }, operand_probability);
        self.begin_block(middle);
        self.lower_condition(second, [if_true, if_false], operand_probability);
    }

    /// Estimates the probability of `condition`: values are rarely equal, rarely negative and very rarely NaN.
    fn estimate_probability(&self, condition: Value) -> Probability {
        let body = self.body;
        let Some(compare) =
            condition.as_inst().filter(|&inst| matches!(body.insts.opcode(inst), Opcode::ICmp | Opcode::FCmp))
        else {
            return Probability::EVEN;
        };
        let right = body.operand(compare, 1);
        let is_sentinel = matches!(right.kind(), ecsel_ir::ValueKind::Small(_, -1 | 0));
        let is_flag_test =
            body.operand(compare, 0).as_inst().is_some_and(|inst| body.insts.opcode(inst) == Opcode::And);
        let has_bias = !is_flag_test && (is_sentinel || !self.get_ir_type(right).is_int());
        match body.insts.payload(compare).into() {
            Predicate::UNO => Probability::heuristic(0.001),
            Predicate::ORD => Probability::heuristic(0.999),
            Predicate::EQ | Predicate::OEQ | Predicate::SLT if has_bias => Probability::heuristic(0.375),
            Predicate::NE | Predicate::UNE | Predicate::SGT if has_bias => Probability::heuristic(0.625),
            _ => Probability::EVEN,
        }
    }

    fn lower_indirect_branch(&mut self, inst: Inst) {
        let address = self.get_operand_value(inst, 0);
        let mut targets: Vec<_> = self.body.operand_values(inst).skip(1).map(machine_block).collect();
        targets.sort();
        targets.dedup();
        let successors: Vec<_> =
            targets.iter().map(|&to| (to, Probability::heuristic(1.0 / targets.len() as f32))).collect();
        let edges = self.set_terminator(TerminatorKind::Indirect, &successors);
        edges.iter().for_each(|edge| self.pass_phi_arguments(edge));
        for &(label, block) in &self.body.labels {
            if let Ok(index) = targets.binary_search(&MBlock::new(block.index()))
                && !self.mir.blocks.flags(targets[index]).contains(BlockFlags::UNSPLITTABLE_IN_EDGES)
            {
                self.mir.labels.push((label, LabelTarget::Edge(edges.at(index))));
            }
        }
        self.build_node(Op::BrIndirect, Type::VOID, &[address]);
        self.end_dag_block();
    }
}
