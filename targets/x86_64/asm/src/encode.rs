//! The encoder. It selects the shortest encoding of a form, unless a field will be relocated.
//!
//! It writes into a window that is larger than any instruction, so an optional byte is always stored and only the
//! length depends on the condition. That keeps unpredictable branches out of the common path.

use crate::{Form, Inst, Mem, Mode, Prefix, Segment, Size};

/// The number of bytes that [`Inst::encode`] may overwrite.
pub const WINDOW: usize = 40;

/// The operand encoding that follows the opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    ModRm,
    OpcodeOnly,
    /// The register is in the low bits of the opcode.
    InOpcode,
    SecondByte,
    /// A second byte plus the number of an x87 register.
    Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Imm {
    None,
    Byte,
    Word,
    /// As wide as the operand, up to 32 bits.
    Sized,
    /// As wide as the operand.
    Full,
    /// A shift count, with a shorter opcode for 1.
    Count,
    /// With VEX, a register in the upper four bits.
    Register,
}

/// The operand-independent part of a row's encoding.
#[derive(Debug)]
pub(crate) struct Encoding {
    /// At 32 and 64 bits the encoding is REX, a one-byte opcode and ModRM, as for most instructions of a program.
    pub has_fast_path: bool,
    /// The mandatory prefix, numbered as in VEX.
    pub pp: u8,
    /// The opcode map, numbered as in VEX.
    pub map: u8,
    pub opcode: u8,
    pub vex_map: u8,
    pub vex_opcode: u8,
    /// The opcode extension in ModRM.reg, or the second byte.
    pub digit: u8,
    pub shape: Shape,
    pub imm: Imm,
    /// The one-byte opcode for a small immediate, or 0.
    pub short: u8,
    /// The opcode without ModRM for the accumulator, or 0.
    pub accumulator: u8,
    pub cond_mask: u8,
    pub w: bool,
    pub vex_w: bool,
    /// The bit positions in `Inst::regs` of reg, rm, vvvv and the immediate's register, without and with memory.
    pub fields: [[u8; 4]; 2],
    /// Whether reg (bit 0) and rm (bit 1) are byte registers, at other sizes and at size `B`.
    pub byte_fields: [u8; 2],
    /// The effective size for each requested size.
    pub sizes: [Size; 4],
    /// The effective mode for each requested mode.
    pub modes: [Mode; 3],
}

/// The layout of an encoded instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoded {
    pub len: usize,
    /// The length of the immediate, which is last. The displacement directly precedes it.
    pub imm_len: usize,
    pub has_rex: bool,
}

struct Cursor<'a> {
    window: &'a mut [u8; WINDOW],
    len: usize,
}

impl Cursor<'_> {
    /// Stores all of `bytes`, and advances by `len`.
    #[inline(always)]
    fn write_bytes<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        // `self.len` is always less than 32. The mask lets the compiler remove the bounds check.
        self.window[self.len & 31..][..N].copy_from_slice(&bytes);
        self.len += len;
    }

    #[inline(always)]
    fn write_byte_if(&mut self, byte: u8, condition: bool) {
        self.write_bytes([byte], usize::from(condition));
    }

    #[inline(always)]
    fn write_opcode_and_modrm(&mut self, opcode: u8, reg: u8, rm: u8, mem: Option<Mem>, wide: bool) {
        match mem {
            Some(mem) => {
                self.write_bytes([opcode], 1);
                self.write_address(reg, mem, wide);
            }
            None => self.write_bytes([opcode, 0xC0 | (reg & 7) << 3 | rm & 7], 2),
        }
    }

    #[inline(always)]
    fn write_address(&mut self, reg: u8, mem: Mem, wide: bool) {
        let reg = (reg & 7) << 3;
        let has_index = mem.index != Mem::NONE;
        let scaled = if has_index { mem.shift << 6 | (mem.index & 7) << 3 } else { 4 << 3 };
        let disp_len = match mem.base {
            Mem::RIP => {
                self.write_bytes([reg | 5], 1);
                4
            }
            Mem::NONE => {
                self.write_bytes([reg | 4, scaled | 5], 2);
                4
            }
            base => {
                let base = base & 7;
                let long = wide | (i32::from(mem.disp as i8) != mem.disp);
                let any = long | (mem.disp != 0) | (base == 5);
                let mode = u8::from(any) + u8::from(long);
                let sib = has_index | (base == 4);
                self.write_bytes([mode << 6 | reg | if sib { 4 } else { base }, scaled | base], 1 + usize::from(sib));
                usize::from(mode * mode)
            }
        };
        self.write_bytes(mem.disp.to_le_bytes(), disp_len);
    }
}

