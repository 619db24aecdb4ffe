//! Limits that keep the editing of single edges linear in the size of a function.

use ecsel_ir::{Block, Body, Opcode};

/// Editing an edge searches the terminator and the phis at its ends, so neither may have more operands than this.
pub(crate) const MAX_EDGE_OPERAND_COUNT: usize = 256;

/// Whether an edge out of `block` may be redirected to another block.
pub fn can_retarget(body: &Body, block: Block) -> bool {
    let terminator = body.terminator(block);
    matches!(body.insts.opcode(terminator), Opcode::Br | Opcode::CondBr | Opcode::Switch | Opcode::Invoke)
        && body.operand_count(terminator) <= MAX_EDGE_OPERAND_COUNT
}

/// Whether the phis of `block` are short enough to be searched for each edge.
pub fn has_short_phis(body: &Body, block: Block) -> bool {
    body.phis(block).next().is_none_or(|phi| body.operand_count(phi) <= MAX_EDGE_OPERAND_COUNT)
}
