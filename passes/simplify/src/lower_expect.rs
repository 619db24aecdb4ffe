//! Turns `llvm.expect` into branch weights.

use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::evaluate_constant;
use ecsel_ir::*;

/// The weight of the expected successor, where the other has 1.
const LIKELY_WEIGHT: u32 = 2000;

/// Sets the weights of each branch whose condition has an expected value.
pub fn run_lower_expect(module: &Module, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist, _: &mut ()) {
    fn get_expected_value(module: &Module, body: &Body, value: Value, depth: u32) -> Option<u64> {
        match value.as_inst() {
            Some(inst) if body.insts.opcode(inst) == Opcode::Expect => body.scalar(body.operand(inst, 1), module),
            Some(inst) if depth > 0 => {
                evaluate_constant(module, body, inst, |operand| get_expected_value(module, body, operand, depth - 1))
            }
            _ => body.scalar(value, module),
        }
    }
    if worklist.take(Transforms::LOWER_EXPECT).is_empty() {
        return;
    }
    cfg.update(body);
    for &block in &cfg.order {
        let branch = body.terminator(block);
        if body.insts.opcode(branch) == Opcode::CondBr
            && let Some(bits) = get_expected_value(module, body, body.operand(branch, 0), 4)
        {
            body.set_branch_weights(branch, if bits == 1 { &[LIKELY_WEIGHT, 1] } else { &[1, LIKELY_WEIGHT] });
        }
    }
}
