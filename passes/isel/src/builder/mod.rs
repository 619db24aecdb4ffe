//! The node builder, through which `build-dag`, `combine` and `legalize` create every node.
//!
//! The builder threads the chain, so its callers never handle one. When optimising, it folds each new node and CSEs it
//! with an equal node of the same block. During legalization it also legalizes each new node immediately, so an
//! expansion may use any operation on any type.

pub(crate) mod call_lowering;
pub(crate) mod fold;
mod node_builders;
mod vector_abi;

use crate::Lowering;
use ecsel_codegen::{Context, Dag, MBlock, Mir, Node, NodeRow, Op, SdValue, Settings, UseRow};
use ecsel_ir::{Fault, Flags, Inst, Type};
use ecsel_tables::Span;
use ecsel_target::{Action, ArgPart, Legality};
use smallvec::SmallVec;
use std::ops::Range;

/// A short list of values.
pub type Values = SmallVec<[SdValue; 8]>;

/// The description of a node to build.
#[derive(Clone, Copy, Debug)]
pub struct Operation<'a> {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub payload: u64,
    pub operands: &'a [SdValue],
}

const CACHE_SLOTS: usize = 1024;

/// The per-worker scratch memory of a [`Builder`].
pub struct BuilderScratch {
    legality: Legality,
    state: State,
}

struct State {
    /// A direct-mapped CSE cache of `(node, stamp)`. The stamp is that of the node's block or, for a leaf, of its
    /// function. A collision only loses a CSE opportunity.
    cache: Box<[(u32, u32); CACHE_SLOTS]>,
    stamp: u32,
    loads: Vec<SdValue>,
    old_order: Vec<Node>,
    parts: Vec<ArgPart>,
}

impl Default for BuilderScratch {
    fn default() -> Self {
        let (loads, old_order, parts) = Default::default();
        let state = State { cache: Box::new([(0, 0); CACHE_SLOTS]), stamp: 0, loads, old_order, parts };
        Self { legality: Legality::default(), state }
    }
}

/// An insertion point at the end of a block of the DAG.
pub struct Builder<'a> {
    pub cx: &'a Context,
    pub settings: Settings,
    pub target: &'a dyn Lowering,
    pub legality: &'a Legality,
    pub dag: &'a mut Dag,
    pub mir: &'a mut Mir,
    pub origin: Inst,
    pub(crate) block: MBlock,
    legalizing: bool,
    /// The chain of the last node with a side effect in this block.
    chain: SdValue,
    folding: bool,
    function_stamp: u32,
    fault: Option<Fault>,
    state: &'a mut State,
}

impl<'a> Builder<'a> {
    pub fn new(
        cx: &'a Context,
        target: &'a dyn Lowering,
        settings: &Settings,
        dag: &'a mut Dag,
        mir: &'a mut Mir,
        scratch: &'a mut BuilderScratch,
    ) -> Self {
        let BuilderScratch { legality, state } = scratch;
        legality.update(target, settings.features);
        if state.stamp > u32::MAX / 2 {
            state.cache.fill((0, 0));
            state.stamp = 0;
        }
        state.stamp += 1;
        Self {
            cx,
            settings: *settings,
            target,
            legality,
            dag,
            mir,
            origin: Inst::NONE,
            block: MBlock::NONE,
            legalizing: false,
            chain: SdValue::NONE,
            folding: settings.optimize,
            function_stamp: state.stamp,
            fault: None,
            state,
        }
    }

    pub(crate) fn start_legalizing(&mut self) {
        (self.legalizing, self.folding) = (true, true);
    }

    /// Records `fault` unless there is an earlier error, and returns an undefined value of `ty` so that building can
    /// continue.
    #[cold]
    pub fn report_error(&mut self, ty: Type, fault: Fault) -> SdValue {
        self.fault.get_or_insert(fault);
        self.undef(ty)
    }

