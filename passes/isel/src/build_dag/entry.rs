//! Lowering of function entries and exits: parameters, landing pads and returns.

use super::FunctionLowering;
use crate::builder::call_lowering::MIN_ARGUMENT_BITS;
use crate::{Argument, Builder};
use ecsel_codegen::{BlockFlags, Op, SdValue, TerminatorKind};
use ecsel_ir::{
    Access, Align, AttributeList, CallConv, FunctionFlags, Inst, Opcode, ParamAttributes, ParamFlags, Type,
};
use ecsel_target::{ArgPart, Signature};

/// The attributes of the hidden pointer to a result that does not fit in registers.
pub(super) const HIDDEN_RESULT: ParamAttributes =
    ParamAttributes { flags: ParamFlags::SRET, align: None, pointee: Type::VOID, dereferenceable: 0 };

impl<'a> FunctionLowering<'a> {
    pub(super) fn get_function_attributes(&self) -> &'a AttributeList {
        let module = &self.builder.cx.module;
        module.attributes(module.globals[self.body.function].attributes())
    }

    /// Returns the function's result type, and whether it is variadic.
    pub(super) fn get_function_signature(&self) -> (Type, bool) {
        let module = &self.cx.module;
        let signature = module.types.signature(module.globals[self.body.function].value_type);
        signature.map(|(result, _, variadic)| (result, variadic)).expect("a function has a function type")
    }

    /// Appends the parts of `argument`, which has an IR type and may be an aggregate.
    #[inline]
    pub(super) fn push_value(&mut self, parts: &mut Vec<ArgPart>, argument: Argument, min_bits: u32) {
        if argument.ty.is_primitive() {
            return self.push_parts(parts, Argument { ty: super::value_type(argument.ty), ..argument }, min_bits);
        }
        let first = parts.len();
        let mut members = (argument.value != SdValue::NONE).then(|| self.get_members(argument.value).into_iter());
        self.for_each_member(argument.ty, |this, ty, _| {
            let value = members.as_mut().and_then(Iterator::next).unwrap_or(SdValue::NONE);
            this.push_parts(parts, Argument { value, ty, ..argument }, min_bits);
        });
        parts[first..].iter_mut().for_each(|part| part.is_aggregate_member = true);
        if let [part, rest @ ..] = &mut parts[first..]
            && argument.ty.kind() == ecsel_ir::Kind::Array
            && rest.iter().all(|other| other.ty == part.ty)
        {
            part.array_parts = 1 + rest.len() as u32;
        }
    }

    /// Fills `parts` with the parts of `result` and their registers. Returns false, with `parts` empty, if they do not
    /// fit.
    #[inline]
    pub(super) fn assign_result_parts(&mut self, conv: CallConv, result: Argument, parts: &mut Vec<ArgPart>) -> bool {
        parts.clear();
        if result.ty == Type::VOID {
            return true;
        }
        self.push_value(parts, result, 8);
        let fits = self.target.assign_result_locations(conv, parts);
        if !fits {
            parts.clear();
        }
        fits
    }

    pub(super) fn lower_entry(&mut self) {
        let (body, attributes, conv) = (self.body, self.get_function_attributes(), self.settings.conv);
        if self.settings.flags.contains(FunctionFlags::NAKED) {
            return;
        }
        self.check_definition_abi();
        let ((result, variadic), mut parts) = (self.get_function_signature(), self.take_parts());
        let create_param = |ty, attributes| Argument { value: SdValue::NONE, ty, attributes };
        let fits = self.assign_result_parts(conv, create_param(result, attributes.result), &mut parts);
        parts.clear();
        if !fits {
            self.push_parts(&mut parts, create_param(Type::I64, HIDDEN_RESULT), MIN_ARGUMENT_BITS);
        }
        let params = || (0..body.param_count).map(Inst::new);
        for param in params() {
            self.push_value(
                &mut parts,
                create_param(body.insts.ty(param), attributes.param(param.index())),
                MIN_ARGUMENT_BITS,
            );
        }
        let (target, signature) = (self.builder.target, Signature { conv, variadic, outgoing: false });
        let incoming_size = target.assign_argument_locations(self, signature, &mut parts);
        self.mir.frame.incoming_size = incoming_size;
        let named = parts.len();
        if variadic {
            parts.extend(target.get_variadic_registers(conv, &parts));
        }
        self.build_node(Op::Entry, Type::VOID, &[]);
        self.receive_parts(&mut parts);
        if let Some(part) = parts.iter().find(|part| part.flags.contains(ParamFlags::SRET)) {
            self.result_address = part.value;
        }
        let mut rest = &parts[usize::from(!fits)..];
        for param in params() {
            self.state.values[param] =
                self.build_aggregate(body.insts.ty(param), |this, ty, _| this.join_parts(ty, &mut rest));
        }
        if variadic {
            self.variadic_parts = parts[named..].to_vec();
            if body.insts.ids().any(|inst| body.insts.opcode(inst) == Opcode::VaStart) {
                self.variadic = Some(target.save_variadic_registers(&mut self.builder, &parts[named..], incoming_size));
            }
        }
        self.recycle_parts(parts);
        if self.settings.realign_stack {
            self.mir.frame.realign = attributes.function.stack_align.max(Some(target.stack_align()));
        }
        self.call_instrumentation_hooks(["instrument-function-entry-inlined", "instrument-function-entry"]);
        self.start_protector();
    }

    /// Calls the profiling hooks that the attributes `keys` specify.
    #[inline]
    fn call_instrumentation_hooks(&mut self, keys: [&str; 2]) {
        if !self.settings.instrumented {
            return;
        }
        for hook in
            keys.into_iter().filter_map(|key| self.get_function_attributes().function.string(key)).collect::<Vec<_>>()
        {
            let hooks_without_arguments = ["mcount", "_mcount", "__mcount", "__cyg_profile_func_enter_bare"];
            let hooks_with_addresses = ["__cyg_profile_func_enter", "__cyg_profile_func_exit"];
            if let Some(name) =
                hooks_without_arguments.into_iter().find(|&name| name == hook.trim_start_matches('\u{1}'))
            {
                let caller = (self.legality.abi.passes_return_address_to_mcount && name.ends_with("mcount"))
                    .then(|| self.build_node(Op::ReturnAddress, Type::I64, &[]));
                self.libcall(name, Type::VOID, caller.as_slice());
            } else if let Some(name) = hooks_with_addresses.into_iter().find(|&name| name == hook) {
                let arguments =
                    [self.lower_global_address(self.body.function), self.build_node(Op::ReturnAddress, Type::I64, &[])];
                self.libcall(name, Type::VOID, &arguments);
            } else {
                self.report_unsupported(Type::I64, format_args!("the instrumentation hook `{hook}`"));
            }
        }
    }

    /// Builds the exit instrumentation and the stack protector check, which precede every return and tail call.
    #[inline]
    pub(super) fn prepare_return(&mut self) {
        self.call_instrumentation_hooks(["instrument-function-exit", "instrument-function-exit-inlined"]);
        self.check_protector();
    }

    pub(super) fn lower_return(&mut self, inst: Inst) {
        self.prepare_return();
        let (mut parts, conv) = (self.take_parts(), self.settings.conv);
        if self.body.operand_count(inst) == 1 {
            let returned = self.body.operand(inst, 0);
            let (ty, value) = (self.get_ir_type(returned), self.get_value_or_undef(returned));
            if !self.assign_result_parts(
                conv,
                Argument { value, ty, attributes: self.get_function_attributes().result },
                &mut parts,
            ) {
                self.store_value(ty, value, self.result_address, Access { align: Align::ONE, ..Access::default() }, 0);
            }
        }
        // `preserve_most` and `preserve_all` also preserve the register that would return the `sret` pointer.
        if parts.is_empty()
            && self.result_address != SdValue::NONE
            && self.legality.abi.returns_sret_pointer
            && !matches!(conv, CallConv::PRESERVE_MOST | CallConv::PRESERVE_ALL)
        {
            let address = Argument { value: self.result_address, ty: Type::I64, attributes: HIDDEN_RESULT };
            self.assign_result_parts(conv, address, &mut parts);
        }
        self.build_call_node(Op::Return, None, &parts, Builder::DEFAULT_CALL_SITE);
        self.recycle_parts(parts);
        self.set_terminator(TerminatorKind::Return, &[]);
        self.end_dag_block();
    }

    pub(super) fn lower_landing_pad(&mut self, inst: Inst) -> SdValue {
        self.add_block_flags(self.builder.block, BlockFlags::COLD);
        self.build_node(Op::Entry, Type::VOID, &[]);
        let mut registers =
            self.target.get_exception_registers().map(|reg| self.copy_from_register(Type::I64, reg)).into_iter();
        self.build_aggregate(self.body.insts.ty(inst), |this, ty, _| match registers.next() {
            Some(value) if ty.is_int() => this.any_ext_or_trunc(value, ty),
            _ => this.report_unsupported(ty, "a landingpad that is not a pointer and an integer"),
        })
    }
}
