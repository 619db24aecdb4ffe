//! The bitstream container: blocks, records and abbreviations.
//!
//! A [`Cursor`] is just a bit position: each read is one unaligned load that yields at least 57 bits. Bits past the end
//! of the input read as zero, which is `END_BLOCK`, and the end of each block is validated against its length.
//! Individual reads therefore need no bounds check.

use crate::build::{Result, ensure};
use ecsel_ir::{Fault, low_mask};
use std::borrow::Cow;
use std::ops::Range;

const MAX_ABBREVIATION_OPERANDS: u64 = 1024;

// The abbreviation ids with a fixed meaning.
const END_BLOCK: usize = 0;
const ENTER_SUBBLOCK: usize = 1;
const DEFINE_ABBREV: usize = 2;
const UNABBREV_RECORD: usize = 3;
const FIRST_APPLICATION_ABBREV: usize = 4;

#[cold]
#[inline(never)]
pub(super) fn malformed() -> Fault {
    Fault::invalid("the bitcode is malformed or truncated")
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Cursor<'a> {
    pub fn at_byte(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes, position: offset * 8 }
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        let offset = self.position / 8;
        let word = match self.bytes.get(offset..offset + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().expect("the slice has eight bytes")),
            None => read_last_word(self.bytes, offset),
        };
        word >> (self.position % 8)
    }

    /// `width` is at most 32.
    #[inline(always)]
    fn read_fixed(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.position += width as usize;
        value
    }

    /// `width` is 2 to 32.
    #[inline(always)]
    pub fn read_vbr(&mut self, width: u32) -> u64 {
        let (first, continuation_bit) = (self.read_fixed(width), 1 << (width - 1));
        if first & continuation_bit == 0 { first } else { self.read_vbr_tail(first, width) }
    }

    #[inline(always)]
    fn read_vbr_tail(&mut self, first: u64, width: u32) -> u64 {
        let continuation_bit = 1 << (width - 1);
        let (mut value, mut shift) = (first ^ continuation_bit, width - 1);
        loop {
            let chunk = self.read_fixed(width);
            value |= (chunk & (continuation_bit - 1)).wrapping_shl(shift);
            if chunk & continuation_bit == 0 {
                return value;
            }
            shift = shift.wrapping_add(width - 1);
        }
    }

    /// Fills `fields` with VBR6 values, the operands of an unabbreviated record.
    ///
    /// The chunk count of a value is hard to predict, so up to four chunks are decoded without a branch.
    #[inline(always)]
    fn read_unabbreviated(&mut self, fields: &mut [u64]) {
        const STOPS: u64 = 0x20_8208_2082_0820;
        let mut word = self.peek();
        let (mut stops, mut used) = (!word & STOPS, 0);
        for field in fields {
            if stops == 0 {
                self.position += used as usize;
                word = self.peek();
                (stops, used) = (!word & STOPS, 0);
            }
            let end = stops.trailing_zeros() + 1;
            if end - used > 24 {
                self.position += used as usize;
                *field = self.read_vbr(6);
                (stops, used) = (0, 0);
                continue;
            }
            let chunks = (word & (stops ^ (stops - 1))) >> used;
            let pairs = chunks & 0x1_f01f | chunks >> 1 & 0x3e_03e0;
            *field = pairs & 0x3ff | pairs >> 2 & 0xf_fc00;
            (stops, used) = (stops & (stops - 1), end);
        }
        self.position += used as usize;
    }

    #[inline(always)]
    fn read_field(&mut self, field: Field) -> u64 {
        let bits = self.peek() & u64::from(field.mask);
        self.position += usize::from(field.width);
        if bits & u64::from(field.continuation_bit) == 0 {
            bits | field.parse_float_literal
        } else {
            self.read_vbr_tail(bits, field.width.into())
        }
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }
}

#[cold]
#[inline(never)]
fn read_last_word(bytes: &[u8], offset: usize) -> u64 {
    ecsel_ir::little_endian(bytes.get(offset..).unwrap_or_default())
}