/// The bits R, X and B of REX.
#[inline(always)]
fn extension_bits(reg: u8, index: u8, base: u8) -> u8 {
    (reg & 8) >> 1 | (index & 8) >> 2 | (base & 8) >> 3
}

const PREFIX_BYTES: [(Prefix, u8); 5] =
    [(Prefix::LOCK, 0xF0), (Prefix::REP, 0xF3), (Prefix::REPNE, 0xF2), (Prefix::NOTRACK, 0x3E), (Prefix::ADDR32, 0x67)];

impl Inst {
    /// Returns the immediate, truncated to `size` and sign-extended.
    #[inline]
    pub(crate) fn sized_imm(&self, size: Size) -> i64 {
        let unused = 64 - 8 * size.bytes();
        self.imm << unused >> unused
    }

    /// Writes the instruction at the start of `window`, and may overwrite the rest of it.
    #[inline(always)]
    pub fn encode(&self, window: &mut [u8; WINDOW]) -> Encoded {
        let row = self.form.encoding();
        let segment = self.mem.map_or(Segment::None, |mem| mem.segment);
        if !row.has_fast_path | (self.size < Size::D) | (self.prefix.bits() | segment as u8 != 0) {
            return self.encode_general(window);
        }
        let (mut out, [reg, rm, ..]) = (Cursor { window, len: 0 }, self.fields(row));
        let (base, index) = self.mem.map_or((rm, 0), |mem| (mem.base, mem.index));
        let rex = u8::from(self.size == Size::Q) << 3 | extension_bits(reg, index, base);
        out.write_byte_if(0x40 | rex, rex != 0);
        out.write_opcode_and_modrm(row.opcode, reg | row.digit, rm, self.mem, false);
        Encoded { len: out.len, imm_len: 0, has_rex: rex != 0 }
    }

    /// The registers of reg, rm, vvvv and the immediate.
    #[inline(always)]
    fn fields(&self, row: &Encoding) -> [u8; 4] {
        let (regs, [reg, rm, vvvv, imm]) =
            (u64::from(u32::from_le_bytes(self.regs)), row.fields[usize::from(self.mem.is_some())]);
        let field = |position: u8| (regs >> (position & 63)) as u8;
        [field(reg), field(rm), field(vvvv), field(imm)]
    }

