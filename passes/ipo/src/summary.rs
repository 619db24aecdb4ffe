//! Function summaries: the inline cost, the inferred attributes and the body of a simplified function.

use crate::inline::get_call_vector_bits;
use ecsel_analysis::alias::{MemoryLocation, get_object_size, is_interposable};
use ecsel_analysis::instructions::{get_call_flags, get_callee, get_size_cost};
use ecsel_ir::*;

/// A function at the end of its bottom-up phase.
pub(crate) struct Summary {
    /// Compact: its blocks and instructions are numbered in reverse post-order.
    pub body: Body,
    pub cost: u32,
    /// The total size of its static allocas, in bytes.
    pub frame: u64,
    /// The inferred function attributes.
    pub effects: FunctionFlags,
    /// The personality that its landing pads need; `NONE` if it has no landing pad.
    pub personality: Value,
    pub has_dynamic_allocas: bool,
    pub can_inline: bool,
    /// Whether it has an `llvm.objectsize` that only a caller can evaluate.
    pub has_object_size_query: bool,
    /// Whether it computes with floating-point values, in a way that may depend on the environment.
    pub has_float_arithmetic: bool,
    /// The width of the widest vector that one of its calls passes or returns.
    pub max_call_vector_bits: u32,
    /// Whether it has calls that only a caller with more target features can inline.
    pub lacks_features: bool,
    /// The functions that it refers to and that are certain to have a summary.
    pub finished: Box<[Global]>,
}

const MEMORY: FunctionFlags =
    FunctionFlags::READS_NOTHING.union(FunctionFlags::WRITES_NOTHING).union(FunctionFlags::ARGUMENT_MEMORY_ONLY);

impl Summary {
    pub fn new(module: &Module, body: Body, personality: Value, finished: Box<[Global]>) -> Self {
        use {FunctionFlags as F, Opcode::*};
        let global = &module.globals[body.function];
        let attributes = &module.attributes(global.attributes()).function;
        let (mut total, mut frame, mut has_dynamic_allocas, mut has_landing_pads) = (0, 0u64, false, false);
        let mut effects = MEMORY | F::NOUNWIND | F::WILLRETURN | F::NORETURN;
        let mut can_inline = body.labels.is_empty() && !is_interposable(module, global);
        let (mut has_float_arithmetic, mut max_call_vector_bits) = (false, 0);
        // The attributes that an access through `address` disproves, where `kinds` are those that any non-local access
        // disproves.
        let get_violated_effects = |address, kinds: F| match MemoryLocation::new(module, &body, address, 0)
            .object
            .as_inst()
            .map(|object| body.insts.opcode(object))
        {
            Some(Alloca) => F::empty(),
            Some(Param) => kinds,
            _ => kinds | F::ARGUMENT_MEMORY_ONLY,
        };
        for inst in body.insts.ids().skip(body.param_count) {
            total += get_size_cost(&body, inst);
            let (opcode, payload, block) = (body.insts.opcode(inst), body.insts.payload(inst), body.insts.block(inst));
            if opcode.is_terminator() && body.successors(block).any(|to| to <= block) {
                effects -= F::WILLRETURN;
            }
            has_float_arithmetic = has_float_arithmetic || is_float_arithmetic(module, &body, inst);
            effects -= match opcode {
                Alloca => {
                    let size = get_object_size(module, &body, inst.into()).filter(|_| block == body.entry());
                    (frame, has_dynamic_allocas) =
                        (frame.saturating_add(size.unwrap_or(0)), has_dynamic_allocas || size.is_none());
                    continue;
                }
                Load if Access::from(payload).is_simple() => {
                    get_violated_effects(body.operand(inst, 0), F::READS_NOTHING)
                }
                Store if Access::from(payload).is_simple() => {
                    get_violated_effects(body.operand(inst, 1), F::WRITES_NOTHING)
                }
                MemSet if !MemIntrinsicInfo::from(payload).volatile => {
                    get_violated_effects(body.operand(inst, 0), F::WRITES_NOTHING)
                }
                MemCpy | MemMove if !MemIntrinsicInfo::from(payload).volatile => {
                    get_violated_effects(body.operand(inst, 0), F::WRITES_NOTHING)
                        | get_violated_effects(body.operand(inst, 1), F::READS_NOTHING)
                }
                Call | Invoke | CallBr => {
                    let flags = get_call_flags(module, &body, inst);
                    max_call_vector_bits = max_call_vector_bits.max(get_call_vector_bits(module, &body, inst));
                    let prevents_inlining = ecsel_ir::Call::from(payload).tail == Tail::MustTail
                        || flags.intersects(F::RETURNS_TWICE | F::NODUPLICATE);
                    can_inline &= !prevents_inlining && get_callee(&body, inst) != Value::global(body.function);
                    let pointers = body
                        .operand_values(inst)
                        .take(body.argument_count(inst))
                        .filter(|&value| body.type_of(value, module).scalar().is_ptr());
                    pointers.fold(!flags - F::NORETURN, |all, pointer| all | get_violated_effects(pointer, F::empty()))
                }
                Ret => F::NORETURN,
                Resume | LandingPad => {
                    has_landing_pads = true;
                    MEMORY | F::NOUNWIND
                }
                LifetimeStart | LifetimeEnd | Assume => continue,
                _ if opcode.is_pure() || opcode.is_terminator() => continue,
                _ => {
                    can_inline &= opcode != VaStart;
                    MEMORY | F::WILLRETURN
                }
            };
        }
        // Another module's copy of an inexact definition may have effects that were optimised out of this one.
        let is_exact = matches!(global.linkage, Linkage::External | Linkage::Internal | Linkage::Private)
            && !is_interposable(module, global);
        if !is_exact || attributes.flags.intersects(F::NAKED | F::OPTNONE | F::NOIPA) {
            effects = F::empty();
        }
        let has_object_size_query = body.insts.ids().any(|inst| body.insts.opcode(inst) == ObjectSize);
        let personality = if has_landing_pads { personality } else { Value::NONE };
        Self {
            body,
            cost: total,
            frame,
            effects,
            personality,
            has_dynamic_allocas,
            can_inline,
            has_object_size_query,
            has_float_arithmetic,
            max_call_vector_bits,
            lacks_features: false,
            finished,
        }
    }
}

fn is_float_arithmetic(module: &Module, body: &Body, inst: Inst) -> bool {
    use Opcode::*;
    let is_float = |ty: Type| ty.is_primitive() && ty.scalar().is_float();
    match body.insts.opcode(inst) {
        FCmp | FpToSi | FpToUi => true,
        Load | Phi | Select | Bitcast | Freeze | FNeg | FAbs | CopySign => false,
        ExtractElement | InsertElement | ShuffleVector | ExtractValue => false,
        Call => body.operand_values(inst).any(|value| is_float(body.type_of(value, module))),
        _ => is_float(body.insts.ty(inst)),
    }
}
