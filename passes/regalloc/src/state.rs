//! The register state during the forward scan, and the copies, spills and reloads that change it.

use crate::{Allocator, DEAD, DefinitionPoint, FAR};
use ecsel_codegen::{
    Address, AddressBase, MInst, MInstRow, MOpcode, MOperandRow, MachineInstFlags, Mir, OperandFlags, PReg, RegClass,
    RegSet, Slot, SlotKind, VReg,
};
use ecsel_ir::Align;
use ecsel_tables::Span;
use std::collections::VecDeque;

/// The number of spill slots of one size that are tested for reuse.
const MAX_SLOT_CANDIDATES: usize = 16;
/// The number of preceding copies that are searched for one that makes a new copy redundant.
const RECENT_COPIES: usize = 8;
/// The number of following program points whose register usage guides the choice of a temporary register.
const LOOKAHEAD_POINTS: u32 = 8;
/// One spill at the definition is preferred up to this factor of the frequency of the spills that it replaces, because
/// it is less code.
const HOISTED_SPILL_BIAS: f32 = 1.25;

/// The spill slots of a function, indexed by the logarithm of their size, each with the last point at which it is live.
#[derive(Default)]
pub(crate) struct SlotPool {
    by_size: [VecDeque<(Slot, u32)>; 7],
    /// The spills that become redundant if their value is spilled at its definition.
    eviction_spills: Vec<MInst>,
    hoisted_spills: Vec<(u32, VReg)>,
}

impl SlotPool {
    pub fn clear(&mut self) {
        self.by_size.iter_mut().for_each(VecDeque::clear);
        self.eviction_spills.clear();
    }

    /// Returns a slot of `size` bytes that is unused from point `start` to point `end`.
    fn allocate_slot(&mut self, mir: &mut Mir, size: u32, start: u32, end: u32) -> Slot {
        let slots = &mut self.by_size[size.ilog2() as usize];
        let reusable = slots
            .iter()
            .take(MAX_SLOT_CANDIDATES)
            .position(|&(_, until)| until < start)
            .filter(|_| !mir.frame.returns_twice);
        let slot = match reusable.and_then(|index| slots.remove(index)) {
            Some((slot, _)) => slot,
            None => mir.add_slot(SlotKind::Spill, size, Align::at_least(size.min(16).into())),
        };
        slots.rotate_left(usize::from(reusable.is_none() && !slots.is_empty()));
        if end != FAR {
            slots.push_back((slot, end));
        }
        slot
    }
}

