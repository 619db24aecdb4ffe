//! Updates the locations of debug records through DAG rewrites and instruction selection.

use ecsel_codegen::{AddressBase, Dag, DebugValueBinding, SdValue, VReg, ValueLocation};

/// After a rewrite, moves each binding to its node's replacement if the low bits of that hold the same value.
#[inline]
pub(crate) fn follow_rewrite(dag: &Dag, bindings: &mut [DebugValueBinding]) {
    for binding in bindings {
        let ValueLocation::Node(old) = binding.location else { continue };
        let new = dag.forward.get(old.node())[old.result() as usize & 1];
        if new != SdValue::NONE {
            let (from, to) = (dag.ty(old), dag.ty(new));
            let is_compatible = from == to || from.is_int() && to.is_int() && to.bits() > from.bits();
            binding.location = if is_compatible { ValueLocation::Node(new) } else { ValueLocation::Unavailable };
        }
    }
}

/// After selection, moves each binding to its node's virtual register, if `register` returns one.
#[inline]
pub(crate) fn follow_selection(
    dag: &Dag,
    bindings: &mut [DebugValueBinding],
    register: impl Fn(SdValue) -> Option<VReg>,
) {
    for binding in bindings {
        let ValueLocation::Node(value) = binding.location else { continue };
        binding.location = match (dag.constant(value), dag.address(value)) {
            (Some(bits), _) if !dag.ty(value).is_vector() => ValueLocation::Constant(bits),
            (_, Some((address_base @ (AddressBase::Slot(_) | AddressBase::Incoming), offset))) => {
                ValueLocation::Address(address_base, offset)
            }
            _ => register(value).map_or(ValueLocation::Unavailable, ValueLocation::Virtual),
        };
    }
}
