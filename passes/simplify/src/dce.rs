//! Dead code elimination.

use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::is_trivially_dead_if_unused;
use ecsel_ir::*;
use ecsel_tables::BitSet;

#[derive(Default)]
pub struct DceScratch {
    live: BitSet<Inst>,
    stack: Vec<Inst>,
    /// The instructions that have users, none of which is known to be live yet.
    possibly_dead: Vec<Inst>,
}

pub fn run_dce(module: &Module, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist, scratch: &mut DceScratch) {
    if worklist.take(Transforms::DCE).is_empty() {
        return;
    }
    cfg.update(body);
    scratch.remove_dead_code(module, body, cfg);
}

impl DceScratch {
    /// Marks the operands of side effects as live, transitively, so that dead phi cycles are erased too.
    fn remove_dead_code(&mut self, module: &Module, body: &mut Body, cfg: &Cfg) {
        self.live.reset(body.insts.len());
        self.possibly_dead.clear();
        // In post-order most users are visited before their operands, so only the inputs of phis need the stack.
        for &block in cfg.order.iter().rev() {
            let mut inst = body.blocks.last(block);
            while inst.is_some() {
                let previous = body.insts.previous(inst);
                if self.live.contains(inst) || !is_trivially_dead_if_unused(module, body, inst) {
                    let is_phi = body.insts.opcode(inst) == Opcode::Phi;
                    for operand in body.operand_values(inst).filter_map(Value::as_inst) {
                        if self.live.insert(operand) && is_phi {
                            self.stack.push(operand);
                        }
                    }
                } else if body.insts.uses(inst) == 0 {
                    body.remove(inst);
                } else {
                    self.possibly_dead.push(inst);
                }
                inst = previous;
            }
        }
        while let Some(inst) = self.stack.pop() {
            self.stack.extend(
                body.operand_values(inst).filter_map(Value::as_inst).filter(|&operand| self.live.insert(operand)),
            );
        }
        self.possibly_dead.iter().filter(|&&inst| !self.live.contains(inst)).for_each(|&inst| body.remove(inst));
    }
}
