//! The body of one function: instructions, operands and blocks as entities.
//!
//! Instruction order is independent of ids: the instructions of a block form a doubly linked list. An instruction's
//! operands are a span of the operand table, which is relocated to the end of the table when it grows.
//! [`Body::replace_all_uses`] only writes the `forward` column, which [`Body::operand`] follows. Use lists are built by
//! the first call of [`Body::collect_uses`], and maintained from then on.

use crate::uses::UseLists;
use crate::{
    Constant, Constants, DebugNode, Flags, Global, MemoryAccessMetadata, Module, Opcode, Pools, Type, Value, ValueKind,
    Variables,
};
use bevy_ecs::component::Component;
use ecsel_tables::{Optional, Span, Sparse, table};

table! {
    /// The instructions of one function, after its parameters.
    pub Insts[Inst] {
        opcode: Opcode,
        flags: Flags,
        ty: Type,
        operands: Span<Operand>,
        /// Opcode-specific data, documented on each [`Opcode`]; zero for opcodes without a payload.
        payload: u64,
        block: Block,
        previous: Inst,
        next: Inst,
        /// The number of operands that refer to the result, directly or through `forward`.
        uses: u32,
    }
}

table! {
    /// The operands of all instructions.
    pub Operands[Operand] { value: Value }
}

table! {
    /// The basic blocks. Block 0 is the entry block; a block without instructions has been erased.
    pub Blocks[Block] { first: Inst, last: Inst }
}

table! {
    /// Debug locations (`DILocation`).
    pub Locations[Location] {
        line: u32,
        column: u32,
        scope: DebugNode,
        /// The location of the call site if this code was inlined; otherwise `NONE`.
        inlined_at: Location,
    }
}

/// One function's IR.
#[derive(Clone, Component, Default)]
pub struct Body {
    pub function: Global,
    pub param_count: usize,
    pub insts: Insts,
    pub operands: Operands,
    pub blocks: Blocks,
    pub constants: Constants,
    pub locations: Locations,
    pub location: Optional<Inst, Location>,
    /// The function's own `DISubprogram`, if it has debug info.
    pub subprogram: DebugNode,
    pub variables: Variables,
    /// The metadata of each load and store. The readers fill it only when the optimiser runs.
    pub access_metadata: Optional<Inst, MemoryAccessMetadata>,
    /// The replacement value of each instruction whose uses have been replaced.
    forward: Optional<Inst, Value>,
    /// The branch weights of a terminator or `select`, in successor order, as a range of `weight_pool`.
    weights: Sparse<Inst, (u32, u32)>,
    weight_pool: Vec<u32>,
    /// The address-taken blocks: the block number that `blockaddress` constants use, and the current id of that block.
    pub labels: Vec<(Block, Block)>,
    /// Incremented when a block or an edge is added or removed, which invalidates the CFG analyses.
    pub cfg_version: u64,
    pub(crate) use_lists: Option<Box<UseLists>>,
}

impl Body {
    /// Creates a function with parameters of the types `params` and an empty entry block.
    pub fn new(function: Global, params: &[Type]) -> Self {
        let mut body = Self::default();
        body.reset(function, params);
        body.add_block();
        body
    }

    /// Swaps two bodies and increments each side's `cfg_version`, which invalidates the analyses of the old contents.
    pub fn swap_contents(&mut self, other: &mut Self) {
        let versions = (self.cfg_version + 1, other.cfg_version + 1);
        std::mem::swap(self, other);
        (self.cfg_version, other.cfg_version) = versions;
    }

    /// Resets the body to a function with `params` and no blocks, retaining its allocations.
    pub fn reset(&mut self, function: Global, params: &[Type]) {
        self.function = function;
        self.param_count = params.len();
        self.insts.clear();
        self.operands.clear();
        self.blocks.clear();
        self.constants.clear();
        self.locations.clear();
        self.location.clear();
        self.subprogram = DebugNode::NONE;
        self.variables.clear();
        self.access_metadata.clear();
        self.forward.clear();
        self.weights.clear();
        self.weight_pool.clear();
        self.labels.clear();
        self.use_lists = None;
        self.cfg_version += 1;
        for &ty in params {
            self.create(Opcode::Param, ty, Flags::NONE, 0, &[]);
        }
    }

    /// Overwrites this body with a copy of `source`, reusing its allocations.
    pub fn copy_from(&mut self, source: &Self) {
        self.reset(source.function, &[]);
        (self.param_count, self.subprogram) = (source.param_count, source.subprogram);
        self.insts.clone_from(&source.insts);
        self.operands.clone_from(&source.operands);
        self.blocks.clone_from(&source.blocks);
        self.constants.copy_from(&source.constants);
        self.locations.clone_from(&source.locations);
        self.location.copy_from(&source.location);
        if !source.variables.records.is_empty() {
            self.variables.clone_from(&source.variables);
        }
        self.access_metadata.copy_from(&source.access_metadata);
        self.forward.copy_from(&source.forward);
        source.weights.iter().for_each(|(inst, &range)| self.weights.set(inst, range));
        self.weight_pool.clone_from(&source.weight_pool);
        self.labels.clone_from(&source.labels);
    }

