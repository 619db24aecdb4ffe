//! Whether a callee's code keeps its meaning under the attributes of a caller.

use crate::summary::Summary;
use ahash::RandomState;
use ecsel_ir::*;
use std::collections::HashMap;

/// Above this width, `"min-legal-vector-width"` also decides how a vector is passed.
const ALWAYS_LEGAL_VECTOR_BITS: u32 = 256;

/// The result of applying every [`InlineRule`] to the attributes of a caller and a callee.
#[derive(Clone, Copy)]
pub(super) struct Compatibility {
    allows_optional: bool,
    allows_required: bool,
    /// Whether the caller has all the callee's target features.
    pub has_features: bool,
    is_caller_stricter: bool,
    /// Both functions pass vectors of up to this width in the same way.
    common_vector_bits: u32,
}

/// The compatibility of each pair of attribute sets of one module, by their addresses.
#[derive(Default)]
pub(super) struct CompatibilityCache(HashMap<(usize, usize), Compatibility, RandomState>);

impl CompatibilityCache {
    pub fn get_compatibility(
        &mut self,
        caller: &FunctionAttributes,
        callee: &FunctionAttributes,
        target: &dyn TargetQuery,
    ) -> Compatibility {
        let key = (std::ptr::from_ref(caller).addr(), std::ptr::from_ref(callee).addr());
        *self.0.entry(key).or_insert_with(|| Compatibility::new(caller, callee, target))
    }
}

impl Compatibility {
    fn new(caller: &FunctionAttributes, callee: &FunctionAttributes, target: &dyn TargetQuery) -> Self {
        let mut result = Self {
            allows_optional: true,
            allows_required: true,
            has_features: true,
            is_caller_stricter: (caller.flags - callee.flags).contains(FunctionFlags::STRICTFP),
            common_vector_bits: u32::MAX,
        };
        for rule in callee.find_unmatched_rules(caller) {
            let (allows_optional, allows_required) = match rule {
                InlineRule::Free | InlineRule::TargetFeatures => continue,
                InlineRule::NoBuiltin if caller.string("no-builtins").is_some() => continue,
                InlineRule::StackProtector if get_protection_level(caller) > get_protection_level(callee) => continue,
                InlineRule::StackProtector => (false, get_protection_level(caller).is_none()),
                InlineRule::Preferred => (false, true),
                InlineRule::Required | InlineRule::Never | InlineRule::NoBuiltin | InlineRule::StrictFloat => {
                    (false, false)
                }
            };
            result.allows_optional &= allows_optional;
            result.allows_required &= allows_required;
        }
        let differs = |key| caller.string(key) != callee.string(key);
        if differs("min-legal-vector-width") {
            result.common_vector_bits = ALWAYS_LEGAL_VECTOR_BITS;
        }
        if differs("target-features") || differs("target-cpu") {
            match (target.get_features(caller), target.get_features(callee)) {
                (Some(caller), Some(callee)) => {
                    result.has_features = callee.bits & !caller.bits == 0;
                    if caller.vector_argument_bits != callee.vector_argument_bits {
                        result.common_vector_bits = caller.vector_argument_bits.min(callee.vector_argument_bits);
                    }
                }
                // The function with the rejected features must reach code generation.
                _ => (result.allows_optional, result.allows_required) = (false, false),
            }
        }
        result
    }

    /// Whether the callee may be inlined if the caller has its target features.
    pub fn allows_optional_inlining(self, callee: &Summary) -> bool {
        self.allows_optional && !self.is_caller_stricter && callee.max_call_vector_bits <= self.common_vector_bits
    }

    /// `vector_bits` is the widest vector of the `alwaysinline` call itself. If the two functions pass that
    /// differently, the call cannot stay a call.
    pub fn allows_required_inlining(self, callee: &Summary, vector_bits: u32) -> bool {
        self.allows_required
            && !(self.is_caller_stricter && callee.has_float_arithmetic)
            && (callee.max_call_vector_bits <= self.common_vector_bits || vector_bits > self.common_vector_bits)
    }
}

fn get_protection_level(attributes: &FunctionAttributes) -> Option<usize> {
    let levels = [FunctionFlags::SSP, FunctionFlags::SSPSTRONG, FunctionFlags::SSPREQ];
    levels.into_iter().rposition(|level| attributes.flags.contains(level))
}

/// The width of the widest vector that `call` passes or returns. Intrinsics and inline assembly have no ABI.
pub(crate) fn get_call_vector_bits(module: &Module, body: &Body, call: Inst) -> u32 {
    let arguments = body.operand_values(call).take(body.argument_count(call)).map(|value| body.type_of(value, module));
    let mut pending: smallvec::SmallVec<[Type; 8]> =
        arguments.chain([body.insts.ty(call)]).filter(|ty| ty.is_vector() || ty.is_aggregate()).collect();
    let mut max_bits = 0;
    while let Some(ty) = pending.pop() {
        match module.types.compound(ty) {
            Some(Compound::Struct { fields, .. }) => pending.extend(fields.iter().copied()),
            Some(&Compound::Array { element, .. }) => pending.push(element),
            // A lane takes at least a byte.
            _ if ty.is_vector() => max_bits = max_bits.max(ty.lanes() * ty.scalar_bits().max(8)),
            _ => {}
        }
    }
    let has_abi = || match ecsel_analysis::instructions::get_callee(body, call) {
        callee if let Some(function) = callee.as_global() => !module.name(function).starts_with(b"llvm."),
        callee => !matches!(body.constant(callee, module), Some(Constant::InlineAsm(_))),
    };
    if max_bits != 0 && has_abi() { max_bits } else { 0 }
}
