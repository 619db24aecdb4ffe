//! Dead store elimination within a block: stores that are overwritten, outlive their object or restore a loaded value.

use crate::Transforms;
use crate::combiner::Combiner;
use crate::gvn::AvailableValue;
use crate::memory_events::{EventId, EventKind};
use ecsel_analysis::alias::MemoryLocation;
use ecsel_analysis::instructions::is_undef_or_poison;
use ecsel_ir::*;

/// The number of earlier accesses that are searched for dead stores.
const MAX_SCANNED_EVENTS: usize = 16;

impl Combiner<'_> {
    pub(crate) fn simplify_store(&mut self, inst: Inst) {
        let (access, value) = (Access::from(self.body.insts.payload(inst)), self.body.operand(inst, 0));
        if !access.is_simple() {
            return self.record_side_effect(inst);
        }
        if self.is_enabled(Transforms::DSE) && is_undef_or_poison(self.module, self.body, value) {
            return self.body.remove(inst);
        }
        if let Some(members) = self.split_aggregate_access(self.type_of(value), self.body.operand(inst, 1), access) {
            self.depth += 1;
            for (index, (member, address, payload)) in (0..).zip(members) {
                let member = self.make(Opcode::ExtractValue, member, index, &[value]);
                let store =
                    self.body.insert_before(self.insert_point, Opcode::Store, Type::VOID, payload, &[member, address]);
                self.simplify_store(store);
            }
            self.depth -= 1;
            return self.body.remove(inst);
        }
        let location = MemoryLocation::of_access(self.module, self.body, inst);
        // A store also sets the dynamic type of its location, so a store of another type may precede it.
        let untyped = MemoryLocation { tag: Metadata::NONE, ..location };
        if self.is_enabled(Transforms::DSE)
            && self
                .body
                .defined_by(value, Opcode::Load)
                .is_some_and(|load| self.body.access_metadata.get(load).alias_tag == location.tag)
            && let AvailableValue::Value(old) =
                self.find_available_value(self.scratch.memory.latest, &untyped, self.type_of(value), false, false)
            && old == value
        {
            return self.body.remove(inst);
        }
        self.erase_dead_stores(inst, location);
        self.scratch.memory.push(EventKind::Store, inst, location);
    }

    /// Erases the earlier stores in this block that `inst` kills, by overwriting `location` or by ending its lifetime.
    pub(crate) fn erase_dead_stores(&mut self, inst: Inst, location: MemoryLocation) {
        if !self.is_enabled(Transforms::DSE) {
            return;
        }
        let is_end = self.body.insts.opcode(inst) == Opcode::LifetimeEnd;
        if is_end && self.op_of(location.base) != Some(Opcode::Alloca)
            || !is_end && !self.scratch.memory.may_have_access(&location)
        {
            return;
        }
        let (end, untyped) = (self.scratch.memory.events.len(), MemoryLocation { tag: Metadata::NONE, ..location });
        for id in (self.scratch.memory.barrier.max(end.saturating_sub(MAX_SCANNED_EVENTS))..end).rev().map(EventId::new)
        {
            let event = self.scratch.memory.events[id];
            let opcode = self.body.insts.opcode(event.inst);
            let is_covered = if is_end {
                event.location.object == location.object
            } else {
                location.get_offset_of(&event.location).is_some()
            };
            let read = match opcode {
                Opcode::Store | Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet if is_covered => {
                    self.body.erase_dead_store(event.inst, location.object);
                    continue;
                }
                Opcode::Load => event.location,
                Opcode::MemCpy | Opcode::MemMove => {
                    MemoryLocation::of_mem_intrinsic(self.module, self.body, event.inst, 1)
                }
                _ => continue,
            };
            if self.aliases.may_alias(self.module, self.body, &read, &untyped) {
                return;
            }
        }
    }
}
