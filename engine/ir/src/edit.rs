//! The mutation API of [`Body`]. Together with the methods in `body.rs`, it is the only way to modify a body.
//!
//! Each method maintains the use counts, the use lists, the debug records and `cfg_version`. While a pass edits the
//! CFG, a phi may keep entries for removed edges, and several entries for one block, of which the last is valid.
//! [`Cfg::update`](crate::Cfg::update) normalises them.

use crate::*;
use smallvec::SmallVec;

/// A short list of operands.
pub type Values = SmallVec<[Value; 8]>;

impl Body {
    /// The instruction that defines `value`, if it has `opcode`.
    #[inline]
    pub fn defined_by(&self, value: Value, opcode: Opcode) -> Option<Inst> {
        value.as_inst().filter(|&inst| self.insts.opcode(inst) == opcode)
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.blocks.last(block)
    }

    /// The first instruction of `block` that is neither a phi nor a `landingpad`.
    pub fn first_insertion_point(&self, block: Block) -> Inst {
        let is_insertion_point = |&inst: &Inst| !matches!(self.insts.opcode(inst), Opcode::Phi | Opcode::LandingPad);
        self.block_insts(block).find(is_insertion_point).unwrap_or_default()
    }

    /// Creates an instruction before `next`, with the debug location of `next`.
    #[inline]
    pub fn insert_before(&mut self, next: Inst, opcode: Opcode, ty: Type, payload: u64, operands: &[Value]) -> Inst {
        let inst = self.create(opcode, ty, Flags::NONE, payload, operands);
        self.insert_with_location(inst, self.insts.block(next), next);
        inst
    }

    /// Inserts the new `inst` into `block` before `next`, with the debug location of `next`.
    /// If `next` is `NONE`, it appends `inst`.
    #[inline]
    pub fn insert_with_location(&mut self, inst: Inst, block: Block, next: Inst) {
        self.insert(inst, block, next);
        self.cfg_version += u64::from(self.insts.opcode(inst).is_terminator());
        if let Some(location) = next.get().and_then(|next| self.location.get(next).get()) {
            self.location.set(inst, location);
        }
    }

    pub fn insert_phi(&mut self, block: Block, ty: Type, operands: &[Value]) -> Inst {
        let phi = self.create(Opcode::Phi, ty, Flags::NONE, 0, operands);
        self.insert(phi, block, self.blocks.first(block));
        phi
    }

    pub fn insert_branch(&mut self, block: Block, target: Block) -> Inst {
        let jump = self.create(Opcode::Br, Type::VOID, Flags::NONE, 0, &[Value::block(target)]);
        self.insert_with_location(jump, block, Inst::NONE);
        jump
    }

    /// Inserts an `alloca` of one `element` at the start of the entry block.
    pub fn insert_alloca(&mut self, element: Type, align: Align) -> Value {
        let (first, one) =
            (self.blocks.first(self.entry()), Value::small(Type::I32, 1).expect("i32 1 fits in an inline constant"));
        self.insert_before(first, Opcode::Alloca, Type::PTR, Alloca { element, align }.into(), &[one]).into()
    }

    /// Inserts an `inbounds` GEP for `base + offset` before `next`, in the address space of `base`.
    pub fn insert_byte_offset(&mut self, module: &Module, next: Inst, base: Value, offset: i32) -> Value {
        if offset == 0 {
            return base;
        }
        let ty = self.type_of(base, module);
        let address = self.insert_before(next, Opcode::Gep, ty, Gep { scale: 0, offset }.into(), &[base]);
        self.insts.set_flags(address, Flags::INBOUNDS | Flags::NSW);
        address.into()
    }

    /// Changes the opcode and the operands of `inst` in place, and drops its branch weights.
    pub fn rewrite(&mut self, inst: Inst, opcode: Opcode, operands: &[Value]) {
        if self.branch_weights(inst).is_some() {
            self.set_branch_weights(inst, &[]);
        }
        self.cfg_version += u64::from(self.insts.opcode(inst).is_terminator());
        self.insts.set_opcode(inst, opcode);
        self.set_operands(inst, operands);
    }

