//! The `peephole` pass: removes comparisons whose result is already in the flags.

use crate::AArch64;
use crate::inst::Form;
use ecsel_codegen::{MInst, MOpcode, Mir, Settings};
use ecsel_risc::{Info, Isa, Pseudo};

pub fn reuse_flags(settings: &Settings, mir: &mut Mir) {
    if !settings.optimize {
        return;
    }
    for block_index in 0..mir.block_order.len() {
        let block = mir.block_order[block_index];
        // The last instruction that set the flags, and the last subtraction after it that could set them instead.
        let (mut writer, mut subtraction) = (MInst::NONE, MInst::NONE);
        for position in mir.blocks.start(block) as usize..mir.blocks.end(block) as usize {
            let inst = mir.order[position];
            match AArch64::form(mir.insts.opcode(inst)) {
                Some(form) if form.writes_flags && !form.reads_flags && !form.defines => {
                    if let Some(setter) =
                        subtraction.get().and_then(|earlier| get_flag_setting_form(mir, earlier, inst))
                    {
                        mir.insts.set_opcode(subtraction, setter.opcode());
                        writer = subtraction;
                    } else if writer.is_none() || !has_same_operands(mir, writer, inst, 0) {
                        (writer, subtraction) = (inst, MInst::NONE);
                        continue;
                    }
                    subtraction = MInst::NONE;
                    mir.erase(inst);
                }
                Some(form) if form.writes_flags => (writer, subtraction) = (MInst::NONE, MInst::NONE),
                Some(form) if form.reads_flags => subtraction = MInst::NONE,
                Some(form) if form == Form::SUB || form == Form::SUB_I => subtraction = inst,
                Some(_) => {}
                None if matches!(Pseudo::from_raw(mir.insts.opcode(inst)), Some(Pseudo::Load | Pseudo::Store))
                    || mir.insts.opcode(inst) == MOpcode::DEFINE => {}
                None => (writer, subtraction) = (MInst::NONE, MInst::NONE),
            }
        }
    }
}

/// Whether `compare` has the immediate bits of `earlier`, and its operands after the first `skipped`.
fn has_same_operands(mir: &Mir, earlier: MInst, compare: MInst, skipped: usize) -> bool {
    let vregs = |inst| mir.insts.operands(inst).iter().map(|operand| mir.operands.vreg(operand));
    (skipped != 0 || mir.insts.opcode(earlier) == mir.insts.opcode(compare))
        && mir.insts.imm(earlier) == mir.insts.imm(compare)
        && vregs(earlier).skip(skipped).eq(vregs(compare))
}

/// Returns the flag-setting form of `subtraction`, if it has the same operands as `compare`.
fn get_flag_setting_form(mir: &Mir, subtraction: MInst, compare: MInst) -> Option<&'static Info> {
    let opcodes = [subtraction, compare].map(|inst| mir.insts.opcode(inst));
    let mut kinds = [[Form::SUB, Form::CMP, Form::SUBS], [Form::SUB_I, Form::CMP_I, Form::SUBS_I]].into_iter();
    let [.., setter] = kinds.find(|[subtract, compare, _]| opcodes == [subtract.opcode(), compare.opcode()])?;
    has_same_operands(mir, subtraction, compare, 1).then_some(setter)
}
