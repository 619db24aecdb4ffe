//! Lazy loading of metadata nodes by id.
//!
//! The module's `METADATA_BLOCK` has an index of node offsets. A function's block has none, and is scanned only when
//! one of its nodes is requested. The low half of a [`DebugNode`] is the node id plus one. For a function-local node,
//! the high half is the body index plus one.

use super::Index;
use super::codes::metadata;
use super::stream::{
    Abbreviation, BlockExtent, BlockInfo, BlockReader, Cursor, Entry, Record, decode_signed, malformed,
};
use crate::Source;
use crate::build::Result;
use crate::build::di_nodes::{CLASSES, DiReader, FieldSlot, number_bits};
use crate::build::metadata::{Attachment, MetadataSource, Node, NodeRef};
use crate::build::module_metadata::NamedMetadata;
use ecsel_ir::{
    Constant, DebugNode, DebugReader, DebugSource, DiNode, DiNodeKind, Fault, Global, IntField, Module, Type,
};

/// The attachment kinds that are rejected on a global, by their ids in this file.
#[derive(Default)]
pub(super) struct RejectedKinds(Vec<(u64, Fault)>);

impl RejectedKinds {
    pub fn read(&mut self, mut reader: BlockReader, record: &mut Record) -> Result<()> {
        while reader.next_record(record)?.is_some() {
            let name = super::stream::text(record.fields().get(1..).unwrap_or_default());
            self.0.extend(ecsel_ir::check_global_attachment(&name).err().map(|fault| (record.get(0), fault)));
        }
        Ok(())
    }

    pub fn check_kind(&self, kind: u64) -> Result<()> {
        self.0.iter().find(|(rejected, _)| *rejected == kind).map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }
}

/// The offsets of the nodes of one metadata block. Strings are numbered before the other nodes.
#[derive(Default)]
pub(super) struct MetadataIndex {
    extent: BlockExtent,
    abbreviations: Vec<Abbreviation>,
    /// String `i` is the bytes of the input from `string_bounds[i]` to `string_bounds[i + 1]`.
    string_bounds: Vec<usize>,
    /// The bit position of each node's record.
    positions: Vec<usize>,
}

impl MetadataIndex {
    fn string_count(&self) -> usize {
        self.string_bounds.len().saturating_sub(1)
    }

    fn len(&self) -> usize {
        self.string_count() + self.positions.len()
    }

    pub fn read(
        &mut self,
        bytes: &[u8],
        extent: BlockExtent,
        info: &BlockInfo,
        record: &mut Record,
        rejected_kinds: &RejectedKinds,
        named: &mut NamedMetadata,
    ) -> Result<()> {
        self.extent = extent;

        let (mut reader, mut name, mut first_indexed) = (BlockReader::new(bytes, extent, info), Vec::new(), 0);
        loop {
            let position = reader.cursor.position;
            match reader.next_record(record)? {
                None => break,
                Some(metadata::NAME) => name = record.text(),
                Some(metadata::NAMED_NODE) => {
                    record.fields().iter().try_for_each(|&node| named.add_member(&name, node as usize))?
                }
                Some(metadata::STRINGS) => self.read_strings(bytes, record)?,
                // Seek directly to the index, skipping the records that it covers.
                Some(metadata::INDEX_OFFSET) => {
                    first_indexed = reader.cursor.position;
                    reader.seek(first_indexed.saturating_add((record.get(0) | record.get(1) << 32) as usize))?;
                }
                Some(metadata::INDEX) => self.positions.extend(record.fields().iter().map(|&step| {
                    first_indexed = first_indexed.saturating_add(step as usize);
                    first_indexed
                })),
                // The attachments of a variable or a declaration.
                Some(metadata::GLOBAL_DECL_ATTACHMENT) => {
                    for pair in record.fields().get(1..).unwrap_or_default().chunks_exact(2) {
                        rejected_kinds.check_kind(pair[0])?;
                        let kind = Attachment::from_kind_id(pair[0]);
                        named.attachments.extend(kind.map(|kind| (record.get(0) as usize, kind, pair[1] as usize)));
                    }
                }
                Some(metadata::KIND) => {}
                Some(_) => self.positions.push(position),
            }
        }
        self.abbreviations = reader.abbreviations.into_owned();
        Ok(())
    }

