//! Replaces one call with a copy of its callee.

use super::Inliner;
use super::cost::BlockReachability;
use crate::summary::Summary;
use ecsel_analysis::instructions::{get_call_attributes, get_call_flags, get_callee};
use ecsel_ir::*;
use smallvec::SmallVec;

/// The unwind destination for the calls of a body that is inlined at an `invoke`.
struct Unwinding {
    pad_block: Block,
    /// The block of the `invoke`. Each new unwind edge gets the phi inputs of this block's edge.
    origin: Block,
}

impl Inliner {
    /// Inlines the parts of the callee that `self.cost_analyzer` keeps.
    pub(super) fn splice(&mut self, module: &Module, body: &mut Body, call: Inst, summary: &Summary) {
        let from = &summary.body;
        let origin = body.insts.block(call);
        let unwinding = body
            .successors(origin)
            .nth(1)
            .filter(|_| body.insts.opcode(call) == Opcode::Invoke)
            .map(|pad_block| Unwinding { pad_block, origin });
        let never_unwinds = get_call_flags(module, body, call).contains(FunctionFlags::NOUNWIND);
        if unwinding.is_some() {
            body.convert_invoke_to_call(call);
        }
        let unwinding = unwinding.filter(|_| !never_unwinds);
        self.copier.start_body(from, body, body.location.get(call));
        let mut allocas = self.pass_arguments(module, body, call, from);
        let stack = summary.has_dynamic_allocas.then(|| body.insert_before(call, Opcode::StackSave, Type::PTR, 0, &[]));
        for alloca in from.block_insts(from.entry()).filter(|&inst| is_static_alloca(from, inst)) {
            let copy = self.copier.clone_instruction(from, body, alloca, body.entry(), body.blocks.first(body.entry()));
            body.location.set(copy, Location::NONE);
            allocas.push(copy.into());
        }
        // An alloca without lifetime markers would be live in the whole caller.
        for marker in from
            .insts
            .ids()
            .filter(|&inst| !allocas.is_empty() && from.insts.opcode(inst) == Opcode::LifetimeStart)
            .collect::<SmallVec<[Inst; 8]>>()
        {
            if let Some(alloca) = from.operand(marker, 0).as_inst().filter(|&alloca| is_static_alloca(from, alloca)) {
                allocas.retain(|&mut copy| copy != self.copier.values[alloca]);
            }
        }
        allocas
            .iter()
            .for_each(|&alloca| _ = body.insert_before(call, Opcode::LifetimeStart, Type::VOID, 0, &[alloca]));
        self.copy_byval_arguments(module, body, call, from);

        let is_straight = from.blocks.len() == 1
            && from.insts.opcode(from.terminator(from.entry())) == Opcode::Ret
            && (unwinding.is_none() || !from.insts.ids().any(|inst| may_unwind(module, from, inst)));
        let result = if is_straight {
            self.copy_straight(module, body, call, from)
        } else {
            self.copy_blocks(module, body, call, from, unwinding, never_unwinds)
        };
        self.copier.clone_debug_records(from, body);
        allocas.iter().for_each(|&alloca| _ = body.insert_before(call, Opcode::LifetimeEnd, Type::VOID, 0, &[alloca]));
        stack
            .into_iter()
            .for_each(|stack| _ = body.insert_before(call, Opcode::StackRestore, Type::VOID, 0, &[stack.into()]));
        if body.insts.ty(call) != Type::VOID {
            let result = result.unwrap_or_else(|| body.add_constant(body.insts.ty(call), Constant::Poison));
            body.replace_all_uses(call, result);
        }
        body.remove(call);
    }

    /// Maps the parameters to the arguments. Returns the allocas that hold the copies of `byval` arguments.
    fn pass_arguments(&mut self, module: &Module, body: &mut Body, call: Inst, from: &Body) -> Values {
        let mut allocas = Values::new();
        for index in 0..from.param_count {
            let copy = get_byval_attributes(module, body, call, index).map(|param| {
                body.insert_alloca(
                    param.pointee,
                    param.align.unwrap_or_default().max(module.types.align(param.pointee)),
                )
            });
            allocas.extend(copy);
            self.copier.values[Inst::new(index)] = copy.unwrap_or(body.operand(call, index));
        }
        allocas
    }

