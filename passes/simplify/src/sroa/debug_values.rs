//! Converts the `#dbg_declare` of a promoted alloca to `#dbg_value` records.

use super::{AccessKind, AllocaAccess, ScalarReplacement};
use ecsel_ir::*;
use smallvec::SmallVec;

/// An alloca with more writes than this gets no records, since the overlap test is quadratic.
const MAX_WRITES: usize = 32;

impl ScalarReplacement {
    /// Adds a record for each fragment of an alloca that exactly one store writes. It holds wherever the stored value
    /// is live.
    pub(super) fn create_debug_values(&self, body: &mut Body) {
        let mut writes = Vec::from_iter(self.uses.iter().filter(|access| access.kind != AccessKind::Read));
        writes.sort_by_key(|access| access.alloca);
        for index in 0..body.variables.records.len() {
            let record = body.variables.records[index];
            let is_simple_declare = record.is_address && record.expression.is_none();
            let address =
                body.recorded_value(&record).filter(|_| is_simple_declare).and_then(|address| self.get_origin(address));
            let Some((alloca, 0)) = address else { continue };
            let data = &self.allocas[alloca];
            if data.is_unpromotable && data.is_read {
                continue;
            }
            let own_accesses = &writes[writes.partition_point(|access| access.alloca < alloca)..];
            let own_accesses: SmallVec<[&AllocaAccess; 4]> = own_accesses
                .iter()
                .copied()
                .take_while(|access| access.alloca == alloca)
                .take(MAX_WRITES + 1)
                .collect();
            let stores = || own_accesses.iter().filter(|access| access.kind == AccessKind::Write);
            if data.is_unpromotable || own_accesses.len() > MAX_WRITES {
                continue;
            }
            let bits = |access: &AllocaAccess| Fragment {
                offset: (access.offset as u32).wrapping_mul(8),
                size: access.size.wrapping_mul(8),
            };
            for store in stores().filter(|access| access.ty != Type::VOID && data.size < 1 << 28) {
                let (value, block, part) = (body.operand(store.inst, 0), body.insts.block(store.inst), bits(store));
                let is_only_writer = stores().all(|other| other.inst == store.inst || !bits(other).overlaps(part));
                // The value must be a constant, a parameter, or defined in `block` or the entry block, or the alloca's
                // `lifetime.start` must be in `block`. Otherwise the record could show a value that was never stored.
                let starts_here = |marker: &&AllocaAccess| {
                    body.insts.opcode(marker.inst) == Opcode::LifetimeStart && body.insts.block(marker.inst) == block
                };
                if is_only_writer
                    && (body.is_defined_in_block_or_entry(value, block) || own_accesses.iter().any(starts_here))
                {
                    let part = Fragment { offset: record.fragment.offset.saturating_add(part.offset), ..part };
                    let fragment = if u64::from(store.size) == data.size { record.fragment } else { part };
                    body.variables.records.push(DebugRecord { value, fragment, is_address: false, ..record });
                }
            }
        }
    }
}
