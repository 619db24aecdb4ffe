//! The `peephole` pass: removes comparisons whose result is already in the flags.

use crate::inst::{Pseudo, Variant, form};
use ecsel_codegen::{MInst, MachineInstFlags, Mir, OperandFlags, Settings, VReg};
use ecsel_machine::PeepholeScratch;
use ecsel_x86_asm::{Cond, Form, Size};

/// The known contents of the flags.
#[derive(Clone, Copy, Default)]
struct FlagState {
    /// The instruction that set them.
    writer: MInst,
    /// The position of the last `setcc` after `writer`.
    saved: Option<usize>,
}

/// Removes redundant comparisons, and the `setcc` instructions that only they read.
pub fn reuse_flags(settings: &Settings, mir: &mut Mir, scratch: &mut PeepholeScratch) {
    if !settings.optimize {
        return;
    }
    for block_index in 0..mir.block_order.len() {
        let block = mir.block_order[block_index];
        let (end, mut state) = (mir.blocks.end(block) as usize, FlagState::default());
        for position in mir.blocks.start(block) as usize..end {
            let inst = mir.order[position];
            match form(mir.insts.opcode(inst)) {
                Some(Form::SETCC) => state.saved = Some(position),
                Some(
                    Form::TEST_rm_r
                    | Form::TEST_rm_i
                    | Form::CMP_r_rm
                    | Form::CMP_rm_r
                    | Form::CMP_rm_i
                    | Form::UCOMISS
                    | Form::UCOMISD,
                ) if state.writer.is_some() && try_remove_compare(mir, state, position..end, &mut scratch.unread) => {
                    mir.erase(inst);
                }
                Some(_) if mir.insts.flags(inst).contains(MachineInstFlags::CALL) => state = FlagState::default(),
                Some(form) if form.info().writes_flags => state = FlagState { writer: inst, saved: None },
                None if Pseudo::from_raw(mir.insts.opcode(inst))
                    .is_some_and(|pseudo| pseudo != Pseudo::ConditionalVectorMove) =>
                {
                    state = FlagState::default()
                }
                _ => {}
            }
        }
    }
    if scratch.unread.is_empty() {
        return;
    }
    scratch.readers.reset(mir.vregs.len(), 0);
    for operand in mir.operands.ids().filter(|&operand| !mir.operands.flags(operand).contains(OperandFlags::DEF)) {
        if let Some(vreg) = mir.operands.vreg(operand).get() {
            scratch.readers[vreg] += 1;
        }
    }
    for inst in scratch.unread.drain(..).map(|position| mir.order[position]).collect::<Vec<_>>() {
        if vregs(mir, inst).next().is_some_and(|vreg| scratch.readers[vreg] == 0) {
            mir.erase(inst);
        }
    }
}

fn vregs(mir: &Mir, inst: MInst) -> impl Iterator<Item = VReg> + '_ {
    mir.insts.operands(inst).iter().map(|operand| mir.operands.vreg(operand))
}

/// Whether the comparison at the start of `rest` is redundant. If so, its reader has been updated.
fn try_remove_compare(mir: &mut Mir, state: FlagState, rest: std::ops::Range<usize>, unread: &mut Vec<usize>) -> bool {
    use Form::*;
    let (compare, writer) = (mir.insts.row(mir.order[rest.start]), mir.insts.row(state.writer));
    let (size, operands) = (Variant(compare.variant).size(), || vregs(mir, mir.order[rest.start]));
    if compare.flags.contains(MachineInstFlags::MEMORY) {
        return false;
    }
    let has_same_variant = compare.variant == writer.variant
        && compare.imm == writer.imm
        && !writer.flags.contains(MachineInstFlags::MEMORY);
    let skipped = match (form(compare.opcode), form(writer.opcode)) {
        (Some(CMP_r_rm), Some(SUB_r_rm)) | (Some(CMP_rm_i), Some(SUB_rm_i)) => Some(1),
        (first, second) => (first == second).then_some(0),
    };
    if has_same_variant && skipped.is_some_and(|skipped| operands().eq(vregs(mir, state.writer).skip(skipped))) {
        return true;
    }

    // The remaining case is `test r, r` with one reader.
    let tested = operands()
        .next()
        .filter(|&first| form(compare.opcode) == Some(TEST_rm_r) && operands().all(|other| other == first));
    let reads_flags = |position: usize| {
        rest.contains(&position)
            && form(mir.insts.opcode(mir.order[position])).is_some_and(|form| form.info().reads_flags)
    };
    if tested.is_none() || !reads_flags(rest.start + 1) || reads_flags(rest.start + 2) {
        return false;
    }
    let reader = mir.order[rest.start + 1];
    let reader_variant = Variant(mir.insts.variant(reader));
    if let Some(position) =
        state.saved.filter(|&position| size == Size::B && vregs(mir, mir.order[position]).next() == tested)
        && let cond @ (Cond::E | Cond::NE) = reader_variant.cond()
    {
        let saved = Variant(mir.insts.variant(mir.order[position])).cond();
        mir.insts
            .set_variant(reader, reader_variant.with_cond(if cond == Cond::NE { saved } else { saved.inverse() }).0);
        unread.push(position);
        return true;
    }
    let flags_reflect_result = match form(writer.opcode) {
        Some(AND_r_rm | AND_rm_i | OR_r_rm | OR_rm_i | XOR_r_rm | XOR_rm_i) => true,
        Some(SHL_rm_i | SHR_rm_i | SAR_rm_i) if writer.imm == 0 => false,
        Some(ADD_r_rm | ADD_rm_i | SUB_r_rm | SUB_rm_i | NEG | SHL_rm_i | SHR_rm_i | SAR_rm_i) => {
            matches!(reader_variant.cond(), Cond::E | Cond::NE | Cond::S | Cond::NS)
        }
        _ => false,
    };
    let defines =
        |operand| mir.operands.flags(operand).contains(OperandFlags::DEF) && Some(mir.operands.vreg(operand)) == tested;
    flags_reflect_result && Variant(writer.variant).size() == size && writer.operands.iter().next().is_some_and(defines)
}
