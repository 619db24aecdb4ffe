//! The forward dataflow analysis of debug values: the virtual registers that each register and slot holds on every path
//! to a block, and each variable's last record.

use ecsel_codegen::{
    AddressBase, Edge, MBlock, MInst, MOpcode, MachineInstFlags, Mir, OperandFlags, TerminatorKind, VReg, ValueLocation,
};
use ecsel_ir::Body;
use ecsel_tables::{BitSet, Lists, Map};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The maximum length of each list of a [`State`]. Beyond it, the oldest entry is dropped.
const MAX_ENTRIES: usize = 64;
/// The maximum average number of visits per block. Beyond it, every block starts with an empty state.
const MAX_VISITS: usize = 24;

#[derive(Default)]
pub(super) struct State {
    /// Pairs of a register or a slot, and a virtual register whose value it holds.
    pub contents: Vec<(ValueLocation, VReg)>,
    /// The positioned records that are in effect.
    pub assigned: Vec<u32>,
}

fn push_bounded<T>(list: &mut Vec<T>, entry: T) {
    if list.len() == MAX_ENTRIES {
        list.remove(0);
    }
    list.push(entry);
}

impl State {
    pub fn clone_from(&mut self, other: &Self) {
        self.contents.clone_from(&other.contents);
        self.assigned.clone_from(&other.assigned);
    }

    fn len(&self) -> usize {
        self.contents.len() + self.assigned.len()
    }

    pub fn apply_record(&mut self, body: &Body, mir: &Mir, record: u32) {
        let (records, new) = (&body.variables.records, body.variables.records[record as usize]);
        let is_other = |&old: &u32| {
            let old = &records[old as usize];
            old.variable != new.variable || !old.fragment.overlaps(new.fragment)
        };
        self.assigned.retain(is_other);
        if mir.debug.bindings[record as usize].location != ValueLocation::Unavailable {
            push_bounded(&mut self.assigned, record);
        }
    }

    /// Applies the transfer function of `inst`. Returns whether `contents` changed.
    pub fn apply_instruction(&mut self, mir: &Mir, tracked: &BitSet<VReg>, inst: MInst) -> bool {
        let operands = mir.insts.operands(inst);
        let register = |index| ValueLocation::Register(mir.operands.reg(operands.at(index)));
        let slot = || {
            if let AddressBase::Slot(slot) = mir.insts.address(inst).address_base {
                ValueLocation::Slot(slot)
            } else {
                ValueLocation::Unavailable
            }
        };
        let (to, from) = match mir.insts.opcode(inst) {
            MOpcode::COPY => (register(0), register(1)),
            MOpcode::SPILL => (slot(), register(0)),
            MOpcode::RELOAD => (register(0), slot()),
            _ => {
                let results = || {
                    operands
                        .iter()
                        .map(|operand| mir.operands.row(operand))
                        .filter(|row| row.flags.contains(OperandFlags::DEF))
                };
                let mut written = mir.clobbers(inst);
                results().filter(|row| row.reg.is_some()).for_each(|row| written.insert(row.reg));
                let mut has_changed = self.remove_overwritten(
                    |storage| matches!(storage, ValueLocation::Register(reg) if written.contains(reg)),
                );
                for row in results().filter(|row| row.vreg.is_some() && tracked.contains(row.vreg)) {
                    push_bounded(&mut self.contents, (ValueLocation::Register(row.reg), row.vreg));
                    has_changed = true;
                }
                return has_changed;
            }
        };
        let has_removed = to != from && self.remove_overwritten(|storage| storage == to);
        let count = self.contents.len();
        for index in 0..count {
            if self.contents[index].0 == from && to != from {
                self.contents.push((to, self.contents[index].1));
            }
        }
        let has_added = self.contents.len() != count;
        self.contents.drain(..self.contents.len().saturating_sub(MAX_ENTRIES));
        has_removed || has_added
    }

    fn remove_overwritten(&mut self, is_overwritten: impl Fn(ValueLocation) -> bool) -> bool {
        let count = self.contents.len();
        self.contents.retain(|&(storage, _)| !is_overwritten(storage));
        self.contents.len() != count
    }
}

#[derive(Default)]
pub(super) struct DebugValueDataflow {
    /// The virtual registers that records refer to, and the edge arguments that flow into them.
    pub tracked: BitSet<VReg>,
    /// The positioned records of each block, in order.
    pub records: Lists<MBlock, u32>,
    /// The state at the start of each block. Only the entries of `reached` blocks are valid; the others keep their
    /// capacity.
    starts: Vec<State>,
    reached: BitSet<MBlock>,
    queued: BitSet<MBlock>,
    priority: Map<MBlock, u32>,
    queue: BinaryHeap<Reverse<(u32, MBlock)>>,
    incoming: State,
    empty_state: State,
}

