//! The SelectionDAG: the nodes of all blocks of one function, in one table.
//!
//! A node belongs to one block, and may use a value of any dominating block. So there are no copies between blocks, and
//! a pattern may match an operand that is defined in another block.
//!
//! [`Dag::order`] lists the nodes of each block in topological order. A pass that rewrites the DAG iterates over that
//! list, builds a new one, and records a replacement value for each node that it replaces.

use crate::{AddressBase, MBlock, Op, PReg, RegSet};
use bevy_ecs::component::Component;
use ecsel_ir::{Access, Align, Flags, Inst, Ordering, Predicate, RmwOp, Type, sign_extend};
use ecsel_tables::{Map, Optional, Span, table};
use std::ops::Range;

/// One result of a node: result 0, result 1, or its chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SdValue(u32);

impl SdValue {
    pub const NONE: Self = Self(u32::MAX);
    const CHAIN: u32 = 2;

    #[inline(always)]
    pub fn new(node: Node, result: u32) -> Self {
        Self((node.index() as u32) << 2 | result)
    }

    #[inline(always)]
    pub fn chain(node: Node) -> Self {
        Self::new(node, Self::CHAIN)
    }

    #[inline(always)]
    pub fn node(self) -> Node {
        Node::new(self.0 as usize >> 2)
    }

    #[inline(always)]
    pub fn result(self) -> u32 {
        self.0 & 3
    }

    #[inline(always)]
    pub fn is_chain(self) -> bool {
        self.result() == Self::CHAIN
    }

    /// The second result of the same node.
    #[inline]
    #[must_use]
    pub fn second(self) -> Self {
        Self::new(self.node(), 1)
    }

    #[inline(always)]
    pub fn to_bits(self) -> u32 {
        self.0
    }
}

impl Default for SdValue {
    #[inline]
    fn default() -> Self {
        Self::NONE
    }
}

impl From<Node> for SdValue {
    #[inline(always)]
    fn from(node: Node) -> Self {
        Self::new(node, 0)
    }
}

impl std::fmt::Debug for SdValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "t{}{}", self.node().index(), ["", ":1", ":ch", ":none"][self.result() as usize])
    }
}

table! {
    /// The nodes of one function.
    pub Nodes[Node] {
        op: Op,
        flags: Flags,
        /// The type of result 0. The type of result 1 is derived from the operation.
        ty: Type,
        operands: Span<Use>,
        payload: u64,
        /// The incoming chain of a chained node.
        chain: SdValue,
        block: MBlock,
        /// The number of operands that refer to a result other than the chain. Between rewrites it is an upper bound.
        uses: u32,
    }
}

table! {
    /// The operands of all nodes.
    pub Uses[Use] { value: SdValue }
}

/// How a load extends a memory value that is narrower than its result. A store of a wider value truncates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    Any,
    Zero,
    Sign,
}

/// Whether a memory access also updates its base address (pre-indexed or post-indexed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    None,
    Pre,
    Post,
}

/// The type, alignment and ordering of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemOperand {
    /// The type in memory.
    pub ty: Type,
    pub align: Align,
    pub volatile: bool,
    pub ordering: Ordering,
    pub rmw: RmwOp,
    pub extension: Extension,
    pub indexing: Indexing,
    /// The target's number for a special address space; zero for the default one.
    pub segment: u8,
}

impl MemOperand {
    #[inline]
    pub fn simple(ty: Type, align: Align) -> Self {
        Self::new(ty, Access { align, ..Access::default() })
    }

    #[inline]
    pub fn new(ty: Type, access: Access) -> Self {
        let Access { align, volatile, ordering, rmw, .. } = access;
        Self { ty, align, volatile, ordering, rmw, extension: Extension::Any, indexing: Indexing::None, segment: 0 }
    }

    /// Neither volatile nor atomic.
    #[inline]
    pub fn is_simple(self) -> bool {
        !self.volatile && self.ordering == Ordering::NotAtomic
    }

    /// Returns the access to the part of type `ty` at `offset` bytes from the start of this one.
    #[inline]
    #[must_use]
    pub fn piece(self, ty: Type, offset: u64) -> Self {
        Self { ty, align: self.align.at_offset(offset), ..self }
    }
}

