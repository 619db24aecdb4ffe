//! Sequentializes parallel moves between registers and slots, so that no source is overwritten before it is read.

use crate::Allocator;
use ecsel_codegen::{PReg, RegSet, Slot, SlotKind, VReg};
use ecsel_ir::Align;

/// The size of the widest register of any target.
const MAX_REGISTER_BYTES: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Location {
    Register(PReg),
    Slot(Slot),
    /// Only valid as a source: the value is rematerialized.
    Remat,
}

impl Location {
    /// Index 0 is `Remat`, and the 64 registers follow it.
    const FIRST_SLOT_INDEX: usize = 65;

    fn index(self) -> usize {
        match self {
            Self::Remat => 0,
            Self::Register(reg) => 1 + reg.index(),
            Self::Slot(slot) => Self::FIRST_SLOT_INDEX + slot.index(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub vreg: VReg,
    pub to: Location,
    pub from: Location,
    /// The move spills the value to its own slot.
    pub is_spill: bool,
}

#[derive(Clone, Copy, Default)]
struct MoveDependencies {
    readers: u32,
    /// The index plus one of the pending move that writes this location; zero if there is none.
    writer: u32,
}

#[derive(Default)]
pub(crate) struct Moves {
    list: Vec<Move>,
    /// Indexed by `Location::index`. All entries are zero between calls of `emit_moves`.
    dependencies: Vec<MoveDependencies>,
    ready: Vec<usize>,
    /// Emergency slots: one to break a cycle, and one to save a scavenged register.
    pub emergency_slots: [Slot; 2],
}

impl Moves {
    #[inline]
    pub fn push(&mut self, pending_move: Move) {
        if pending_move.to != pending_move.from {
            self.list.push(pending_move);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }
}

impl Allocator<'_> {
    /// Returns the source location of `vreg`, which is in `reg` or, if that is `PReg::NONE`, in no register.
    pub(crate) fn get_source_location(&mut self, vreg: VReg, reg: PReg) -> Location {
        match () {
            () if self.is_constant(vreg) => Location::Remat,
            () if reg.is_some() => Location::Register(reg),
            () => Location::Slot(self.get_spill_slot(vreg)),
        }
    }

    /// Emits the collected moves. Registers outside `busy` may be used as temporaries.
    pub(crate) fn emit_moves(&mut self, busy: RegSet) {
        let mut moves = std::mem::take(&mut self.scratch.moves);
        let Moves { list, dependencies, ready, emergency_slots } = &mut moves;
        dependencies.resize(
            dependencies.len().max(Location::FIRST_SLOT_INDEX + self.mir.slots.len() + emergency_slots.len()),
            MoveDependencies::default(),
        );
        for (index, pending_move) in list.iter().enumerate() {
            dependencies[pending_move.from.index()].readers += 1;
            dependencies[pending_move.to.index()].writer = index as u32 + 1;
        }
        ready.extend((0..list.len()).rev().filter(|&index| dependencies[list[index].to.index()].readers == 0));
        let (mut unchecked, mut temporary_reg) = (0..list.len(), PReg::NONE);
        loop {
            while let Some(index) = ready.pop() {
                let pending_move = list[index];
                self.emit_move(pending_move, busy | RegSet::singleton(temporary_reg), &mut emergency_slots[1]);
                dependencies[pending_move.to.index()].writer = 0;
                let source = &mut dependencies[pending_move.from.index()];
                source.readers -= 1;
                ready.extend((source.writer as usize).checked_sub(1).filter(|_| source.readers == 0));
            }
            // Only cycles remain. Moving one source to a temporary breaks its cycle.
            let Some(index) = unchecked.find(|&index| dependencies[list[index].to.index()].writer != 0) else { break };
            let Move { vreg, from, .. } = list[index];
            temporary_reg = ((self.get_allocatable_registers(vreg) & self.usable_without_save) - busy)
                .first()
                .unwrap_or(PReg::NONE);
            let temporary = if temporary_reg.is_some() {
                Location::Register(temporary_reg)
            } else {
                Location::Slot(self.get_or_create_emergency_slot(&mut emergency_slots[0]))
            };
            self.emit_move(Move { vreg, to: temporary, from, is_spill: false }, busy, &mut emergency_slots[1]);
            (list[index].from, dependencies[temporary.index()].readers, dependencies[from.index()].readers) =
                (temporary, 1, 0);
            ready.push(dependencies[from.index()].writer as usize - 1);
        }
        list.clear();
        self.scratch.moves = moves;
    }

    fn get_or_create_emergency_slot(&mut self, slot: &mut Slot) -> Slot {
        if slot.is_none() {
            *slot = self.mir.add_slot(SlotKind::Spill, MAX_REGISTER_BYTES, Align(3));
        }
        *slot
    }

    fn emit_move(&mut self, pending_move: Move, busy: RegSet, emergency_slot: &mut Slot) {
        let vreg = pending_move.vreg;
        match (pending_move.to, pending_move.from) {
            (Location::Register(to), Location::Register(from)) => self.emit_copy(vreg, to, from),
            (Location::Register(to), Location::Slot(from)) => self.emit_load(vreg, to, from),
            (Location::Register(to), Location::Remat) => self.emit_value_into(vreg, to),
            (_, Location::Register(from)) if pending_move.is_spill => self.emit_spill(vreg, from),
            (Location::Slot(to), Location::Register(from)) => drop(self.emit_store(vreg, to, from)),
            _ => {
                let usable = self.get_allocatable_registers(vreg) & self.usable_without_save;
                let scratch_reg =
                    usable.prefer(usable - busy).first().expect("each register class has a caller-saved register");
                // A scavenged register may hold a value of any width.
                let scavenged = busy.contains(scratch_reg).then(|| {
                    let class = self.mir.vregs.class(vreg);
                    let vregs = &self.mir.vregs;
                    let max_widths = || {
                        vregs
                            .ids()
                            .filter(|&other| vregs.class(other) == class)
                            .map(|other| vregs.width(other))
                            .max()
                            .unwrap_or(8)
                    };
                    let width = *self.max_widths[class as usize].get_or_insert_with(max_widths);
                    (self.mir.add_vreg(class, width), self.get_or_create_emergency_slot(emergency_slot))
                });
                if let Some((saved_vreg, slot)) = scavenged {
                    self.emit_store(saved_vreg, slot, scratch_reg);
                }
                self.emit_move(Move { to: Location::Register(scratch_reg), ..pending_move }, busy, emergency_slot);
                self.emit_move(Move { from: Location::Register(scratch_reg), ..pending_move }, busy, emergency_slot);
                if let Some((saved_vreg, slot)) = scavenged {
                    self.emit_load(saved_vreg, scratch_reg, slot);
                }
            }
        }
    }
}