    #[cold]
    pub fn report_unsupported(&mut self, ty: Type, what: impl std::fmt::Display) -> SdValue {
        self.report_error(ty, Fault::unsupported(what))
    }

    #[inline(always)]
    pub(crate) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Reports an error if the DAG exceeds its node limit. Returns whether there has been no error.
    #[inline(always)]
    pub(crate) fn check_node_limit(&mut self) -> bool {
        if self.dag.nodes.len() > self.dag.node_limit && !self.has_failed() {
            self.report_unsupported(Type::I64, "a function whose types expand it to millions of operations");
        }
        !self.has_failed()
    }

    #[inline]
    pub(crate) fn take_error(&mut self) -> Result<(), Fault> {
        if self.fault.is_some() { self.fault.take().map_or(Ok(()), Err) } else { Ok(()) }
    }

    pub(crate) fn take_parts(&mut self) -> Vec<ArgPart> {
        let mut parts = std::mem::take(&mut self.state.parts);
        parts.clear();
        parts
    }

    pub(crate) fn recycle_parts(&mut self, parts: Vec<ArgPart>) {
        self.state.parts = parts;
    }

    #[inline]
    pub(crate) fn begin_dag_block(&mut self, block: MBlock) {
        (self.block, self.chain) = (block, SdValue::NONE);
        self.state.stamp += 1;
        self.state.loads.clear();
        self.dag.blocks[block].start = self.dag.order.len() as u32;
    }

    #[inline]
    pub(crate) fn end_dag_block(&mut self) {
        self.dag.blocks[self.block].end = self.dag.order.len() as u32;
    }

    #[inline(always)]
    pub fn build_node(&mut self, op: Op, ty: Type, operands: &[SdValue]) -> SdValue {
        self.build_node_with_payload(op, ty, 0, operands)
    }

    #[inline(always)]
    pub fn build_node_with_payload(&mut self, op: Op, ty: Type, payload: u64, operands: &[SdValue]) -> SdValue {
        self.build_operation(Operation { op, ty, flags: Flags::NONE, payload, operands })
    }

    /// Appends `operation` to the block, or returns an existing or folded value that equals it.
    #[inline(never)]
    pub fn build_operation(&mut self, operation: Operation) -> SdValue {
        if self.folding {
            return self.fold_and_add(operation);
        }
        self.dag.has_illegal_nodes |= self.action(operation) != Action::Legal;
        let node = self.push_row(operation);
        self.adjust_use_counts(operation.operands.iter().copied(), 1);
        self.append_node(node, operation.op);
        node.into()
    }

    fn fold_and_add(&mut self, mut operation: Operation) -> SdValue {
        let swapped;
        if let &[left, right] = operation.operands
            && self.dag.op(left) == Op::Constant
            && self.dag.op(right) != Op::Constant
            && (operation.op.is_commutative() || operation.op == Op::ICmp)
        {
            swapped = [right, left];
            let predicate = ecsel_ir::Predicate::from(operation.payload).swapped();
            let payload = if operation.op == Op::ICmp { predicate.into() } else { operation.payload };
            return self.fold_and_add(Operation { operands: &swapped, payload, ..operation });
        }
        operation.flags &= if self.settings.optimize { Flags::all() } else { Flags::NONE };
        let slot = self.is_cse_candidate(operation).then(|| Self::get_cache_slot(operation));
        if let Some(existing) = slot.and_then(|slot| self.lookup_cache(slot, operation, self.state.stamp)) {
            self.dag.nodes.set_flags(existing, self.dag.nodes.flags(existing) & operation.flags);
            return existing.into();
        }
        let node = self.push_row(operation);
        if !operation.op.is_chained()
            && let Some(folded) = self.fold_node(node.into(), operation)
        {
            return folded;
        }
        let is_legal = self.action(operation) == Action::Legal;
        if self.legalizing && (!is_legal || self.has_illegal_operand(operation.operands)) {
            return self.legalize(operation);
        }
        self.dag.has_illegal_nodes |= !is_legal;
        self.adjust_use_counts(operation.operands.iter().copied(), 1);
        self.append_node(node, operation.op);
        if let Some(slot) = slot {
            self.state.cache[slot] = (node.index() as u32, self.state.stamp);
        }
        node.into()
    }

