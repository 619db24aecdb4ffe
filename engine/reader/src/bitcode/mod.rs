//! The bitcode reader.
//!
//! Every block header has the block's length, so the serial phase skips function bodies, symbol tables and summaries
//! without decoding them. It skips the module's metadata by using its index.

mod codes;
mod constants;
mod function;
mod metadata;
mod module;
mod operators;
mod stream;
mod tables;

pub(crate) use function::Scratch;

use crate::build::{Result, Typed};
use crate::{Definition, VERSIONS};
use ecsel_ir::{Attributes, Fault, Module, Type};
use std::sync::OnceLock;
use stream::{BlockExtent, BlockInfo, BlockReader, Record, malformed};

/// The block ids that the reader handles.
mod block {
    pub const INFO: u32 = 0;
    pub const MODULE: u32 = 8;
    pub const ATTRIBUTE_LISTS: u32 = 9;
    pub const ATTRIBUTE_GROUPS: u32 = 10;
    pub const CONSTANTS: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const IDENTIFICATION: u32 = 13;
    pub const METADATA: u32 = 15;
    pub const ATTACHMENTS: u32 = 16;
    pub const TYPES: u32 = 17;
    pub const BUNDLE_TAGS: u32 = 21;
    pub const METADATA_KINDS: u32 = 22;
    pub const STRINGS: u32 = 23;
}

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

pub(crate) fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// The module-level tables that function bodies refer to by id.
#[derive(Default)]
pub(crate) struct Index {
    producer: String,
    block_info: BlockInfo,
    types: Vec<Type>,
    attribute_list_count: usize,
    /// The globals, then the module's constants.
    values: Vec<Typed>,
    metadata: metadata::MetadataIndex,
    rejected_kinds: metadata::RejectedKinds,
    /// The metadata index of each body, built on first use; `None` if the block is malformed.
    local_metadata: OnceLock<Vec<OnceLock<Option<Box<metadata::MetadataIndex>>>>>,
    bundle_tags: Vec<Vec<u8>>,
    /// The block of each definition.
    bodies: Vec<BlockExtent>,
}

/// The message prefix for an unknown record or enumerator. [`Index::add_producer`] appends the producer.
const UNKNOWN: &str = "unknown bitcode: ";

#[cold]
fn unknown_value_error(description: &str, number: impl Into<u64>) -> Fault {
    Fault::unsupported(format_args!("{UNKNOWN}{description} {}", number.into()))
}

#[cold]
fn obsolete_format_error(description: &str) -> Fault {
    Fault::unsupported(format_args!("{UNKNOWN}{description}"))
}

impl Index {
    #[inline(always)]
    fn get_type(&self, number: u64) -> Result<Type> {
        self.types.get(number as usize).copied().ok_or_else(malformed)
    }

    #[inline]
    fn attributes(&self, number: u64) -> Result<Attributes> {
        match number as usize {
            0 => Ok(Attributes::NONE),
            number if number <= self.attribute_list_count => Ok(Attributes::new(number - 1)),
            _ => Err(malformed()),
        }
    }

    /// Appends the producer to `fault` if an unsupported LLVM version may have caused it.
    #[cold]
    pub(crate) fn add_producer(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Unsupported(description) if description.starts_with(UNKNOWN) => {
                let producer = if self.producer.is_empty() { "an unknown producer" } else { &self.producer };
                Fault::unsupported(format_args!(
                    "{description}; the file is from {producer}, and ecsel reads {VERSIONS}"
                ))
            }
            fault => fault,
        }
    }
}

pub(crate) fn read(bytes: &[u8]) -> Result<(Module, Vec<Definition>, Index)> {
    let mut index = Index::default();
    match read_file(bytes, &mut index) {
        Ok((module, definitions)) => Ok((module, definitions, index)),
        Err(fault) => Err(index.add_producer(fault)),
    }
}

fn read_file(bytes: &[u8], index: &mut Index) -> Result<(Module, Vec<Definition>)> {
    let mut file = 0..bytes.len();
    if bytes.starts_with(WRAPPER_MAGIC) {
        let word = |offset: usize| {
            bytes.get(offset..offset + 4).map(|word| ecsel_ir::little_endian(word) as usize).ok_or_else(malformed)
        };
        file = word(8)?..word(8)? + word(12)?;
    }
    if !file.start.is_multiple_of(4) || !bytes.get(file.clone()).is_some_and(|file| file.starts_with(MAGIC)) {
        return Err(malformed());
    }
    let (mut module, mut strings, mut record) = (None, None, Record::default());
    for extent in BlockReader::top_level(bytes, file.start + MAGIC.len()..file.end) {
        // The blocks after the string table are optional, and some tools pad the file.
        let extent = match extent {
            Err(_) if strings.is_some() => break,
            extent => extent?,
        };
        let mut reader = BlockReader::with_abbreviations(bytes, extent, &[]);
        match extent.id {
            block::MODULE if module.is_some() => return Err(Fault::unsupported("a bitcode file with several modules")),
            block::MODULE => module = Some(extent),
            block::IDENTIFICATION => {
                while let Some(code) = reader.next_record(&mut record)? {
                    match code {
                        1 => index.producer = String::from_utf8_lossy(&record.text()).into(),
                        2 if record.get(0) != 0 => return Err(unknown_value_error("epoch", record.get(0))),
                        _ => {}
                    }
                }
            }
            block::STRINGS => strings = reader.next_record(&mut record)?.and(bytes.get(record.blob.clone())),
            _ => {}
        }
    }
    module::read(bytes, module.ok_or_else(malformed)?, strings, index)
}
