//! Jumps to labels, and their relaxation. An out-of-range conditional branch becomes an inverted branch over a `b`.

use super::Emitter;
use crate::inst::Form;
use ecsel_emit::{Jumps, Label};
use ecsel_risc::{Info, RiscEmitter};

/// A jump is represented by its instruction word with a zero offset.
pub struct Branches;

/// Returns a table row that has the same offset field as `jump`.
#[inline]
fn get_offset_form(jump: u32) -> &'static Info {
    match jump >> 25 & 0x3f {
        0x0a => Form::B,
        0x1b => Form::TBZ_W,
        _ => Form::B_IF,
    }
}

/// Inverts the condition of `branch`.
#[inline]
pub fn invert_branch(branch: u32) -> u32 {
    branch ^ if branch >> 24 == Form::B_IF.bits >> 24 { 1 } else { Form::CBZ.bits ^ Form::CBNZ.bits }
}

impl Jumps for Branches {
    const MAX_LENGTH: usize = 1 << 26;

    #[inline]
    fn get_length(_: u32, form: u8) -> u32 {
        4 << form
    }

    #[inline]
    fn get_range(jump: u32, form: u8) -> Option<i64> {
        (form == 0 && jump != Form::B.bits).then(|| (2 << get_offset_form(jump).immediate.count_ones()) - 8)
    }

    #[inline]
    fn encode(jump: u32, form: u8, displacement: i64, bytes: &mut [u8]) {
        if form == 0 {
            return bytes.copy_from_slice(&(jump | get_offset_form(jump).encode_imm(displacement / 4)).to_le_bytes());
        }
        Self::encode(invert_branch(jump), 0, 8, &mut bytes[..4]);
        Self::encode(Form::B.bits, 0, displacement - 4, &mut bytes[4..]);
    }
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn emit_label_jump(&mut self, jump: u32, target: Label) {
        if !self.out.is_text {
            return self.out.reserve_jump::<Branches>(jump, target);
        }
        let (name, bound) = (self.out.label_name(target), self.max_code_size);
        if Branches::get_range(jump, 0).is_some_and(|range| range < bound) {
            self.print_word(invert_branch(jump), Some(b".+8"));
            return self.print_word(Form::B.bits, Some(name.as_bytes()));
        }
        self.print_word(jump, Some(name.as_bytes()));
    }

    /// Emits `branch` to a label after the code that `body` emits.
    pub(super) fn emit_skippable(&mut self, branch: u32, body: impl FnOnce(&mut Self)) {
        let skip = self.out.new_label();
        self.emit_label_jump(branch, skip);
        body(self);
        self.out.bind(skip);
    }
}