    /// Appends `operation` without folding or legalizing it. The target must be able to select it.
    pub fn build_legal_operation(&mut self, operation: Operation) -> SdValue {
        let node = self.push_row(operation);
        self.adjust_use_counts(operation.operands.iter().copied(), 1);
        self.append_node(node, operation.op);
        node.into()
    }

    /// Looks up `operation` in the CSE cache of the current block.
    pub(crate) fn find_existing_node(&self, operation: Operation) -> Option<SdValue> {
        self.lookup_cache(Self::get_cache_slot(operation), operation, self.state.stamp).map(SdValue::from)
    }

    #[inline]
    fn is_cse_candidate(&self, operation: Operation) -> bool {
        match operation.op {
            Op::Load => ecsel_codegen::MemOperand::from(operation.payload).is_simple(),
            Op::Phi | Op::Result | Op::Arguments => false,
            op => !op.is_chained() && !op.produces_glue() && self.settings.optimize,
        }
    }

    #[inline]
    fn get_cache_slot(Operation { op, ty, payload, operands, .. }: Operation) -> usize {
        let start = payload ^ u64::from(ty.to_bits()) << 8 ^ (op as u64) << 40;
        let mix = |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = operands.iter().fold(mix(0, start), |hash, operand| mix(hash, operand.to_bits().into()));
        (hash >> (64 - CACHE_SLOTS.ilog2())) as usize
    }

    #[inline]
    fn lookup_cache(&self, slot: usize, operation: Operation, stamp: u32) -> Option<Node> {
        let (index, found_stamp) = self.state.cache[slot];
        let (node, nodes) = (Node::new(index as usize), &self.dag.nodes);
        (found_stamp == stamp
            && nodes.payload(node) == operation.payload
            && nodes.op(node) == operation.op
            && nodes.ty(node) == operation.ty
            && self.dag.operands(node.into()).eq(operation.operands.iter().copied())
            && (operation.op != Op::Load || nodes.chain(node) == self.chain))
            .then_some(node)
    }

    /// Returns the legalize action of an operation, from its result type and, where that may differ, its operand type.
    #[inline(always)]
    pub(crate) fn action(&self, Operation { op, ty, operands, .. }: Operation) -> Action {
        use Op::*;
        let of_operand = || self.legality.action(op, self.dag.ty(operands[0]));
        match op {
            ICmp | FCmp if !ty.is_vector() || ty.scalar_bits() > 1 => of_operand(),
            ExtractElement if self.legality.is_legal(ty) => of_operand(),
            FpTrunc | FpExt | FpToUi | FpToSi | FpToUiSat | FpToSiSat | UiToFp | SiToFp | Bitcast | SignBits => {
                self.legality.action(op, ty).max(of_operand())
            }
            Select if ty.is_vector() && self.dag.ty(operands[0]).is_vector() => Action::Custom,
            _ => self.legality.action(op, ty),
        }
    }

    #[inline]
    pub(crate) fn has_illegal_operand(&self, operands: &[SdValue]) -> bool {
        operands.iter().any(|&operand| self.dag.op(operand).is_leaf() && !self.legality.is_legal(self.dag.ty(operand)))
    }

    #[inline(always)]
    fn push_row(&mut self, Operation { op, ty, flags, payload, operands: values }: Operation) -> Node {
        let operands = Span::new(self.dag.uses.next_id(), values.len());
        for &value in values {
            self.dag.uses.push(UseRow { value });
        }
        self.dag.nodes.push(NodeRow {
            op,
            flags,
            ty,
            operands,
            payload,
            chain: SdValue::NONE,
            block: self.block,
            uses: 0,
        })
    }