impl From<MemOperand> for u64 {
    #[inline]
    fn from(memory: MemOperand) -> u64 {
        let MemOperand { ty, align, volatile, ordering, rmw, extension, indexing, segment } = memory;
        let kind = ordering as u8 | u8::from(volatile) << 3 | (extension as u8) << 4 | (indexing as u8) << 6;
        u64::from(ty.to_bits()) | u64::from(u32::from_le_bytes([align.0, kind, rmw as u8, segment])) << 32
    }
}

impl From<u64> for MemOperand {
    #[inline]
    fn from(payload: u64) -> Self {
        let [.., align, kind, rmw, segment] = payload.to_le_bytes();
        Self {
            ty: Type::from_bits(payload as u32),
            align: Align(align),
            volatile: kind & 8 != 0,
            ordering: Ordering::from_byte(kind & 7),
            rmw: RmwOp::from_byte(rmw),
            extension: [Extension::Any, Extension::Zero, Extension::Sign, Extension::Any][usize::from(kind >> 4 & 3)],
            indexing: [Indexing::None, Indexing::Pre, Indexing::Post, Indexing::None][usize::from(kind >> 6)],
            segment,
        }
    }
}

/// The payload data of a `Call`, `TailCall` or `Return` node.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    /// The index of its first argument register in [`Dag::registers`].
    pub first_register: u32,
    pub clobbers: RegSet,
    pub is_invoke: bool,
    /// The call must be neither merged with another nor duplicated.
    pub is_unique: bool,
    /// Zero for a real call. Otherwise the payload of an `Effect` node: the call stands for that single instruction
    /// with fixed register operands, and the callee is its memory address or undefined.
    pub instruction: u64,
    /// For inline assembly, its index in [`Mir::assemblies`](crate::Mir). The callee is then undefined.
    pub assembly: Option<u16>,
}

/// The DAG of one function.
#[derive(Component, Default)]
pub struct Dag {
    pub nodes: Nodes,
    pub uses: Uses,
    pub order: Vec<Node>,
    /// Each block's range of `order`.
    pub blocks: Map<MBlock, Range<u32>>,
    /// The IR instruction that each node was built for. Empty without debug info.
    pub origin: Optional<Node, Inst>,
    /// The replacements of the two results of each node.
    pub forward: Optional<Node, [SdValue; 2]>,
    /// Shuffle masks; an undefined lane is negative.
    pub masks: Vec<i32>,
    pub bytes: Vec<u8>,
    pub call_sites: Vec<CallSite>,
    pub registers: Vec<PReg>,
    /// Whether any node has a type or an operation that is illegal for the target.
    pub has_illegal_nodes: bool,
    /// The node count above which the function is rejected: a few instructions on huge types could exhaust memory.
    pub node_limit: usize,
}

impl Dag {
    /// Clears the tables and keeps their capacity.
    pub fn reset(&mut self) {
        self.nodes.clear();
        self.uses.clear();
        self.order.clear();
        self.blocks.clear();
        self.origin.clear();
        self.forward.clear();
        self.masks.clear();
        self.bytes.clear();
        self.call_sites.clear();
        self.registers.clear();
        self.has_illegal_nodes = false;
    }

    #[inline]
    pub fn block_nodes(&self, block: MBlock) -> &[Node] {
        &self.order[self.blocks[block].start as usize..self.blocks[block].end as usize]
    }

    /// The operation of the node that defines `value`, for any of its results.
    #[inline(always)]
    pub fn op(&self, value: SdValue) -> Op {
        self.nodes.op(value.node())
    }

    /// Whether `value` is result 0 of an `op` node.
    #[inline(always)]
    pub fn is(&self, value: SdValue, op: Op) -> bool {
        self.op(value) == op && value.result() == 0
    }

    /// The type of a value. Chains and glue are tokens.
    #[inline(always)]
    pub fn ty(&self, value: SdValue) -> Type {
        if value.result() == 0 { self.nodes.ty(value.node()) } else { self.get_secondary_result_type(value) }
    }

    fn get_secondary_result_type(&self, value: SdValue) -> Type {
        let ty = self.nodes.ty(value.node());
        match self.op(value) {
            op if value.is_chain() || op.produces_glue() => Type::TOKEN,
            Op::UMulLoHi => ty,
            Op::Load | Op::Store => Type::I64,
            _ => ty.with_scalar(Type::I1),
        }
    }

    #[inline(always)]
    pub fn operand(&self, value: SdValue, index: usize) -> SdValue {
        self.uses.value(self.nodes.operands(value.node()).at(index))
    }

    #[inline]
    pub fn operand_count(&self, value: SdValue) -> usize {
        self.nodes.operands(value.node()).len()
    }

