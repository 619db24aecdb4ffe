//! Debug info: the originating IR instruction of each node, and the node that holds each debug record's value.
//!
//! At `-O0`, every value that a record refers to is also stored in a dedicated stack slot, so that it is always
//! available.

use super::{FunctionLowering, value_type};
use ecsel_codegen::{AddressBase, DebugValueBinding, OptLevel, SdValue, SlotKind, ValueLocation};
use ecsel_ir::{Access, Align, Inst, Opcode, Type};
use ecsel_tables::{BitSet, Optional};

#[derive(Default)]
pub(super) struct Scratch {
    /// The instructions whose values must be stored in a slot, even if they have no uses.
    pub spilled_values: BitSet<Inst>,
    slots: Optional<Inst, ValueLocation>,
    /// The records that have a position: the instruction that each precedes, and its index.
    positions: Vec<(Inst, usize)>,
    /// The index in `positions` of the first record after the current instruction.
    next: usize,
}

/// Whether one register holds a value of `ty` in its memory representation.
fn fits_register(ty: Type) -> bool {
    match ty {
        _ if !ty.is_primitive() => false,
        _ if ty.is_vector() => ty.scalar_bits() >= 8 && ty.scalar_bits().is_power_of_two(),
        _ => ty.bits() <= 64,
    }
}

impl FunctionLowering<'_> {
    #[inline]
    pub(super) fn start_debug(&mut self) {
        let (records, scratch) = (&self.body.variables.records, &mut self.state.debug);
        scratch.spilled_values.reset(0);
        scratch.slots.clear();
        scratch.positions.clear();
        for (index, record) in records.iter().enumerate() {
            self.builder.mir.debug.bindings.push(DebugValueBinding::default());
            scratch.positions.extend(record.before.get().map(|before| (before, index)));
            if let Some(inst) = record.value.as_inst().filter(|_| self.builder.cx.options.level == OptLevel::O0) {
                scratch.spilled_values.insert(inst);
            }
        }
    }

    /// Sets `inst` as the origin of the nodes that are built from now on.
    #[inline(never)]
    pub(super) fn set_debug_origin(&mut self, inst: Inst) {
        let (body, previous) = (self.body, self.builder.origin);
        if previous.is_none() {
            (0..body.param_count).for_each(|param| self.store_debug_value(Inst::new(param)));
        }
        let is_first = previous.is_none() || body.insts.block(previous) != self.source;
        if !is_first {
            self.store_debug_value(previous);
        }
        let (scratch, debug) = (&mut self.state.debug, &mut self.builder.mir.debug);
        if is_first {
            scratch.next = scratch.positions.partition_point(|&(before, _)| before < body.blocks.first(self.source));
        }
        while let Some(&(_, index)) = scratch.positions.get(scratch.next).filter(|&&(before, _)| before <= inst) {
            debug.bindings[index].block = self.builder.block;
            scratch.next += 1;
        }
        debug.terminators.set(self.builder.block, inst);
        self.builder.origin = inst;
    }

    #[inline]
    fn store_debug_value(&mut self, inst: Inst) {
        if !self.state.debug.spilled_values.contains(inst) {
            return;
        }
        let (value, ty) = (self.state.values[inst], self.body.insts.ty(inst));
        if value == SdValue::NONE
            || !ty.is_primitive()
            || self.dag.address(value).is_some_and(|address| address.0.is_stack())
        {
            return;
        }
        // No node may be inserted between phis.
        if self.body.insts.opcode(inst) != Opcode::Phi {
            self.builder.origin = inst;
            let address = self.create_stack_slot(SlotKind::Local, value_type(ty).bytes().next_multiple_of(8), Align(3));
            self.store_value(ty, value, address, Access::default(), 0);
            if let Some((AddressBase::Slot(slot), _)) = self.dag.address(address) {
                self.state.debug.slots.set(inst, ValueLocation::Slot(slot));
            }
        }
    }

    #[inline]
    pub(super) fn finish_debug(&mut self) {
        let (body, state, module) = (self.body, &*self.state, &self.builder.cx.module);
        for (record, binding) in body.variables.records.iter().zip(&mut self.builder.mir.debug.bindings) {
            binding.location = match record.value.as_inst() {
                None => body.scalar(record.value, module).map_or(ValueLocation::Unavailable, ValueLocation::Constant),
                Some(inst) if state.debug.slots.get(inst) != ValueLocation::Unavailable => state.debug.slots.get(inst),
                Some(inst) if state.values[inst] != SdValue::NONE && fits_register(value_type(body.insts.ty(inst))) => {
                    ValueLocation::Node(state.values[inst])
                }
                Some(_) => ValueLocation::Unavailable,
            };
        }
    }
}
