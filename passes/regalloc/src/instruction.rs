//! Assigns registers to the operands of one instruction.

use crate::parallel_moves::{Location, Move};
use crate::{Allocator, DEAD};
use ecsel_codegen::{
    Address, AddressBase, MInst, MOperand, MOperandRow, MachineInstFlags, OperandFlags, PReg, RegClass, RegSet, VReg,
};
use ecsel_tables::Span;

/// The registers that the current instruction has reserved so far.
#[derive(Clone, Copy, Default)]
struct ReservedRegisters {
    /// The registers that it reads, or that are being loaded for it.
    read: RegSet,
    /// The registers that unconstrained operands must avoid.
    forbidden: RegSet,
    /// The registers of its definitions.
    written: RegSet,
    /// The registers that it clobbers. A value that is evicted for one of its operands must not move to these.
    clobbered: RegSet,
}

impl Allocator<'_> {
    #[inline]
    pub(crate) fn allocate_instruction(&mut self, inst: MInst, is_branch: bool) {
        self.point += 1;
        let (mut operands, flags) = (self.mir.insts.operands(inst), self.mir.insts.flags(inst));
        let (mut combined_flags, mut reserved, mut is_missing) =
            (OperandFlags::USE, ReservedRegisters::default(), false);
        for operand in operands.iter() {
            let (Some(vreg), flags) = (self.mir.operands.vreg(operand).get(), self.mir.operands.flags(operand)) else {
                continue;
            };
            let value = &mut self.scratch.values[vreg];
            value.next_use = self.scratch.next_uses[operand];
            combined_flags |= flags;
            if !flags.intersects(OperandFlags::DEF | OperandFlags::FIXED) {
                reserved.read |= RegSet::singleton(value.reg);
                is_missing |= !value.reg.is_some();
                self.mir.operands.set_reg(operand, value.reg);
            }
        }
        if combined_flags.intersects(OperandFlags::FIXED | OperandFlags::CALLER_SAVED_ONLY)
            || flags.contains(MachineInstFlags::CLOBBERS)
        {
            reserved = self.satisfy_constraints(inst, combined_flags);
            is_missing = true;
        }
        if combined_flags.contains(OperandFlags::TIED) {
            self.prepare_tied(operands, &mut reserved);
        }
        if is_missing {
            operands = self.reload_operands(inst, &mut reserved);
        }

        for operand in operands.iter() {
            if let Some(vreg) = self.mir.operands.vreg(operand).get()
                && let value = self.scratch.values[vreg]
                && value.next_use & DEAD != 0
                && value.reg.is_some()
            {
                self.release_register(value.reg);
            }
        }
        self.release_registers(reserved.clobbered);
        if flags.contains(MachineInstFlags::INVOKE) {
            self.save_unwind_state();
        }
        if !combined_flags.contains(OperandFlags::DEF) {
            return self.mir.order.push(inst);
        }
        for operand in operands.iter() {
            let (Some(vreg), flags) = (self.mir.operands.vreg(operand).get(), self.mir.operands.flags(operand)) else {
                continue;
            };
            if flags & (OperandFlags::DEF | OperandFlags::FIXED | OperandFlags::TIED) == OperandFlags::DEF {
                let reg = self.choose_register(vreg, reserved.written, reserved.read | reserved.clobbered);
                self.mir.operands.set_reg(operand, reg);
                reserved.written.insert(reg);
            }
        }
        self.mir.order.push(inst);
        self.mir.frame.written |= reserved.written;
        for operand in operands.iter() {
            let MOperandRow { vreg, flags, reg } = self.mir.operands.row(operand);
            if flags.contains(OperandFlags::DEF) && vreg.is_some() && !self.is_dead(vreg) {
                self.occupy_register(reg, vreg, false);
                if !is_branch {
                    self.record_definition_point(vreg, reg);
                }
            }
        }
        if self.has_global_assignment && combined_flags.contains(OperandFlags::FIXED) && !is_branch {
            self.move_to_assigned_registers(reserved.written);
        }
    }

    /// Moves or spills the live values that `inst` would clobber, and loads its fixed registers.
    #[inline(never)]
    fn satisfy_constraints(&mut self, inst: MInst, combined_flags: OperandFlags) -> ReservedRegisters {
        let (operands, mut clobbers) = (self.mir.insts.operands(inst), self.mir.clobbers(inst));
        self.mir.frame.written |= clobbers;
        let (mut reserved, mut refilled, mut unconstrained) =
            (ReservedRegisters::default(), RegSet::EMPTY, RegSet::EMPTY);

        for operand in operands.iter() {
            let MOperandRow { vreg, flags, reg } = self.mir.operands.row(operand);
            if vreg.is_none() {
                continue;
            } else if flags.contains(OperandFlags::FIXED | OperandFlags::DEF) {
                reserved.written.insert(reg);
            } else if flags.contains(OperandFlags::FIXED) {
                reserved.read.insert(reg);
                refilled |= if self.get_current_register(vreg) == reg { RegSet::EMPTY } else { RegSet::singleton(reg) };
            } else if !flags.contains(OperandFlags::DEF) {
                unconstrained |= RegSet::singleton(self.get_current_register(vreg));
            }
        }
        if combined_flags.contains(OperandFlags::CALLER_SAVED_ONLY) {
            reserved.forbidden |= self.file.callee_saved;
        }
        // No register preserves a vector that is wider than `saved_vector_bytes` across a call.
        let mut too_wide = RegSet::EMPTY;
        if self.mir.insts.flags(inst).contains(MachineInstFlags::CALL) {
            let wide = (self.occupied & RegClass::Vector.registers())
                .iter()
                .filter(|reg| self.mir.vregs.width(self.occupants[reg.index()]) > self.file.saved_vector_bytes);
            too_wide = wide.fold(too_wide, |all, reg| all | RegSet::singleton(reg));
        }
        clobbers |= reserved.written | too_wide;

        let (conflicting, unavailable) =
            (unconstrained & (refilled | reserved.forbidden), clobbers | reserved.read | reserved.forbidden);
        for reg in ((clobbers | refilled | conflicting) & self.occupied).iter() {
            let (vreg, must_move) = (self.occupants[reg.index()], conflicting.contains(reg));
            let survives = !self.is_dead(vreg);
            let eviction_target = match (survives && !too_wide.contains(reg))
                .then(|| self.find_eviction_target(reg, unavailable))
                .flatten()
            {
                None if must_move && !self.is_constant(vreg) => {
                    let free = (self.get_allocatable_registers(vreg) & self.usable_without_save) - self.occupied;
                    self.pick_free_register(free - reserved.read - reserved.forbidden, vreg)
                }
                eviction_target => eviction_target,
            };
            if survives && eviction_target.is_none_or(|eviction_target| clobbers.contains(eviction_target))
                || must_move && eviction_target.is_none()
            {
                self.ensure_stored(reg);
            }
            match eviction_target {
                // The old register still holds the value, so a fixed use of it needs no copy.
                Some(eviction_target) => self.move_to_register(reg, eviction_target),
                None if must_move && !refilled.contains(reg) => self.release_register(reg),
                None => {}
            }
        }

        if !refilled.is_empty() {
            self.load_fixed_registers(operands, refilled, reserved.read | reserved.forbidden);
        }
        for operand in operands
            .iter()
            .filter(|&operand| !self.mir.operands.flags(operand).intersects(OperandFlags::DEF | OperandFlags::FIXED))
        {
            reserved.read |= self
                .mir
                .operands
                .vreg(operand)
                .get()
                .map_or(RegSet::EMPTY, |vreg| RegSet::singleton(self.get_current_register(vreg)));
        }
        ReservedRegisters { clobbered: clobbers, ..reserved }
    }

    /// Loads the values of fixed uses into the `refilled` registers, which do not hold them yet.
    fn load_fixed_registers(&mut self, operands: Span<MOperand>, refilled: RegSet, reserved: RegSet) {
        let get_fixed_use = |this: &Self, operand| {
            let MOperandRow { vreg, flags, reg } = this.mir.operands.row(operand);
            (flags & (OperandFlags::DEF | OperandFlags::FIXED) == OperandFlags::FIXED
                && vreg.is_some()
                && refilled.contains(reg))
            .then_some((vreg, reg))
        };
        // Usually no source is also a destination, so the moves need no ordering.
        if (refilled & self.occupied).is_empty() {
            for operand in operands.iter() {
                if let Some((vreg, reg)) = get_fixed_use(self, operand) {
                    self.emit_value_into(vreg, reg);
                }
            }
        } else {
            for operand in operands.iter() {
                if let Some((vreg, reg)) = get_fixed_use(self, operand) {
                    let from = self.get_source_location(vreg, self.get_current_register(vreg));
                    self.scratch.moves.push(Move { vreg, to: Location::Register(reg), from, is_spill: false });
                }
            }
            self.emit_moves(self.occupied | reserved);
            self.release_registers(refilled);
        }
    }

    /// Assigns a register to each tied definition, and loads the value of its tied use into it.
    fn prepare_tied(&mut self, operands: Span<MOperand>, reserved: &mut ReservedRegisters) {
        let is_tied = |this: &Self, operand, flags| {
            this.mir.operands.flags(operand) & (OperandFlags::TIED | OperandFlags::DEF) == OperandFlags::TIED | flags
        };
        let mut uses = operands.iter();
        for result in operands.iter() {
            if !is_tied(self, result, OperandFlags::DEF) {
                continue;
            }
            let source =
                uses.find(|&operand| is_tied(self, operand, OperandFlags::USE)).expect("a tied definition has its use");
            let defined = self.mir.operands.vreg(result);
            if self.mir.operands.flags(source).contains(OperandFlags::COMMUTABLE) {
                self.commute_operands(defined, source);
            }
            let (vreg, assigned_reg) = (self.mir.operands.vreg(source), self.get_assigned_register(defined));
            let (current, avoid) = (self.get_current_register(vreg), reserved.written | reserved.forbidden);
            let prefers_assigned_register = assigned_reg.is_some()
                && assigned_reg != current
                && !(self.occupied | reserved.read).contains(assigned_reg)
                && !self.is_used_in_block(defined);
            let reg =
                if current.is_some() && self.is_dead(vreg) && !avoid.contains(current) && !prefers_assigned_register {
                    current
                } else {
                    let reg = self.choose_register(defined, reserved.read | avoid, reserved.clobbered);
                    self.emit_value_into(vreg, reg);
                    reg
                };
            self.mir.operands.set_reg(result, reg);
            self.mir.operands.set_reg(source, reg);
            reserved.read.insert(reg);
            reserved.written.insert(reg);
        }
    }

    /// Swaps the commutable operand `first` with the next operand, if that one is cheaper to overwrite.
    #[inline]
    fn commute_operands(&mut self, result: VReg, first: MOperand) {
        let second = MOperand::new(first.index() + 1);
        let (a, b) = (self.mir.operands.vreg(first), self.mir.operands.vreg(second));
        let get_overwrite_score = |vreg| match (self.get_current_register(vreg), self.is_dead(vreg)) {
            (reg, true) if reg.is_some() => 2 + u8::from(reg == self.get_assigned_register(result)),
            (reg, _) => u8::from(!reg.is_some()),
        };
        if get_overwrite_score(b) > get_overwrite_score(a) {
            self.mir.operands.set_vreg(first, b);
            self.mir.operands.set_vreg(second, a);
            let reg = self.get_current_register(a);
            self.mir.operands.set_reg(second, reg);
        }
    }

    /// Reloads the uses that are in no register, or folds one into a memory operand. Returns the remaining operands.
    #[inline(never)]
    fn reload_operands(&mut self, inst: MInst, reserved: &mut ReservedRegisters) -> Span<MOperand> {
        let (operands, mut folded) = (self.mir.insts.operands(inst), MOperand::NONE);
        for operand in operands.iter() {
            let (vreg, flags) = (self.mir.operands.vreg(operand), self.mir.operands.flags(operand));
            if vreg.is_none() || flags.intersects(OperandFlags::DEF | OperandFlags::FIXED | OperandFlags::TIED) {
                continue;
            }
            if !self.get_current_register(vreg).is_some() {
                if flags.contains(OperandFlags::FOLDABLE)
                    && !self.is_constant(vreg)
                    && !self.is_used_in_block(vreg)
                    && folded.is_none()
                {
                    folded = operand;
                    continue;
                }
                let reg = self.choose_register(
                    vreg,
                    reserved.read | reserved.forbidden,
                    reserved.written | reserved.clobbered,
                );
                self.emit_value_into(vreg, reg);
                self.occupy_register(reg, vreg, true);
                reserved.read.insert(reg);
            }
            self.mir.operands.set_reg(operand, self.get_current_register(vreg));
        }
        let Some(folded) = folded.get() else { return operands };
        let vreg = self.mir.operands.vreg(folded);
        let address = Address::new(AddressBase::Slot(self.get_spill_slot(vreg)), 0);
        for index in folded.index() + 1..operands.indices().end {
            self.mir.operands.set_row(MOperand::new(index - 1), self.mir.operands.row(MOperand::new(index)));
        }
        let remaining = Span::new(operands.start(), operands.len() - 1);
        self.mir.insts.set_operands(inst, remaining);
        self.mir.insts.set_address(inst, address);
        self.mir.insts.set_flags(inst, self.mir.insts.flags(inst) | MachineInstFlags::MEMORY);
        self.scratch.folded.push((inst, vreg));
        remaining
    }

    /// Moves the values in the `arrived` registers to their assigned registers, where those are free.
    pub(crate) fn move_to_assigned_registers(&mut self, mut arrived: RegSet) {
        loop {
            let can_move = |&reg: &PReg| {
                let (vreg, assigned_reg) =
                    (self.occupants[reg.index()], self.get_assigned_register(self.occupants[reg.index()]));
                let is_global = self.scratch.values[self.scratch.values[vreg].web].is_global;
                assigned_reg.is_some() && !self.occupied.contains(assigned_reg) && is_global
            };
            let Some(reg) = (arrived & self.occupied).iter().find(can_move) else { return };
            self.move_to_register(reg, self.get_assigned_register(self.occupants[reg.index()]));
            arrived.remove(reg);
        }
    }
}
