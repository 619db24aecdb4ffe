//! Encoding and decoding of immediate operands.

use crate::inst::{Form, Q_BIT, SF_BIT};
use ecsel_ir::low_mask;

/// Encodes `number` as the immediate of an addition or a comparison: 12 bits, optionally shifted left by 12.
#[inline]
pub fn encode_arithmetic(number: u64) -> Option<u32> {
    match number {
        ..0x1000 => Some((number as u32) << 10),
        _ => (number & !0xff_f000 == 0).then_some((number as u32) >> 2 | 1 << 22),
    }
}

/// Replicates the low `bits` bits of `lane` across 64 bits.
pub fn replicate(lane: u64, bits: u32) -> u64 {
    (lane & low_mask(bits)).wrapping_mul(u64::MAX / low_mask(bits))
}

/// Encodes `number` as the bitmask immediate of a `bits`-bit logical instruction: a run of ones, rotated and
/// replicated.
pub fn encode_logical(number: u64, bits: u32) -> Option<u32> {
    let number = Some(replicate(number, bits)).filter(|&number| number != 0 && number != u64::MAX)?;
    // The rotation moves the start of a run to bit 0, which clears the top bit.
    let rotation = (number & !number.rotate_left(1)).trailing_zeros();
    let normalized = number.rotate_right(rotation);
    let (ones, size) = (normalized.trailing_ones(), normalized.trailing_ones() + normalized.leading_zeros());
    (size.is_power_of_two() && number.rotate_right(size) == number).then(|| {
        let length = (size * 2).wrapping_neg() & 63 | (ones - 1);
        (size / 64) << 22 | (rotation.wrapping_neg() & (size - 1)) << 16 | length << 10
    })
}

/// Returns the instructions that materialize `number`. The caller ORs in the destination register.
pub fn materialize(number: u64) -> impl Iterator<Item = u32> {
    let (wide, count) = if number >> 32 == 0 { (0, 2) } else { (SF_BIT, 4) };
    let get_halfword = move |index: u32| (number >> (16 * index)) as u32 & 0xffff;
    let count_differing = |filler: u32| (0..count).filter(|&index| get_halfword(index) != filler).count();
    let filler = if count_differing(0xffff) < count_differing(0) { 0xffff } else { 0 };
    let mask = (count_differing(filler) > 1).then(|| encode_logical(number, 16 * count)).flatten();
    let first = (0..count).find(|&index| get_halfword(index) != filler).unwrap_or(0);
    let start = match mask {
        Some(mask) => Form::MOV_MASK.bits | mask,
        None => {
            if filler == 0 { Form::MOVZ } else { Form::MOVN }.bits | first << 21 | (get_halfword(first) ^ filler) << 5
        }
    };
    let rest = (first + 1..count).filter(move |&index| mask.is_none() && get_halfword(index) != filler);
    [start]
        .into_iter()
        .chain(rest.map(move |index| Form::MOVK.bits | index << 21 | get_halfword(index) << 5))
        .map(move |word| word | wide)
}

/// Decodes an 8-bit float immediate: a sign, 3 exponent bits and 4 fraction bits.
fn decode_float(byte: u32) -> f64 {
    let magnitude = f64::from(16 + (byte & 15)) * 2f64.powi(((byte >> 4 & 7) ^ 4) as i32 - 7);
    if byte & 0x80 == 0 { magnitude } else { -magnitude }
}

/// Encodes the `float` or `double` with these `bits` and size in `bytes` as an 8-bit immediate.
pub fn encode_float(bits: u64, bytes: u32) -> Option<u32> {
    let value = match bytes {
        4 => f32::from_bits(bits as u32).into(),
        8 => f64::from_bits(bits),
        _ => return None,
    };
    let byte = (value.to_bits() >> 56 & 0x80 | value.to_bits() >> 48 & 0x7f) as u32;
    (decode_float(byte) == value).then_some(byte)
}

fn expand_byte_mask(byte: u32) -> u64 {
    (0..8).fold(0, |mask, index| mask | (u64::from(byte >> index & 1) * 0xff) << (8 * index))
}