    fn copy_byval_arguments(&self, module: &Module, body: &mut Body, call: Inst, from: &Body) {
        for index in 0..from.param_count {
            if let Some(param) = get_byval_attributes(module, body, call, index) {
                let size = body.add_constant(Type::I64, Constant::Scalar(module.types.size(param.pointee)));
                let transfer =
                    MemIntrinsicInfo { destination: module.types.align(param.pointee), ..MemIntrinsicInfo::default() };
                body.insert_before(
                    call,
                    Opcode::MemCpy,
                    Type::VOID,
                    transfer.into(),
                    &[self.copier.values[Inst::new(index)], body.operand(call, index), size],
                );
            }
        }
    }

    #[inline]
    fn copy_inst(
        &mut self,
        module: &Module,
        body: &mut Body,
        from: &Body,
        inst: Inst,
        position: (Block, Inst),
        call: Inst,
    ) -> Inst {
        let copy = self.copier.clone_instruction(from, body, inst, position.0, position.1);
        if let Some(site) = body.location.get(call).get().filter(|_| body.location.get(copy).is_none()) {
            body.location.set(copy, site);
        }
        if let Opcode::Call | Opcode::Invoke = from.insts.opcode(inst) {
            // `tail` asserts that the call does not access the callee's allocas. It may access the caller's.
            let payload = Call::from(from.insts.payload(inst));
            if payload.tail == Tail::Tail {
                body.insts.set_payload(copy, Call { tail: Tail::None, ..payload }.into());
            }
            if self.revisits_calls
                || get_callee(from, inst).as_inst().is_some()
                || get_call_flags(module, from, inst).contains(FunctionFlags::ALWAYSINLINE)
            {
                self.state.pending_calls.push(copy.index());
            }
        }
        copy
    }

    fn copy_straight(&mut self, module: &Module, body: &mut Body, call: Inst, from: &Body) -> Option<Value> {
        let ret = from.terminator(from.entry());
        for inst in from.block_insts(from.entry()).filter(|&inst| inst != ret && !is_static_alloca(from, inst)) {
            self.copy_inst(module, body, from, inst, (body.insts.block(call), call), call);
        }
        from.operand_values(ret).next().map(|value| self.copier.map_value(from, body, value))
    }

    fn copy_blocks(
        &mut self,
        module: &Module,
        body: &mut Body,
        call: Inst,
        from: &Body,
        unwinding: Option<Unwinding>,
        never_unwinds: bool,
    ) -> Option<Value> {
        let origin = body.insts.block(call);
        let after = body.split_at(call);
        for block in
            from.blocks.ids().filter(|&block| self.cost_analyzer.reachability[block] != BlockReachability::Dead)
        {
            // A separate block keeps a dynamic alloca out of the caller's entry block, where it would count as static.
            self.copier.blocks[block].0 = body.add_block();
        }
        body.insert_branch(origin, self.copier.blocks[from.entry()].0);
        let (mut results, mut invokes, mut resumes) = (Values::new(), SmallVec::<[Block; 8]>::new(), Values::new());
        for block in from.blocks.ids() {
            let Some(mut current) = self.copier.blocks[block].0.get() else { continue };
            for inst in from.block_insts(block).filter(|&inst| !is_static_alloca(from, inst)) {
                let opcode = from.insts.opcode(inst);
                match (opcode, self.cost_analyzer.reachability[block], &unwinding) {
                    (Opcode::CondBr | Opcode::Switch, BlockReachability::FoldedTo(target), _) => {
                        _ = body.insert_branch(current, self.copier.blocks[target].0)
                    }
                    (Opcode::Ret, ..) => {
                        from.operand_values(inst).for_each(|value| {
                            results.extend([self.copier.map_value(from, body, value), Value::block(current)])
                        });
                        body.insert_branch(current, after);
                    }
                    (Opcode::Resume, _, Some(_)) => resumes
                        .extend([self.copier.map_value(from, body, from.operand(inst, 0)), Value::block(current)]),
                    _ => {
                        let copy = self.copy_inst(module, body, from, inst, (current, Inst::NONE), call);
                        match &unwinding {
                            Some(Unwinding { pad_block, .. }) if opcode == Opcode::LandingPad => {
                                let outer = body.insts.previous(body.first_insertion_point(*pad_block));
                                body.append_operands(copy, &Values::from_iter(body.operand_values(outer)));
                                body.insts.set_payload(copy, body.insts.payload(copy) | body.insts.payload(outer));
                            }
                            Some(Unwinding { pad_block, .. }) if may_unwind(module, from, inst) => {
                                let next = body.add_block();
                                body.append_operands(copy, &[Value::block(next), Value::block(*pad_block)]);
                                body.insts.set_opcode(copy, Opcode::Invoke);
                                invokes.push(std::mem::replace(&mut current, next));
                            }
                            None if never_unwinds && may_unwind(module, from, inst) => {
                                self.annotate(module, body, copy, FunctionFlags::NOUNWIND)
                            }
                            _ => {}
                        }
                    }
                }
            }
            self.copier.blocks[block].1 = current;
        }
        self.copier.complete_phis(from, body);
        if let Some(unwinding) = unwinding {
            self.connect_unwinding(body, &unwinding, &invokes, &resumes);
        }
        match results[..] {
            [] => None,
            [only, _] => Some(only),
            _ => Some(body.insert_phi(after, body.insts.ty(call), &results).into()),
        }
    }

