//! Attributes of calls that request a diagnostic or a trap handler.

use super::FunctionLowering;
use ecsel_codegen::SdValue;
use ecsel_ir::{AttributeList, AttributeUse, Call, FunctionFlags, Global, InlineRule, Inst, Linkage, Type, Value};

const DIAGNOSED: FunctionFlags = FunctionFlags::DONTCALL
    .union(FunctionFlags::DONTCALL_WARN)
    .union(FunctionFlags::HAS_REJECTED_STRING)
    .union(FunctionFlags::ALWAYSINLINE)
    .union(FunctionFlags::NOCF_CHECK);

impl FunctionLowering<'_> {
    /// Reports the errors and warnings of a call. `flags` are those of both `lists`, the call's and the callee's.
    #[inline]
    pub(super) fn check_call_attributes(&mut self, callee: Value, flags: FunctionFlags, lists: [&AttributeList; 2]) {
        if flags.intersects(DIAGNOSED) {
            self.diagnose_call(callee, flags, lists);
        }
    }

    #[cold]
    fn diagnose_call(&mut self, callee: Value, flags: FunctionFlags, lists: [&AttributeList; 2]) {
        let find_string = |key| lists.iter().find_map(|list| list.function.string(key));
        if let Some(message) = find_string("dontcall-error") {
            self.report_unsupported(
                Type::I64,
                format_args!("a call of a function with the attribute `error`: {message}"),
            );
        }
        if let (Some(message), Some(function)) = (find_string("dontcall-warn"), callee.as_global()) {
            let name = String::from_utf8_lossy(self.cx.module.name(function));
            let warning = format!("call to `{name}` declared with the attribute `warning`: {message}");
            self.cx.add_warning(self.body.function, warning);
        }
        if let Err(fault) = lists.iter().try_for_each(|list| list.function.check_strings(AttributeUse::Call)) {
            self.report_error(Type::I64, fault);
        }
        if let Some(function) = callee.as_global()
            && flags & (FunctionFlags::ALWAYSINLINE | FunctionFlags::NOINLINE) == FunctionFlags::ALWAYSINLINE
        {
            self.check_uninlined_call(function, lists[1]);
        }
        // The callee has no landing pad, so the call would need a `notrack` prefix.
        if flags.contains(FunctionFlags::NOCF_CHECK) && self.settings.protect_branches && callee.as_global().is_none() {
            self.report_unsupported(Type::I64, "an indirect call with the attribute nocf_check");
        }
    }

    /// Rejects an `alwaysinline` call that incompatible attributes kept from being inlined, if no object has to define
    /// `function`.
    fn check_uninlined_call(&mut self, function: Global, attributes: &AttributeList) {
        let (caller, callee) = (&self.get_function_attributes().function, &attributes.function);
        let prevents_inlining = |rule| matches!(rule, InlineRule::Required | InlineRule::NoBuiltin | InlineRule::Never);
        if self.cx.module.globals[function].linkage == Linkage::AvailableExternally
            && ((caller.flags ^ callee.flags).contains(FunctionFlags::STRICTFP)
                || callee.find_unmatched_rules(caller).any(prevents_inlining))
        {
            let name = String::from_utf8_lossy(self.cx.module.name(function)).into_owned();
            let cause = "whose attributes are incompatible with the caller's";
            self.report_unsupported(
                Type::I64,
                format_args!("a call of the available_externally alwaysinline function `{name}`, {cause}"),
            );
        }
    }

    /// Lowers a trap intrinsic with `"trap-func-name"` to a call of that function. `None` for any other intrinsic.
    pub(super) fn call_trap_function(&mut self, call: Inst, intrinsic: &str, arguments: &[SdValue]) -> Option<SdValue> {
        if !matches!(intrinsic, "llvm.trap" | "llvm.debugtrap" | "llvm.ubsantrap") {
            return None;
        }
        let attributes = self.builder.cx.module.attributes(Call::from(self.body.insts.payload(call)).attributes);
        let handler = self.builder.mir.external(attributes.function.string("trap-func-name")?.to_owned());
        let check_kind = arguments.first().map(|&kind| self.zext(kind, Type::I32));
        Some(self.call_external(handler, Type::VOID, check_kind.as_slice()))
    }
}