    #[inline]
    pub fn add_block(&mut self) -> Block {
        self.cfg_version += 1;
        self.blocks.push(BlockRow { first: Inst::NONE, last: Inst::NONE })
    }

    #[inline]
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// Creates an instruction without inserting it into a block.
    #[inline]
    pub fn create(&mut self, opcode: Opcode, ty: Type, flags: Flags, payload: u64, operands: &[Value]) -> Inst {
        let operands = self.push_operands(operands);
        let (block, previous, next) = (Block::NONE, Inst::NONE, Inst::NONE);
        let inst = self.insts.push(InstRow { opcode, flags, ty, operands, payload, block, previous, next, uses: 0 });
        self.record_uses(inst, operands);
        inst
    }

    #[inline]
    fn push_operands(&mut self, values: &[Value]) -> Span<Operand> {
        let span = Span::new(self.operands.next_id(), values.len());
        for &value in values {
            self.adjust_use_count(value, 1);
            self.operands.push(OperandRow { value });
        }
        span
    }

    #[inline]
    fn adjust_use_count(&mut self, value: Value, change: i32) {
        if let Some(inst) = self.resolve(value).as_inst() {
            self.insts.set_uses(inst, self.insts.uses(inst).wrapping_add_signed(change));
        }
    }

    /// Inserts `inst` into `block` before `next`, or at the end if `next` is [`Inst::NONE`].
    #[inline]
    pub fn insert(&mut self, inst: Inst, block: Block, next: Inst) {
        let previous = next.get().map_or(self.blocks.last(block), |next| self.insts.previous(next));
        self.insts.set_block(inst, block);
        self.link(block, previous, inst);
        self.link(block, inst, next);
    }

    #[inline]
    fn link(&mut self, block: Block, previous: Inst, next: Inst) {
        match previous.get() {
            Some(previous) => self.insts.set_next(previous, next),
            None => self.blocks.set_first(block, next),
        }
        match next.get() {
            Some(next) => self.insts.set_previous(next, previous),
            None => self.blocks.set_last(block, previous),
        }
    }

    /// Unlinks `inst` from its block. Its operands and its `next` stay valid, so an iteration can continue from it.
    #[inline]
    pub fn unlink(&mut self, inst: Inst) {
        self.link(self.insts.block(inst), self.insts.previous(inst), self.insts.next(inst));
        self.insts.set_block(inst, Block::NONE);
    }

    /// Erases `inst` and drops its operands.
    pub fn remove(&mut self, inst: Inst) {
        self.cfg_version += u64::from(self.insts.opcode(inst).is_terminator());
        if self.insts.block(inst).is_some() {
            self.unlink(inst);
        }
        self.set_operands(inst, &[]);
        self.insts.set_opcode(inst, Opcode::Removed);
    }

    /// Replaces every use of `old` with `new`, in constant time.
    pub fn replace_all_uses(&mut self, old: Inst, new: Value) {
        let new = self.resolve(new);
        debug_assert_ne!(Value::inst(old), new);
        self.adjust_use_count(new, self.insts.uses(old) as i32);
        self.insts.set_uses(old, 0);
        self.forward.set(old, new);
        if let Some((use_lists, new)) = self.use_lists.as_mut().zip(new.as_inst()) {
            use_lists.splice(old, new);
        }
    }

    /// The immediate replacement of `inst`, if its uses have been replaced.
    #[inline]
    pub(crate) fn replacement(&self, inst: Inst) -> Option<Value> {
        Some(self.forward.get(inst)).filter(|&value| value != Value::NONE)
    }