/// One scalar operand of an abbreviation. Literal, fixed and VBR operands share one branch-free read path.
#[derive(Clone, Copy, Default)]
struct Field {
    parse_float_literal: u64,
    mask: u32,
    /// The continuation bit of a VBR operand; otherwise zero.
    continuation_bit: u32,
    width: u8,
    is_char6: bool,
}

impl Field {
    fn with_width(width: u64) -> Self {
        Self { mask: low_mask(width as u32) as u32, width: width as u8, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Field),
    Blob,
}

#[derive(Clone)]
pub(super) struct Abbreviation {
    code: Field,
    scalars: Box<[Field]>,
    tail: Tail,
    has_char6: bool,
}

/// The `BLOCKINFO` abbreviations, indexed by block id.
#[derive(Default)]
pub(super) struct BlockInfo([Vec<Abbreviation>; 32]);

/// A reusable buffer for the most recently read record.
#[derive(Default)]
pub(super) struct Record {
    /// Never shrinks, so that reading a record does not need to initialise it.
    buffer: Vec<u64>,
    len: usize,
    /// The byte range of the record's blob in the input.
    pub blob: Range<usize>,
}

impl Record {
    #[inline(always)]
    pub fn fields(&self) -> &[u64] {
        &self.buffer[..self.len]
    }

    /// The field at `index`, or zero if an older producer omitted it.
    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        self.fields().get(index).copied().unwrap_or(0)
    }

    pub fn text(&self) -> Vec<u8> {
        text(self.fields())
    }

    #[inline(always)]
    fn resize(&mut self, len: usize) -> &mut [u64] {
        if len > self.buffer.len() {
            self.grow(len);
        }
        self.len = len;
        &mut self.buffer[..len]
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, len: usize) {
        self.buffer.resize(len.max(64), 0);
    }
}

pub(super) fn text(fields: &[u64]) -> Vec<u8> {
    fields.iter().map(|&field| field as u8).collect()
}

/// Decodes a sign-rotated value, whose lowest bit is the sign.
#[inline]
pub(super) fn decode_signed(field: u64) -> u64 {
    match field {
        1 => 1 << 63,
        _ if field & 1 == 0 => field >> 1,
        _ => (field >> 1).wrapping_neg(),
    }
}

/// The location of a skipped block, from which a [`BlockReader`] can be created at any time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockExtent {
    pub id: u32,
    width: u32,
    /// A byte offset, as is `end`.
    pub start: usize,
    pub end: usize,
}

pub(super) enum Entry {
    End,
    Block(BlockExtent),
    /// A record with this code.
    Record(u32),
}

/// Reads the entries of one block.
pub(super) struct BlockReader<'a> {
    pub cursor: Cursor<'a>,
    width: u32,
    end: usize,
    pub abbreviations: Cow<'a, [Abbreviation]>,
}

