//! Checks the edges of a body, and that its phis agree with them.

use super::Result;
use crate::*;
use ecsel_tables::{BitSet, Lists, Map};

/// The checker, with scratch buffers that are reused across functions.
#[derive(Default)]
pub struct EdgeChecker {
    /// The blocks that start with a `landingpad`. The caller fills it before `check_edges`.
    pub landing_pads: BitSet<Block>,
    /// The edges into blocks with phis, as target and source.
    edges: Vec<(Block, Block)>,
    predecessors: Lists<Block, Block>,
    /// For each predecessor of the block being checked, the number of edges without a phi entry yet, and the incoming
    /// value.
    unmatched_edges: Map<Block, (u32, Value)>,
}

impl EdgeChecker {
    /// Checks that each successor exists, and is a landing pad exactly if its edge is an unwind edge.
    pub fn check_edges(&self, body: &Body) -> Result<()> {
        for block in body.blocks.ids() {
            let is_invoke = body.blocks.last(block).get().is_some_and(|last| body.insts.opcode(last) == Opcode::Invoke);
            for (position, target) in body.successors(block).enumerate() {
                ensure!(
                    target.index() < body.blocks.len(),
                    "a branch goes to block {}, which does not exist",
                    target.index()
                );
                ensure!(target.index() != 0, "block {} branches to the entry block", block.index());
                let is_landing_pad = self.landing_pads.contains(target);
                let is_unwind_edge = is_invoke && position == 1;
                ensure!(
                    is_landing_pad || !is_unwind_edge,
                    "an invoke unwinds to block {}, which has no landingpad",
                    target.index()
                );
                ensure!(
                    is_unwind_edge || !is_landing_pad,
                    "a branch goes to block {}, which starts with a landingpad",
                    target.index()
                );
            }
        }
        ensure!(!self.landing_pads.contains(body.entry()), "the entry block is a landing pad");
        Ok(())
    }

    /// Checks that each phi has one entry per incoming edge. `check_edges` must have succeeded.
    pub fn check_phis(&mut self, body: &Body) -> Result<()> {
        let has_phis = |block| body.insts.opcode(body.blocks.first(block)) == Opcode::Phi;
        ensure!(!has_phis(body.entry()), "the entry block has a phi");
        let edges = body.blocks.ids().flat_map(|from| body.successors(from).map(move |to| (to, from)));
        self.edges.clear();
        self.edges.extend(edges.filter(|&(to, _)| has_phis(to)));
        self.predecessors.group(body.blocks.len(), self.edges.iter().copied());
        self.unmatched_edges.reset(body.blocks.len(), (0, Value::NONE));
        for block in body.blocks.ids() {
            for phi in body.phis(block) {
                let predecessors = &self.predecessors[block];
                ensure!(
                    body.operand_count(phi) == 2 * predecessors.len(),
                    "a phi needs one value for each edge into its block, block {}",
                    block.index()
                );
                for &from in predecessors {
                    self.unmatched_edges[from] = (self.unmatched_edges[from].0 + 1, Value::NONE);
                }
                for (value, from) in body.incoming(phi) {
                    let unmatched = self.unmatched_edges.get(from).copied().filter(|&(edges, _)| edges > 0);
                    let (edges, previous) = unmatched.ok_or_else(|| {
                        Fault::invalid(format_args!(
                            "a phi in block {} names block {}, which is not a predecessor",
                            block.index(),
                            from.index()
                        ))
                    })?;
                    // Equal pooled constants may have different `Value`s.
                    let agrees =
                        previous == Value::NONE || previous == value || is_pooled(previous) && is_pooled(value);
                    ensure!(agrees, "a phi has two values for the predecessor block {}", from.index());
                    self.unmatched_edges[from] = (edges - 1, value);
                }
            }
        }
        Ok(())
    }
}

fn is_pooled(value: Value) -> bool {
    matches!(value.kind(), ValueKind::LocalConst(_) | ValueKind::ModuleConst(_))
}