    #[inline]
    pub fn operands(&self, value: SdValue) -> impl DoubleEndedIterator<Item = SdValue> + ExactSizeIterator + Clone {
        self.nodes.operands(value.node()).iter().map(|operand| self.uses.value(operand))
    }

    #[inline(always)]
    pub fn payload(&self, value: SdValue) -> u64 {
        self.nodes.payload(value.node())
    }

    #[inline]
    pub fn flags(&self, value: SdValue) -> Flags {
        self.nodes.flags(value.node())
    }

    #[inline]
    pub fn predicate(&self, compare: SdValue) -> Predicate {
        self.payload(compare).into()
    }

    #[inline]
    pub fn memory(&self, access: SdValue) -> MemOperand {
        self.payload(access).into()
    }

    #[inline]
    pub fn has_one_use(&self, value: SdValue) -> bool {
        self.nodes.uses(value.node()) == 1
    }

    /// The zero-extended bits of a constant, or of each lane of a splat.
    #[inline(always)]
    pub fn constant(&self, value: SdValue) -> Option<u64> {
        (self.op(value) == Op::Constant).then(|| self.payload(value))
    }

    #[inline]
    pub fn signed_constant(&self, value: SdValue) -> Option<i64> {
        self.constant(value).map(|bits| sign_extend(bits, self.ty(value).scalar_bits()))
    }

    #[inline]
    pub fn address(&self, value: SdValue) -> Option<(AddressBase, i32)> {
        (self.op(value) == Op::Address).then(|| AddressBase::unpack(self.payload(value)))
    }

    /// The contents of a `Bytes` node.
    pub fn constant_bytes(&self, value: SdValue) -> &[u8] {
        &self.bytes[self.payload(value) as usize..][..self.ty(value).bytes() as usize]
    }

    pub fn mask(&self, shuffle: SdValue) -> &[i32] {
        &self.masks[self.payload(shuffle) as usize..][..self.ty(shuffle).lanes() as usize]
    }

    /// Decomposes `address` into a base and a constant offset.
    #[inline]
    pub fn base_and_offset(&self, address: SdValue) -> (SdValue, i64) {
        match self.is(address, Op::Add).then(|| self.constant(self.operand(address, 1))).flatten() {
            Some(offset) => (self.operand(address, 0), offset as i64),
            None => (address, 0),
        }
    }

    /// Whether `node` has a side effect, and so is live even if its results are unused.
    #[inline]
    pub fn has_effect(&self, node: Node) -> bool {
        match self.nodes.op(node) {
            Op::Load => !self.memory(node.into()).is_simple(),
            Op::TokenFactor => false,
            op => op.is_chained(),
        }
    }

    /// Whether `access` is unindexed, and neither extends nor truncates its value.
    pub fn is_unindexed_non_extending(&self, access: SdValue) -> bool {
        let value = if self.op(access) == Op::Store { self.operand(access, 0) } else { access.node().into() };
        self.memory(access).indexing == Indexing::None && self.memory(access).ty == self.ty(value)
    }

    /// Whether `node` follows `earlier` in its block, with no side effect between them.
    pub fn reaches_without_effects(&self, node: Node, earlier: Node) -> bool {
        let (before, other) = (self.previous_effect(node), self.previous_effect(earlier));
        let is_direct = before != SdValue::NONE && before.node() == earlier;
        is_direct || !self.has_effect(earlier) && before == other && self.depends_on(node, earlier)
    }

    /// Whether `predecessor`, a node of the same block, is reachable from `node` through operands and chains.
    pub fn depends_on(&self, node: Node, predecessor: Node) -> bool {
        let (mut stack, mut seen) = (vec![node], ecsel_tables::BitSet::default());
        while let Some(user) = stack.pop() {
            let chain = Some(self.nodes.chain(user)).filter(|&chain| chain != SdValue::NONE);
            for input in self.operands(user.into()).chain(chain).map(SdValue::node) {
                if input == predecessor {
                    return true;
                }
                stack
                    .extend((self.nodes.block(input) == self.nodes.block(node) && seen.insert(input)).then_some(input));
            }
        }
        false
    }

    /// Returns the chain of the last node with a side effect that precedes the chained `node`.
    #[inline]
    pub fn previous_effect(&self, node: Node) -> SdValue {
        let chain = self.nodes.chain(node);
        if chain != SdValue::NONE && !self.has_effect(chain.node()) { self.nodes.chain(chain.node()) } else { chain }
    }
}