    fn read_strings(&mut self, bytes: &[u8], record: &Record) -> Result<()> {
        let (count, offset) = (record.get(0) as usize, record.get(1) as usize);
        if offset > record.blob.len() || count > 2 * offset || !self.string_bounds.is_empty() {
            return Err(malformed());
        }
        let (mut lengths, mut bound) = (Cursor::at_byte(bytes, record.blob.start), record.blob.start + offset);
        self.string_bounds.push(bound);
        self.string_bounds.extend((0..count).map(|_| {
            bound = bound.saturating_add(lengths.read_vbr(6) as usize);
            bound
        }));
        if bound <= record.blob.end { Ok(()) } else { Err(malformed()) }
    }
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    index: &'a Index,
    module: &'a Module,
    record: Record,
    /// The index of the body whose function-local nodes follow the module's.
    body: usize,
}

impl DebugSource for Source<Index> {
    fn create_reader<'a>(&'a self, module: &'a Module) -> Box<dyn DebugReader<'a> + 'a> {
        Box::new(DiReader(Reader::new(&self.0, &self.1, module, usize::MAX, Record::default())))
    }
}

/// The result of looking up a node id.
enum Found<'a> {
    String(&'a [u8]),
    /// A record with this code, which has been read into `Reader::record`.
    Record(u32),
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], index: &'a Index, module: &'a Module, body: usize, record: Record) -> Self {
        Self { bytes, index, module, record, body }
    }

    /// Returns the record buffer for reuse.
    #[inline]
    pub fn into_record(self) -> Record {
        self.record
    }

    /// The metadata index of the current body. It is cached, because the DWARF writer uses it again.
    fn get_function_index(&mut self) -> Result<&'a MetadataIndex> {
        let (bytes, index, record) = (self.bytes, self.index, &mut self.record);
        let all = index.local_metadata.get_or_init(|| index.bodies.iter().map(|_| Default::default()).collect());
        let scan = || {
            let mut reader = BlockReader::new(bytes, index.bodies[self.body], &index.block_info);
            let extent = loop {
                match reader.next(record).ok()? {
                    Entry::Block(extent) if extent.id == super::block::METADATA => break extent,
                    Entry::End => return None,
                    _ => {}
                }
            };
            let mut metadata_index = Box::<MetadataIndex>::default();
            metadata_index
                .read(bytes, extent, &index.block_info, record, &index.rejected_kinds, &mut NamedMetadata::default())
                .ok()?;
            Some(metadata_index)
        };
        all.get(self.body).ok_or_else(malformed)?.get_or_init(scan).as_deref().ok_or_else(malformed)
    }

    #[inline]
    fn find(&mut self, mut node: NodeRef) -> Result<Found<'a>> {
        let mut metadata_index = &self.index.metadata;
        if node >= metadata_index.len() {
            (node, metadata_index) = (node - metadata_index.len(), self.get_function_index()?);
        }
        if node < metadata_index.string_count() {
            return Ok(Found::String(
                &self.bytes[metadata_index.string_bounds[node]..metadata_index.string_bounds[node + 1]],
            ));
        }
        let mut reader =
            BlockReader::with_abbreviations(self.bytes, metadata_index.extent, &metadata_index.abbreviations);
        reader.seek(*metadata_index.positions.get(node - metadata_index.string_count()).ok_or_else(malformed)?)?;
        reader.next_record(&mut self.record)?.map(Found::Record).ok_or_else(malformed)
    }

    /// The type id and the value id of `node`, if it is a `ValueAsMetadata`.
    pub fn value(&mut self, node: NodeRef) -> Result<Option<(u64, u64)>> {
        Ok(matches!(self.find(node)?, Found::Record(metadata::VALUE)).then(|| (self.record.get(0), self.record.get(1))))
    }

    fn module_constant(&self, number: u64) -> Option<(Type, Constant<'a>)> {
        self.module.constants.view(self.index.values.get(number as usize)?.value)
    }
}

/// Decodes a field that holds a node id plus one, or zero for null.
fn decode_reference(field: u64) -> Option<NodeRef> {
    (field as usize).checked_sub(1)
}

