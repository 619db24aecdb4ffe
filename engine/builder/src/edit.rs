//! Edits of existing instructions: operands, phis, uses and edges.

use crate::function::Operands;
use crate::{Block, FunctionBuilder, Phi, Result, Value};
use ecsel_ir::check::Instruction;
use ecsel_ir::ensure;
use ecsel_ir::{self as ir, Fault, Inst, InstRow, Opcode, Use};

fn missing_entry_error(from: Block) -> Fault {
    Fault::invalid(format_args!("the phi has no value from block {}", from.raw.index()))
}

impl FunctionBuilder<'_> {
    /// Checks that `inst` is well-typed with `operands`, and that its result type is unchanged.
    fn check_operands(&mut self, inst: Inst, operands: &[ir::Value]) -> Result<()> {
        let (InstRow { opcode, ty, payload, .. }, module) = (self.body.insts.row(inst), self.module());
        let new = ir::check::check_instruction(&module, &self.body, Instruction { opcode, ty, payload, operands })?;
        ensure!(new == ty, "`{}` would have the type {new} instead of {ty}", opcode.name());
        Ok(())
    }

    fn get_operand_at(&self, inst: Inst, index: usize) -> Result<ir::Value> {
        ensure!(index < self.body.operand_count(inst), "there is no operand {index}");
        Ok(self.body.operand(inst, index))
    }

    /// The operand at `index`, in the order that [`Opcode`] documents. It must not be a block.
    pub fn operand(&mut self, instruction: impl Into<Value>, index: usize) -> Result<Value> {
        let inst = self.get_instruction(instruction.into())?;
        self.value(self.get_operand_at(inst, index)?)
    }

    /// Replaces the operand at `index` with `value`, which must have the same type.
    pub fn set_operand(&mut self, instruction: impl Into<Value>, index: usize, value: impl Into<Value>) -> Result<()> {
        let (instruction, value) = (instruction.into(), value.into());
        let (inst, ty, raw) =
            (self.get_instruction(instruction)?, self.operand(instruction, index)?.ty(), self.get_operand(value)?);
        ensure!(value.ty() == ty, "a value of type {} cannot replace one of type {ty}", value.ty());
        let mut operands: Operands = self.body.operand_values(inst).collect();
        operands[index] = raw;
        self.check_operands(inst, &operands)?;
        self.body.set_operand(inst, index, raw);
        Ok(())
    }

    /// Swaps the operands of a commutative operation, or of a comparison together with its predicate.
    pub fn swap_operands(&mut self, instruction: impl Into<Value>) -> Result<()> {
        let inst = self.get_instruction(instruction.into())?;
        let opcode = self.body.insts.opcode(inst);
        let is_comparison = matches!(opcode, Opcode::ICmp | Opcode::FCmp);
        ensure!(is_comparison || opcode.is_commutative(), "`{}` is not commutative", opcode.name());
        self.body.swap_operands(inst);
        Ok(())
    }

    fn collect_uses(&mut self, value: Value) -> Result<Vec<Use>> {
        let used = self.get_operand(value)?.as_inst();
        Ok(self.body.collect_uses(used.ok_or_else(|| Fault::invalid("only instructions and parameters have users"))?))
    }

    /// The users of an instruction or a parameter, without duplicates, in creation order.
    pub fn users(&mut self, value: impl Into<Value>) -> Result<Vec<Value>> {
        let mut uses = self.collect_uses(value.into())?;
        uses.dedup_by_key(|found| found.user);
        uses.into_iter().map(|found| self.value(found.user)).collect()
    }

    /// Replaces every use of `old` with `new`, except in `new` itself, which may therefore be computed from `old`.
    pub fn replace_all_uses(&mut self, old: impl Into<Value>, new: impl Into<Value>) -> Result<()> {
        let (old, new) = (old.into(), new.into());
        ensure!(old.ty() == new.ty(), "a value of type {} cannot replace one of type {}", new.ty(), old.ty());
        let new = self.get_operand(new)?;
        for Use { user, index } in self.collect_uses(old)?.into_iter().filter(|found| new != found.user.into()) {
            self.body.set_operand(user, index, new);
        }
        Ok(())
    }

    /// Erases an instruction that has no other users. If the insertion point is before it, it moves to the next
    /// instruction.
    pub fn erase(&mut self, instruction: impl Into<Value>) -> Result<()> {
        let inst = self.get_instruction(instruction.into())?;
        let own_uses = self.body.operand_values(inst).filter(|&operand| operand == inst.into()).count();
        ensure!(self.body.insts.uses(inst) as usize == own_uses, "an instruction that has users cannot be erased");
        if self.position.1 == inst {
            self.position.1 = self.body.insts.next(inst);
        }
        self.body.remove(inst);
        Ok(())
    }

    /// The value as a phi, if it is one.
    pub fn as_phi(&mut self, value: Value) -> Option<Phi> {
        self.get_instruction(value).ok().filter(|&inst| self.body.insts.opcode(inst) == Opcode::Phi).map(|_| Phi(value))
    }

    /// The incoming values of `phi`, each with its predecessor.
    pub fn incoming(&mut self, phi: Phi) -> Result<Vec<(Value, Block)>> {
        let phi = self.get_instruction(phi.into())?;
        self.body.incoming(phi).map(|(value, from)| Ok((self.value(value)?, self.block(from)?))).collect()
    }

    /// Adds an incoming `value` for one edge from `from`. Multiple edges from one block need one call each.
    pub fn add_incoming(&mut self, phi: Phi, value: impl Into<Value>, from: Block) -> Result<()> {
        let (phi, entry) =
            (self.get_instruction(phi.into())?, [self.get_operand(value.into())?, self.get_block_operand(from)?]);
        self.check_operands(phi, &entry)?;
        self.body.append_operands(phi, &entry);
        Ok(())
    }

    /// Changes the incoming value of `phi` for the predecessor `from`.
    pub fn set_incoming(&mut self, phi: Phi, value: impl Into<Value>, from: Block) -> Result<()> {
        let (phi, value) = (self.get_instruction(phi.into())?, self.get_operand(value.into())?);
        self.check_operands(phi, &[value, self.get_block_operand(from)?])?;
        if self.body.incoming(phi).all(|(_, block)| block != from.raw) {
            return Err(missing_entry_error(from));
        }
        self.body.set_incoming(phi, from.raw, value);
        Ok(())
    }

    /// Removes the entry of `phi` for one edge from `from`, and returns its value.
    pub fn remove_incoming(&mut self, phi: Phi, from: Block) -> Result<Value> {
        let phi = self.get_instruction(phi.into())?;
        let value = self.body.remove_incoming(phi, self.get_block_id(from)?);
        self.value(value.ok_or_else(|| missing_entry_error(from))?)
    }

    /// Inserts a new block on the edges from `from` to `to`, updates the phis of `to`, and returns the new block.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Result<Block> {
        let (old, target) = (self.get_block_id(from)?, self.get_block_id(to)?);
        ensure!(
            self.body.successors(old).any(|successor| successor == target),
            "there is no edge from block {} to block {}",
            old.index(),
            target.index()
        );
        let terminator = self.body.blocks.last(old);
        let can_split = match self.body.insts.opcode(terminator) {
            Opcode::Invoke => self.body.successors(old).last() != Some(target),
            opcode => !matches!(opcode, Opcode::IndirectBr | Opcode::CallBr),
        };
        ensure!(can_split, "an edge of unwinding, `indirectbr` or `callbr` cannot be split");
        let new_block = self.body.split_edge(old, target);
        self.block(new_block)
    }
}
