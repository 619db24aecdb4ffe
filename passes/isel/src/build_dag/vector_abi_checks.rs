//! Rejects vectors whose [ABI is unsupported](UnsupportedVectorAbi) wherever they may cross a module boundary.
//!
//! Within a module both sides of a call agree, so direct calls of a local function may pass any vector.

use super::FunctionLowering;
use ecsel_ir::{Global, GlobalKind, Inst, Type};
use ecsel_target::UnsupportedVectorAbi;

impl FunctionLowering<'_> {
    fn reject_unsupported_vectors(&mut self, abi: UnsupportedVectorAbi, types: impl Iterator<Item = Type>) {
        for ty in types.filter(|&ty| ty.is_vector() || ty.is_aggregate()) {
            self.for_each_member(ty, |this, member, _| {
                if abi.applies_to(member) {
                    let feature = abi.feature_name;
                    let what =
                        format_args!("passing {member} to or from another module with the target feature +{feature}");
                    this.report_unsupported(Type::I64, what);
                }
            });
        }
    }

    fn is_local_function(&self, global: Global) -> bool {
        let data = &self.cx.module.globals[global];
        data.linkage.is_local() && matches!(data.kind, GlobalKind::Function { .. })
    }

    /// Checks the parameters and the result of the function that is being lowered.
    pub(super) fn check_definition_abi(&mut self) {
        let (Some(abi), body) = (self.unsupported_vector_abi, self.body) else { return };
        if !self.is_local_function(body.function) || self.cx.is_referenced_by_data(body.function) {
            let params = (0..body.param_count).map(|index| body.insts.ty(Inst::new(index)));
            self.reject_unsupported_vectors(abi, params.chain([self.get_function_signature().0]));
        }
    }

    /// Checks the arguments and the result of `call`. `callee` is `None` if the call is indirect.
    #[inline]
    pub(super) fn check_call_abi(&mut self, call: Inst, callee: Option<Global>) {
        let (Some(abi), body, module) = (self.unsupported_vector_abi, self.body, &self.builder.cx.module) else {
            return;
        };
        if !callee.is_some_and(|callee| self.is_local_function(callee)) {
            let arguments = body.operand_values(call).take(body.argument_count(call));
            let types = arguments.map(|argument| body.type_of(argument, module));
            self.reject_unsupported_vectors(abi, types.chain([body.insts.ty(call)]));
        }
    }

    /// Checks a global whose address is used other than as a callee, and so may reach another module.
    #[inline]
    pub(super) fn check_escaping_address(&mut self, global: Global) {
        if !self.is_local_function(global) {
            return;
        }
        let (cx, target) = (self.builder.cx, self.builder.target);
        let function = &cx.module.globals[global];
        let Some((result, params, _)) = cx.module.types.signature(function.value_type) else { return };
        let types = params.iter().copied().chain([result]);
        if types.clone().any(|ty| ty.is_vector() || ty.is_aggregate()) {
            let attributes = &cx.module.attributes(function.attributes()).function;
            let cpu = attributes.string("target-cpu").unwrap_or(&cx.options.cpu);
            let changes = [attributes.string("target-features").unwrap_or(""), &cx.options.features];
            // Invalid features are reported when the function that has them is compiled.
            if let Ok(features) = target.parse_features(cpu, changes)
                && let Some(abi) = target.get_unsupported_vector_abi(features)
            {
                self.reject_unsupported_vectors(abi, types);
            }
        }
    }
}
