//! The `variables` pass, like LLVM's `LiveDebugValues`: computes the location of each source variable at each
//! instruction.
//!
//! It runs after register allocation, and does not change the code. [`dataflow`] computes the state at the start of
//! each block. One traversal then numbers the instructions, and records a [`VariableLocationRange`] for as long as a
//! record is in effect and its value keeps its location. Block layout may move instructions afterwards, because the
//! state before an instruction does not depend on its address.
//!
//! Dropping a location is always correct: the variable is then shown as optimised out. Every list is therefore bounded,
//! which keeps the time linear.

mod dataflow;

use dataflow::{DebugValueDataflow, State};
use ecsel_codegen::{MBlock, MOpcode, MachineInstFlags, Mir, RegSet, VReg, ValueLocation, VariableLocationRange};
use ecsel_ir::{Body, Inst, Location};
use ecsel_tables::Map;

/// The maximum number of unpositioned records that are tracked at once.
const MAX_ACTIVE: usize = 192;

/// The per-worker scratch memory of the `variables` pass.
#[derive(Default)]
pub struct VariableScratch {
    flow: DebugValueDataflow,
    /// The first and the last position of the code that is inlined at each location.
    extents: Map<Location, (u32, u32)>,
    first_reference: Map<VReg, u32>,
    /// The unpositioned records that are not yet active, in descending order: the first position of each, and its
    /// index.
    pending: Vec<(u32, u32)>,
    active: Vec<u32>,
    /// The open range of each record, and the last position at which it was confirmed.
    current: Vec<Option<(VariableLocationRange, u32)>>,
    open: Vec<u32>,
    /// The best location of each virtual register, and the position for which it is valid.
    best_locations: Map<VReg, (ValueLocation, u32)>,
}

/// Computes the origins of the allocator's instructions, the instruction positions and the variable location ranges.
#[inline]
pub fn compute_variable_locations(body: &Body, mir: &mut Mir, scratch: &mut VariableScratch) {
    if body.subprogram.is_some() {
        propagate_origins(mir);
        scratch.compute_ranges(body, mir);
    }
}

/// Attributes copies, reloads and rematerializations to the following instruction, and a spill to the preceding one.
fn propagate_origins(mir: &mut Mir) {
    for &block in &mir.block_order {
        let mut next = mir.debug.terminators.get(block);
        for &inst in mir.order[mir.blocks.start(block) as usize..mir.blocks.end(block) as usize].iter().rev() {
            match (mir.origin.get(inst).get(), mir.insts.opcode(inst)) {
                (Some(origin), _) => next = origin,
                (None, MOpcode::SPILL | MOpcode::DEFINE) => {}
                (None, _) => mir.origin.set(inst, next),
            }
        }
    }
}

impl VariableScratch {
    fn compute_ranges(&mut self, body: &Body, mir: &mut Mir) {
        let mut ranges = std::mem::take(&mut mir.debug.ranges);
        let mut needs_dataflow = false;
        for ((record, index), binding) in body.variables.records.iter().zip(0..).zip(&mir.debug.bindings) {
            match binding.location {
                ValueLocation::Unavailable => {}
                ValueLocation::Virtual(_) => needs_dataflow = true,
                _ if record.before.is_some() => needs_dataflow = true,
                location => ranges.push(VariableLocationRange {
                    record: index,
                    location,
                    start: 0,
                    end: VariableLocationRange::WHOLE_FUNCTION,
                    ends_in_call: false,
                }),
            }
        }
        if needs_dataflow {
            self.number_instructions(body, mir);
            self.flow.solve(body, mir);
            self.build_ranges(body, mir, &mut ranges);
        }
        mir.debug.ranges = ranges;
    }

    /// Numbers the instructions, and computes the first position at which each unpositioned record can be visible.
    fn number_instructions(&mut self, body: &Body, mir: &mut Mir) {
        self.extents.reset(body.locations.len(), (u32::MAX, 0));
        self.first_reference.reset(mir.vregs.len(), u32::MAX);
        let (mut position, mut site) = (1, Location::NONE);
        for &block in &mir.block_order {
            let mut record_references = |operands: ecsel_tables::Span<_>, position: u32| {
                for vreg in operands.iter().filter_map(|operand| mir.operands.vreg(operand).get()) {
                    self.first_reference[vreg] = self.first_reference[vreg].min(position);
                }
            };
            record_references(mir.blocks.params(block), position);
            for &inst in &mir.order[mir.blocks.start(block) as usize..mir.blocks.end(block) as usize] {
                mir.debug.positions.set(inst, position);
                record_references(mir.insts.operands(inst), position);
                if let Some(location) = mir.origin.get(inst).get().and_then(|origin| body.location.get(origin).get()) {
                    site = body.locations.inlined_at(location);
                }
                if site.is_some() {
                    self.extents[site] = (self.extents[site].0.min(position), position + 1);
                }
                position += 1;
            }
            position += 1;
        }
        // A location has a higher id than its `inlined_at`.
        for location in body.locations.ids().rev() {
            if let Some(outer) = body.locations.inlined_at(location).get() {
                let [inner, outer_extent] = [self.extents[location], self.extents[outer]];
                self.extents[outer] = (outer_extent.0.min(inner.0), outer_extent.1.max(inner.1));
            }
        }
        self.pending.clear();
        for ((record, index), binding) in body.variables.records.iter().zip(0..).zip(&mir.debug.bindings) {
            if let (ValueLocation::Virtual(vreg), None) = (binding.location, record.before.get()) {
                self.pending.push((self.get_scope_extent(body, index).0.max(self.first_reference[vreg]), index));
            }
        }
        self.pending.sort_unstable_by(|a, b| b.cmp(a));
    }

