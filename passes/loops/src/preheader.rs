//! Loop preheaders.

use ecsel_analysis::{Loop, Loops};
use ecsel_ir::*;
use ecsel_simplify::edges::{can_retarget, has_short_phis};
use smallvec::SmallVec;

/// The only predecessor of the header outside the loop, with no other successor. It is inserted if that is possible.
pub(crate) fn get_or_insert_preheader(body: &mut Body, cfg: &Cfg, loops: &Loops, loop_id: Loop) -> Option<Block> {
    let header = loops.header(loop_id);
    let mut entries: SmallVec<[Block; 4]> =
        cfg.predecessors[header].iter().copied().filter(|&from| !loops.contains(loop_id, from)).collect();
    entries.dedup();
    if let [only] = entries[..]
        && body.insts.opcode(body.terminator(only)) == Opcode::Br
    {
        return Some(only);
    }
    let is_pad = body
        .insts
        .previous(body.first_insertion_point(header))
        .get()
        .is_some_and(|inst| body.insts.opcode(inst) == Opcode::LandingPad);
    if is_pad || !has_short_phis(body, header) || !entries.iter().all(|&from| can_retarget(body, from)) {
        return None;
    }
    let preheader = body.add_block();
    body.insert_branch(preheader, header);
    for phi in SmallVec::<[Inst; 8]>::from_iter(body.phis(header)) {
        let inputs: Values =
            entries.iter().flat_map(|&from| [body.incoming_from(phi, from), Value::block(from)]).collect();
        let input =
            if entries.len() == 1 { inputs[0] } else { body.insert_phi(preheader, body.insts.ty(phi), &inputs).into() };
        body.append_operands(phi, &[input, Value::block(preheader)]);
    }
    entries.iter().for_each(|&from| body.redirect_edges(from, header, preheader));
    Some(preheader)
}