    /// Adds the new unwind edges to the landing pad. A `resume` in the callee branches to the instruction after the
    /// `landingpad`.
    fn connect_unwinding(&mut self, body: &mut Body, unwinding: &Unwinding, invokes: &[Block], resumes: &[Value]) {
        let &Unwinding { pad_block, origin } = unwinding;
        let phis: SmallVec<[(Inst, Value); 8]> =
            body.phis(pad_block).map(|phi| (phi, body.incoming_from(phi, origin))).collect();
        for &(phi, input) in phis.iter().filter(|_| !invokes.is_empty()) {
            body.append_operands(phi, &Values::from_iter(invokes.iter().flat_map(|&from| [input, Value::block(from)])));
        }
        if resumes.is_empty() {
            return;
        }
        let sources = || resumes.iter().skip(1).step_by(2).copied();
        if self.split_pads.insert(pad_block) {
            // The phis and the `landingpad` move to the handler and become phis, so that their users are unchanged.
            // Copies replace them in the landing pad.
            let (pad, handler) = (
                body.insts.previous(body.first_insertion_point(pad_block)),
                body.split_at(body.blocks.first(pad_block)),
            );
            for inst in phis.iter().map(|phi| phi.0).chain([pad]) {
                let InstRow { opcode, ty, payload, .. } = body.insts.row(inst);
                let copy = body.create(opcode, ty, Flags::NONE, payload, &Values::from_iter(body.operand_values(inst)));
                body.insert(copy, pad_block, Inst::NONE);
                body.rewrite(inst, Opcode::Phi, &[copy.into(), Value::block(pad_block)]);
                body.insts.set_payload(inst, 0);
            }
            body.insert_branch(pad_block, handler);
        }
        let handler = body.successors(pad_block).next().expect("a pad that was split jumps to its handler");
        for (position, phi) in SmallVec::<[Inst; 8]>::from_iter(body.phis(handler)).into_iter().enumerate() {
            match phis.get(position) {
                Some(&(_, input)) => {
                    body.append_operands(phi, &Values::from_iter(sources().flat_map(|from| [input, from])))
                }
                None => body.append_operands(phi, resumes),
            }
        }
        sources().filter_map(Value::as_block).for_each(|from| _ = body.insert_branch(from, handler));
    }
}

#[inline]
fn is_static_alloca(body: &Body, inst: Inst) -> bool {
    body.insts.opcode(inst) == Opcode::Alloca
        && body.insts.block(inst) == body.entry()
        && body.operand(inst, 0).is_constant()
}

fn may_unwind(module: &Module, body: &Body, inst: Inst) -> bool {
    let is_intrinsic =
        || get_callee(body, inst).as_global().is_some_and(|global| module.name(global).starts_with(b"llvm."));
    body.insts.opcode(inst) == Opcode::Call
        && !get_call_flags(module, body, inst).contains(FunctionFlags::NOUNWIND)
        && !is_intrinsic()
}

fn get_byval_attributes(module: &Module, body: &Body, call: Inst, index: usize) -> Option<ParamAttributes> {
    let params = get_call_attributes(module, body, call).map(|list| list.param(index));
    let param = params.into_iter().find(|param| param.flags.contains(ParamFlags::BYVAL))?;
    // The callee's code relies on its own alignment, whatever the call states.
    Some(ParamAttributes { align: params[0].align.max(params[1].align), ..param })
}
