//! Store merging: combines a constant store with the adjacent store that precedes it.

use crate::Builder;
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::{FunctionFlags, Type, low_mask};

/// A store of a constant.
#[derive(Clone, Copy)]
struct ConstantStore {
    memory: MemOperand,
    address: SdValue,
    /// The key of the base address: the bits of an `SdValue`, or a packed `AddressBase`.
    base: u64,
    offset: i64,
    bits: u64,
}

impl Builder<'_> {
    fn match_constant_store(&self, memory: MemOperand, value: SdValue, address: SdValue) -> Option<ConstantStore> {
        let bits = self.constant(value)? & low_mask(memory.ty.scalar_bits());
        let (base, offset) = match self.dag.address(address) {
            Some((address_base, offset)) => (address_base.pack(-1), offset.into()),
            None => {
                let (base, offset) = self.dag.base_and_offset(address);
                (base.to_bits().into(), offset)
            }
        };
        let is_candidate = memory.is_simple()
            && memory.segment == 0
            && matches!(memory.ty.bits(), 8 | 16 | 32 | 64)
            && !memory.ty.is_vector();
        is_candidate.then_some(ConstantStore { memory, address, base, offset, bits })
    }

    pub(super) fn merge_stores(&mut self, store: SdValue, value: SdValue, address: SdValue) -> Option<SdValue> {
        let original = self.match_constant_store(self.dag.memory(store), value, address)?;
        let mut merged = original;
        while let Some(wider) = self.merge_with_previous_store(merged) {
            merged = wider;
        }
        if merged.memory == original.memory {
            return None;
        }
        let value = self.int(merged.memory.ty, merged.bits);
        Some(self.store(merged.memory, value, merged.address))
    }

    /// If the previous store is adjacent to `current` and has the same size, erases it and returns the merged store.
    fn merge_with_previous_store(&mut self, current: ConstantStore) -> Option<ConstantStore> {
        let previous = self.get_last_effect().filter(|&effect| self.dag.op(effect) == Op::Store)?;
        let other =
            self.match_constant_store(self.dag.memory(previous), self.operand(previous, 0), self.operand(previous, 1))?;
        let (low, high) = if other.offset < current.offset { (other, current) } else { (current, other) };
        let size = low.memory.ty.bytes();
        if low.base != high.base || high.memory.ty.bytes() != size || high.offset.abs_diff(low.offset) != size.into() {
            return None;
        }
        let (ty, bits) = match size {
            _ if self.legality.is_strictly_aligned && low.memory.align.bytes() <= size.into() => return None,
            8 if self.settings.flags.contains(FunctionFlags::NOIMPLICITFLOAT) => return None,
            8 if low.bits | high.bits == 0 && self.legality.is_legal(Type::I64.vector(2)) => (Type::I64.vector(2), 0),
            8 => return None,
            _ => (Type::int(16 * size), low.bits | high.bits << (8 * size)),
        };
        self.erase_last_effect();
        Some(ConstantStore { memory: MemOperand { ty, ..low.memory }, bits, ..low })
    }
}