    #[inline]
    pub fn replace(&mut self, inst: Inst, value: Value) {
        self.replace_all_uses(inst, value);
        self.remove(inst);
    }

    /// Converts `invoke` to a call followed by a branch, and returns the normal destination.
    pub fn convert_invoke_to_call(&mut self, invoke: Inst) -> Block {
        let operands: Values = self.operand_values(invoke).collect();
        let (call, targets) = operands.split_at(operands.len() - 2);
        let normal = targets[0].as_block().expect("an invoke ends with two blocks");
        self.rewrite(invoke, Opcode::Call, call);
        self.insert_branch(self.insts.block(invoke), normal);
        normal
    }

    /// The incoming value of `phi` for the predecessor `from`.
    pub fn incoming_from(&self, phi: Inst, from: Block) -> Value {
        let from = Value::block(from);
        let pair = (0..self.operand_count(phi) / 2).rfind(|pair| self.operand(phi, 2 * pair + 1) == from);
        self.operand(phi, 2 * pair.expect("a phi has an entry for each predecessor"))
    }

    /// Adds an entry for the predecessor `new` to each phi of `block`. `map_value` computes it from the entry for
    /// `old`.
    pub fn add_edge(&mut self, block: Block, old: Block, new: Block, map_value: impl Fn(&Body, Value) -> Value) {
        let mut phi = self.blocks.first(block);
        while phi.is_some() && self.insts.opcode(phi) == Opcode::Phi {
            let input = map_value(self, self.incoming_from(phi, old));
            self.append_operands(phi, &[input, Value::block(new)]);
            phi = self.insts.next(phi);
        }
    }

    /// Sets the incoming value of every entry of `phi` for the predecessor `from`.
    pub fn set_incoming(&mut self, phi: Inst, from: Block, value: Value) {
        for index in (0..self.operand_count(phi)).step_by(2) {
            if self.operand(phi, index + 1) == Value::block(from) {
                self.set_operand(phi, index, value);
            }
        }
    }

    /// Removes the first entry of `phi` for the predecessor `from`, and returns its value.
    pub fn remove_incoming(&mut self, phi: Inst, from: Block) -> Option<Value> {
        let index = 2 * self.incoming(phi).position(|(_, block)| block == from)?;
        let mut operands: Values = self.operand_values(phi).collect();
        let value = operands.drain(index..index + 2).next();
        self.set_operands(phi, &operands);
        value
    }

