//! Jumps to labels, and their relaxation. An out-of-range branch becomes an inverted branch over a jump, and an
//! out-of-range jump becomes `auipc` and `jalr`.

use super::Emitter;
use crate::compress;
use crate::inst::{Form, INVERT_CONDITION};
use crate::registers::{SCRATCH, ZERO};
use ecsel_emit::{Jumps, Label};
use ecsel_risc::RiscEmitter;

/// A jump is represented by its instruction word with a zero offset, plus [`COMPRESSIBLE`] if its form 0 is compressed.
pub struct Branches;

const COMPRESSIBLE: u32 = 1 << 31;
const JUMP_RANGE: i64 = 1 << 20;

/// Returns the instruction word of `jump`, and the size class of `form`: 0 to 3 for 2, 4, 8 and 12 bytes.
#[inline(always)]
fn unpack(jump: u32, form: u8) -> (u32, u8) {
    (jump & !COMPRESSIBLE, form + u8::from(jump & COMPRESSIBLE == 0))
}

impl Jumps for Branches {
    const MAX_LENGTH: usize = 1 << 28;

    #[inline]
    fn get_length(jump: u32, form: u8) -> u32 {
        (4 * u32::from(unpack(jump, form).1)).max(2)
    }

    #[inline]
    fn get_range(jump: u32, form: u8) -> Option<i64> {
        let (word, size) = unpack(jump, form);
        let ranges: &[i64] = if word == Form::J.bits { &[1 << 11, JUMP_RANGE] } else { &[1 << 8, 1 << 12, JUMP_RANGE] };
        ranges.get(usize::from(size)).map(|range| range - 4)
    }

    #[inline]
    fn encode(jump: u32, form: u8, displacement: i64, bytes: &mut [u8]) {
        let ((word, size), offset) = (unpack(jump, form), displacement as u32);
        let mut write_word =
            |position: usize, word: u32| bytes[position..position + 4].copy_from_slice(&word.to_le_bytes());
        match (size, word == Form::J.bits) {
            (0, _) => bytes.copy_from_slice(
                &compress::encode_branch(word, displacement as i32)
                    .unwrap_or_else(|| compress::encode_jump(displacement as i32))
                    .to_le_bytes(),
            ),
            (1, true) => write_word(
                0,
                word | (offset >> 20) << 31 | (offset & 0x7fe) << 20 | (offset & 0x800) << 9 | offset & 0xff000,
            ),
            (1, false) => write_word(
                0,
                word | (offset >> 12) << 31 | (offset & 0x7e0) << 20 | (offset & 0x1e) << 7 | (offset & 0x800) >> 4,
            ),
            (_, true) => {
                write_word(0, Form::AUIPC.encode_with_imm(&[SCRATCH], (displacement + 0x800) >> 12));
                write_word(4, Form::JALR.encode_with_imm(&[ZERO, SCRATCH], displacement));
            }
            (_, false) => {
                Self::encode(word ^ INVERT_CONDITION, 0, bytes.len() as i64, &mut bytes[..4]);
                Self::encode(Form::J.bits, size - 2, displacement - 4, &mut bytes[4..]);
            }
        }
    }
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn emit_label_jump(&mut self, word: u32, target: Label) {
        if self.out.is_text {
            return self.print_jump(word, target);
        }
        let is_compressible = self.compresses && (word == Form::J.bits || compress::encode_branch(word, 0).is_some());
        self.out.reserve_jump::<Branches>(word | if is_compressible { COMPRESSIBLE } else { 0 }, target);
    }

    /// Prints a jump. An assembler relaxes a branch only up to the range of `j`.
    #[cold]
    fn print_jump(&mut self, word: u32, target: Label) {
        let name = self.out.label_name(target);
        if self.max_code_size < JUMP_RANGE {
            return self.print_word(word, Some(name.as_bytes()));
        }
        let skip = self.out.new_label();
        if word != Form::J.bits {
            self.print_word(word ^ INVERT_CONDITION, Some(self.out.label_name(skip).as_bytes()));
        }
        self.out.print(format_args!("\tjump\t{name}, t1"));
        self.out.bind(skip);
    }

    /// Emits a branch over a few instructions. It is never relaxed, so the scratch register may be live across it.
    pub(super) fn emit_short_branch(&mut self, word: u32, target: Label) {
        match self.out.is_text {
            true => self.print_word(word, Some(self.out.label_name(target).as_bytes())),
            false => self.emit_label_jump(word, target),
        }
    }
}
