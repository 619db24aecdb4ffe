//! The memory accesses that precede the current instruction, for load forwarding and dead store elimination.
//!
//! The accesses on each path form a chain of events, which forks where paths meet. A query walks it
//! backwards within a budget. It stops at the head of a loop, so every value that it compares is of
//! one iteration.

use crate::combiner::Combiner;
use ecsel_analysis::alias::{MemoryLocation, may_write_memory};
use ecsel_analysis::instructions::{ALWAYS_RETURNS, get_call_flags};
use ecsel_ir::*;
use ecsel_tables::{Map, id};

id! {
    /// An [`Event`]. `NONE` means that the earlier accesses are unknown.
    pub(crate) EventId
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventKind {
    Load,
    Store,
    /// A `memcpy`, `memmove` or `memset`, with its destination.
    Transfer,
    /// Any other instruction that may write memory.
    Effect,
    /// The predecessors of this block end with different events.
    Join(Block),
}

#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub kind: EventKind,
    pub inst: Inst,
    pub location: MemoryLocation,
    pub earlier: EventId,
}

pub(crate) struct MemoryEvents {
    pub events: Map<EventId, Event>,
    pub latest: EventId,
    pub at_end: Map<Block, EventId>,
    /// The index of the first event that DSE may erase. Earlier stores are in another block or may have been read.
    pub barrier: usize,
    /// A filter that rejects most queries without a result: for each hash of a base, one bit for each 8 accessed bytes.
    access_filter: [u64; 64],
    /// The join events that the current query has visited, with the available value at each.
    pub joins: Vec<(EventId, Value)>,
}

impl Default for MemoryEvents {
    fn default() -> Self {
        Self {
            events: Map::default(),
            latest: EventId::NONE,
            at_end: Map::default(),
            barrier: 0,
            access_filter: [0; 64],
            joins: Vec::new(),
        }
    }
}

impl MemoryEvents {
    pub fn start(&mut self, body: &Body) {
        self.events.clear();
        self.at_end.reset(body.blocks.len(), EventId::NONE);
        self.access_filter = [0; 64];
    }

    #[inline]
    fn get_filter_word(&mut self, location: &MemoryLocation) -> &mut u64 {
        &mut self.access_filter[(location.base.to_bits().wrapping_mul(0x9e37_79b9) >> 26) as usize]
    }

    #[inline]
    pub fn push(&mut self, kind: EventKind, inst: Inst, location: MemoryLocation) {
        if location.base != Value::NONE {
            *self.get_filter_word(&location) |=
                low_mask((location.size / 8 + 1).min(64)).rotate_left((location.offset >> 3) as u32);
        }
        self.latest = self.events.push(Event { kind, inst, location, earlier: self.latest });
    }

    #[inline]
    pub fn may_have_access(&mut self, location: &MemoryLocation) -> bool {
        self.get_filter_word(location).rotate_right((location.offset >> 3) as u32) & 1 != 0
    }
}

impl Combiner<'_> {
    pub(crate) fn start_block_events(&mut self) {
        let (block, memory) = (self.block, &self.scratch.memory);
        let mut last_events = self.cfg.predecessors[block]
            .iter()
            .filter(|&&from| self.is_live(from, block))
            .map(|&from| memory.at_end[from]);
        let first = last_events.next().unwrap_or_default();
        let is_join = last_events.any(|last_event| last_event != first);
        let memory = &mut self.scratch.memory;
        memory.latest = first;
        if self.cfg.is_cycle_header(block) {
            memory.latest = EventId::NONE;
        } else if is_join {
            memory.push(EventKind::Join(block), Inst::NONE, MemoryLocation::default());
        }
        memory.barrier = memory.events.len();
    }

    pub(crate) fn finish_block_events(&mut self) {
        self.scratch.memory.at_end[self.block] = self.scratch.memory.latest;
    }

    /// InstMetadata an instruction that is not a plain load, store or transfer.
    pub(crate) fn record_side_effect(&mut self, inst: Inst) {
        let (opcode, memory) = (self.body.insts.opcode(inst), &mut self.scratch.memory);
        if may_write_memory(self.module, self.body, inst) {
            memory.push(EventKind::Effect, inst, MemoryLocation::default());
        }
        match opcode {
            Opcode::LifetimeStart => {}
            Opcode::LifetimeEnd => self.erase_dead_stores(
                inst,
                MemoryLocation::new(self.module, self.body, self.body.operand(inst, 0), u64::MAX),
            ),
            Opcode::Call
                if get_call_flags(self.module, self.body, inst)
                    .contains(ALWAYS_RETURNS | FunctionFlags::READS_NOTHING) => {}
            _ => memory.barrier = memory.events.len(),
        }
    }

    #[inline]
    pub(crate) fn may_clobber(&mut self, event: &Event, location: &MemoryLocation) -> bool {
        match event.kind {
            EventKind::Load => false,
            EventKind::Store | EventKind::Transfer => {
                self.aliases.may_alias(self.module, self.body, &event.location, location)
            }
            EventKind::Effect => self.aliases.may_write(self.module, self.body, event.inst, location),
            EventKind::Join(_) => true,
        }
    }
}
