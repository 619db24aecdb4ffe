//! The 16-bit encodings of the C extension.

/// Scatters the bits of `number` into an instruction. `bit_order` gives the source bit for instruction bits 12 down to
/// 2; `X` skips a position.
#[inline(always)]
const fn scatter_bits(number: i32, bit_order: [u8; 11]) -> u32 {
    let (mut bits, mut index) = (0, 0);
    while index < bit_order.len() {
        if bit_order[index] != X {
            bits |= (number as u32 >> bit_order[index] & 1) << (12 - index);
        }
        index += 1;
    }
    bits
}

const X: u8 = u8::MAX;
const IMM6: [u8; 11] = [5, X, X, X, X, X, 4, 3, 2, 1, 0];

/// Encodes `c.j` with the PC-relative `offset`.
pub(crate) fn encode_jump(offset: i32) -> u16 {
    (0xa001 | scatter_bits(offset, [11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5])) as u16
}

/// Encodes `word` as `c.beqz` or `c.bnez` with the PC-relative `offset`, if it is a compressible `beq` or `bne`.
pub(crate) fn encode_branch(word: u32, offset: i32) -> Option<u16> {
    let start = (word & 0x01f0_607f == 0x63).then_some(0xc001 | (word >> 12 & 1) << 13)?;
    Some(
        (start
            | encode_compressed_register(word >> 15 & 31)? << 7
            | scatter_bits(offset, [8, 4, 3, X, X, X, 7, 6, 2, 1, 5])) as u16,
    )
}

/// Returns the 3-bit encoding of `register` if it is one of `x8` to `x15`.
#[inline(always)]
fn encode_compressed_register(register: u32) -> Option<u32> {
    (register & 24 == 8).then_some(register & 7)
}

/// Returns the compressed encoding of `word`, which is not a jump to a label, if there is one.
#[inline]
pub fn compress(word: u32) -> Option<u16> {
    let (rd, rs1, rs2, funct3) = (word >> 7 & 31, word >> 15 & 31, word >> 20 & 31, word >> 12 & 7);
    let immediate = word as i32 >> 20;
    let (is_imm6, is_two_address) = ((-32..32).contains(&immediate), rd == rs1 && rd != 0);
    let half = match (word & 0x7f, funct3) {
        (0x03, 2 | 3) if rd != 0 => compress_access(funct3, rd, rs1, immediate)?,
        (0x07, 3) => compress_access(1, rd, rs1, immediate)?,
        (0x23, 2 | 3) => compress_access(4 | funct3, rs2, rs1, immediate & !31 | rd as i32)?,
        (0x27, 3) => compress_access(5, rs2, rs1, immediate & !31 | rd as i32)?,
        (0x13, 0) if rd == 0 => (word == 0x13).then_some(1)?,
        (0x13 | 0x1b, 0) if rs1 == 0 && rd != 0 && is_imm6 => 0x4001 | rd << 7 | scatter_bits(immediate, IMM6),
        (0x13, 0) if immediate == 0 => 0x8002 | rd << 7 | rs1 << 2,
        (0x13, 0) if is_two_address && is_imm6 => 0x0001 | rd << 7 | scatter_bits(immediate, IMM6),
        (0x13, 0) if is_two_address && rd == 2 && (immediate + 512) & !0x3f0 == 0 => {
            0x6101 | scatter_bits(immediate, [9, X, X, X, X, X, 4, 6, 8, 7, 5])
        }
        (0x13, 0) if rs1 == 2 && immediate & !0x3fc == 0 => {
            encode_compressed_register(rd)? << 2 | scatter_bits(immediate, [5, 4, 9, 8, 7, 6, 2, 3, X, X, X])
        }
        (0x1b, 0) if is_two_address && is_imm6 => 0x2001 | rd << 7 | scatter_bits(immediate, IMM6),
        (0x13, 1) if is_two_address && (1..64).contains(&immediate) => 0x0002 | rd << 7 | scatter_bits(immediate, IMM6),
        (0x13, 5) if is_two_address && (1..64).contains(&(immediate & !0x400)) => {
            0x8001 | immediate as u32 & 0x400 | encode_compressed_register(rd)? << 7 | scatter_bits(immediate, IMM6)
        }
        (0x13, 7) if is_two_address && is_imm6 => {
            0x8801 | encode_compressed_register(rd)? << 7 | scatter_bits(immediate, IMM6)
        }
        (0x37, _) if rd & !2 != 0 && matches!(word as i32 >> 12, -32..=-1 | 1..32) => {
            0x6001 | rd << 7 | scatter_bits(word as i32 >> 12, IMM6)
        }
        (0x33, 0) if word >> 25 == 0 && rd != 0 => match (rs1, rs2) {
            (0, 0) => return None,
            (0, other) | (other, 0) => 0x8002 | rd << 7 | other << 2,
            _ => 0x9002 | rd << 7 | get_untied_source(rd, rs1, rs2, true)? << 2,
        },
        (0x33 | 0x3b, _) => {
            let start = match word & 0xfe00_707f {
                0x4000_0033 => 0x8c01,
                0x0000_4033 => 0x8c21,
                0x0000_6033 => 0x8c41,
                0x0000_7033 => 0x8c61,
                0x4000_003b => 0x9c01,
                0x0000_003b => 0x9c21,
                _ => return None,
            };
            start
                | encode_compressed_register(rd)? << 7
                | encode_compressed_register(get_untied_source(rd, rs1, rs2, word >> 30 == 0)?)? << 2
        }
        (0x67, 0) if immediate == 0 && rd <= 1 && rs1 != 0 => 0x8002 | rd << 12 | rs1 << 7,
        _ if word == 0x0010_0073 => 0x9002,
        _ if word == 0xc000_1073 => 0,
        _ => return None,
    };
    Some(half as u16)
}