    /// Follows the forwarding chain of `value` to its current replacement.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        if self.forward.is_empty() {
            return value;
        }
        while let Some(inst) = value.as_inst()
            && let next = self.forward.get(inst)
            && next != Value::NONE
        {
            value = next;
        }
        value
    }

    #[inline]
    pub fn operand_count(&self, inst: Inst) -> usize {
        self.insts.operands(inst).len()
    }

    #[inline]
    pub fn operand(&self, inst: Inst, index: usize) -> Value {
        self.resolve(self.operands.value(self.insts.operands(inst).at(index)))
    }

    #[inline]
    pub fn operand_values(&self, inst: Inst) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone {
        self.insts.operands(inst).iter().map(|operand| self.resolve(self.operands.value(operand)))
    }

    pub fn set_operand(&mut self, inst: Inst, index: usize, value: Value) {
        let operand = self.insts.operands(inst).at(index);
        self.cfg_version += u64::from(value.as_block().is_some());
        self.adjust_use_count(self.operands.value(operand), -1);
        self.adjust_use_count(value, 1);
        self.operands.set_value(operand, value);
        self.record_uses(inst, Span::new(operand, 1));
    }

    /// Replaces the operand list of `inst` with `values`, which may have a different length.
    pub fn set_operands(&mut self, inst: Inst, values: &[Value]) {
        self.cfg_version += u64::from(self.insts.opcode(inst).is_terminator());
        for operand in self.insts.operands(inst).iter() {
            self.adjust_use_count(self.operands.value(operand), -1);
        }
        let span = self.push_operands(values);
        self.insts.set_operands(inst, span);
        self.record_uses(inst, span);
    }

    /// Appends `values` to the operands of `inst`, first relocating its span to the end of the table if necessary.
    pub fn append_operands(&mut self, inst: Inst, values: &[Value]) {
        let mut span = self.insts.operands(inst);
        if span.indices().end != self.operands.len() {
            let start = self.operands.next_id();
            span.iter().for_each(|operand| _ = self.operands.push(self.operands.row(operand)));
            span = Span::new(start, span.len());
            self.record_uses(inst, span);
        }
        let appended = self.push_operands(values);
        self.record_uses(inst, appended);
        self.insts.set_operands(inst, Span::new(span.start(), span.len() + values.len()));
    }

    /// The instructions of a block, in order.
    #[inline]
    pub fn block_insts(&self, block: Block) -> impl Iterator<Item = Inst> + Clone {
        std::iter::successors(self.blocks.first(block).get(), |&inst| self.insts.next(inst).get())
    }

    /// The phis at the start of a block.
    #[inline]
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Inst> + Clone {
        self.block_insts(block).take_while(|&inst| self.insts.opcode(inst) == Opcode::Phi)
    }

    /// Each incoming value of a phi, with its block.
    #[inline]
    pub fn incoming(&self, phi: Inst) -> impl Iterator<Item = (Value, Block)> + Clone {
        let block = move |index| self.operand(phi, index).as_block().expect("a phi's odd operands are blocks");
        (0..self.operand_count(phi) / 2).map(move |pair| (self.operand(phi, 2 * pair), block(2 * pair + 1)))
    }

    /// The successors of `block` in operand order, with one entry per edge.
    #[inline]
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> + Clone {
        let operands = self.blocks.last(block).get().map_or(Span::default(), |last| self.insts.operands(last));
        operands.iter().filter_map(|operand| self.operands.value(operand).as_block())
    }

    /// The number of arguments of a `Call`, `Invoke` or `CallBr`, which is the index of its callee.
    #[inline]
    pub fn argument_count(&self, call: Inst) -> usize {
        let mut operands = self.insts.operands(call).iter();
        operands.rposition(|operand| self.operands.value(operand).as_block().is_none()).expect("a call has a callee")
    }

    #[inline]
    pub fn branch_weights(&self, inst: Inst) -> Option<&[u32]> {
        self.weights
            .get(inst)
            .filter(|(start, end)| start < end)
            .map(|&(start, end)| &self.weight_pool[start as usize..end as usize])
    }

    /// Sets the branch weights of `inst`. An empty `weights` removes them.
    pub fn set_branch_weights(&mut self, inst: Inst, weights: &[u32]) {
        let start = self.weight_pool.len() as u32;
        self.weight_pool.extend_from_slice(weights);
        self.weights.set(inst, (start, self.weight_pool.len() as u32));
    }

    #[inline]
    pub fn add_constant(&mut self, ty: Type, constant: Constant) -> Value {
        self.constants.add(ty, constant, Value::local_const)
    }

    #[inline]
    pub fn type_of(&self, value: Value, module: &Module) -> Type {
        match value.kind() {
            ValueKind::Inst(inst) => self.insts.ty(inst),
            ValueKind::Small(ty, _) => ty,
            ValueKind::LocalConst(id) => self.constants.ty(id),
            ValueKind::ModuleConst(id) => module.constants.ty(id),
            ValueKind::Global(_) => Type::PTR,
            ValueKind::Block(_) => Type::LABEL,
            ValueKind::Metadata(_) => Type::METADATA,
            ValueKind::None => Type::VOID,
        }
    }

    /// The contents of `value` if it is a constant other than a global's address.
    #[inline]
    pub fn constant<'a>(&'a self, value: Value, module: &'a Module) -> Option<Constant<'a>> {
        match value.kind() {
            ValueKind::LocalConst(id) => Some(self.constants.get(id)),
            _ => module.constants.view(value).map(|(_, constant)| constant),
        }
    }

    #[inline]
    pub fn pools<'a>(&'a self, module: &'a Module) -> Pools<'a> {
        Pools { module: &module.constants, local: &self.constants }
    }

    /// The zero-extended bits of a scalar constant of at most 64 bits.
    #[inline]
    pub fn scalar(&self, value: Value, module: &Module) -> Option<u64> {
        if let Some(Constant::Scalar(bits)) = self.constant(value, module) { Some(bits) } else { None }
    }
}
