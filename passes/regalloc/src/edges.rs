//! The register state at the start and the end of each block, and the moves that resolve differences along edges.

use crate::loop_assignment::LoopSummary;
use crate::parallel_moves::{Location, Move};
use crate::{Allocator, DEAD, DefinitionPoint};
use ecsel_codegen::{BlockFlags, Edge, EdgeRow, MBlock, MInst, Mir, PReg, RegSet, TerminatorKind, VReg};
use ecsel_tables::{Lists, Map, Span};
use std::ops::Range;

/// At a merge point, a value stays in a register if it arrives in one with at least this share of the incoming
/// frequency.
const MIN_IN_REGISTER_SHARE: f32 = 0.6;
/// A constant keeps its register if its next use is at most this many instructions past the end of the block.
const CONSTANT_LOOKAHEAD: u32 = 32;

/// A virtual register and the physical register that holds it.
#[derive(Clone, Copy)]
struct RegisterAssignment {
    vreg: VReg,
    reg: PReg,
    is_stored: bool,
}

/// A summary of a value's locations on the incoming edges of the current block.
#[derive(Clone, Copy, Default)]
struct IncomingValue {
    /// The last block that the value was found to be live into.
    live_into: MBlock,
    /// The block for which the following fields are valid.
    counted_for: MBlock,
    /// The total frequency and the number of the edges on which it is in a register, and that register if it is the
    /// same on all.
    frequency: f32,
    edges: u32,
    reg: PReg,
    is_stored: bool,
}

#[derive(Default)]
pub(crate) struct BlockBoundaryStates {
    /// The index of the current block in the block order.
    pub order_index: u32,
    pub new_blocks: Vec<MBlock>,
    assignments: Vec<RegisterAssignment>,
    /// The state on each edge whose source has been allocated. `at_start` is the entry state of each allocated block.
    on_edge: Map<Edge, Option<Range<u32>>>,
    at_start: Map<MBlock, Option<Range<u32>>>,
    incoming: Lists<MBlock, (MBlock, Edge)>,
    incoming_values: Map<VReg, IncomingValue>,
    candidates: Vec<VReg>,
    /// The state directly after the call of an `invoke`.
    unwinding: Range<u32>,
}

impl BlockBoundaryStates {
    pub fn reset(&mut self, mir: &Mir, has_global_assignment: bool) {
        self.assignments.clear();
        if has_global_assignment {
            self.on_edge.reset(mir.edges.len(), None);
            self.at_start.reset(mir.blocks.len(), None);
            self.incoming_values.reset(mir.vregs.len(), IncomingValue::default());
            let edges =
                mir.block_order.iter().flat_map(|&from| mir.blocks.edges(from).iter().map(move |edge| (from, edge)));
            self.incoming.group(mir.blocks.len(), edges.map(|(from, edge)| (mir.edges.to(edge), (from, edge))));
        }
    }

    fn state(&self, range: &Range<u32>) -> &[RegisterAssignment] {
        &self.assignments[range.start as usize..range.end as usize]
    }

    fn find(&self, state: &Range<u32>, vreg: VReg) -> Option<RegisterAssignment> {
        self.state(state).iter().copied().find(|assignments| assignments.vreg == vreg)
    }
}

