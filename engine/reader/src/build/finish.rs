//! The steps that need the complete body: resolving forward references, and running the checks of edges and phis.

use super::{Builder, Result, Typed, ensure};
use ecsel_ir::*;

impl Builder<'_> {
    /// Completes the body. `defined` maps the key of a [forward reference](Self::add_forward_reference) to its value,
    /// and `labels` are the address-taken blocks.
    pub fn finish(mut self, defined: impl Fn(u32) -> Result<Typed>, labels: impl Iterator<Item = Block>) -> Result<()> {
        ensure!(self.at_block_start() && !self.body.blocks.is_empty(), "the last block has no terminator");
        if self.body.insts.len().max(self.body.constants.len()) >= Value::MAX_IDS {
            return Err(Fault::unsupported("a function of more than 500 million instructions"));
        }
        for &operand in &self.scratch.unresolved {
            let placeholder = self
                .body
                .operands
                .value(operand)
                .as_placeholder()
                .expect("`unresolved` lists only placeholder operands");
            let (key, ty) = self.scratch.placeholders[placeholder];
            let value = defined(key)?.of_type(ty)?;
            self.body.operands.set_value(operand, value);
            if let Some(inst) = value.as_inst() {
                self.body.insts.set_uses(inst, self.body.insts.uses(inst) + 1);
            }
        }
        if !self.scratch.records.raw.is_empty() {
            self.finish_records(|key| defined(key).ok().map(|typed| typed.value));
        }
        self.body.labels.extend(labels.map(|block| (block, block)));
        self.body.labels.sort_unstable();
        self.body.labels.dedup();
        let last_label = self.body.labels.last().map_or(0, |(block, _)| block.index());
        ensure!(last_label < self.body.blocks.len(), "a blockaddress names block {last_label}, which does not exist");
        self.scratch.edges.check_edges(self.body)?;
        if self.has_phis { self.scratch.edges.check_phis(self.body) } else { Ok(()) }
    }
}
