//! Immediate ranges, and the materialization of other constants.

use crate::inst::{Form, WORD_OP};
use crate::registers::ZERO;
use ecsel_codegen::PReg;
use smallvec::SmallVec;

#[inline(always)]
pub fn is_imm12(number: i64) -> bool {
    (-2048..2048).contains(&number)
}

/// Returns the low 12 bits of `number`, sign-extended.
#[inline(always)]
pub fn sign_extend_imm12(number: i64) -> i64 {
    number << 52 >> 52
}

pub type InstSequence = SmallVec<[u32; 8]>;

/// Returns the instructions that materialize `number` in `reg`.
pub fn materialize(reg: PReg, number: i64) -> InstSequence {
    let unshifted = materialize_recursively(reg, number);
    if unshifted.len() <= 2 {
        return unshifted;
    }
    // It may be shorter to materialize a shifted value, padded with zeros or ones, and to shift it back.
    let (leading_zeros, trailing_zeros) = (number.leading_zeros(), number.trailing_zeros());
    let shifted = [
        (number << leading_zeros, Form::SRLI, leading_zeros),
        (!(!number << leading_zeros), Form::SRLI, leading_zeros),
        (number >> trailing_zeros, Form::SLLI, trailing_zeros),
    ];
    let others = shifted.into_iter().filter(|&(.., amount)| amount != 0).map(|(moved, shift_form, amount)| {
        materialize_recursively(reg, moved)
            .into_iter()
            .chain([shift_form.encode_with_imm(&[reg, reg], amount.into())])
            .collect()
    });
    others.fold(unshifted, |best, other: InstSequence| if other.len() < best.len() { other } else { best })
}

/// Materializes the upper bits of `number` recursively, and adds the low 12 bits. The recursion depth is at most 4.
fn materialize_recursively(reg: PReg, number: i64) -> InstSequence {
    let (low, is_word) = (sign_extend_imm12(number), i32::try_from(number).is_ok());
    let high = number.wrapping_sub(low);
    let mut words = match high {
        0 => return InstSequence::from_slice(&[Form::ADDI.encode_with_imm(&[reg, ZERO], low)]),
        _ if is_word => InstSequence::from_slice(&[Form::LUI.encode_with_imm(&[reg], high >> 12)]),
        _ => {
            // `lui` supplies 12 trailing zeros.
            let zeros = high.trailing_zeros();
            let amount = if !is_imm12(high >> zeros) && i32::try_from(high >> (zeros - 12)).is_ok() {
                zeros - 12
            } else {
                zeros
            };
            let mut words = materialize_recursively(reg, high >> amount);
            words.extend((amount != 0).then(|| Form::SLLI.encode_with_imm(&[reg, reg], amount.into())));
            words
        }
    };
    words.extend((low != 0).then(|| Form::ADDI.encode_with_imm(&[reg, reg], low) | if is_word { WORD_OP } else { 0 }));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate_sequence(words: &[u32]) -> i64 {
        words.iter().fold(0, |value: i64, &word| {
            let immediate = i64::from(word as i32 >> 20);
            match word & 0x707f {
                0x0013 => value.wrapping_add(immediate),
                0x001b => (value.wrapping_add(immediate) as i32).into(),
                0x1013 => value << immediate,
                0x5013 => (value as u64 >> immediate) as i64,
                _ => (word as i32 & !0xfff).into(),
            }
        })
    }

    #[test]
    fn sequences_materialize_their_constants() {
        let mut state = 1u64;
        for round in 0..20_000 {
            state = state.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
            let (pattern, edge) =
                (state as i64 >> (round % 64) << (round / 64 % 64), (1i64 << (round % 64)).wrapping_sub(round / 4));
            for number in [pattern, !pattern, edge, edge.wrapping_neg()] {
                assert_eq!(evaluate_sequence(&materialize(PReg::int(5), number)), number);
            }
        }
    }
}