impl<'a> BlockReader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], extent: BlockExtent, info: &'a BlockInfo) -> Self {
        Self::with_abbreviations(bytes, extent, info.0.get(extent.id as usize).map_or(&[], Vec::as_slice))
    }

    #[inline]
    pub fn with_abbreviations(bytes: &'a [u8], extent: BlockExtent, abbreviations: &'a [Abbreviation]) -> Self {
        let cursor = Cursor::at_byte(bytes, extent.start);
        Self { cursor, width: extent.width, end: extent.end * 8, abbreviations: abbreviations.into() }
    }

    /// Iterates over the top-level blocks in `file`, a byte range that starts after the magic number.
    pub fn top_level(bytes: &'a [u8], file: Range<usize>) -> impl Iterator<Item = Result<BlockExtent>> {
        let mut reader =
            Self::with_abbreviations(bytes, BlockExtent { id: 0, width: 2, start: file.start, end: file.end }, &[]);
        // Archivers may leave a few bytes of padding.
        std::iter::from_fn(move || {
            (reader.cursor.position + 64 < reader.end).then(|| match reader.cursor.read_fixed(2) as usize {
                ENTER_SUBBLOCK => reader.skip_block(),
                _ => Err(malformed()),
            })
        })
    }

    #[inline(always)]
    pub fn next(&mut self, record: &mut Record) -> Result<Entry> {
        loop {
            // A local copy of the cursor can be kept in registers.
            let mut cursor = self.cursor;
            let id = cursor.read_fixed(self.width) as usize;
            let code = if let Some(abbreviation) = self.abbreviations.get(id.wrapping_sub(FIRST_APPLICATION_ABBREV)) {
                let code = cursor.read_field(abbreviation.code);
                for (slot, &field) in record.resize(abbreviation.scalars.len()).iter_mut().zip(&abbreviation.scalars) {
                    *slot = cursor.read_field(field);
                }
                if !matches!(abbreviation.tail, Tail::None) || abbreviation.has_char6 {
                    cursor.position = self.read_tail(cursor, abbreviation, record)?;
                }
                code
            } else if id == UNABBREV_RECORD {
                let (code, len) = (cursor.read_vbr(6), cursor.read_vbr(6));
                let len = self.check_length(cursor, len)?;
                cursor.read_unabbreviated(record.resize(len));
                code
            } else {
                self.cursor = cursor;
                match self.read_control_entry(id)? {
                    Some(entry) => return Ok(entry),
                    None => continue,
                }
            };
            self.cursor.position = cursor.position;
            return Ok(Entry::Record(code as u32));
        }
    }

    /// Seeks forward to the bit `position`, which must be inside the block.
    pub fn seek(&mut self, position: usize) -> Result<()> {
        if !(self.cursor.position..self.end).contains(&position) {
            return Err(malformed());
        }
        self.cursor.position = position;
        Ok(())
    }

    /// Reads the next record, skipping nested blocks. Returns its code, or `None` at the end of the block.
    #[inline(never)]
    pub fn next_record(&mut self, record: &mut Record) -> Result<Option<u32>> {
        loop {
            match self.next(record)? {
                Entry::End => return Ok(None),
                Entry::Block(_) => {}
                Entry::Record(code) => return Ok(Some(code)),
            }
        }
    }

    #[inline(always)]
    fn check_length(&self, cursor: Cursor, len: u64) -> Result<usize> {
        if len <= self.end.saturating_sub(cursor.position) as u64 { Ok(len as usize) } else { Err(malformed()) }
    }

    /// Reads the trailing array or blob of a record, and returns the bit position after it.
    #[inline(never)]
    fn read_tail(&self, mut cursor: Cursor, abbreviation: &Abbreviation, record: &mut Record) -> Result<usize> {
        let decode_char6 = |field: &mut u64| {
            *field = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"[*field as usize & 63].into()
        };
        let scalars = record.len;
        if abbreviation.has_char6 {
            record
                .buffer
                .iter_mut()
                .zip(&abbreviation.scalars)
                .filter(|(_, field)| field.is_char6)
                .for_each(|(slot, _)| decode_char6(slot));
        }
        if matches!(abbreviation.tail, Tail::None) {
            return Ok(cursor.position);
        }
        let len = cursor.read_vbr(6);
        let len = self.check_length(cursor, len)?;
        if let Tail::Array(element) = abbreviation.tail {
            let slots = &mut record.resize(scalars + len)[scalars..];
            if element.continuation_bit == 0 && (1..=8).contains(&element.width) && len > 8 {
                for chunk in slots.chunks_mut(7) {
                    let mut word = cursor.peek();
                    cursor.position += chunk.len() * usize::from(element.width);
                    for slot in chunk {
                        (*slot, word) = (word & u64::from(element.mask), word >> element.width);
                    }
                }
            } else {
                slots.iter_mut().for_each(|slot| *slot = cursor.read_field(element));
            }
            if element.is_char6 {
                slots.iter_mut().for_each(decode_char6);
            }
        } else {
            cursor.align();
            record.blob = cursor.position / 8..cursor.position / 8 + len;
            cursor.position += 8 * len;
            cursor.align();
        }
        if cursor.position <= self.end { Ok(cursor.position) } else { Err(malformed()) }
    }

    /// Reads an `END_BLOCK`, `ENTER_SUBBLOCK` or `DEFINE_ABBREV` entry. Returns `None` for the last.
    #[inline(never)]
    fn read_control_entry(&mut self, id: usize) -> Result<Option<Entry>> {
        match id {
            END_BLOCK if self.cursor.position.next_multiple_of(32) == self.end => Ok(Some(Entry::End)),
            ENTER_SUBBLOCK => Ok(Some(Entry::Block(self.skip_block()?))),
            DEFINE_ABBREV => {
                let abbreviation = self.read_abbreviation()?;
                self.abbreviations.to_mut().push(abbreviation);
                Ok(None)
            }
            _ => Err(malformed()),
        }
    }

    fn skip_block(&mut self) -> Result<BlockExtent> {
        let (id, width) = (self.cursor.read_vbr(8) as u32, self.cursor.read_vbr(4));
        self.cursor.align();
        let words = self.cursor.read_fixed(32) as usize;
        let start = self.cursor.position / 8;
        self.cursor.position += 32 * words;
        match self.cursor.position <= self.end && (2..=32).contains(&width) {
            true => Ok(BlockExtent { id, width: width as u32, start, end: start + 4 * words }),
            false => Err(malformed()),
        }
    }

    fn read_abbreviation(&mut self) -> Result<Abbreviation> {
        let count = self.cursor.read_vbr(5);
        // A record that uses the abbreviation may take only a few bits, so this limit bounds the work per input bit.
        ensure!(
            count <= MAX_ABBREVIATION_OPERANDS,
            "an abbreviation has {count} operands; the maximum is {MAX_ABBREVIATION_OPERANDS}"
        );
        let (mut fields, mut tail, cursor) = (Vec::new(), Tail::None, &mut self.cursor);
        for remaining in (0..count).rev() {
            if cursor.read_fixed(1) == 1 {
                fields.push(Field { parse_float_literal: cursor.read_vbr(8), ..Field::default() });
                continue;
            }
            match cursor.read_fixed(3) {
                encoding @ (1 | 2) => match cursor.read_vbr(5) {
                    width @ 0..=32 if encoding == 1 || width == 0 => fields.push(Field::with_width(width)),
                    width @ 2..=32 => {
                        fields.push(Field { continuation_bit: 1 << (width - 1), ..Field::with_width(width) })
                    }
                    _ => return Err(malformed()),
                },
                3 if remaining == 1 => tail = Tail::Array(Field::default()),
                4 => fields.push(Field { is_char6: true, ..Field::with_width(6) }),
                5 if remaining == 0 && matches!(tail, Tail::None) => tail = Tail::Blob,
                _ => return Err(malformed()),
            }
        }
        if let Tail::Array(element) = &mut tail {
            *element = fields.pop().filter(|field| field.width > 0).ok_or_else(malformed)?;
        }
        let (&code, scalars) = fields.split_first().ok_or_else(malformed)?;
        Ok(Abbreviation { code, scalars: scalars.into(), tail, has_char6: scalars.iter().any(|field| field.is_char6) })
    }
}

impl BlockInfo {
    pub fn read(&mut self, bytes: &[u8], extent: BlockExtent, record: &mut Record) -> Result<()> {
        const SET_BLOCK_ID: u32 = 1;
        let (mut reader, mut target) = (BlockReader::with_abbreviations(bytes, extent, &[]), usize::MAX);
        loop {
            let code = reader.next_record(record)?;
            let defined = std::mem::take(&mut reader.abbreviations);
            if let Some(list) = self.0.get_mut(target) {
                list.extend(defined.into_owned());
            }
            match code {
                Some(SET_BLOCK_ID) => target = record.get(0) as usize,
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }
}
