//! Marks tail calls.

use crate::edges::has_short_phis;
use crate::{Transforms, Worklist};
use ecsel_analysis::instructions::get_call_flags;
use ecsel_ir::*;

/// Marks each call whose result is returned directly, in a function whose frame no callee can access.
pub fn run_tail_calls(module: &Module, body: &mut Body, cfg: &mut Cfg, worklist: &mut Worklist, _: &mut ()) {
    if worklist.take(Transforms::TAIL_CALLS).is_empty() {
        return;
    }
    cfg.update(body);
    let attributes = module.attributes(module.globals[body.function].attributes());
    let exposes_frame = |inst| match body.insts.opcode(inst) {
        Opcode::Call | Opcode::Invoke => get_call_flags(module, body, inst).contains(FunctionFlags::RETURNS_TWICE),
        opcode => matches!(
            opcode,
            Opcode::Alloca | Opcode::FrameAddress | Opcode::AddressOfReturnAddress | Opcode::DwarfCfa | Opcode::VaStart
        ),
    };
    if body.insts.ids().any(exposes_frame)
        || attributes.params.iter().any(|param| param.flags.contains(ParamFlags::BYVAL))
        || attributes.function.string("disable-tail-calls") == Some("true")
    {
        return;
    }
    for &block in &cfg.order {
        let terminator = body.terminator(block);
        let Some(call) = body.insts.previous(terminator).get().filter(|&call| body.insts.opcode(call) == Opcode::Call)
        else {
            continue;
        };
        let (payload, is_jump) = (Call::from(body.insts.payload(call)), body.insts.opcode(terminator) == Opcode::Br);
        let last = body.successors(block).next().filter(|&to| is_jump && has_short_phis(body, to));
        let ret = last.map_or(terminator, |last| body.first_insertion_point(last));
        if body.insts.opcode(ret) != Opcode::Ret || payload.tail != Tail::None {
            continue;
        }
        let own = |phi: &Inst| Some(body.insts.block(*phi)) == last;
        let result = body.operand_values(ret).next().map(|value| {
            body.defined_by(value, Opcode::Phi).filter(own).map_or(value, |phi| body.incoming_from(phi, block))
        });
        if result.is_none_or(|result| result == call.into()) {
            body.insts.set_payload(call, Call { tail: Tail::Tail, ..payload }.into());
            body.rewrite(terminator, Opcode::Ret, result.as_slice());
        }
    }
}