/// Returns the source register that is not tied to `rd`, if `rs1` is `rd`, or if `rs2` is and the operation `commutes`.
#[inline(always)]
fn get_untied_source(rd: u32, rs1: u32, rs2: u32, commutes: bool) -> Option<u32> {
    if rd == rs1 { Some(rs2) } else { (commutes && rd == rs2).then_some(rs1) }
}

/// Compresses a load or a store. `funct3` is 1, 2 or 3 for `c.fld`, `c.lw` and `c.ld`, and 5, 6 or 7 for the
/// corresponding stores.
#[inline(always)]
fn compress_access(funct3: u32, register: u32, base: u32, offset: i32) -> Option<u32> {
    let size = if funct3 & 3 == 2 { 4 } else { 8 };
    if offset & !(size * if base == 2 { 63 } else { 31 }) != 0 {
        return None;
    }
    let rest = match (base, funct3 >= 4, size) {
        (2, false, 4) => 2 | register << 7 | scatter_bits(offset, [5, X, X, X, X, X, 4, 3, 2, 7, 6]),
        (2, false, _) => 2 | register << 7 | scatter_bits(offset, [5, X, X, X, X, X, 4, 3, 8, 7, 6]),
        (2, true, 4) => 2 | register << 2 | scatter_bits(offset, [5, 4, 3, 2, 7, 6, X, X, X, X, X]),
        (2, true, _) => 2 | register << 2 | scatter_bits(offset, [5, 4, 3, 8, 7, 6, X, X, X, X, X]),
        (.., 4) => {
            encode_compressed_register(base)? << 7
                | encode_compressed_register(register)? << 2
                | scatter_bits(offset, [5, 4, 3, X, X, X, 2, 6, X, X, X])
        }
        _ => {
            encode_compressed_register(base)? << 7
                | encode_compressed_register(register)? << 2
                | scatter_bits(offset, [5, 4, 3, X, X, X, 7, 6, X, X, X])
        }
    };
    Some(funct3 << 13 | rest)
}