    #[inline(always)]
    fn adjust_use_counts(&mut self, operands: impl Iterator<Item = SdValue>, change: i32) {
        for node in operands.map(SdValue::node) {
            self.dag.nodes.set_uses(node, self.dag.nodes.uses(node).wrapping_add_signed(change));
        }
    }

    /// Appends `node` to the block and, if `op` is chained, to the chain.
    #[inline(always)]
    fn append_node(&mut self, node: Node, op: Op) {
        if op.is_chained() {
            if op == Op::Load && !self.dag.has_effect(node) {
                self.dag.nodes.set_chain(node, self.chain);
                // Without the scheduler, the node order alone keeps a load before a later store.
                if self.settings.optimize {
                    self.state.loads.push(SdValue::chain(node));
                }
            } else {
                let before = if self.state.loads.is_empty() { self.chain } else { self.join_loads() };
                self.dag.nodes.set_chain(node, before);
                self.chain = SdValue::chain(node);
            }
        }
        self.dag.order.push(node);
        if self.origin.is_some() {
            self.dag.origin.set(node, self.origin);
        }
    }

    fn join_loads(&mut self) -> SdValue {
        let mut loads = std::mem::take(&mut self.state.loads);
        let mut joined = loads[0];
        if loads.len() > 1 {
            let factor =
                Operation { op: Op::TokenFactor, ty: Type::VOID, flags: Flags::NONE, payload: 0, operands: &loads };
            let node = self.push_row(factor);
            self.dag.nodes.set_chain(node, self.chain);
            self.dag.order.push(node);
            joined = SdValue::chain(node);
        }
        loads.clear();
        self.state.loads = loads;
        joined
    }

    /// Builds a node that has no operands and is in no block.
    #[inline]
    pub(crate) fn build_leaf(&mut self, op: Op, ty: Type, payload: u64) -> SdValue {
        let leaf = Operation { op, ty, flags: Flags::NONE, payload, operands: &[] };
        let slot = self.settings.optimize.then(|| Self::get_cache_slot(leaf));
        if let Some(existing) = slot.and_then(|slot| self.lookup_cache(slot, leaf, self.function_stamp)) {
            return existing.into();
        }
        self.dag.has_illegal_nodes |= !self.legality.is_legal(ty);
        let node = self.push_row(leaf);
        if let Some(slot) = slot {
            self.state.cache[slot] = (node.index() as u32, self.function_stamp);
        }
        node.into()
    }

    /// Builds a `Tuple` or `Pieces` node. It only groups `operands`, and does not count as a use of them.
    pub(crate) fn build_tuple_node(&mut self, op: Op, ty: Type, operands: &[SdValue]) -> SdValue {
        self.push_row(Operation { op, ty, flags: Flags::NONE, payload: 0, operands }).into()
    }

    /// Builds the replacement of a node with two results.
    pub fn merge_values(&mut self, first: SdValue, second: SdValue) -> SdValue {
        self.build_tuple_node(Op::Tuple, Type::VOID, &[first, second])
    }

    /// Returns both results of a two-result node, or of the `merge_values` that replaced it.
    pub fn results(&self, value: SdValue) -> [SdValue; 2] {
        match self.dag.op(value) {
            Op::Tuple => [self.dag.operand(value, 0), self.dag.operand(value, 1)],
            _ => [value, value.second()],
        }
    }

