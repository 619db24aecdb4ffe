//! Loads and stores of illegal types. They access exactly the bytes of the type.

use crate::{Builder, Values};
use ecsel_codegen::{Extension, MemOperand, Op, SdValue};
use ecsel_ir::Type;
use ecsel_target::TypeAction;

/// Returns the scalar type through which a vector `ty` of at most 64 bits is loaded and stored.
fn get_scalar_access_type(ty: Type) -> Type {
    match ty.bits() {
        64 => Type::F64,
        32 => Type::F32,
        bits => Type::int(bits),
    }
}

/// Returns the largest power of two below `count`.
fn get_low_lane_count(count: u32) -> u32 {
    count.next_power_of_two() / 2
}

impl Builder<'_> {
    /// Returns the type of the single access to the vector `ty`, or `None` if the access must be split.
    fn get_access_type(&self, ty: Type) -> Option<Type> {
        match self.legality.type_action(ty) {
            TypeAction::Scalarize => Some(ty.scalar()),
            TypeAction::Promote(_) | TypeAction::Mask(_) => Some(Type::int(ty.bits())),
            _ if !ty.scalar_bits().is_multiple_of(8) => Some(Type::int(ty.bits())),
            TypeAction::Widen(_) if ty.lanes().is_power_of_two() => Some(get_scalar_access_type(ty)),
            _ => None,
        }
    }

    pub(super) fn legalize_load(&mut self, memory: MemOperand, ty: Type, address: SdValue) -> SdValue {
        if ty.is_vector() {
            if let Some(whole) = self.get_access_type(ty) {
                let value = self.load_at_offset(memory, whole, address, 0);
                return self.bitcast(value, ty);
            }
            let first = ty.vector(get_low_lane_count(ty.lanes()));
            let low = self.load_at_offset(memory, first, address, 0);
            let high =
                self.load_at_offset(memory, ty.vector(ty.lanes() - first.lanes()), address, first.bytes().into());
            let high = self.subvector(high, 0, first.lanes());
            let joined = self.concat([low, high]);
            return self.subvector(joined, 0, ty.lanes());
        }
        let (bytes, (part, count)) = (ty.bytes(), self.legality.parts(ty));
        let mut parts = Values::new();
        for start in (0..bytes).step_by(8).take(count) {
            let (mut done, end, mut word) = (start, bytes.min(start + 8), self.int(part, 0));
            while done < end {
                let size = 1 << (end - done).ilog2();
                let piece = MemOperand { extension: Extension::Zero, ..memory.piece(Type::int(8 * size), done.into()) };
                let piece_address = self.offset_address(address, done.into());
                let piece = self.build_node_with_payload(Op::Load, part, piece.into(), &[piece_address]);
                let shifted = self.binary_imm(Op::Shl, piece, 8 * (done - start));
                (word, done) = (self.or(word, shifted), done + size);
            }
            parts.push(word);
        }
        self.merge_parts(ty, &parts)
    }

    pub(super) fn legalize_store(&mut self, memory: MemOperand, value: SdValue, address: SdValue) -> SdValue {
        let ty = self.type_of(value);
        if ty.is_vector() {
            if let Some(whole) = self.get_access_type(ty) {
                let value = self.bitcast(value, whole);
                return self.store_at_offset(memory, value, address, 0);
            }
            let first = ty.vector(get_low_lane_count(ty.lanes()));
            let (low, high) = (
                self.subvector(value, 0, first.lanes()),
                self.subvector(value, first.lanes(), ty.lanes() - first.lanes()),
            );
            self.store_at_offset(memory, low, address, 0);
            return self.store_at_offset(memory, high, address, first.bytes().into());
        }
        let (bytes, mut last) = (ty.bytes(), address);
        let value = self.bitcast(value, ty.to_int());
        let padded = self.zext(value, Type::int(8 * bytes));
        for (start, word) in (0..bytes).step_by(8).zip(self.split_into_parts(padded)) {
            let (mut done, end) = (start, bytes.min(start + 8));
            while done < end {
                let size = 1 << (end - done).ilog2();
                let (piece, piece_address) =
                    (self.binary_imm(Op::LShr, word, 8 * (done - start)), self.offset_address(address, done.into()));
                last = self.store(memory.piece(Type::int(8 * size), done.into()), piece, piece_address);
                done += size;
            }
        }
        last
    }
}