    #[inline(never)]
    fn encode_general(&self, window: &mut [u8; WINDOW]) -> Encoded {
        let mut out = Cursor { window, len: 0 };
        let mut row = self.form.encoding();
        let mut size = row.sizes[self.size as usize];
        let wide_imm = self.prefix.contains(Prefix::WIDE_IMM);
        if row.imm == Imm::Full && size == Size::Q && !wide_imm {
            if u32::try_from(self.imm).is_ok() {
                size = Size::D;
            } else if i32::try_from(self.imm).is_ok() {
                row = Form::MOV_rm_i.encoding();
            }
        }
        let mode = row.modes[self.mode as usize];
        let is_byte = size == Size::B;

        let [reg, rm, vvvv, in_immediate] = self.fields(row);
        let (base, index, segment) = self.mem.map_or((rm, 0, Segment::None), |mem| (mem.base, mem.index, mem.segment));

        let (mut opcode, mut map, mut shape, mut imm) = (row.opcode, row.map, row.shape, self.imm);
        let imm_len = match row.imm {
            Imm::None => 0,
            Imm::Byte => 1,
            Imm::Word => 2,
            Imm::Sized => {
                imm = self.sized_imm(size);
                debug_assert!(i32::try_from(imm).is_ok(), "{self:?} needs a 64-bit immediate");
                if row.short != 0 && !is_byte && !wide_imm && i8::try_from(imm).is_ok() {
                    (opcode, map) = (row.short, 0);
                    1
                } else {
                    if row.accumulator != 0 && self.mem.is_none() && rm == 0 {
                        (opcode, shape) = (row.accumulator, Shape::OpcodeOnly);
                    }
                    size.bytes().min(4) as usize
                }
            }
            Imm::Full => {
                // The byte form differs in bit 3, not in bit 0.
                opcode -= u8::from(is_byte) << 3;
                size.bytes() as usize
            }
            Imm::Count if imm == 1 && !wide_imm => {
                opcode = row.short;
                0
            }
            Imm::Count => 1,
            Imm::Register => {
                imm = i64::from(in_immediate << 4);
                usize::from(mode != Mode::Sse)
            }
        };

        if self.prefix.bits() & 31 | segment as u8 != 0 {
            out.write_byte_if(segment as u8, segment != Segment::None);
            for (prefix, byte) in PREFIX_BYTES {
                out.write_byte_if(byte, self.prefix.contains(prefix));
            }
        }
        let w = row.w | (size == Size::Q);
        let rxb = extension_bits(reg, index, base);
        let mut has_rex = false;
        if mode == Mode::Sse {
            out.write_byte_if(0x66, size == Size::W);
            out.write_byte_if([0, 0x66, 0xF3, 0xF2][usize::from(row.pp & 3)], row.pp != 0);
            // spl, bpl, sil and dil exist only with a REX prefix.
            let uniform = u8::from(reg & !3 == 4) | u8::from(rm & !3 == 4) << 1;
            let rex = u8::from(w) << 3 | rxb;
            has_rex = rex | uniform & row.byte_fields[usize::from(is_byte)] != 0;
            out.write_byte_if(0x40 | rex, has_rex);
            out.write_bytes([0x0F, 0x34 + 2 * map], usize::from(map.min(2)));
            opcode = (opcode & !u8::from(is_byte)) | (self.cond as u8 & row.cond_mask);
        } else {
            let w = w | row.vex_w;
            let tail = (!vvvv & 15) << 3 | u8::from(mode == Mode::Vex256) << 2 | row.pp;
            if rxb & 3 == 0 && !w && row.vex_map == 1 {
                out.write_bytes([0xC5, (!rxb & 4) << 5 | tail], 2);
            } else {
                out.write_bytes([0xC4, !rxb << 5 | row.vex_map, u8::from(w) << 7 | tail], 3);
            }
            opcode = row.vex_opcode;
        }

        match shape {
            Shape::ModRm => out.write_opcode_and_modrm(
                opcode,
                reg | row.digit,
                rm,
                self.mem,
                self.prefix.contains(Prefix::WIDE_DISP),
            ),
            Shape::OpcodeOnly => out.write_bytes([opcode], 1),
            Shape::InOpcode => out.write_bytes([opcode | rm & 7], 1),
            Shape::SecondByte => out.write_bytes([opcode, row.digit], 2),
            Shape::Stack => out.write_bytes([opcode, row.digit | imm as u8 & 7], 2),
        }
        out.write_bytes(imm.to_le_bytes(), imm_len);
        Encoded { len: out.len, imm_len, has_rex }
    }

    /// Encodes a `JMP_rel` or `JCC` that fills `bytes` exactly. Two bytes select the short form.
    #[inline]
    pub fn encode_jump(&self, bytes: &mut [u8]) {
        let row = self.form.encoding();
        let (cond, [a, b, c, d]) = (self.cond as u8 & row.cond_mask, (self.imm as i32).to_le_bytes());
        match bytes.len() {
            2 => bytes.copy_from_slice(&[row.short | cond, a]),
            5 => bytes.copy_from_slice(&[row.opcode, a, b, c, d]),
            _ => bytes.copy_from_slice(&[0x0F, row.opcode | cond, a, b, c, d]),
        }
    }

    /// Appends the instruction to `bytes`. For many instructions, `encode` into a reserved buffer is faster.
    pub fn append_to(&self, bytes: &mut Vec<u8>) -> Encoded {
        let mut window = [0; WINDOW];
        let encoded = self.encode(&mut window);
        bytes.extend_from_slice(&window[..encoded.len]);
        encoded
    }
}

/// Fills `bytes` with as few no-ops as possible.
pub fn fill_with_nops(bytes: &mut [u8]) {
    const NOPS: [&[u8]; 10] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0F, 0x1F, 0x00],
        &[0x0F, 0x1F, 0x40, 0x00],
        &[0x0F, 0x1F, 0x44, 0x00, 0x00],
        &[0x66, 0x0F, 0x1F, 0x44, 0x00, 0x00],
        &[0x0F, 0x1F, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0F, 0x1F, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x0F, 0x1F, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x2E, 0x0F, 0x1F, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    for chunk in bytes.chunks_mut(NOPS.len()) {
        chunk.copy_from_slice(NOPS[chunk.len() - 1]);
    }
}