impl<'a> MetadataSource<'a> for Reader<'a> {
    fn first_local(&self) -> NodeRef {
        self.index.metadata.len()
    }

    #[inline]
    fn debug_node(&self, node: Option<NodeRef>) -> DebugNode {
        let Some(node) = node else { return DebugNode::NONE };
        let owner = if node < self.first_local() { 0 } else { self.body.wrapping_add(1) as u64 };
        DebugNode(owner << 32 | (node.min(u32::MAX as usize - 1) as u64 + 1))
    }

    #[inline]
    fn resolve_handle(&mut self, node: DebugNode) -> NodeRef {
        self.body = ((node.0 >> 32) as usize).wrapping_sub(1);
        node.0 as u32 as usize - 1
    }

    fn read_node(&mut self, node: NodeRef) -> Result<Node<'a>> {
        let code = match self.find(node)? {
            Found::String(text) => return Ok(Node::String(text.into())),
            Found::Record(code) => code,
        };
        let record = &self.record;
        Ok(match code {
            metadata::VALUE => match self.module_constant(record.get(1)) {
                Some((_, Constant::Scalar(bits))) => Node::Int(bits),
                _ => Node::Other,
            },
            metadata::NODE | metadata::DISTINCT_NODE => {
                Node::Tuple(record.fields().iter().copied().map(decode_reference).collect())
            }
            metadata::LOCATION => Node::Location {
                line: record.get(1) as u32,
                column: record.get(2) as u32,
                scope: Some(record.get(3) as usize),
                inlined_at: decode_reference(record.get(4)),
            },
            metadata::EXPRESSION => Node::Expression(record.fields().get(1..).unwrap_or_default().into()),
            _ => Node::Other,
        })
    }

    fn get_scalar(&mut self, node: NodeRef) -> Result<Option<(Type, u128)>> {
        Ok(self.value(node)?.and_then(|(_, number)| self.module_constant(number)).and_then(number_bits))
    }

    fn get_global(&mut self, node: NodeRef) -> Result<Option<Global>> {
        Ok(self.value(node)?.and_then(|(_, number)| self.index.values.get(number as usize)?.value.as_global()))
    }

    fn read_di_node(&mut self, node: NodeRef) -> Result<DiNode> {
        let Found::Record(code) = self.find(node)? else { return Ok(DiNode::new(DiNodeKind::Other)) };
        let Some(class) = CLASSES.iter().find(|class| class.code == code) else {
            return Ok(DiNode::new(DiNodeKind::Other));
        };
        let (mut di_node, head) = (DiNode::new(class.kind), self.record.get(0));
        for (&(_, slot), &field) in class.fields.iter().zip(self.record.fields().iter().skip(1)) {
            match slot {
                FieldSlot::IntField(number) => di_node[number] = field,
                FieldSlot::RefField(link) => di_node[link] = self.debug_node(decode_reference(field)),
                FieldSlot::Unused => {}
            }
        }
        match class.kind {
            DiNodeKind::Namespace => di_node[IntField::ExportsSymbols] = head >> 1 & 1,
            DiNodeKind::Enumerator => {
                let [low, high] = [3, 4].map(|index| u128::from(decode_signed(self.record.get(index))));
                let (value, unused) = (high << 64 | low, 128 - self.record.get(1).clamp(1, 128));
                let value = if head & 2 != 0 { value } else { ((value << unused) as i128 >> unused) as u128 };
                (di_node[IntField::ValueLow], di_node[IntField::ValueHigh]) = (value as u64, (value >> 64) as u64);
                di_node[IntField::IsUnsigned] = head >> 1 & 1;
            }
            // From LLVM 21 on, a flag bit indicates that the size and the offset are metadata nodes.
            DiNodeKind::BasicType | DiNodeKind::DerivedType | DiNodeKind::CompositeType
                if head & if class.kind == DiNodeKind::CompositeType { 4 } else { 2 } != 0 =>
            {
                for field in [IntField::Size, IntField::Offset] {
                    di_node[field] = self.get_int(decode_reference(di_node[field]))?.unwrap_or(0);
                }
            }
            _ => {}
        }
        Ok(di_node)
    }
}