    fn get_scope_extent(&self, body: &Body, record: u32) -> (u32, u32) {
        let (_, site) = body.variables.list[body.variables.records[record as usize].variable];
        site.get().map_or((0, u32::MAX), |site| self.extents[site])
    }

    fn build_ranges(&mut self, body: &Body, mir: &Mir, ranges: &mut Vec<VariableLocationRange>) {
        self.active.clear();
        self.current.clear();
        self.current.resize(body.variables.records.len(), None);
        self.best_locations.reset(mir.vregs.len(), (ValueLocation::Unavailable, 0));
        let (mut state, mut position, mut previously_clobbered) = (State::default(), 1, RegSet::EMPTY);
        for &block in &mir.block_order {
            state.clone_from(self.flow.start(block));
            let (mut passed, mut has_changed, mut was_sunk) = (0, true, false);
            for inst in mir.block_insts(block).iter().copied().map(Some).chain([None]) {
                let origin = inst.map_or(Inst::NONE, |inst| mir.origin.get(inst));
                let records = &self.flow.records[block];
                let before = |&record: &u32| body.variables.records[record as usize].before;
                while let Some(&record) = records.get(passed)
                    && (inst.is_none() || origin.is_some() && before(&record) <= origin)
                {
                    state.apply_record(body, mir, record);
                    (passed, has_changed) = (passed + 1, true);
                }
                // The scheduler may have sunk the instruction below records that follow it in the source.
                let is_sunk = origin.is_some() && records[..passed].last().is_some_and(|last| before(last) > origin);
                let is_call = inst.filter(|&inst| mir.insts.flags(inst).contains(MachineInstFlags::CALL));
                let clobbered = is_call.map_or(RegSet::EMPTY, |call| mir.clobbers(call));
                has_changed |= self.activate_records(position) | is_sunk | was_sunk | !clobbered.is_empty();
                if has_changed {
                    let sunk_origin = is_sunk.then_some((block, origin));
                    self.update_ranges(
                        body,
                        mir,
                        &state,
                        ProgramPoint { position, clobbered, previously_clobbered, sunk_origin },
                        ranges,
                    );
                }
                has_changed = inst.is_some_and(|inst| state.apply_instruction(mir, &self.flow.tracked, inst));
                (position, previously_clobbered, was_sunk) = (position + 1, clobbered, is_sunk);
            }
        }
        self.active.clear();
        self.update_ranges(
            body,
            mir,
            &State::default(),
            ProgramPoint { position, clobbered: previously_clobbered, previously_clobbered, sunk_origin: None },
            ranges,
        );
    }

    /// Activates the records that start at or before `position`. Returns whether there were any.
    fn activate_records(&mut self, position: u32) -> bool {
        let count = self.pending.len();
        while let Some((_, record)) = self.pending.pop_if(|&mut (start, _)| start <= position) {
            self.active.push(record);
        }
        self.active.drain(..self.active.len().saturating_sub(MAX_ACTIVE));
        self.pending.len() != count
    }

    /// Opens, extends or closes the range of each record at `point`.
    fn update_ranges(
        &mut self,
        body: &Body,
        mir: &Mir,
        state: &State,
        point: ProgramPoint,
        ranges: &mut Vec<VariableLocationRange>,
    ) {
        let ProgramPoint { position, clobbered, previously_clobbered, sunk_origin } = point;
        let is_in =
            |location, registers: RegSet| matches!(location, ValueLocation::Register(reg) if registers.contains(reg));
        for &(storage, vreg) in &state.contents {
            let (best, stamp) = self.best_locations[vreg];
            // A slot, or a register that the call preserves, changes less often and so yields fewer ranges.
            if stamp != position || is_in(best, clobbered) || matches!(storage, ValueLocation::Slot(_)) {
                self.best_locations[vreg] = (storage, position);
            }
        }
        let mut close = |range: VariableLocationRange| {
            ranges.push(VariableLocationRange {
                end: position,
                ends_in_call: is_in(range.location, previously_clobbered),
                ..range
            })
        };
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&record| position <= self.get_scope_extent(body, record).1);
        for &record in active.iter().chain(&state.assigned) {
            let (binding, before) =
                (mir.debug.bindings[record as usize], body.variables.records[record as usize].before);
            let location = match binding.location {
                _ if sunk_origin.is_some_and(|(block, origin)| binding.block == block && before > origin) => continue,
                ValueLocation::Virtual(vreg) if self.best_locations[vreg].1 != position => continue,
                ValueLocation::Virtual(vreg) => self.best_locations[vreg].0,
                location => location,
            };
            match &mut self.current[record as usize] {
                Some((range, confirmed)) if range.location == location => *confirmed = position,
                current => {
                    let range =
                        VariableLocationRange { record, location, start: position, end: position, ends_in_call: false };
                    match current.replace((range, position)) {
                        Some((old, _)) => close(old),
                        None => self.open.push(record),
                    }
                }
            }
        }
        self.active = active;
        self.open.retain(|&record| {
            let ended = self.current[record as usize].take_if(|&mut (_, confirmed)| confirmed != position);
            ended.map(|(range, _)| close(range)).is_none()
        });
    }
}

/// An instruction position, with the context that affects the ranges there.
#[derive(Clone, Copy)]
struct ProgramPoint {
    position: u32,
    /// The registers that the call at this position clobbers. `previously_clobbered` are those of the preceding call.
    clobbered: RegSet,
    previously_clobbered: RegSet,
    /// The block and the origin of the instruction, if records that follow it in the source have already been applied.
    sunk_origin: Option<(MBlock, Inst)>,
}
