//! Forms pre-indexed and post-indexed loads and stores.
//!
//! An indexed access has the increment as its last operand, and the updated address as its second result.

use crate::Builder;
use ecsel_codegen::{Indexing, MemOperand, Op, SdValue, UseRow};
use ecsel_tables::Span;

/// The maximum distance in nodes between an access and the increment of its pointer.
const SEARCH_WINDOW: usize = 24;

impl Builder<'_> {
    /// Returns the last node that satisfies `test` among the last `SEARCH_WINDOW` nodes of this block.
    fn find_recent_node(&self, test: impl Fn(SdValue) -> bool) -> Option<SdValue> {
        let block = &self.dag.order[self.dag.blocks[self.block].start as usize..];
        block.iter().rev().take(SEARCH_WINDOW).map(|&node| SdValue::from(node)).find(|&node| test(node))
    }

    /// Returns the address of `access` if it is a simple, unindexed load or store of a legal type.
    fn get_unindexed_address(&self, access: SdValue) -> Option<SdValue> {
        let position = match self.dag.op(access) {
            Op::Load => 0,
            Op::Store => 1,
            _ => return None,
        };
        let memory = self.dag.memory(access);
        let value = if position == 0 { access } else { self.operand(access, 0) };
        let is_candidate =
            memory.is_simple() && memory.indexing == Indexing::None && self.legality.is_legal(self.type_of(value));
        is_candidate.then(|| self.operand(access, position))
    }

    /// Returns the base and the increment of `sum`, if an indexed access can encode the increment.
    fn match_increment(&self, sum: SdValue) -> Option<[SdValue; 2]> {
        let (base, offset) = self.dag.base_and_offset(sum);
        (base != sum && offset.unsigned_abs() < self.legality.max_index_offset && !self.dag.op(base).is_leaf())
            .then(|| [base, self.operand(sum, 1)])
    }

    /// Converts `access` to an indexed access with `base` and `step`, and returns the updated address.
    fn convert_to_indexed(&mut self, access: SdValue, indexing: Indexing, [base, step]: [SdValue; 2]) -> SdValue {
        let value = (self.dag.op(access) == Op::Store).then(|| self.operand(access, 0));
        let start = self.dag.uses.next_id();
        value.into_iter().chain([base, step]).for_each(|value| _ = self.dag.uses.push(UseRow { value }));
        self.dag.nodes.set_operands(access.node(), Span::between(start, self.dag.uses.next_id()));
        self.dag.nodes.set_payload(access.node(), MemOperand { indexing, ..self.dag.memory(access) }.into());
        access.second()
    }

    /// Folds pointer increments into accesses. Only edge arguments, such as a loop's pointers, qualify: they need a
    /// register anyway.
    pub(super) fn form_indexed_accesses(&mut self) {
        let mut edge_arguments = smallvec::SmallVec::<[u32; 32]>::new();
        for &node in self.dag.order.iter().filter(|&&node| self.dag.nodes.op(node) == Op::Arguments) {
            edge_arguments.extend(
                self.dag
                    .operands(node.into())
                    .filter(|&value| {
                        self.dag.ty(value) == ecsel_ir::Type::I64
                            && self
                                .match_increment(value)
                                .is_some_and(|[base, _]| self.dag.nodes.uses(base.node()) <= 2)
                    })
                    .map(SdValue::to_bits),
            );
        }
        if !edge_arguments.is_empty() {
            edge_arguments.sort_unstable();
            self.rewrite(|this, node| {
                this.fold_increment(node, |sum| edge_arguments.binary_search(&sum.to_bits()).is_ok())
            });
        }
    }

    /// Returns the replacement of `node` if it is an addition that was folded into an access. The old pointer must have
    /// no later use.
    fn fold_increment(&mut self, node: SdValue, is_edge_argument: impl Fn(SdValue) -> bool) -> Option<SdValue> {
        if self.dag.is(node, Op::Add) {
            let [base, step] = self
                .match_increment(node)
                .filter(|&[base, _]| self.dag.nodes.uses(base.node()) == 2 && is_edge_argument(node))?;
            let access = self.find_recent_node(|access| self.get_unindexed_address(access) == Some(base))?;
            return Some(self.convert_to_indexed(access, Indexing::Post, [base, step]));
        }
        let address = self.get_unindexed_address(node)?;
        let is_used_since = |this: &Self, sum| {
            this.find_recent_node(|other| other == sum || this.dag.operands(other).any(|operand| operand == sum))
                != Some(sum)
        };
        let (sum, indexing) = match self.match_increment(address) {
            Some([base, _]) if self.dag.has_one_use(base) => (address, Indexing::Pre),
            _ if self.dag.nodes.uses(address.node()) == 2 => (
                self.find_recent_node(|sum| self.match_increment(sum).is_some_and(|[base, _]| base == address))?,
                Indexing::Post,
            ),
            _ => return None,
        };
        let is_stored = self.dag.op(node) == Op::Store && self.operand(node, 0) == sum;
        if is_edge_argument(sum) && !is_stored && !is_used_since(self, sum) {
            let updated_address = self.convert_to_indexed(node, indexing, self.match_increment(sum)?);
            self.dag.forward.set(sum.node(), [updated_address; 2]);
            self.dag.nodes.set_uses(node.node(), self.dag.nodes.uses(node.node()) + self.dag.nodes.uses(sum.node()));
            self.dag.nodes.set_operands(sum.node(), Span::default());
            self.dag.nodes.set_op(sum.node(), Op::TokenFactor);
        }
        None
    }
}
