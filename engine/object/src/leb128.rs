//! LEB128 encoding.

/// Appends a ULEB128 number.
#[inline]
pub fn write_unsigned(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return out.push(value as u8);
    }
    gimli::leb128::write::unsigned(out, value).expect("writing to a Vec cannot fail");
}

/// Appends an SLEB128 number.
#[inline]
pub fn write_signed(out: &mut Vec<u8>, value: i64) {
    gimli::leb128::write::signed(out, value).expect("writing to a Vec cannot fail");
}
