//! DIEs before layout, with fixups for the offsets that are not known yet.

use crate::{Context, DwarfFragment, DwarfSection, Reader, Result, truncate_at_nul};
use ahash::RandomState;
use ecsel_ir::{DebugNode, Global};
use ecsel_object::{DebugInfo, Fragment, LocationListEntry, RelocKind, Symbol, write_signed, write_unsigned};
use gimli::constants::*;
use std::borrow::Cow;
use std::collections::HashMap;

/// A shorter string is smaller inline than as a `.debug_str` offset with its relocation.
const MIN_STRP_LENGTH: usize = 8;

/// A reference to a DIE.
#[derive(Clone, Copy)]
pub(crate) enum DieRef {
    /// The DIE of the compile unit.
    Unit,
    /// A DIE of the same chunk, by index.
    Local(u32),
    /// The DIE of a debug node.
    Node(DebugNode),
    /// A `Node` after the tree has assigned a dense number to it.
    Numbered(u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Fixup {
    /// The offset of a DIE.
    Die(DieRef),
    /// The `.debug_str` offset of one of the chunk's strings.
    String(u32),
    /// A two-byte file number.
    File(DebugNode),
    /// An offset into the chunk's contribution to a section.
    Offset(DwarfSection, u32),
    Relocation(RelocKind, Symbol),
}

/// A DIE. Its bytes and fixups start where those of the previous DIE in the chunk end.
#[derive(Clone, Copy)]
pub(crate) struct Die {
    pub parent: DieRef,
    /// The index in `Chunk::shapes`.
    pub shape: u32,
    pub bytes_end: u32,
    pub fixups_end: u32,
}

/// The DIEs that one parallel task has built. Siblings keep their order.
#[derive(Default)]
pub(crate) struct Chunk<'a> {
    pub dies: Vec<Die>,
    /// The encoded attribute values of the DIEs.
    pub bytes: Vec<u8>,
    /// Each with its offset in `bytes`.
    pub fixups: Vec<(u32, Fixup)>,
    /// Abbreviations without the has-children flag: a tag followed by attribute and form pairs.
    pub shapes: Vec<Box<[u16]>>,
    /// Each with its hash.
    pub strings: Vec<(u64, Cow<'a, [u8]>)>,
    pub ranges: Fragment,
    pub locations: Fragment,
    /// The debug nodes that this chunk defines, each with the index of its DIE.
    pub definitions: Vec<(DebugNode, u32)>,
    /// The nodes that need a DIE even if nothing refers to them. Among its siblings, each is ordered before this
    /// chunk's DIE with the given index.
    pub retained_nodes: Vec<(u32, DieRef)>,
}

/// Builds the DIEs of a chunk. Call [`begin_die`](Self::begin_die), add attributes, and call
/// [`end_die`](Self::end_die).
pub(crate) struct DieBuilder<'c, 'a> {
    pub cx: &'c Context<'a>,
    pub reader: Reader<'a>,
    pub chunk: Chunk<'a>,
    shape: Vec<u16>,
    expression: Vec<u8>,
    shapes: HashMap<Box<[u16]>, u32, RandomState>,
}

impl<'c, 'a> DieBuilder<'c, 'a> {
    pub fn new(cx: &'c Context<'a>) -> Self {
        let (chunk, shape, expression, shapes) = Default::default();
        Self { cx, reader: cx.reader(), chunk, shape, expression, shapes }
    }

    pub fn begin_die(&mut self, tag: DwTag) {
        self.shape.clear();
        self.shape.push(tag.0);
    }

    pub fn end_die(&mut self, parent: DieRef) -> DieRef {
        let chunk = &mut self.chunk;
        let shape = self.shapes.get(&self.shape[..]).copied().unwrap_or_else(|| {
            self.shapes.insert(self.shape[..].into(), chunk.shapes.len() as u32);
            chunk.shapes.push(self.shape[..].into());
            chunk.shapes.len() as u32 - 1
        });
        chunk.dies.push(Die {
            parent,
            shape,
            bytes_end: chunk.bytes.len() as u32,
            fixups_end: chunk.fixups.len() as u32,
        });
        DieRef::Local(chunk.dies.len() as u32 - 1)
    }

    /// Requests a DIE for `node`, ordered as if it were the next DIE of this chunk.
    pub fn retain_node(&mut self, node: DebugNode) {
        self.chunk.retained_nodes.push((self.chunk.dies.len() as u32, DieRef::Node(node)));
    }

    /// Records that the current DIE represents `node`.
    pub fn define_node(&mut self, node: DebugNode) {
        self.chunk.definitions.push((node, self.chunk.dies.len() as u32));
    }

    #[inline]
    pub fn add_attribute_spec(&mut self, attribute: DwAt, form: DwForm) {
        self.shape.extend([attribute.0, form.0]);
    }

    #[inline]
    pub fn add_fixup<const SIZE: usize>(&mut self, fixup: Fixup) {
        self.chunk.fixups.push((self.chunk.bytes.len() as u32, fixup));
        self.chunk.bytes.extend([0; SIZE]);
    }

    #[inline]
    pub fn add_flag(&mut self, attribute: DwAt, is_set: bool) {
        if is_set {
            self.add_attribute_spec(attribute, DW_FORM_flag_present);
        }
    }

    #[inline]
    pub fn add_unsigned(&mut self, attribute: DwAt, number: impl Into<u64>) {
        self.add_attribute_spec(attribute, DW_FORM_udata);
        write_unsigned(&mut self.chunk.bytes, number.into());
    }

    #[inline]
    pub fn add_nonzero(&mut self, attribute: DwAt, number: u64) {
        if number != 0 {
            self.add_unsigned(attribute, number);
        }
    }

    /// Adds a constant attribute. `bits` is already extended to 128 bits according to `is_signed`.
    pub fn add_constant(&mut self, attribute: DwAt, bits: u128, is_signed: bool) {
        match (u64::try_from(bits), i64::try_from(bits as i128)) {
            (Ok(number), _) if !is_signed => self.add_unsigned(attribute, number),
            (_, Ok(number)) if is_signed => {
                self.add_attribute_spec(attribute, DW_FORM_sdata);
                write_signed(&mut self.chunk.bytes, number);
            }
            _ => self.add_block(attribute, DW_FORM_block, &bits.to_le_bytes()),
        }
    }

    pub fn add_block(&mut self, attribute: DwAt, form: DwForm, bytes: &[u8]) {
        self.add_attribute_spec(attribute, form);
        write_unsigned(&mut self.chunk.bytes, bytes.len() as u64);
        self.chunk.bytes.extend_from_slice(bytes);
    }

    /// Adds the string `node` as an attribute, unless it is empty.
    #[inline]
    pub fn add_string(&mut self, attribute: DwAt, node: DebugNode) -> Result<()> {
        if node.is_some() {
            let text = self.reader.read_string(node)?;
            self.add_text(attribute, text);
        }
        Ok(())
    }

    pub fn add_text(&mut self, attribute: DwAt, text: Cow<'a, [u8]>) {
        let bytes = truncate_at_nul(&text);
        // Assembly output uses inline strings, because assemblers fold `label + offset` in mergeable string sections.
        if bytes.len() >= MIN_STRP_LENGTH && bytes.len() == text.len() && !self.cx.is_assembly() {
            self.add_attribute_spec(attribute, DW_FORM_strp);
            self.add_fixup::<4>(Fixup::String(self.chunk.strings.len() as u32));
            self.chunk.strings.push((RandomState::with_seeds(1, 2, 3, 4).hash_one(bytes), text));
        } else if !bytes.is_empty() {
            self.add_attribute_spec(attribute, DW_FORM_string);
            self.chunk.bytes.extend_from_slice(bytes);
            self.chunk.bytes.push(0);
        }
    }

    #[inline]
    pub fn add_die_ref(&mut self, attribute: DwAt, target: DieRef) {
        self.add_attribute_spec(attribute, DW_FORM_ref4);
        self.add_fixup::<4>(Fixup::Die(target));
    }

    /// Adds a reference to the DIE of `node`, unless `node` is `NONE`.
    #[inline]
    pub fn add_node_ref(&mut self, attribute: DwAt, node: DebugNode) {
        if node.is_some() {
            self.add_die_ref(attribute, DieRef::Node(node));
        }
    }

    pub fn add_file_ref(&mut self, attribute: DwAt, node: DebugNode) {
        self.add_attribute_spec(attribute, DW_FORM_data2);
        self.add_fixup::<2>(Fixup::File(node));
    }

    pub fn add_section_offset(&mut self, attribute: DwAt, part: DwarfSection, offset: usize) {
        self.add_attribute_spec(attribute, DW_FORM_sec_offset);
        self.add_fixup::<4>(Fixup::Offset(part, offset as u32));
    }

    /// Adds the address `ranges` within `function`, as a low and high PC or as a range list.
    pub fn add_code_ranges(&mut self, function: Global, ranges: &[(u32, u32)]) {
        let &[(start, end)] = ranges else {
            self.add_section_offset(DW_AT_ranges, DwarfSection::Ranges, self.chunk.ranges.bytes.len());
            let mut list = ListWriter::new(self.cx, &mut self.chunk.ranges, RANGE_CODES, function);
            ranges.iter().for_each(|&(start, end)| list.add_range(start, end, 0));
            return list.finish();
        };
        self.add_attribute_spec(DW_AT_low_pc, DW_FORM_addr);
        self.add_fixup::<8>(Fixup::Relocation(RelocKind::Absolute(8), Symbol::CodeOffset(function, start)));
        self.add_attribute_spec(DW_AT_high_pc, DW_FORM_data4);
        if self.cx.is_assembly() {
            self.add_fixup::<0>(Fixup::Relocation(RelocKind::Minus, Symbol::CodeOffset(function, start)));
            self.add_fixup::<4>(Fixup::Relocation(RelocKind::Absolute(4), Symbol::CodeOffset(function, end)));
        } else {
            self.chunk.bytes.extend((end - start).to_le_bytes());
        }
    }

    /// Adds the range list of a compile unit. `functions` yields each function with its code size.
    pub fn add_unit_ranges(&mut self, functions: impl Iterator<Item = (Global, u32)>) {
        self.add_attribute_spec(DW_AT_low_pc, DW_FORM_addr);
        self.chunk.bytes.extend([0; 8]);
        self.add_section_offset(DW_AT_ranges, DwarfSection::Ranges, self.chunk.ranges.bytes.len());
        let mut list = ListWriter::new(self.cx, &mut self.chunk.ranges, RANGE_CODES, Global::NONE);
        for (function, len) in functions {
            list.function = function;
            list.add_range(0, len, 0);
        }
        list.finish();
    }

    /// Adds `DW_AT_location` for a variable of `size` bits, as a single expression or as a location list.
    pub fn add_location(
        &mut self,
        function: Global,
        info: &DebugInfo,
        location_entries: &[LocationListEntry],
        size: u64,
    ) {
        let mut expression = std::mem::take(&mut self.expression);
        match location_entries {
            [] => {}
            [location] if (location.start, location.end, location.is_short) == (0, info.len, false) => {
                info.write_expression(location, size, &mut expression);
                self.add_block(DW_AT_location, DW_FORM_exprloc, &expression);
            }
            _ => {
                self.add_section_offset(DW_AT_location, DwarfSection::Locations, self.chunk.locations.bytes.len());
                let mut list = ListWriter::new(self.cx, &mut self.chunk.locations, LOCATION_CODES, function);
                for location in location_entries {
                    info.write_expression(location, size, &mut expression);
                    let Ok(len) = u16::try_from(expression.len()) else { continue };
                    list.add_range(location.start, location.end, location.is_short.into());
                    match self.cx.is_dwarf5 {
                        true => write_unsigned(&mut list.out.bytes, len.into()),
                        false => list.out.bytes.extend(len.to_le_bytes()),
                    }
                    list.out.bytes.extend_from_slice(&expression);
                }
                list.finish();
            }
        }
        self.expression = expression;
    }
}

/// The DWARF 5 entry kinds of a range list or a location list.
#[derive(Clone, Copy)]
struct Codes {
    base_address: u8,
    offset_pair: u8,
    start_end: u8,
}

const RANGE_CODES: Codes =
    Codes { base_address: DW_RLE_base_address.0, offset_pair: DW_RLE_offset_pair.0, start_end: DW_RLE_start_end.0 };
const LOCATION_CODES: Codes =
    Codes { base_address: DW_LLE_base_address.0, offset_pair: DW_LLE_offset_pair.0, start_end: DW_LLE_start_end.0 };

/// Writes a range list or a location list, in DWARF 4 or 5 format.
struct ListWriter<'o> {
    out: &'o mut Fragment,
    codes: Option<Codes>,
    function: Global,
    /// Whether ranges are offsets from the function's start. Assembly output uses labels instead.
    has_base: bool,
}

impl<'o> ListWriter<'o> {
    fn new(cx: &Context, out: &'o mut Fragment, codes: Codes, function: Global) -> Self {
        let has_base = function.is_some() && !cx.is_assembly();
        if has_base {
            out.bytes.extend_from_slice(if cx.is_dwarf5 {
                std::slice::from_ref(&codes.base_address)
            } else {
                &[0xff; 8]
            });
            out.write_address(8, Symbol::Start(function), 0);
        }
        Self { out, codes: cx.is_dwarf5.then_some(codes), function, has_base }
    }

    /// Appends the range from `start` to `end - end_adjustment`.
    fn add_range(&mut self, start: u32, end: u32, end_adjustment: u32) {
        self.out.bytes.extend(self.codes.map(|codes| if self.has_base { codes.offset_pair } else { codes.start_end }));
        for (offset, end_adjustment) in [(start, 0), (end, end_adjustment)] {
            match (self.has_base, self.codes) {
                (false, _) => {
                    self.out.write_address(8, Symbol::CodeOffset(self.function, offset), -i64::from(end_adjustment))
                }
                (true, Some(_)) => write_unsigned(&mut self.out.bytes, (offset - end_adjustment).into()),
                (true, None) => self.out.bytes.extend(u64::from(offset - end_adjustment).to_le_bytes()),
            }
        }
    }

    fn finish(self) {
        self.out.bytes.resize(self.out.bytes.len() + if self.codes.is_some() { 1 } else { 16 }, 0);
    }
}
