//! Global value numbering: an instruction is replaced with an equal one that dominates it.

mod loads;

pub(crate) use loads::AvailableValue;

use crate::Transforms;
use crate::combiner::Combiner;
use ecsel_ir::*;

/// After this many collisions, the last entry that was probed is evicted.
const MAX_PROBE_COUNT: usize = 6;

impl Combiner<'_> {
    /// Returns a dominating instruction that is equal to `inst`. If there is none, it adds `inst` to the table.
    pub(crate) fn find_or_insert_value_number(&mut self, inst: Inst) -> Option<Value> {
        if !self.is_enabled(Transforms::GVN) {
            return None;
        }
        let (body, table) = (&mut *self.body, &mut self.scratch.value_numbers);
        let (opcode, payload) = (body.insts.opcode(inst), body.insts.payload(inst));
        // The ids of types and attributes differ between runs, and those of constants between text and bitcode, so they
        // must not affect which entries are evicted.
        let seed = opcode as u64 ^ if opcode == Opcode::Call { 0 } else { payload << 8 ^ payload >> 24 };
        let mix = |hash: u64, value: Value| {
            let bits = match value.kind() {
                ValueKind::LocalConst(_) | ValueKind::ModuleConst(_) => body.scalar(value, self.module).unwrap_or(0),
                _ => value.to_bits().into(),
            };
            (hash.rotate_left(26) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = (body.operand_values(inst).fold(seed, mix) >> 32) as u32;
        let mut position = 0;
        for probe in 0..MAX_PROBE_COUNT {
            position = (hash as usize + probe) & (table.len() - 1);
            let (other_hash, other) = table[position];
            if other.is_none() {
                break;
            }
            if other_hash == hash
                && (body.insts.opcode(other), body.insts.payload(other), body.insts.ty(other))
                    == (opcode, payload, body.insts.ty(inst))
                && body.operand_values(other).eq(body.operand_values(inst))
                && match opcode {
                    Opcode::Phi => body.insts.block(other) == self.block,
                    _ => self.dominators.dominates(body.insts.block(other), self.block),
                }
            {
                body.insts.set_flags(other, body.insts.flags(other) & body.insts.flags(inst));
                return Some(other.into());
            }
        }
        table[position] = (hash, inst);
        None
    }
}
