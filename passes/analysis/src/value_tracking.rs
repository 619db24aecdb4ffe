//! Properties of a value that follow from its definition alone: non-null, not poison, and its alignment.

use crate::alias::{MemoryLocation, get_object_size};
use crate::instructions::get_call_attributes;
use ecsel_ir::*;

/// Bounds the recursion through operands.
const MAX_DEPTH: u32 = 4;

fn get_function_attributes<'m>(module: &'m Module, body: &Body) -> &'m AttributeList {
    module.attributes(module.globals[body.function].attributes())
}

/// Whether an object may be located at address 0 of address space 0.
pub fn is_null_valid(module: &Module, body: &Body) -> bool {
    get_function_attributes(module, body).function.flags.contains(FunctionFlags::NULL_POINTER_IS_VALID)
}

/// Whether `predicate` holds for the attributes of `inst`, if that is a parameter or the result of a call.
fn has_attribute(module: &Module, body: &Body, inst: Inst, predicate: impl Fn(ParamAttributes) -> bool) -> bool {
    match body.insts.opcode(inst) {
        Opcode::Param => predicate(get_function_attributes(module, body).param(inst.index())),
        Opcode::Call | Opcode::Invoke => {
            get_call_attributes(module, body, inst).iter().any(|list| predicate(list.result))
        }
        _ => false,
    }
}

/// Whether `value` is a pointer that is either non-null or poison.
pub fn is_known_non_null(module: &Module, body: &Body, mut value: Value) -> bool {
    if body.type_of(value, module) != Type::PTR {
        return false;
    }
    for _ in 0..MAX_DEPTH {
        let Some(base) = get_non_null_preserving_base(module, body, value) else { break };
        value = base;
    }
    let implies_non_null = |attributes: ParamAttributes| {
        let is_dereferenceable = attributes.dereferenceable != 0 || attributes.flags.contains(ParamFlags::BYVAL);
        attributes.flags.contains(ParamFlags::NONNULL) || is_dereferenceable && !is_null_valid(module, body)
    };
    match value.kind() {
        ValueKind::Global(global) => module.globals[global].linkage != Linkage::ExternWeak,
        ValueKind::Inst(inst) => {
            matches!(body.insts.opcode(inst), Opcode::Alloca | Opcode::ThreadLocalAddress)
                || has_attribute(module, body, inst, implies_non_null)
        }
        _ => false,
    }
}

/// The base of a `getelementptr` whose result is null only if its base is.
pub fn get_non_null_preserving_base(module: &Module, body: &Body, address: Value) -> Option<Value> {
    if let Some(gep) = body.defined_by(address, Opcode::Gep) {
        let is_in_bounds = body.insts.flags(gep).contains(Flags::INBOUNDS);
        return (is_in_bounds && !is_null_valid(module, body)).then(|| body.operand(gep, 0));
    }
    // A constant expression has no flags, so its offset is compared with the size of its variable.
    let Constant::Expr(Opcode::Gep, payload, &[base]) = body.constant(address, module)? else { return None };
    (u64::try_from(Gep::from(payload).offset).ok()? <= get_object_size(module, body, base)?).then_some(base)
}

/// Whether no bit of `value` can be poison, so that it may replace `undef`.
pub fn is_never_poison(module: &Module, body: &Body, value: Value) -> bool {
    is_never_poison_at(module, body, value, 0)
}

fn is_never_poison_at(module: &Module, body: &Body, value: Value, depth: u32) -> bool {
    use Opcode::*;
    let is_operand_defined = |operand| depth < MAX_DEPTH && is_never_poison_at(module, body, operand, depth + 1);
    let Some(inst) = value.as_inst() else {
        return match body.constant(value, module) {
            Some(Constant::Poison) => false,
            Some(Constant::Aggregate(members) | Constant::Expr(_, _, members)) => {
                members.iter().copied().all(is_operand_defined)
            }
            Some(Constant::Splat(lane)) => is_operand_defined(lane),
            _ => true,
        };
    };
    let propagates_only = match body.insts.opcode(inst) {
        Freeze | Alloca => return true,
        Load => return body.access_metadata.get(inst).noundef,
        Param | Call | Invoke => {
            return has_attribute(module, body, inst, |attributes| attributes.flags.contains(ParamFlags::NOUNDEF));
        }
        Shl | LShr | AShr => {
            body.scalar(body.operand(inst, 1), module).is_some_and(|amount| amount < body.insts.ty(inst).bits().into())
        }
        Add | Sub | Mul | UDiv | SDiv | URem | SRem | And | Or | Xor | ICmp | Select | Gep => true,
        Trunc | ZExt | SExt | Bitcast | PtrToInt | IntToPtr | ExtractValue | SMin | SMax | UMin | UMax => true,
        SAddO | UAddO | SSubO | USubO | SMulO | UMulO => true,
        _ => false,
    };
    propagates_only && body.insts.flags(inst).is_empty() && body.operand_values(inst).all(is_operand_defined)
}

/// The alignment that the address of `location` has on every path.
pub fn get_known_alignment(module: &Module, body: &Body, location: &MemoryLocation) -> Align {
    let object_alignment = match location.object.kind() {
        ValueKind::Global(global) => module.globals[global].align,
        ValueKind::Inst(inst) => match body.insts.opcode(inst) {
            Opcode::Alloca => Some(Alloca::from(body.insts.payload(inst)).align),
            Opcode::Param => get_function_attributes(module, body).param(inst.index()).align,
            _ => None,
        },
        _ => None,
    };
    object_alignment
        .zip(location.get_constant_offset())
        .map_or_else(Align::default, |(align, offset)| align.at_offset(offset))
}
