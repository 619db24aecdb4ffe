//! Load combining: merges an `or` of shifted byte loads into one wide load.

use crate::Builder;
use ecsel_codegen::{Extension, MemOperand, Op, SdValue};
use ecsel_ir::Type;
use smallvec::SmallVec;

/// Enough for a chain of `or`s over eight shifted byte loads.
const MAX_TREE_DEPTH: u32 = 10;

/// The loads of an `or` tree, each with the index of its lowest byte in the result.
type ByteLoads = SmallVec<[(SdValue, u64); 8]>;

impl Builder<'_> {
    fn collect_byte_loads(&self, value: SdValue, shift: u64, loads: &mut ByteLoads, depth: u32) -> Option<()> {
        let operand = |index| self.operand(value, index);
        match self.op_of(value).filter(|_| depth < MAX_TREE_DEPTH && loads.len() < 8 && self.has_one_use(value))? {
            Op::Or if shift == 0 => {
                (0..2).try_for_each(|side| self.collect_byte_loads(operand(side), 0, loads, depth + 1))
            }
            Op::Shl if shift == 0 => {
                let amount = self.constant(operand(1)).filter(|amount| amount.is_multiple_of(8))?;
                matches!(self.dag.op(operand(0)), Op::Load)
                    .then(|| self.collect_byte_loads(operand(0), amount / 8, loads, depth + 1))?
            }
            Op::Load if self.dag.memory(value).extension == Extension::Zero && self.is_load_available(value) => {
                loads.push((value, shift));
                Some(())
            }
            _ => None,
        }
    }

    /// Returns one load, byte-swapped if necessary, that equals `root`, an `or` of byte loads.
    pub(super) fn combine_byte_loads(&mut self, root: SdValue) -> Option<SdValue> {
        let (ty, mut loads) = (self.type_of(root), ByteLoads::new());
        (0..2).try_for_each(|side| self.collect_byte_loads(self.operand(root, side), 0, &mut loads, 0))?;
        let count = loads.len() as u64;
        loads.sort_by_key(|&(_, byte_index)| byte_index);
        let address = |&(load, _): &(SdValue, u64)| self.dag.base_and_offset(self.operand(load, 0));
        let ((base, first), (_, last)) = (address(&loads[0]), address(&loads[loads.len() - 1]));
        let step = if first < last { 1 } else { -1 };
        let is_contiguous = |(index, piece): (u64, &(SdValue, u64))| {
            let memory = self.dag.memory(piece.0);
            piece.1 == index
                && memory.ty == Type::I8
                && memory.segment == 0
                && address(piece) == (base, first.wrapping_add(step * index as i64))
        };
        // Two bytes are usually the start of four, which would no longer match after combining the two.
        let is_whole = count == u64::from(ty.bytes()) || count == 4 || count == 2 && !self.has_one_use(root);
        if self.legality.is_strictly_aligned || !is_whole || !(0..).zip(&loads).all(is_contiguous) {
            return None;
        }
        let lowest = loads[if step == 1 { 0 } else { loads.len() - 1 }].0;
        let memory = MemOperand::simple(Type::int(8 * count as u32), self.dag.memory(lowest).align);
        let loaded = self.load(memory, self.operand(lowest, 0));
        let ordered = if step == 1 { loaded } else { self.unary(Op::Bswap, loaded) };
        Some(self.zext(ordered, ty))
    }
}