/// Returns the instruction that splats the 64-bit `pattern`. The caller ORs in the destination register.
pub fn encode_vector_splat(pattern: u64) -> Option<u32> {
    let encode_form = |form: &ecsel_risc::Info, byte: u32| form.bits | Q_BIT | byte >> 5 << 16 | (byte & 31) << 5;
    let signs = (0..8).fold(0, |byte, index| byte | ((pattern >> (8 * index)) as u32 & 1) << index);
    if expand_byte_mask(signs) == pattern {
        return Some(encode_form(Form::MOVI_D, signs));
    }
    let shifted = [
        (Form::MOVI_B, 8, 0),
        (Form::MOVI_H, 16, 0),
        (Form::MOVI_S, 32, 0),
        (Form::MVNI_H, 16, !0),
        (Form::MVNI_S, 32, !0),
    ];
    let one_byte = shifted.into_iter().find_map(|(form, bits, flip)| {
        let (value, position): (u64, _) = (pattern ^ flip, (pattern ^ flip).trailing_zeros() / 8 % (bits / 8));
        let byte = value >> (8 * position) & 0xff;
        (replicate(byte << (8 * position), bits) == value).then(|| encode_form(form, byte as u32) | position << 13)
    });
    let single =
        || Some(encode_form(Form::FMOV_VS, encode_float(pattern, 4).filter(|_| replicate(pattern, 32) == pattern)?));
    one_byte.or_else(single).or_else(|| Some(encode_form(Form::FMOV_VD, encode_float(pattern, 8)?)))
}

/// Decodes the custom field `name` of the instruction table from `word`.
pub fn decode(name: &str, word: u32) -> Option<i64> {
    let size = if word & SF_BIT == 0 { 32 } else { 64 };
    let (immr, imms) = (word >> 16 & 63, word >> 10 & 63);
    let (scattered, lane) = (word >> 11 & 0xe0 | word >> 5 & 31, word >> 16 & 31);
    let check_range = |number: u32| (number < size).then_some(number);
    let number = match name {
        "mask" => {
            let element = 1 << (word >> 16 & 64 | !imms & 63).checked_ilog2()?;
            let (ones, rotation) = ((imms & (element - 1)) + 1, immr & (element - 1));
            let pattern = replicate(low_mask(ones), element).rotate_right(rotation);
            return (ones < element && element <= size).then_some((pattern & low_mask(size)) as i64);
        }
        "byte_mask" => return Some(expand_byte_mask(scattered) as i64),
        "float" => return Some(decode_float(word >> 13 & 0xff).to_bits() as i64),
        "vector_float" => return Some(decode_float(scattered).to_bits() as i64),
        "amount" => check_range(imms)?,
        "immr" => check_range(immr)?,
        "lsl" => (check_range(immr)? == imms + 1).then(|| size - immr)?,
        "width" => check_range(imms)?.checked_sub(immr)? + 1,
        "inserted_at" => (size - check_range(immr)?) % size,
        "inserted_width" => (check_range(imms)? < immr || immr == 0).then_some(imms + 1)?,
        "lane" => lane >> (lane.trailing_zeros().min(4) + 1),
        "source_lane" => (word >> 11 & 15) >> lane.trailing_zeros().min(4),
        _ => {
            let field = word >> 16 & 127;
            let bits = 1 << field.checked_ilog2()?;
            if name.starts_with("left") { field - bits } else { 2 * bits - field }
        }
    };
    Some(number.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logical_immediates_round_trip() {
        for (wide, bits) in [(0, 32), (SF_BIT, 64)] {
            for value in (0..1 << 13).filter_map(|field| decode("mask", wide | field << 10)) {
                assert_eq!(
                    encode_logical(value as u64, bits).and_then(|field| decode("mask", wide | field)),
                    Some(value)
                );
                let perturbed = value as u64 ^ 0x50;
                assert!(
                    encode_logical(perturbed, bits)
                        .is_none_or(|field| decode("mask", wide | field) == Some(perturbed as i64))
                );
            }
        }
    }

    #[test]
    fn float_immediates_round_trip() {
        assert!((0..256).all(|byte| encode_float(decode_float(byte).to_bits(), 8) == Some(byte)));
        assert_eq!([1.0f32, 0.1, 0.0].map(|value| encode_float(value.to_bits().into(), 4)), [Some(0x70), None, None]);
    }
}
