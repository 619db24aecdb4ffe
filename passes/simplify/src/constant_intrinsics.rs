//! Lowers `llvm.is.constant` and `llvm.objectsize`, and folds the branches that they guard.
//!
//! Code generation needs this at every level. It changes nothing else, so a debugger still finds every variable.

use crate::object_size::lower_object_size;
use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::{evaluate_constant, get_taken_successor};
use ecsel_ir::*;

/// Requests the lowering for a function that has a constant intrinsic.
pub fn request_constant_intrinsic_lowering(_: &Module, body: &Body, worklist: &mut Worklist, _: &mut ()) {
    if body.insts.ids().any(|inst| matches!(body.insts.opcode(inst), Opcode::IsConstant | Opcode::ObjectSize)) {
        worklist.request(Transforms::LOWER_CONSTANT_INTRINSICS);
    }
}

/// Whether `llvm.is.constant` is true of `value`.
pub(crate) fn is_manifest_constant(module: &Module, body: &Body, value: Value) -> bool {
    body.constant(value, module)
        .is_some_and(|constant| !matches!(constant, Constant::Expr(..) | Constant::BlockAddress(..)))
}

/// Evaluates each intrinsic on its operand as it is now.
pub fn run_lower_constant_intrinsics(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    worklist: &mut Worklist,
    _: &mut (),
) {
    if worklist.take(Transforms::LOWER_CONSTANT_INTRINSICS).is_empty() {
        return;
    }
    cfg.update(body);
    for inst in Vec::from_iter(cfg.order.iter().flat_map(|&block| body.block_insts(block))) {
        let get_constant = |value| body.scalar(value, module);
        let replacement = match body.insts.opcode(inst) {
            Opcode::IsConstant => {
                Value::small(Type::I1, is_manifest_constant(module, body, body.operand(inst, 0)).into())
            }
            Opcode::ObjectSize => lower_object_size(module, body, inst, true),
            Opcode::CondBr | Opcode::Switch => {
                if let Some(bits) = get_constant(body.operand(inst, 0)) {
                    let target = get_taken_successor(module, body, inst, bits);
                    body.rewrite(inst, Opcode::Br, &[Value::block(target)]);
                }
                None
            }
            _ => evaluate_constant(module, body, inst, get_constant)
                .map(|bits| body.add_constant(body.insts.ty(inst), Constant::Scalar(bits))),
        };
        if let Some(value) = replacement {
            body.replace(inst, value);
        }
    }
    cfg.update(body);
    worklist.is_modified = true;
    worklist.request(Transforms::SROA | Transforms::COMBINER);
}