impl DebugValueDataflow {
    pub fn start(&self, block: MBlock) -> &State {
        if self.reached.contains(block) { &self.starts[block.index()] } else { &self.empty_state }
    }

    fn prepare(&mut self, mir: &Mir) {
        let (bindings, count) = (&mir.debug.bindings, mir.blocks.len());
        self.records
            .group(count, (0..).zip(bindings).filter_map(|(index, binding)| Some((binding.block.get()?, index))));
        self.tracked.reset(mir.vregs.len());
        for binding in bindings {
            if let ValueLocation::Virtual(vreg) = binding.location {
                self.tracked.insert(vreg);
            }
        }
        // The second iteration covers the back edges.
        let edges = mir.block_order.iter().rev().flat_map(|&block| mir.blocks.edges(block).iter());
        for (argument, param) in edges.clone().chain(edges).flat_map(|edge| get_edge_bindings(mir, edge)) {
            if self.tracked.contains(param) {
                self.tracked.insert(argument);
            }
        }
        self.priority.reset(count, 0);
        (1..).zip(&mir.block_order).for_each(|(priority, &block)| self.priority[block] = 2 * priority);
        // Blocks that split edges are last in the block order, but must be visited before their successors.
        for &block in mir.block_order.iter().filter(|&&block| mir.blocks.terminator(block) == TerminatorKind::Jump) {
            self.priority[block] = mir
                .successors(block)
                .fold(self.priority[block], |priority, to| priority.min(self.priority[to].max(1) - 1));
        }
        self.starts.resize_with(count.max(self.starts.len()), State::default);
        self.reached.reset(count);
        self.queued.reset(count);
        self.queue.clear();
    }

    pub fn solve(&mut self, body: &Body, mir: &Mir) {
        self.prepare(mir);
        self.queue.push(Reverse((0, mir.block_order[0])));
        let (mut state, mut visits) = (State::default(), 0);
        while let Some(Reverse((_, block))) = self.queue.pop() {
            visits += 1;
            if visits > MAX_VISITS * mir.block_order.len() {
                return self.reached.reset(0);
            }
            self.queued.remove(block);
            state.clone_from(self.start(block));
            self.records[block].iter().for_each(|&record| state.apply_record(body, mir, record));
            let edges = mir.blocks.edges(block);
            let is_invoke = matches!(mir.blocks.terminator(block), TerminatorKind::Invoke(_));
            for &inst in mir.block_insts(block) {
                if is_invoke && mir.insts.flags(inst).contains(MachineInstFlags::INVOKE) {
                    state.remove_overwritten(
                        |storage| matches!(storage, ValueLocation::Register(reg) if mir.clobbers(inst).contains(reg)),
                    );
                    self.propagate_along_edge(mir, edges.at(1), &state);
                }
                state.apply_instruction(mir, &self.tracked, inst);
            }
            edges
                .iter()
                .take(if is_invoke { 1 } else { edges.len() })
                .for_each(|edge| self.propagate_along_edge(mir, edge, &state));
        }
    }

    fn propagate_along_edge(&mut self, mir: &Mir, edge: Edge, state: &State) {
        let (to, incoming) = (mir.edges.to(edge), &mut self.incoming);
        incoming.clone_from(state);
        // A record whose value has no location would only displace other records.
        let is_held = |vreg| state.contents.iter().any(|entry| entry.1 == vreg);
        incoming.assigned.retain(
            |&record| !matches!(mir.debug.bindings[record as usize].location, ValueLocation::Virtual(vreg) if !is_held(vreg)),
        );
        let pairs = || get_edge_bindings(mir, edge).filter(|&(_, param)| self.tracked.contains(param));
        pairs().for_each(|(_, param)| incoming.contents.retain(|entry| entry.1 != param));
        for (argument, param) in pairs() {
            for &(storage, _) in state.contents.iter().filter(|entry| entry.1 == argument) {
                push_bounded(&mut incoming.contents, (storage, param));
            }
        }
        let start = &mut self.starts[to.index()];
        if self.reached.insert(to) {
            start.clone_from(incoming);
        } else {
            let previous_len = start.len();
            start.contents.retain(|entry| incoming.contents.contains(entry));
            start.assigned.retain(|record| incoming.assigned.contains(record));
            if start.len() == previous_len {
                return;
            }
        }
        if self.queued.insert(to) {
            self.queue.push(Reverse((self.priority[to], to)));
        }
    }
}

/// Returns each argument of `edge` with its block parameter.
fn get_edge_bindings(mir: &Mir, edge: Edge) -> impl Iterator<Item = (VReg, VReg)> {
    let pairs = mir.edges.arguments(edge).iter().zip(mir.blocks.params(mir.edges.to(edge)).iter());
    pairs.filter_map(|(argument, param)| mir.operands.vreg(argument).get().zip(mir.operands.vreg(param).get()))
}
