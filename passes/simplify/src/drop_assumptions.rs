//! Erases `llvm.assume`, which would keep its condition alive during code generation.

use crate::{Transforms, Worklist};
use ecsel_ir::{Body, Module, Opcode};

pub fn run_drop_assumptions(_: &Module, body: &mut Body, worklist: &mut Worklist, _: &mut ()) {
    if worklist.take(Transforms::DROP_ASSUMPTIONS).is_empty() {
        return;
    }
    for inst in body.insts.ids() {
        if body.insts.opcode(inst) == Opcode::Assume {
            body.remove(inst);
            worklist.request(Transforms::CLEANUP);
        }
    }
}
