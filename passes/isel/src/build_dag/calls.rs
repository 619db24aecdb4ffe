//! Lowering of `call` and `invoke`, including tail calls.

use super::FunctionLowering;
use super::control_flow::machine_block;
use super::entry::HIDDEN_RESULT;
use super::probability::Probability;
use crate::builder::call_lowering::{CallKind, MIN_ARGUMENT_BITS};
use crate::{Argument, Builder};
use ecsel_codegen::{AddressBase, BlockFlags, CallSite, Op, SdValue, SlotKind, TerminatorKind};
use ecsel_ir::{
    Access, AttributeList, Attributes, Block, Call, CallConv, Constant, FunctionFlags, Global, Inst, Opcode,
    ParamAttributes, ParamFlags, Tail, Type, Value,
};
use ecsel_target::{ArgLocation, ArgPart, Signature};

/// Whether lowering of the block continues after a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Returned,
    EndedBlock,
}

const EXTENSIONS: ParamFlags = ParamFlags::ZEROEXT.union(ParamFlags::SIGNEXT);

/// The attributes that change how a value is passed.
const ABI_FLAGS: ParamFlags = EXTENSIONS
    .union(ParamFlags::BYVAL)
    .union(ParamFlags::SRET)
    .union(ParamFlags::NEST)
    .union(ParamFlags::STACK_ALIGNED);

/// Merges the attributes of a parameter or a result from the call `site` and from the callee's declaration.
#[inline]
fn merge_attributes(site: ParamAttributes, declared: ParamAttributes) -> ParamAttributes {
    let typed = if site.pointee == Type::VOID { declared } else { site };
    let overridden = if site.flags.intersects(EXTENSIONS) { EXTENSIONS } else { ParamFlags::empty() };
    // Without `byval`, the declared alignment describes the pointee, not a copy.
    let align = site.align.or(declared.align.filter(|_| declared.flags.contains(ParamFlags::BYVAL)));
    ParamAttributes { flags: site.flags | (declared.flags - overridden), align, ..typed }
}

