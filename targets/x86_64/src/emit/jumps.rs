//! Jumps to labels, and their relaxation.

use ecsel_emit::Jumps;
use ecsel_x86_asm::{Cond, Form, Inst, Size};

/// Jumps with an 8-bit or a 32-bit displacement. A jump is represented by its condition code, or by [`Self::ALWAYS`].
pub struct Branches;

impl Branches {
    pub const ALWAYS: u32 = 16;
}

impl Jumps for Branches {
    const MAX_LENGTH: usize = 1 << 29;

    #[inline]
    fn get_length(jump: u32, form: u8) -> u32 {
        if form == 0 { 2 } else { 5 + u32::from(jump != Self::ALWAYS) }
    }

    #[inline]
    fn get_range(_: u32, form: u8) -> Option<i64> {
        (form == 0).then_some(128)
    }

    #[inline]
    fn encode(jump: u32, _: u8, displacement: i64, bytes: &mut [u8]) {
        let inst = match jump {
            Self::ALWAYS => Inst::new(Form::JMP_rel, Size::D),
            cond => Inst::new(Form::JCC, Size::D).with_cond(Cond::from_bits(cond as u8)),
        };
        inst.with_imm(displacement - bytes.len() as i64).encode_jump(bytes);
    }
}