    /// Inserts one new block on all edges `from` → `to`, updates the phis of `to`, and returns the new block.
    ///
    /// The edges must not be unwind edges, nor come from an `indirectbr` or a `callbr`.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let new_block = self.add_block();
        self.insert_branch(new_block, to);
        self.redirect_edges(from, to, new_block);
        for phi in SmallVec::<[Inst; 8]>::from_iter(self.phis(to)) {
            let moved =
                self.incoming(phi).filter(|&(_, block)| block == from).last().map(|(value, _)| (value, new_block));
            let entries = self.incoming(phi).filter(|&(_, block)| block != from).chain(moved);
            let operands: Values = entries.flat_map(|(value, block)| [value, Value::block(block)]).collect();
            self.set_operands(phi, &operands);
        }
        new_block
    }

    /// Redirects every edge `from` → `old` to `new`. Phis are not updated.
    pub fn redirect_edges(&mut self, from: Block, old: Block, new: Block) {
        let terminator = self.terminator(from);
        for index in 0..self.operand_count(terminator) {
            if self.operand(terminator, index) == Value::block(old) {
                self.set_operand(terminator, index, Value::block(new));
            }
        }
    }

    /// Moves the instructions from `first` to the end of its block to the end of `to`.
    pub fn move_tail(&mut self, first: Inst, to: Block) {
        let (from, previous, last) = (self.insts.block(first), self.insts.previous(first), self.blocks.last(to));
        match previous.get() {
            Some(previous) => self.insts.set_next(previous, Inst::NONE),
            None => self.blocks.set_first(from, Inst::NONE),
        }
        match last.get() {
            Some(last) => self.insts.set_next(last, first),
            None => self.blocks.set_first(to, first),
        }
        self.insts.set_previous(first, last);
        self.blocks.set_last(to, self.blocks.last(from));
        self.blocks.set_last(from, previous);
        let mut inst = first;
        while inst.is_some() {
            self.insts.set_block(inst, to);
            inst = self.insts.next(inst);
        }
        self.cfg_version += 1;
    }

    /// Splits the block of `first` before `first`, and returns the new tail block. The head is left without a
    /// terminator.
    pub fn split_at(&mut self, first: Inst) -> Block {
        let (old, new) = (self.insts.block(first), self.add_block());
        self.move_tail(first, new);
        let mut targets: SmallVec<[Block; 4]> = self.successors(new).collect();
        targets.sort_unstable();
        targets.dedup();
        targets.into_iter().for_each(|target| self.add_edge(target, old, new, |_, value| value));
        new
    }

    /// Appends a copy of `inst` with these operands to `block`.
    ///
    /// The value then has two definitions, so its debug records become invalid.
    pub fn clone_instruction(&mut self, inst: Inst, block: Block, operands: &[Value]) -> Inst {
        let InstRow { opcode, ty, flags, payload, .. } = self.insts.row(inst);
        let copy = self.create(opcode, ty, flags, payload, operands);
        self.insert(copy, block, Inst::NONE);
        InstMetadata::of(self, inst).apply_to(self, copy);
        self.variables.invalidate_debug_records(inst);
        copy
    }

    /// Returns the input of `phi` from `predecessor`, for a copy of its block that has only that predecessor.
    ///
    /// The copy bypasses the phi, so its debug records become invalid.
    pub fn clone_phi_for_edge(&mut self, phi: Inst, predecessor: Block) -> Value {
        self.variables.invalidate_debug_records(phi);
        self.incoming_from(phi, predecessor)
    }

    /// Erases a dead `store` to `object`. A debugger could observe the difference, so the object's debug records are
    /// invalidated.
    pub fn erase_dead_store(&mut self, store: Inst, object: Value) {
        self.remove(store);
        if let Some(object) = object.as_inst() {
            self.variables.invalidate_debug_records(object);
        }
    }

    /// Moves `inst` before `next`.
    #[inline]
    pub fn move_before(&mut self, inst: Inst, next: Inst) {
        self.unlink(inst);
        self.insert(inst, self.insts.block(next), next);
    }

    /// Swaps the first two operands of a commutative operation, or of a comparison together with its predicate.
    #[inline]
    pub fn swap_operands(&mut self, inst: Inst) {
        let (left, right) = (self.operand(inst, 0), self.operand(inst, 1));
        self.set_operand(inst, 0, right);
        self.set_operand(inst, 1, left);
        if matches!(self.insts.opcode(inst), Opcode::ICmp | Opcode::FCmp) {
            self.insts.set_payload(inst, Predicate::from(self.insts.payload(inst)).swapped().into());
        }
    }

    /// Writes the replacement of each operand of `inst` into the operand, so that later reads need no forwarding.
    /// `canonicalize` may exchange a pooled constant for an equal one.
    #[inline]
    pub fn resolve_operands(&mut self, inst: Inst, mut canonicalize: impl FnMut(&Self, Value) -> Value) {
        for operand in self.insts.operands(inst).iter() {
            let value = self.resolve(self.operands.value(operand));
            let is_pooled = matches!(value.kind(), ValueKind::LocalConst(_) | ValueKind::ModuleConst(_));
            let value = if is_pooled { canonicalize(self, value) } else { value };
            self.operands.set_value(operand, value);
        }
    }

    /// Renames the incoming blocks of `phi` after blocks have been merged.
    pub fn rename_incoming_blocks(&mut self, phi: Inst, rename: impl Fn(Block) -> Block) {
        for operand in self.insts.operands(phi).iter().skip(1).step_by(2) {
            let block = self.operands.value(operand).as_block().expect("the odd operands of a phi are blocks");
            self.operands.set_value(operand, Value::block(rename(block)));
        }
    }
}