impl FunctionLowering<'_> {
    /// Lowers a `call`, an `invoke` or a `callbr`.
    pub(super) fn lower_call(&mut self, inst: Inst) -> Outcome {
        let (body, module) = (self.body, &self.builder.cx.module);
        let count = body.argument_count(inst);
        let callee = body.operand(inst, count);
        let is_invoke = body.insts.opcode(inst) == Opcode::Invoke;
        if let Some(Constant::InlineAsm(source)) = body.constant(callee, module) {
            self.lower_inline_assembly(inst, source, count);
            return if self.has_failed() { Outcome::EndedBlock } else { Outcome::Returned };
        }
        if let Some(name) =
            callee.as_global().map(|global| module.name(global)).filter(|name| name.starts_with(b"llvm."))
        {
            self.state.values[inst] = self.lower_named_intrinsic(inst, &String::from_utf8_lossy(name));
            if is_invoke {
                self.report_unsupported(Type::I64, "an invoke of an intrinsic");
            }
            return Outcome::Returned;
        }

        let Call { attributes, conv, tail, fixed_params } = body.insts.payload(inst).into();
        let site = module.attributes(attributes);
        let declared = module
            .attributes(callee.as_global().map_or(Attributes::NONE, |global| module.globals[global].attributes()));
        let flags = site.function.flags | declared.function.flags;
        if let Some(global) =
            callee.as_global().filter(|_| self.settings.optimize && !is_invoke && tail != Tail::MustTail)
            && !flags.intersects(FunctionFlags::NOBUILTIN | FunctionFlags::STRICTFP)
            && !module.globals[global].is_defined()
            && self.get_function_attributes().function.allows_builtin(module.name(global))
            && let Some(result) = self.expand_library_call(inst, module.name(global))
        {
            self.state.values[inst] = result;
            return Outcome::Returned;
        }
        self.check_call_attributes(callee, flags, [site, declared]);
        self.mir.frame.returns_twice |= flags.contains(FunctionFlags::RETURNS_TWICE);
        if flags.contains(FunctionFlags::COLD) {
            self.add_block_flags(self.builder.block, BlockFlags::COLD);
        }

        self.check_call_abi(inst, callee.as_global());
        let is_unique =
            flags.intersects(FunctionFlags::NOMERGE | FunctionFlags::NODUPLICATE | FunctionFlags::CONVERGENT);
        let named = fixed_params.map_or(count, |named| count.min(named.into()));
        // One symbol may be called with several prototypes. The declaration's attributes describe only its own.
        let has_abi_flags =
            declared.params.iter().chain([&declared.result]).any(|param| param.flags.intersects(ABI_FLAGS));
        let declared = match callee.as_global() {
            Some(global) if has_abi_flags && self.has_declared_type(inst, global, named) => declared,
            _ => module.attributes(Attributes::NONE),
        };

        let (mut parts, mut results) = (self.take_parts(), std::mem::take(&mut self.state.results));
        let ty = body.insts.ty(inst);
        let result = Argument { value: SdValue::NONE, ty, attributes: merge_attributes(site.result, declared.result) };
        let sret_pointer = (!self.assign_result_parts(conv, result, &mut results)).then(|| match tail {
            Tail::MustTail => self.result_address,
            _ => self.create_stack_slot(SlotKind::Local, module.types.size(ty) as u32, module.types.align(ty)),
        });
        if let Some(value) = sret_pointer {
            self.push_parts(
                &mut parts,
                Argument { value, ty: Type::I64, attributes: HIDDEN_RESULT },
                MIN_ARGUMENT_BITS,
            );
        }
        self.push_arguments(inst, 0..named, site, declared, &mut parts);
        if named < count {
            let first = parts.len();
            self.push_arguments(inst, named..count, site, declared, &mut parts);
            parts[first..].iter_mut().for_each(|part| part.is_variadic_argument = true);
        }
        let callee = match callee.as_global() {
            Some(global) => self.lower_global_address(global),
            None => self.get_value(callee),
        };
        let signature = Signature { conv, variadic: fixed_params.is_some(), outgoing: true };
        let kind = CallKind { signature, is_invoke, is_unique };

        let is_eligible_tail_call = tail == Tail::Tail
            && sret_pointer.is_none()
            && self.may_tail_call(inst, conv, result.attributes)
            && self.may_forward_results(conv, &results);
        let mut outcome = Outcome::EndedBlock;
        if !((tail == Tail::MustTail || is_eligible_tail_call) && self.lower_tail_call(callee, kind, &parts, tail)) {
            let edges = is_invoke.then(|| self.begin_invoke(inst));
            self.call_with_parts(callee, kind, &mut parts, &mut results);
            let mut rest = &results[..];
            self.state.values[inst] = match sret_pointer {
                Some(address) => self.load_value(ty, address, Access::default(), 0),
                None if ty == Type::VOID => callee,
                None => self.build_aggregate(ty, |this, ty, _| this.join_parts(ty, &mut rest)),
            };
            if let Some(edges) = edges {
                self.pass_phi_arguments(edges.at(0));
                self.end_dag_block();
            }
            outcome = Outcome::Returned;
        }
        self.recycle_parts(parts);
        self.state.results = results;
        outcome
    }

    /// Whether `call`, with `named_count` arguments before any variadic ones, has the function type of `callee`.
    fn has_declared_type(&self, call: Inst, callee: Global, named_count: usize) -> bool {
        let (body, module) = (self.body, &self.cx.module);
        let named_types = body.operand_values(call).take(named_count).map(|argument| self.get_ir_type(argument));
        module.types.signature(module.globals[callee].value_type).is_some_and(|(result, params, is_variadic)| {
            result == body.insts.ty(call)
                && is_variadic == Call::from(body.insts.payload(call)).fixed_params.is_some()
                && named_types.eq(params.iter().copied())
        })
    }

    /// Whether `inst` is a `noreturn` call or a trap. `inst` may be `Inst::NONE`.
    pub(super) fn never_returns(&self, inst: Inst) -> bool {
        let (body, module) = (self.body, &self.cx.module);
        match inst.get().map(|inst| body.insts.opcode(inst)) {
            Some(Opcode::Call) => {
                let callee = body.operand(inst, body.argument_count(inst)).as_global();
                let declared = callee.map_or(Attributes::NONE, |global| module.globals[global].attributes());
                [Call::from(body.insts.payload(inst)).attributes, declared]
                    .iter()
                    .any(|&list| module.attributes(list).function.flags.contains(FunctionFlags::NORETURN))
            }
            opcode => opcode == Some(Opcode::Trap),
        }
    }

    /// Sets the terminator of the block to the `invoke` `inst`, and passes the phi arguments of its landing pad.
    pub(super) fn begin_invoke(&mut self, inst: Inst) -> ecsel_tables::Span<ecsel_codegen::Edge> {
        let (body, count) = (self.body, self.body.argument_count(inst));
        let [normal, unwind] = [1, 2].map(|after| body.operand(inst, count + after));
        let landing_pad =
            self.get_first_non_phi(unwind.as_block().expect("the reader has checked that a successor is a block"));
        let edges = self.set_terminator(
            TerminatorKind::Invoke(landing_pad),
            &[(machine_block(normal), Probability::known(1.0)), (machine_block(unwind), Probability::known(0.0))],
        );
        self.pass_phi_arguments(edges.at(1));
        edges
    }

    #[inline]
    fn push_arguments(
        &mut self,
        call: Inst,
        indices: std::ops::Range<usize>,
        site: &AttributeList,
        declared: &AttributeList,
        parts: &mut Vec<ArgPart>,
    ) {
        for index in indices {
            let value = self.get_value_or_undef(self.body.operand(call, index));
            let attributes = merge_attributes(site.param(index), declared.param(index));
            self.push_value(parts, Argument { value, ty: self.type_of(value), attributes }, MIN_ARGUMENT_BITS);
        }
    }

    fn get_first_non_phi(&self, block: Block) -> Inst {
        let is_phi = |inst: &Inst| self.body.insts.opcode(*inst) == Opcode::Phi;
        self.body.block_insts(block).find(|inst| !is_phi(inst)).expect("a block has a terminator")
    }

    /// Whether `call`, which is marked `tail`, is eligible for tail call optimisation.
    fn may_tail_call(&self, call: Inst, conv: CallConv, result: ParamAttributes) -> bool {
        let caller_attributes = self.get_function_attributes();
        (self.settings.optimize || conv == CallConv::TAIL)
            && self.is_followed_by_return(call)
            && (self.target.get_call_clobbers(conv) - self.target.get_call_clobbers(self.settings.conv)).is_empty()
            && result.flags.contains(caller_attributes.result.flags & EXTENSIONS)
            && self.result_address == SdValue::NONE
            && (self.body.insts.ty(call).scalar() != Type::F80 && !self.body.insts.ty(call).is_aggregate()
                || self.body.insts.uses(call) != 0)
            && self.protector.is_none()
            // LLVM marks a call as `tail` even if a `va_list` outside the frame points to the register save area.
            && self.variadic.is_none()
            && !self.settings.instrumented
            // The callee would receive the stack pointer from before the realignment.
            && !self.settings.realign_stack
            && !self.mir.frame.returns_twice
            && caller_attributes.function.string("disable-tail-calls") != Some("true")
    }

    /// Whether a callee with convention `conv` returns `results` in the locations of this function's results or, if
    /// this function returns void, only in caller-saved registers.
    fn may_forward_results(&mut self, conv: CallConv, results: &[ArgPart]) -> bool {
        let ((ty, _), own_conv) = (self.get_function_signature(), self.settings.conv);
        if ty == Type::VOID {
            let clobbers = self.target.get_call_clobbers(own_conv);
            return results.iter().filter_map(ArgPart::register).all(|reg| clobbers.contains(reg));
        }
        conv == own_conv || {
            let mut own_results = self.take_parts();
            let result = Argument { value: SdValue::NONE, ty, attributes: self.get_function_attributes().result };
            self.assign_result_parts(own_conv, result, &mut own_results);
            let is_same = own_results.iter().map(ArgPart::register).eq(results.iter().map(ArgPart::register));
            self.recycle_parts(own_results);
            is_same
        }
    }

    /// Whether the epilogue would overwrite `part`: it is in a callee-saved register, and differs from that register's
    /// value on entry.
    fn is_overwritten_by_epilogue(&self, part: &ArgPart) -> bool {
        let Some(reg) = part.register() else { return false };
        let is_incoming_value = || {
            self.dag.is(part.value, Op::Result)
                && self.dag.payload(part.value) == u64::from(reg.0)
                && (0..self.body.param_count).any(|index| self.state.values[Inst::new(index)] == part.value)
        };
        !self.target.get_call_clobbers(self.settings.conv).contains(reg) && !is_incoming_value()
    }

    /// Whether `call` is followed only by a `ret` of void or of its result, in this block or in its successor.
    fn is_followed_by_return(&self, call: Inst) -> bool {
        let body = self.body;
        let skip_markers = |mut inst: Inst| {
            while matches!(body.insts.opcode(inst), Opcode::LifetimeEnd | Opcode::Assume | Opcode::Phi) {
                inst = body.insts.next(inst);
            }
            inst
        };
        let mut last = skip_markers(body.insts.next(call));
        if body.insts.opcode(last) == Opcode::Br {
            last = skip_markers(body.blocks.first(Block::new(machine_block(body.operand(last, 0)).index())));
        }
        let is_result = |value: Value| {
            let phi_inputs = || &self.state.phi_inputs[self.source];
            value == call.into()
                || value.as_inst().is_some_and(|phi| {
                    body.insts.opcode(phi) == Opcode::Phi
                        && body.insts.block(phi) == body.insts.block(last)
                        && body.insts.block(phi) != self.source
                        && phi_inputs().contains(&(phi, call.into()))
                })
        };
        body.insts.opcode(last) == Opcode::Ret && body.operand_values(last).all(is_result)
    }

    /// Ends the block with a tail call. Returns false if the call is optional and would need stack arguments or a
    /// callee-saved register.
    fn lower_tail_call(&mut self, callee: SdValue, kind: CallKind, parts: &[ArgPart], tail: Tail) -> bool {
        let (signature, mut parts) = (kind.signature, parts.to_vec());
        let is_required = tail == Tail::MustTail;
        // A `musttail` call forwards this function's variadic arguments in the registers in which they arrived.
        let assigned_signature = Signature { variadic: signature.variadic && !is_required, ..signature };
        let stack_bytes =
            self.builder.target.assign_argument_locations(&mut self.builder, assigned_signature, &mut parts);
        let in_memory = |part: &ArgPart| part.indirect || matches!(part.location, ArgLocation::Stack(_));
        if stack_bytes > self.mir.frame.incoming_size
            || parts.iter().any(|part| if is_required { part.indirect } else { in_memory(part) })
        {
            if is_required {
                self.report_unsupported(Type::I64, "a musttail call whose arguments do not fit in the caller's");
            }
            return is_required;
        }
        if parts.iter().any(|part| self.is_overwritten_by_epilogue(part)) {
            if is_required {
                self.report_unsupported(
                    Type::I64,
                    "a musttail call that changes an argument in a callee-saved register",
                );
            }
            return is_required;
        }
        self.prepare_return();
        if signature.variadic && is_required {
            parts.extend(&self.variadic_parts);
        }
        self.store_stack_arguments(&mut parts, AddressBase::Incoming);
        self.build_call_node(
            Op::TailCall,
            Some(callee),
            &parts,
            CallSite { is_unique: kind.is_unique, ..Builder::DEFAULT_CALL_SITE },
        );
        self.set_terminator(TerminatorKind::Return, &[]);
        self.end_dag_block();
        true
    }
}