    /// Visits every node in order. A node is kept unless `visit` returns a replacement.
    #[inline]
    pub fn rewrite(&mut self, mut visit: impl FnMut(&mut Self, SdValue) -> Option<SdValue>) {
        let mut old_order = std::mem::take(&mut self.state.old_order);
        std::mem::swap(&mut old_order, &mut self.dag.order);
        self.dag.order.clear();
        self.dag.forward.clear();
        for position in 0..self.mir.block_order.len() {
            let block = self.mir.block_order[position];
            let Range { start, end } = self.dag.blocks[block];
            self.begin_dag_block(block);
            for &node in &old_order[start as usize..end as usize] {
                let op = self.dag.nodes.op(node);
                if op == Op::TokenFactor {
                    continue;
                }
                if !self.dag.forward.is_empty() {
                    self.forward_operands(node);
                }
                self.origin = self.dag.origin.get(node);
                match visit(self, node.into()) {
                    Some(replacement) => self.replace_node(node, replacement),
                    None => self.append_node(node, op),
                }
            }
            self.end_dag_block();
        }
        self.state.old_order = old_order;
        crate::debug_values::follow_rewrite(self.dag, &mut self.mir.debug.bindings);
    }

    #[inline]
    fn forward_operands(&mut self, node: Node) {
        for operand in self.dag.nodes.operands(node).iter() {
            let value = self.dag.uses.value(operand);
            let replacement = self.dag.forward.get(value.node())[value.result() as usize & 1];
            if replacement != SdValue::NONE {
                self.dag.uses.set_value(operand, replacement);
            }
        }
    }

    fn replace_node(&mut self, node: Node, replacement: SdValue) {
        let results = self.results(replacement);
        self.dag.forward.set(node, results);
        let distinct = if results[0].node() == results[1].node() { 1 } else { 2 };
        self.adjust_use_counts(results.into_iter().take(distinct), self.dag.nodes.uses(node) as i32);
        self.release_operands(node);
    }

    #[inline]
    pub(crate) fn current_chain(&self) -> SdValue {
        self.chain
    }

    /// Whether `load` would read the same value at the insertion point.
    pub(crate) fn is_load_available(&self, load: SdValue) -> bool {
        let (nodes, node) = (&self.dag.nodes, load.node());
        nodes.block(node) == self.block && nodes.chain(node) == self.chain && self.dag.memory(load).is_simple()
    }

    /// Returns the last node with a side effect in this block, unless a load follows it.
    pub(crate) fn get_last_effect(&self) -> Option<SdValue> {
        (self.chain != SdValue::NONE && self.state.loads.is_empty()).then_some(self.chain)
    }

    /// Erases the node that [`get_last_effect`](Self::get_last_effect) returns.
    pub(crate) fn erase_last_effect(&mut self) {
        let node = self.chain.node();
        self.chain = self.dag.previous_effect(node);
        self.state.loads.extend(Some(self.dag.nodes.chain(node)).filter(|&before| before != self.chain));
        self.erase_node(node);
    }

    /// Erases a dead node by turning it into a token factor without operands.
    pub(crate) fn erase_node(&mut self, node: Node) {
        self.release_operands(node);
        self.dag.nodes.set_operands(node, Span::default());
        self.dag.nodes.set_op(node, Op::TokenFactor);
    }

    /// Decrements the use counts of the operands of `node`, which is being removed.
    fn release_operands(&mut self, node: Node) {
        for operand in self.dag.nodes.operands(node).iter() {
            self.adjust_use_counts(std::iter::once(self.dag.uses.value(operand)), -1);
        }
    }

    /// Adds `value`, a node that a rewrite keeps, to the CSE cache of the current block.
    pub(crate) fn add_to_cse_cache(&mut self, value: SdValue, operation: Operation) {
        self.state.cache[Self::get_cache_slot(operation)] = (value.node().index() as u32, self.state.stamp);
    }

    /// Returns the node of `value` as an `Operation`, whose operands are copied to `operands`.
    pub(crate) fn get_operation<'v>(&self, value: SdValue, operands: &'v mut Values) -> Operation<'v> {
        operands.clear();
        operands.extend(self.dag.operands(value));
        let (dag, ty) = (&self.dag, self.dag.ty(value));
        Operation { op: dag.op(value), ty, flags: dag.flags(value), payload: dag.payload(value), operands }
    }
}
