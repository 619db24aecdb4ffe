//! Duplicates a block for one incoming edge. Jump threading, loop rotation and unrolling share this edit.
//!
//! A value that is used outside the block then has two definitions. It is demoted to an alloca, which both definitions
//! store to and its users load from, and SROA rebuilds the phis.

use crate::edges::{can_retarget, has_short_phis};
use ecsel_analysis::instructions::{get_call_flags, get_callee, get_size_cost};
use ecsel_ir::*;
use ecsel_tables::{BitSet, Map, Optional};
use smallvec::SmallVec;

/// Bounds the phis, casts and markers in a duplicated block, which have no size cost.
const MAX_FREE_INST_COUNT: u32 = 24;

#[derive(Default)]
pub struct Duplicator {
    /// The value of each instruction of the block in the latest copy.
    copies: Map<Inst, Value>,
    inner_uses: Map<Inst, u32>,
    demoted_allocas: Optional<Inst, Value>,
    copied: BitSet<Block>,
    /// The index of the first block that is a copy.
    first_copy: usize,
}

/// The size cost of `block`, if that is at most `limit` and the block may be duplicated.
pub fn get_duplication_cost(module: &Module, body: &Body, cfg: &Cfg, block: Block, limit: u32) -> Option<u32> {
    let mut total = 0;
    for (count, inst) in body.block_insts(block).enumerate() {
        total += if body.insts.opcode(inst).is_terminator() { 0 } else { get_size_cost(body, inst) };
        let is_non_duplicable = match body.insts.opcode(inst) {
            // Inline assembly may define a label.
            Opcode::Call => {
                let is_asm = matches!(body.constant(get_callee(body, inst), module), Some(Constant::InlineAsm(_)));
                is_asm
                    || get_call_flags(module, body, inst).intersects(
                        FunctionFlags::NODUPLICATE | FunctionFlags::CONVERGENT | FunctionFlags::RETURNS_TWICE,
                    )
            }
            opcode => matches!(
                opcode,
                Opcode::Alloca | Opcode::LandingPad | Opcode::Invoke | Opcode::CallBr | Opcode::IndirectBr
            ),
        };
        if is_non_duplicable || total > limit || count as u32 > MAX_FREE_INST_COUNT + 2 * limit {
            return None;
        }
    }
    let is_small = can_retarget(body, block)
        && has_short_phis(body, block)
        && body.successors(block).all(|to| has_short_phis(body, to));
    (is_small && !cfg.is_address_taken(block)).then_some(total)
}

impl Duplicator {
    pub fn start(&mut self, body: &Body) {
        self.demoted_allocas.clear();
        self.copied.reset(0);
        self.first_copy = body.blocks.len();
    }

    pub fn is_duplicated(&self, block: Block) -> bool {
        self.copied.contains(block)
    }

    /// Redirects the edges from `from` to `block` to a new copy of `block`, which branches to `target` if that is
    /// given.
    pub fn duplicate(
        &mut self,
        module: &Module,
        body: &mut Body,
        from: Block,
        block: Block,
        target: Option<Block>,
    ) -> Block {
        if self.copied.insert(block) {
            self.demote_escaping_values(module, body, block);
        }
        self.copies.grow(body.insts.len(), Value::NONE);
        let (copy, mut inst) = (body.add_block(), body.blocks.first(block));
        let translate = |copies: &Map<Inst, Value>, body: &Body, value: Value| match value.as_inst() {
            Some(inst) if body.insts.block(inst) == block => copies[inst],
            _ => value,
        };
        while inst.is_some() {
            let (opcode, next) = (body.insts.opcode(inst), body.insts.next(inst));
            self.copies[inst] = match target {
                _ if opcode == Opcode::Phi => body.clone_phi_for_edge(inst, from),
                Some(target) if opcode.is_terminator() => body.insert_branch(copy, target).into(),
                _ => {
                    let operands: Values =
                        body.operand_values(inst).map(|value| translate(&self.copies, body, value)).collect();
                    body.clone_instruction(inst, copy, &operands).into()
                }
            };
            inst = next;
        }
        body.redirect_edges(from, block, copy);
        let mut targets: SmallVec<[Block; 4]> = body.successors(copy).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
            .into_iter()
            .for_each(|to| body.add_edge(to, block, copy, |body, value| translate(&self.copies, body, value)));
        copy
    }

    fn demote_escaping_values(&mut self, module: &Module, body: &mut Body, block: Block) {
        self.inner_uses.grow(body.insts.len(), 0);
        let insts: SmallVec<[Inst; 32]> = body.block_insts(block).collect();
        insts.iter().for_each(|&inst| self.inner_uses[inst] = 0);
        let mut targets: SmallVec<[Block; 4]> = body.successors(block).collect();
        targets.sort_unstable();
        targets.dedup();
        let inside = insts
            .iter()
            .filter(|&&inst| body.insts.opcode(inst) != Opcode::Phi)
            .flat_map(|&inst| body.operand_values(inst));
        let on_edges = targets.iter().flat_map(|&to| body.phis(to)).map(|phi| body.incoming_from(phi, block));
        inside
            .chain(on_edges)
            .filter_map(Value::as_inst)
            .for_each(|inst| self.inner_uses[inst] = self.inner_uses[inst].wrapping_add(1));
        for inst in insts {
            if body.insts.uses(inst) > self.inner_uses[inst] {
                let (ty, terminator) = (body.insts.ty(inst), body.terminator(block));
                let access = Access { align: module.types.align(ty), ..Access::default() };
                let alloca = body.insert_alloca(ty, access.align);
                body.insert_before(terminator, Opcode::Store, Type::VOID, access.into(), &[inst.into(), alloca]);
                self.demoted_allocas.set(inst, alloca);
            }
        }
    }

    /// Makes the users of the demoted values load them. Returns whether any block was duplicated.
    pub fn finish(&mut self, module: &Module, body: &mut Body) -> bool {
        for block in body.blocks.ids().filter(|_| !self.demoted_allocas.is_empty()) {
            let mut user = body.blocks.first(block);
            while user.is_some() {
                for index in 0..body.operand_count(user) {
                    let Some(inst) = body
                        .operand(user, index)
                        .as_inst()
                        .filter(|&inst| self.demoted_allocas.get(inst) != Value::NONE)
                    else {
                        continue;
                    };
                    let is_phi = body.insts.opcode(user) == Opcode::Phi;
                    let use_block =
                        if is_phi { body.operand(user, index + 1).as_block().unwrap_or(block) } else { block };
                    // A copy stores before its terminator, so the load goes at the start of the block.
                    if let Some(first) = (use_block != body.insts.block(inst))
                        .then(|| body.first_insertion_point(use_block).get())
                        .flatten()
                    {
                        let ty = body.insts.ty(inst);
                        let access = Access { align: module.types.align(ty), ..Access::default() };
                        let load = body.insert_before(
                            first,
                            Opcode::Load,
                            ty,
                            access.into(),
                            &[self.demoted_allocas.get(inst)],
                        );
                        body.set_operand(user, index, load.into());
                    }
                }
                user = body.insts.next(user);
            }
        }
        body.blocks.len() > self.first_copy
    }
}