impl Allocator<'_> {
    #[inline(always)]
    pub(crate) fn get_current_register(&self, vreg: VReg) -> PReg {
        self.scratch.values[vreg].reg
    }

    #[inline(always)]
    pub(crate) fn get_assigned_register(&self, vreg: VReg) -> PReg {
        let assigned_reg = self.scratch.values[self.scratch.values[vreg].web].assigned_reg;
        if self.deferred.contains(assigned_reg) { PReg::NONE } else { assigned_reg }
    }

    #[inline(always)]
    pub(crate) fn is_dead(&self, vreg: VReg) -> bool {
        self.scratch.values[vreg].next_use & DEAD != 0
    }

    /// Whether `vreg` has another reference before the end of the current block.
    #[inline(always)]
    pub(crate) fn is_used_in_block(&self, vreg: VReg) -> bool {
        self.scratch.values[vreg].next_use < self.block_end
    }

    #[inline(always)]
    pub(crate) fn is_constant(&self, vreg: VReg) -> bool {
        self.scratch.values[vreg].is_constant
    }

    #[inline(always)]
    pub(crate) fn get_allocatable_registers(&self, vreg: VReg) -> RegSet {
        self.file.allocatable & self.mir.vregs.class(vreg).registers()
    }

    /// Records that the free register `reg` now holds `vreg`. A constant counts as stored.
    #[inline(always)]
    pub(crate) fn occupy_register(&mut self, reg: PReg, vreg: VReg, is_stored: bool) {
        debug_assert!(!self.occupied.contains(reg) && !self.get_current_register(vreg).is_some());
        self.occupants[reg.index()] = vreg;
        self.scratch.values[vreg].reg = reg;
        self.occupied.insert(reg);
        self.stored.0 = self.stored.0 & !(1 << reg.index()) | u64::from(is_stored) << reg.index();
    }

    #[inline(always)]
    pub(crate) fn release_register(&mut self, reg: PReg) {
        self.scratch.values[self.occupants[reg.index()]].reg = PReg::NONE;
        self.occupied.remove(reg);
    }

    #[inline]
    pub(crate) fn release_registers(&mut self, registers: RegSet) {
        (registers & self.occupied).iter().for_each(|reg| self.release_register(reg));
    }

    /// Returns the spill slot of the web of `vreg`, and creates it on first use.
    pub(crate) fn get_spill_slot(&mut self, vreg: VReg) -> Slot {
        let web = self.scratch.values[vreg].web;
        if self.scratch.values[web].slot.is_none() {
            let [start, end] = if self.has_global_assignment {
                let live = &self.scratch.liveness;
                live.ranges_from(live.intervals[web].first)
                    .fold([FAR, 0], |[start, _], range| [start.min(range.start), range.end])
            } else if self.scratch.values[web].is_global {
                [0, FAR]
            } else {
                [self.scratch.boundaries.order_index; 2]
            };
            let size = u32::from(self.mir.vregs.width(web)).max(if self.mir.vregs.class(web) == RegClass::Int {
                8
            } else {
                4
            });
            self.scratch.values[web].slot = self.scratch.slots.allocate_slot(self.mir, size, start, end);
        }
        self.scratch.values[web].slot
    }

    fn create_instruction(
        &mut self,
        opcode: MOpcode,
        vreg: VReg,
        operands: &[(OperandFlags, PReg)],
        slot: Slot,
    ) -> MInst {
        let span = Span::new(self.mir.operands.next_id(), operands.len());
        for &(flags, reg) in operands {
            self.mir.operands.push(MOperandRow { vreg, flags, reg });
        }
        let (variant, flags) = (
            self.mir.vregs.width(vreg).into(),
            if slot.is_some() { MachineInstFlags::MEMORY } else { MachineInstFlags::empty() },
        );
        let address = Address::new(slot.get().map_or(AddressBase::None, AddressBase::Slot), 0);
        self.mir.insts.push(MInstRow { opcode, variant, flags, operands: span, imm: 0, address })
    }

    /// Whether the last few instructions are copies, one of which left `vreg` in both `to` and `from`.
    fn is_redundant_copy(&self, vreg: VReg, to: PReg, from: PReg) -> bool {
        let mir = &*self.mir;
        let recent = mir.order[self.sequence_start..]
            .iter()
            .rev()
            .take(RECENT_COPIES)
            .take_while(|&&inst| mir.insts.opcode(inst) == MOpcode::COPY);
        let mut copies = recent.map(|&inst| [0, 1].map(|side| mir.operands.row(mir.insts.operands(inst).at(side))));
        let last = copies.find(|[written, _]| written.reg == to || written.reg == from);
        last.is_some_and(|[written, read]| (written.vreg, written.reg, read.reg) == (vreg, from, to))
    }

    pub(crate) fn emit_copy(&mut self, vreg: VReg, to: PReg, from: PReg) {
        if self.has_global_assignment && self.is_redundant_copy(vreg, to, from) {
            return;
        }
        let inst = self.create_instruction(
            MOpcode::COPY,
            vreg,
            &[(OperandFlags::DEF, to), (OperandFlags::USE, from)],
            Slot::NONE,
        );
        self.mir.order.push(inst);
        self.mir.frame.written.insert(to);
    }

    pub(crate) fn emit_store(&mut self, vreg: VReg, to: Slot, from: PReg) -> MInst {
        let inst = self.create_instruction(MOpcode::SPILL, vreg, &[(OperandFlags::USE, from)], to);
        // The slot may belong to a block parameter that takes only the low part of a wider vector.
        self.mir.insts.set_variant(inst, u32::from(self.mir.vregs.width(vreg)).min(self.mir.slots.size(to)) as _);
        self.mir.order.push(inst);
        inst
    }

    pub(crate) fn emit_load(&mut self, vreg: VReg, to: PReg, from: Slot) {
        let inst = self.create_instruction(MOpcode::RELOAD, vreg, &[(OperandFlags::DEF, to)], from);
        self.mir.order.push(inst);
        self.mir.frame.written.insert(to);
    }

    /// Spills `vreg` to its own slot. `hoist_spills` may later replace this by a spill at the definition.
    pub(crate) fn emit_spill(&mut self, vreg: VReg, from: PReg) {
        let slot = self.get_spill_slot(vreg);
        let inst = self.emit_store(vreg, slot, from);
        if self.has_global_assignment {
            self.scratch.slots.eviction_spills.push(inst);
            self.scratch.definitions[vreg].spill_frequency += self.frequency;
        }
    }

    /// Copies, reloads or rematerializes `vreg` into `to`. The register state does not change.
    #[inline]
    pub(crate) fn emit_value_into(&mut self, vreg: VReg, to: PReg) {
        if self.is_constant(vreg) {
            let remat_inst = self.mir.insts.row(self.mir.vregs.remat_inst(vreg));
            let operands =
                Span::new(self.mir.operands.push(MOperandRow { vreg, flags: OperandFlags::DEF, reg: to }), 1);
            self.mir.order.push(self.mir.insts.push(MInstRow { operands, ..remat_inst }));
            self.mir.frame.written.insert(to);
        } else if self.get_current_register(vreg).is_some() {
            self.emit_copy(vreg, to, self.get_current_register(vreg));
        } else {
            let slot = self.get_spill_slot(vreg);
            self.emit_load(vreg, to, slot);
        }
    }

    #[inline]
    pub(crate) fn ensure_stored(&mut self, reg: PReg) {
        if !self.stored.contains(reg) {
            self.emit_spill(self.occupants[reg.index()], reg);
            self.stored.insert(reg);
        }
    }

    /// Moves the value in `from` to the free register `to`.
    pub(crate) fn move_to_register(&mut self, from: PReg, to: PReg) {
        let (vreg, is_stored) = (self.occupants[from.index()], self.stored.contains(from));
        self.emit_copy(vreg, to, from);
        self.release_register(from);
        self.occupy_register(to, vreg, is_stored);
    }

    /// Picks a temporary register for `vreg` among `free`. Prefers one that no web is assigned before the next use of
    /// `vreg`.
    #[inline]
    pub(crate) fn pick_free_register(&self, free: RegSet, vreg: VReg) -> Option<PReg> {
        if !self.has_global_assignment {
            return free.first();
        }
        let mut free =
            free.prefer(free - self.pinned).prefer(RegSet::singleton(self.scratch.liveness.intervals[vreg].hint));
        let distance = (self.scratch.values[vreg].next_use & FAR)
            .saturating_sub(self.point.saturating_sub(self.scratch.boundaries.order_index));
        for point in
            self.scratch.liveness.points[self.point as usize..].iter().take(distance.min(LOOKAHEAD_POINTS) as usize + 1)
        {
            free = free.prefer(free - point.taken).prefer(free - point.hinted);
        }
        free.first()
    }

    /// Returns a free register outside `avoid` for the value in `reg`, if moving it is cheaper than spilling it.
    pub(crate) fn find_eviction_target(&self, reg: PReg, avoid: RegSet) -> Option<PReg> {
        let vreg = self.occupants[reg.index()];
        let free = (self.get_allocatable_registers(vreg) & self.usable_without_save) - self.occupied - avoid;
        match self.get_assigned_register(vreg) {
            _ if self.is_constant(vreg) => None,
            assigned_reg if free.contains(assigned_reg) => Some(assigned_reg),
            assigned_reg if self.is_used_in_block(vreg) || assigned_reg.is_some() && !self.stored.contains(reg) => {
                self.pick_free_register(free, vreg)
            }
            _ => None,
        }
    }

    /// Frees `reg`: its value moves to a register outside `avoid`, or is spilled.
    pub(crate) fn evict_register(&mut self, reg: PReg, avoid: RegSet) {
        match self.find_eviction_target(reg, avoid) {
            Some(eviction_target) => self.move_to_register(reg, eviction_target),
            None => {
                self.ensure_stored(reg);
                self.release_register(reg);
            }
        }
    }

    /// Returns a free register outside `avoid` for `vreg`. An eviction writes to no register in `avoid` or `in_use`.
    #[inline(always)]
    pub(crate) fn choose_register(&mut self, vreg: VReg, avoid: RegSet, in_use: RegSet) -> PReg {
        let (candidates, assigned_reg) =
            (self.get_allocatable_registers(vreg) - avoid, self.get_assigned_register(vreg));
        let free = (candidates & self.usable_without_save) - self.occupied;
        if free.contains(assigned_reg) {
            return assigned_reg;
        }
        if !candidates.contains(assigned_reg)
            && let Some(reg) = self.pick_free_register(free, vreg)
        {
            return reg;
        }
        self.evict_for(vreg, candidates, avoid | in_use)
    }

    #[inline(never)]
    fn evict_for(&mut self, vreg: VReg, candidates: RegSet, avoid: RegSet) -> PReg {
        let (values, assigned_reg) = (&self.scratch.values, self.get_assigned_register(vreg));
        let free = (candidates & self.usable_without_save) - self.occupied;
        let requires_assigned_register = candidates.contains(assigned_reg)
            && (values[values[vreg].web].is_global
                || self.pinned.contains(assigned_reg)
                || self.is_constant(self.occupants[assigned_reg.index()]));
        if !requires_assigned_register && let Some(reg) = self.pick_free_register(free, vreg) {
            return reg;
        }
        // Eviction order: a rematerializable constant outside its assigned register; the furthest next use in this
        // block; a value outside its assigned register; a value that is already spilled; the lowest spill weight.
        let get_eviction_key = |reg: &PReg| {
            let occupant = self.occupants[reg.index()];
            let (value, is_temporary) = (values[occupant], self.get_assigned_register(occupant) != *reg);
            let weight =
                if self.has_global_assignment { self.scratch.liveness.intervals[value.web].weight } else { 0.0 };
            (
                value.is_constant && is_temporary,
                (value.next_use & FAR).min(self.block_end),
                is_temporary,
                self.stored.contains(*reg),
                !weight.to_bits(),
            )
        };
        let victim = if requires_assigned_register {
            Some(assigned_reg)
        } else {
            (candidates & self.occupied).iter().max_by_key(get_eviction_key)
        };
        match (victim, candidates.first()) {
            (Some(victim), _) => {
                self.evict_register(victim, avoid | RegSet::singleton(victim));
                victim
            }
            (None, Some(unsaved)) => {
                self.usable_without_save.insert(unsaved);
                unsaved
            }
            (None, None) => {
                self.is_out_of_registers = true;
                let any = self
                    .get_allocatable_registers(vreg)
                    .first()
                    .expect("each register class has an allocatable register");
                self.release_registers(RegSet::singleton(any));
                any
            }
        }
    }

    /// Records that `vreg` has just been defined in `reg`, so that a spill can be inserted here.
    #[inline(always)]
    pub(crate) fn record_definition_point(&mut self, vreg: VReg, reg: PReg) {
        if self.has_global_assignment {
            self.scratch.definitions[vreg] =
                DefinitionPoint { block: self.block, position: self.mir.order.len() as u32, reg, spill_frequency: 0.0 };
        } else if self.scratch.values[vreg].is_global {
            self.ensure_stored(reg);
        }
    }

    /// Replaces the spills of each value by one spill at its definition, where that is not much more frequent.
    pub(crate) fn hoist_spills(&mut self) {
        let (mut hoisted, mir) = (std::mem::take(&mut self.scratch.slots.hoisted_spills), &mut *self.mir);
        hoisted.clear();
        for &spill in &self.scratch.slots.eviction_spills {
            let vreg = mir.operands.vreg(mir.insts.operands(spill).start());
            let definition = self.scratch.definitions[vreg];
            if definition.block.is_some()
                && mir.blocks.frequency(definition.block) <= HOISTED_SPILL_BIAS * definition.spill_frequency
            {
                mir.insts.set_operands(spill, Span::default());
                hoisted.push((definition.position, vreg));
            }
        }
        hoisted.sort_unstable();
        hoisted.dedup();
        if !hoisted.is_empty() {
            self.insert_spills(&hoisted);
        }
        self.scratch.slots.hoisted_spills = hoisted;
    }

    fn insert_spills(&mut self, hoisted: &[(u32, VReg)]) {
        let mut old_order = std::mem::take(&mut self.scratch.old_order);
        std::mem::swap(&mut old_order, &mut self.mir.order);
        self.mir.order.clear();
        for order_index in 0..self.mir.block_order.len() {
            let block = self.mir.block_order[order_index];
            let (mut done, end) = (self.mir.blocks.start(block), self.mir.blocks.end(block));
            self.mir.blocks.set_start(block, self.mir.order.len() as u32);
            let nearby = hoisted[hoisted.partition_point(|&(position, _)| position < done)..]
                .iter()
                .take_while(|&&(position, _)| position <= end);
            let mut keep_until = |mir: &mut Mir, position: u32| {
                let is_kept = |inst: &&MInst| {
                    mir.insts.opcode(**inst) != MOpcode::SPILL || !mir.insts.operands(**inst).is_empty()
                };
                mir.order.extend(old_order[done as usize..position as usize].iter().filter(is_kept));
                done = position;
            };
            for &(position, vreg) in nearby {
                let definition = self.scratch.definitions[vreg];
                if definition.block == block {
                    keep_until(self.mir, position);
                    let slot = self.get_spill_slot(vreg);
                    self.emit_store(vreg, slot, definition.reg);
                }
            }
            keep_until(self.mir, end);
            self.mir.blocks.set_end(block, self.mir.order.len() as u32);
        }
        self.scratch.old_order = old_order;
    }
}
