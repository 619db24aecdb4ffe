//! Memory intrinsics: short ones become a load and a store, and a copy of a copy reads the original.

use crate::Transforms;
use crate::combiner::Combiner;
use crate::gvn::AvailableValue;
use crate::memory_events::EventKind;
use crate::sroa::convert::build_byte_splat;
use ecsel_analysis::alias::MemoryLocation;
use ecsel_ir::*;

impl Combiner<'_> {
    pub(crate) fn simplify_mem_intrinsic(&mut self, inst: Inst) {
        let (opcode, transfer) = (self.body.insts.opcode(inst), MemIntrinsicInfo::from(self.body.insts.payload(inst)));
        let [destination, source, length] = [0, 1, 2].map(|index| self.body.operand(inst, index));
        if transfer.volatile {
            return self.record_side_effect(inst);
        }
        let is_enabled = self.is_enabled(Transforms::MEMCPY_OPT);
        if is_enabled && (self.constant(length) == Some(0) || destination == source) {
            return self.body.remove(inst);
        }
        let location = MemoryLocation::of_mem_intrinsic(self.module, self.body, inst, 0);
        if is_enabled
            && matches!(location.size, 1 | 2 | 4 | 8)
            && (opcode != Opcode::MemSet || self.constant(source).is_some())
        {
            let (ty, aligned) =
                (Type::int(8 * location.size), |align| u64::from(Access { align, ..Access::default() }));
            let value = match self.constant(source).filter(|_| opcode == Opcode::MemSet) {
                Some(byte) => build_byte_splat(self.body, ty, byte as u8),
                None => self.create_load(ty, source, aligned(transfer.source)),
            };
            self.body.rewrite(inst, Opcode::Store, &[value, destination]);
            self.body.insts.set_payload(inst, aligned(transfer.destination));
            self.progress.enables_sroa = true;
            return self.simplify_store(inst);
        }
        let mut reads_destination = false;
        if opcode != Opcode::MemSet {
            let mut read = MemoryLocation::of_mem_intrinsic(self.module, self.body, inst, 1);
            if is_enabled
                && let AvailableValue::Copied(copy, offset) =
                    self.find_available_value(self.scratch.memory.latest, &read, Type::VOID, false, false)
                && let Some((address, align)) = self.build_copy_source_address(copy, offset, read.size)
            {
                let earlier = MemoryLocation::new(self.module, self.body, address, read.size.into());
                if !self.aliases.may_alias(self.module, self.body, &earlier, &location) {
                    self.body.set_operand(inst, 1, address);
                    self.body.insts.set_payload(inst, MemIntrinsicInfo { source: align, ..transfer }.into());
                    (read, self.progress.enables_sroa) = (earlier, true);
                }
            }
            reads_destination = self.aliases.may_alias(self.module, self.body, &read, &location);
            if is_enabled && !reads_destination {
                self.body.insts.set_opcode(inst, Opcode::MemCpy);
            }
        }
        if !reads_destination {
            self.erase_dead_stores(inst, location);
        }
        self.scratch.memory.push(EventKind::Transfer, inst, location);
    }
}