impl Allocator<'_> {
    fn save_state(&mut self) -> Range<u32> {
        let assignments = &mut self.scratch.boundaries.assignments;
        let start = assignments.len() as u32;
        assignments.extend(self.occupied.iter().map(|reg| RegisterAssignment {
            vreg: self.occupants[reg.index()],
            reg,
            is_stored: self.stored.contains(reg),
        }));
        start..assignments.len() as u32
    }

    pub(crate) fn save_unwind_state(&mut self) {
        self.scratch.boundaries.unwinding = self.save_state();
    }

    /// Spills every value before an indirect branch whose edges cannot be split.
    #[inline]
    pub(crate) fn spill_for_unsplittable_edges(&mut self) {
        let is_unsplittable = |to| self.mir.blocks.flags(to).contains(BlockFlags::UNSPLITTABLE_IN_EDGES);
        if self.mir.blocks.terminator(self.block) == TerminatorKind::Indirect
            && self.mir.successors(self.block).any(is_unsplittable)
        {
            self.occupied.iter().for_each(|reg| self.ensure_stored(reg));
        }
    }

    /// Returns the registers that are reserved on `edge`: the exception registers, if it is an unwind edge.
    fn get_reserved_registers(&self, from: MBlock, edge: Edge) -> RegSet {
        if self.is_unwind_edge(from, edge) { self.file.exception } else { RegSet::EMPTY }
    }

    fn is_unwind_edge(&self, from: MBlock, edge: Edge) -> bool {
        matches!(self.mir.blocks.terminator(from), TerminatorKind::Invoke(_))
            && edge != self.mir.blocks.edges(from).start()
    }

    /// Chooses the entry state of the current block, and inserts the moves on the edges from allocated predecessors.
    pub(crate) fn enter_block(&mut self, old_order: &[MInst]) {
        let (block, scratch) = (self.block, &mut *self.scratch);
        for &vreg in &scratch.liveness.live_in[block] {
            scratch.boundaries.incoming_values[vreg].live_into = block;
        }
        self.restore_assignment_after_loop();
        let (params, boundaries) = (self.mir.blocks.params(block), &self.scratch.boundaries);
        let is_unsplittable = self.mir.blocks.flags(block).contains(BlockFlags::UNSPLITTABLE_IN_EDGES);
        if let [(_, edge)] = boundaries.incoming[block]
            && params.is_empty()
            && !is_unsplittable
        {
            for index in boundaries.on_edge[edge]
                .clone()
                .expect("a single predecessor precedes its successor in the block order")
            {
                let RegisterAssignment { vreg, reg, is_stored } = self.scratch.boundaries.assignments[index as usize];
                if self.is_needed_in_block(vreg) {
                    self.occupy_register(reg, vreg, is_stored);
                }
            }
        } else {
            for param in params.iter() {
                self.scratch.values[self.mir.operands.vreg(param)].next_use = self.scratch.next_uses[param];
            }
            if !is_unsplittable && let Some(&(from, edge)) = self.scratch.boundaries.incoming[block].first() {
                self.choose_merge_state(self.get_reserved_registers(from, edge), old_order);
            }
            self.scratch.boundaries.at_start[block] = Some(self.save_state());
            for index in 0..self.scratch.boundaries.incoming[block].len() {
                let (from, edge) = self.scratch.boundaries.incoming[block][index];
                if let Some(state) = self.scratch.boundaries.on_edge[edge].clone() {
                    self.resolve_edge(from, edge, state);
                }
            }
            for vreg in params.iter().map(|param| self.mir.operands.vreg(param)) {
                let reg = self.scratch.values[vreg].reg;
                let block = if reg.is_some() { block } else { MBlock::NONE };
                self.scratch.definitions[vreg] =
                    DefinitionPoint { block, position: self.mir.order.len() as u32, reg, spill_frequency: 0.0 };
            }
        }
        // A value that was dead on a previously allocated path may be live on this one.
        for reg in self.occupied.iter() {
            self.scratch.values[self.occupants[reg.index()]].next_use &= !DEAD;
        }
        self.frequency = self.mir.blocks.frequency(block);
    }

    /// Whether `vreg` is live into the current block, or is a constant that is worth keeping in its register.
    #[inline]
    fn is_needed_in_block(&self, vreg: VReg) -> bool {
        self.scratch.boundaries.incoming_values[vreg].live_into == self.block
            || self.is_constant(vreg)
                && (self.get_assigned_register(vreg).is_some()
                    || self.scratch.values[vreg].next_use < self.block_end + CONSTANT_LOOKAHEAD)
    }

    /// Summarizes the locations of live-in values and parameters on the edges from allocated predecessors. Returns the
    /// total frequency and the number of those edges.
    fn summarize_incoming_values(&mut self) -> (f32, u32) {
        let (block, mut total, mut count) = (self.block, 0.0, 0);
        self.scratch.boundaries.candidates.clear();
        for index in 0..self.scratch.boundaries.incoming[block].len() {
            let (from, edge) = self.scratch.boundaries.incoming[block][index];
            let Some(state) = self.scratch.boundaries.on_edge[edge].clone() else { continue };
            let frequency = self.mir.blocks.frequency(from) * self.mir.edges.probability(edge);
            (total, count) = (total + frequency, count + 1);
            let record = |boundaries: &mut BlockBoundaryStates,
                          RegisterAssignment { vreg, reg, is_stored }: RegisterAssignment| {
                let incoming_value = &mut boundaries.incoming_values[vreg];
                if incoming_value.counted_for != block {
                    *incoming_value = IncomingValue {
                        counted_for: block,
                        frequency: 0.0,
                        edges: 0,
                        reg,
                        is_stored,
                        ..*incoming_value
                    };
                    boundaries.candidates.push(vreg);
                }
                (incoming_value.frequency, incoming_value.edges) =
                    (incoming_value.frequency + frequency, incoming_value.edges + 1);
                incoming_value.reg = if incoming_value.reg == reg { reg } else { PReg::NONE };
                incoming_value.is_stored &= is_stored;
            };
            for (argument, param) in self.mir.edges.arguments(edge).iter().zip(self.mir.blocks.params(block).iter()) {
                let (argument, vreg) = (self.mir.operands.vreg(argument), self.mir.operands.vreg(param));
                let shares_slot = self.scratch.values[argument].web == self.scratch.values[vreg].web;
                match self.scratch.boundaries.find(&state, argument) {
                    Some(assignments) => record(
                        &mut self.scratch.boundaries,
                        RegisterAssignment { vreg, is_stored: assignments.is_stored && shares_slot, ..assignments },
                    ),
                    // The copy has to pass through a register anyway.
                    None if !shares_slot => record(
                        &mut self.scratch.boundaries,
                        RegisterAssignment { vreg, reg: PReg::NONE, is_stored: false },
                    ),
                    None => {}
                }
            }
            for index in state {
                let assignments = self.scratch.boundaries.assignments[index as usize];
                if self.is_needed_in_block(assignments.vreg) {
                    record(&mut self.scratch.boundaries, assignments);
                }
            }
        }
        (total, count)
    }

    fn get_incoming_value(&self, vreg: VReg) -> IncomingValue {
        let incoming_value = self.scratch.boundaries.incoming_values[vreg];
        if incoming_value.counted_for == self.block {
            incoming_value
        } else {
            IncomingValue { is_stored: true, ..IncomingValue::default() }
        }
    }

    fn choose_merge_state(&mut self, reserved: RegSet, old_order: &[MInst]) {
        let (block, (total, count)) = (self.block, self.summarize_incoming_values());
        if let Some(loop_id) = self.flow.loops.headed_by(block) {
            return self.choose_loop_header_state(loop_id, total, reserved, old_order);
        }
        let is_complete = count as usize == self.scratch.boundaries.incoming[block].len();
        // Round 0: values that are in their assigned register or must move anyway. Round 1: values that can keep a
        // temporary register. Round 2: the rest.
        for round in 0..3 {
            for index in 0..self.scratch.boundaries.candidates.len() {
                let vreg = self.scratch.boundaries.candidates[index];
                let (incoming_value, assigned_reg) = (self.get_incoming_value(vreg), self.get_assigned_register(vreg));
                let (is_always_in_register, is_param) = (incoming_value.edges == count, !self.is_needed_in_block(vreg));
                let is_mostly_in_register = incoming_value.frequency >= MIN_IN_REGISTER_SHARE * total;
                if self.get_current_register(vreg).is_some()
                    || is_param && self.is_dead(vreg)
                    || !is_mostly_in_register && !is_always_in_register
                {
                    continue;
                }
                let free = self.get_allocatable_registers(vreg) - self.occupied - reserved;
                let reg = match round {
                    0 if incoming_value.reg == assigned_reg
                        || !incoming_value.reg.is_some()
                        || !is_always_in_register =>
                    {
                        assigned_reg
                    }
                    1 if is_always_in_register || !self.is_constant(vreg) && self.is_referenced_in_block(vreg) => {
                        incoming_value.reg
                    }
                    2 if free.contains(assigned_reg) => assigned_reg,
                    2 if is_param && self.is_referenced_in_block(vreg)
                        || !self.deferred.is_empty() && !self.is_constant(vreg) =>
                    {
                        self.pick_free_register(free & self.usable_without_save, vreg).unwrap_or_default()
                    }
                    _ => continue,
                };
                if free.contains(reg) {
                    self.occupy_register(reg, vreg, incoming_value.is_stored && (is_complete || !is_param));
                }
            }
        }
    }

    /// Like `is_used_in_block`, but ignores the `DEAD` bit, which a previously allocated path may have set.
    fn is_referenced_in_block(&self, vreg: VReg) -> bool {
        self.scratch.values[vreg].next_use & !DEAD < self.block_end
    }

    /// Chooses the entry state of a loop header. Values that the loop uses are in their assigned registers. Other
    /// values stay in theirs only if the loop neither clobbers nor pins those.
    fn choose_loop_header_state(
        &mut self,
        loop_id: ecsel_analysis::Loop,
        entry_frequency: f32,
        reserved: RegSet,
        old_order: &[MInst],
    ) {
        let (block, LoopSummary { end, clobbered, ever_clobbered }) =
            (self.block, self.assign_loop_registers(loop_id, entry_frequency, old_order));
        let keep_in_assigned_register = |allocator: &mut Self, vreg: VReg, is_stored: bool| {
            let assigned_reg = allocator.get_assigned_register(vreg);
            if assigned_reg.is_some() && !(allocator.occupied | reserved).contains(assigned_reg) {
                allocator.occupy_register(assigned_reg, vreg, is_stored);
            }
        };
        for param in self.mir.blocks.params(block).iter() {
            if self.scratch.next_uses[param] & DEAD == 0 {
                keep_in_assigned_register(self, self.mir.operands.vreg(param), false);
            }
        }
        for index in 0..self.scratch.loop_assignment.constants.len() {
            keep_in_assigned_register(self, self.scratch.loop_assignment.constants[index], true);
        }
        for is_used in [true, false] {
            for index in 0..self.scratch.liveness.live_in[block].len() {
                let vreg = self.scratch.liveness.live_in[block][index];
                let (incoming_value, assigned_reg) = (self.get_incoming_value(vreg), self.get_assigned_register(vreg));
                let is_safe = !clobbered.contains(assigned_reg);
                let stays = match self.scratch.values[vreg].next_use & !DEAD <= end {
                    true => {
                        is_used && (is_safe || self.is_referenced_in_block(vreg) || !self.flow.loops.is_leaf(loop_id))
                    }
                    false => {
                        !is_used
                            && incoming_value.edges != 0
                            && is_safe
                            && !(self.pinned | ever_clobbered).contains(assigned_reg)
                    }
                };
                if stays {
                    keep_in_assigned_register(self, vreg, incoming_value.is_stored);
                }
            }
        }
    }

    /// Ends the current block, and inserts the moves on the edges to blocks whose entry state is already chosen.
    #[inline]
    pub(crate) fn leave_block(&mut self) {
        let (block, edges) = (self.block, self.mir.blocks.edges(self.block));
        self.mir.blocks.set_end(block, self.mir.order.len() as u32);
        let has_arguments = edges.iter().any(|edge| !self.mir.edges.arguments(edge).is_empty());
        if edges.is_empty() || !self.has_global_assignment && !has_arguments {
            return;
        }
        let at_end = self.save_state();
        for edge in edges.iter() {
            for argument in self.mir.edges.arguments(edge).iter() {
                self.scratch.values[self.mir.operands.vreg(argument)].next_use = self.scratch.next_uses[argument];
            }
            let state = if self.is_unwind_edge(block, edge) {
                self.scratch.boundaries.unwinding.clone()
            } else {
                at_end.clone()
            };
            if self.has_global_assignment && self.scratch.boundaries.at_start[self.mir.edges.to(edge)].is_none() {
                self.scratch.boundaries.on_edge[edge] = Some(state);
            } else {
                self.resolve_edge(block, edge, state);
            }
        }
    }

    /// Inserts the moves that transform `source`, the state on `edge`, into the entry state of its successor.
    fn resolve_edge(&mut self, from: MBlock, edge: Edge, source: Range<u32>) {
        let (to, mut busy) = (self.mir.edges.to(edge), self.get_reserved_registers(from, edge));
        let target = if self.has_global_assignment {
            self.scratch.boundaries.at_start[to].clone().expect("the successor has an entry state")
        } else {
            0..0
        };
        let (mut regs, mut stored) = ([VReg::NONE; 64], RegSet::EMPTY);
        let mut source_regs = RegSet::EMPTY;
        for assignments in self.scratch.boundaries.state(&source) {
            regs[assignments.reg.index()] = assignments.vreg;
            source_regs.insert(assignments.reg);
            stored |= if assignments.is_stored { RegSet::singleton(assignments.reg) } else { RegSet::EMPTY };
        }
        let reg_in_source = |vreg| source_regs.iter().find(|reg| regs[reg.index()] == vreg).unwrap_or_default();
        let mut filled = RegSet::EMPTY;
        let mut add_moves = |allocator: &mut Self, vreg: VReg, new: VReg, destination: Option<RegisterAssignment>| {
            let reg = reg_in_source(vreg);
            let shares_slot = allocator.scratch.values[vreg].web == allocator.scratch.values[new].web;
            let needs_store = destination.is_none_or(|assignments| assignments.is_stored)
                && !(shares_slot && (!reg.is_some() || stored.contains(reg)));
            let destination = destination.map_or(PReg::NONE, |assignments| assignments.reg);
            busy |= RegSet::singleton(reg) | RegSet::singleton(destination);
            if needs_store {
                let (to, from) =
                    (Location::Slot(allocator.get_spill_slot(new)), allocator.get_source_location(vreg, reg));
                allocator.scratch.moves.push(Move { vreg, to, from, is_spill: shares_slot });
            }
            if destination != reg && destination.is_some() {
                let from = allocator.get_source_location(vreg, reg);
                allocator.scratch.moves.push(Move { vreg, to: Location::Register(destination), from, is_spill: false });
            }
            (reg, destination)
        };
        for (argument, param) in self.mir.edges.arguments(edge).iter().zip(self.mir.blocks.params(to).iter()) {
            if !self.has_global_assignment || self.scratch.next_uses[param] & DEAD == 0 {
                let new = self.mir.operands.vreg(param);
                filled |= RegSet::singleton(
                    add_moves(self, self.mir.operands.vreg(argument), new, self.scratch.boundaries.find(&target, new))
                        .1,
                );
            }
        }
        let mut unstored = source_regs - stored;
        for index in target {
            let assignments = self.scratch.boundaries.assignments[index as usize];
            if !filled.contains(assignments.reg) {
                unstored -= RegSet::singleton(add_moves(self, assignments.vreg, assignments.vreg, Some(assignments)).0);
            }
        }
        for vreg in unstored.iter().map(|reg| regs[reg.index()]) {
            // In local mode, a value that is live out of its block was spilled at its definition.
            if self.has_global_assignment && self.scratch.liveness.live_in[to].binary_search(&vreg).is_ok() {
                add_moves(self, vreg, vreg, None);
            }
        }
        if !self.scratch.moves.is_empty() {
            self.emit_on_edge(from, edge, busy);
        }
    }

    /// Emits the collected moves at the end of the current block if `edge` is its only edge, and otherwise splits
    /// `edge`.
    fn emit_on_edge(&mut self, from: MBlock, edge: Edge, busy: RegSet) {
        let (start, row) = (self.mir.order.len() as u32, self.mir.edges.row(edge));
        self.frequency = self.mir.blocks.frequency(from) * row.probability;
        self.sequence_start = start as usize;
        self.emit_moves(busy);
        let mut block = from;
        if self.mir.blocks.terminator(from) != TerminatorKind::Jump
            || self.mir.blocks.end(from) != start
            || from != self.block
        {
            block = self.mir.add_block();
            let outgoing_edge = self.mir.edges.push(EdgeRow { probability: 1.0, ..row });
            self.mir.edges.set_row(edge, EdgeRow { to: block, arguments: Span::default(), ..row });
            let (blocks, cold) = (&mut self.mir.blocks, BlockFlags::COLD);
            blocks.set_start(block, start);
            blocks.set_terminator(block, TerminatorKind::Jump);
            blocks.set_edges(block, Span::new(outgoing_edge, 1));
            blocks.set_frequency(block, self.frequency);
            blocks.set_flags(block, (blocks.flags(from) | blocks.flags(row.to)) & cold);
            self.scratch.boundaries.new_blocks.push(block);
        }
        self.mir.blocks.set_end(block, self.mir.order.len() as u32);
    }
}
