//! Properties of single instructions: the effects of calls, speculation, size and constant evaluation.

use ecsel_ir::*;

/// The function attributes without an argument of the function that `body` defines.
#[inline]
pub fn get_function_flags(module: &Module, body: &Body) -> FunctionFlags {
    module.attributes(module.globals[body.function].attributes()).function.flags
}

#[inline]
pub fn get_callee(body: &Body, call: Inst) -> Value {
    body.operand(call, body.argument_count(call))
}

/// Whether the arguments and the result of `call` have the types that `function` declares. In C they need not.
pub fn has_callee_type(module: &Module, body: &Body, call: Inst, function: Global) -> bool {
    module.types.signature(module.globals[function].value_type).is_some_and(|(result, params, is_variadic)| {
        let argument_count = body.argument_count(call);
        let fixed_count = if is_variadic { params.len().min(argument_count) } else { argument_count };
        let types = body.operand_values(call).take(fixed_count).map(|argument| body.type_of(argument, module));
        result == body.insts.ty(call) && types.eq(params.iter().copied())
    })
}

/// The attributes of a call site, and those of its callee if that is a function of the call's type.
#[inline]
pub fn get_call_attributes<'m>(module: &'m Module, body: &Body, call: Inst) -> [&'m AttributeList; 2] {
    let function = get_callee(body, call).as_global().filter(|&function| has_callee_type(module, body, call, function));
    let declared = function.map_or(Attributes::NONE, |function| module.globals[function].attributes());
    [Call::from(body.insts.payload(call)).attributes, declared].map(|attributes| module.attributes(attributes))
}

/// What is known of a call's effects. A callee's function attributes hold for a call of any type.
#[inline]
pub fn get_call_flags(module: &Module, body: &Body, call: Inst) -> FunctionFlags {
    let declared =
        get_callee(body, call).as_global().map_or(Attributes::NONE, |global| module.globals[global].attributes());
    let lists = [Call::from(body.insts.payload(call)).attributes, declared].map(|list| module.attributes(list));
    let mut flags = lists[0].function.flags | lists[1].function.flags;
    // The call itself reads a `byval` argument, whatever the callee does with its copy.
    if flags.contains(FunctionFlags::READS_NOTHING)
        && lists.iter().flat_map(|list| &list.params).any(|param| param.flags.contains(ParamFlags::BYVAL))
    {
        flags -= FunctionFlags::READS_NOTHING;
    }
    match body.constant(get_callee(body, call), module) {
        Some(Constant::InlineAsm(number)) => {
            let asm = module.inline_asms.key(number);
            let flags =
                if asm.side_effects { flags - SIDE_EFFECT_FREE - FunctionFlags::ARGUMENT_MEMORY_ONLY } else { flags };
            if asm.unwind { flags } else { flags | FunctionFlags::NOUNWIND }
        }
        _ => flags,
    }
}

/// A call with these flags has no side effect.
pub const SIDE_EFFECT_FREE: FunctionFlags = FunctionFlags::WRITES_NOTHING.union(ALWAYS_RETURNS);
/// A call with these flags always returns normally.
pub const ALWAYS_RETURNS: FunctionFlags = FunctionFlags::NOUNWIND.union(FunctionFlags::WILLRETURN);

/// Whether `inst` may be erased if its result is unused.
#[inline]
pub fn is_trivially_dead_if_unused(module: &Module, body: &Body, inst: Inst) -> bool {
    match body.insts.opcode(inst) {
        Opcode::Load => Access::from(body.insts.payload(inst)).is_simple(),
        Opcode::Call => get_call_flags(module, body, inst).contains(SIDE_EFFECT_FREE),
        Opcode::LoadRelative | Opcode::StackSave | Opcode::MaskedLoad | Opcode::Gather => true,
        opcode => opcode.is_pure(),
    }
}

/// Whether `inst` accesses no memory and cannot trap, so that it may execute wherever its operands are available.
pub fn is_speculatable(module: &Module, body: &Body, inst: Inst) -> bool {
    use Opcode::*;
    let divisor = || body.scalar(body.operand(inst, 1), module).filter(|&divisor| divisor != 0);
    match body.insts.opcode(inst) {
        UDiv | URem => divisor().is_some(),
        SDiv | SRem => divisor().is_some_and(|divisor| divisor != low_mask(body.insts.ty(inst).bits())),
        Phi | Param | Alloca => false,
        opcode => opcode.is_pure(),
    }
}

/// The approximate number of machine instructions for `inst`, with a penalty for calls.
#[inline]
pub fn get_size_cost(body: &Body, inst: Inst) -> u32 {
    use Opcode::*;
    match body.insts.opcode(inst) {
        Phi | Trunc | Bitcast | PtrToInt | IntToPtr | Freeze | ExtractValue | InsertValue | Alloca | Expect => 0,
        LifetimeStart | LifetimeEnd | Assume | IsConstant | ObjectSize | Br | Ret | Unreachable => 0,
        Gep => body.operand_count(inst) as u32 - 1,
        Call | Invoke | CallBr => 5 + body.argument_count(inst) as u32,
        Switch => (body.operand_count(inst) as u32 - 2).min(4 + body.operand_count(inst) as u32 / 2),
        MemCpy | MemMove | MemSet => 3,
        _ => 1,
    }
}

#[inline]
pub fn is_undef_or_poison(module: &Module, body: &Body, value: Value) -> bool {
    matches!(body.constant(value, module), Some(Constant::Undef | Constant::Poison))
}

/// The successor that the conditional branch or switch `terminator` takes if its operand is `bits`.
pub fn get_taken_successor(module: &Module, body: &Body, terminator: Inst, bits: u64) -> Block {
    let index = match body.insts.opcode(terminator) {
        Opcode::CondBr => 2 - bits as usize,
        _ => {
            let mut cases = (2..body.operand_count(terminator)).step_by(2);
            cases
                .find(|&case| body.scalar(body.operand(terminator, case), module) == Some(bits))
                .map_or(1, |case| case + 1)
        }
    };
    body.operand(terminator, index).as_block().expect("the operand is a successor block")
}

/// Whether `ty` is a pointer, or a scalar integer of at most 64 bits.
#[inline]
pub fn is_scalar_at_most_64_bits(ty: Type) -> bool {
    ty.is_ptr() || ty.is_int() && ty.bits() <= 64
}

/// The result of the integer operation `inst`, if `known` returns a constant for each operand.
#[inline]
pub fn evaluate_constant(
    module: &Module,
    body: &Body,
    inst: Inst,
    known: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let (opcode, ty, count) = (body.insts.opcode(inst), body.insts.ty(inst), body.operand_count(inst));
    if !opcode.is_shared() || !is_scalar_at_most_64_bits(ty) || count > 3 {
        return None;
    }
    let first = known(body.operand(inst, 0))?;
    if opcode == Opcode::Select {
        return known(body.operand(inst, 2 - first as usize));
    }
    let mut bits = [first, 0, 0];
    for (index, slot) in bits.iter_mut().enumerate().take(count).skip(1) {
        *slot = known(body.operand(inst, index))?;
    }
    let operand_ty = Some(body.type_of(body.operand(inst, 0), module)).filter(|&ty| is_scalar_at_most_64_bits(ty))?;
    fold_int(opcode, body.insts.payload(inst), operand_ty.bits(), ty.bits(), &bits)
}
