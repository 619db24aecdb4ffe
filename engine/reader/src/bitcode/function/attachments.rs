//! The records that annotate the instructions of a function: debug records, debug locations and metadata attachments.

use super::{Decoder, Fields};
use crate::MetadataLevel;
use crate::bitcode::codes::function;
use crate::bitcode::stream::{BlockReader, Record, malformed};
use crate::build::metadata::{Attachment, MetadataSource, NodeRef};
use crate::build::records::{RawRecord, RecordKind};
use crate::build::{Result, Typed};
use ecsel_ir::*;

impl Decoder<'_> {
    /// Reads a debug record, which follows in the stream the instruction that it precedes in the IR.
    #[inline(never)]
    pub(super) fn read_debug_record(&mut self, code: u32, fields: &Fields) -> Result<()> {
        let [location, variable, expression, value, ref rest @ ..] = *fields.0 else { return Err(malformed()) };
        let [.., before, _] = self.buffers.ends[..] else { return Err(malformed()) };
        let (kind, value) = match code {
            function::DEBUG_RECORD_VALUE_SIMPLE => {
                (RecordKind::Value, self.values.get(self.to_absolute_id(value) as usize).ok_or_else(malformed)?.value)
            }
            function::DEBUG_RECORD_VALUE => (RecordKind::Value, self.read_wrapped_value(value as usize)?),
            function::DEBUG_RECORD_DECLARE => (RecordKind::Declare, self.read_wrapped_value(value as usize)?),
            _ => (RecordKind::Assign, self.read_wrapped_value(value as usize)?),
        };
        let store = match *rest {
            [id, _, address] => (id as usize, self.read_wrapped_value(address as usize)?),
            _ => (0, Value::NONE),
        };
        let (variable, before) = (self.nodes.debug_node(Some(variable as usize)), before as usize);
        let (mut decoder, body) = self.metadata_decoder();
        let (location, expression) =
            (decoder.location(body, location as usize)?, decoder.expression(expression as usize)?);
        self.builder.records().raw.push(RawRecord { kind, variable, value, expression, store, location, before });
        Ok(())
    }

    /// Reads a call of `llvm.dbg.*` as a debug record. Returns false for any other call.
    #[inline(never)]
    pub(super) fn read_debug_call(&mut self, callee: Typed, fields: &Fields) -> Result<bool> {
        let name =
            callee.value.as_global().and_then(|global| self.builder.module.name(global).strip_prefix(b"llvm.dbg."));
        let Some(kind) = name.and_then(RecordKind::named) else { return Ok(false) };
        let nodes = smallvec::SmallVec::<[NodeRef; 6]>::from_iter(
            fields.0.iter().map(|&field| self.to_absolute_id(field) as usize),
        );
        let [value, variable, expression, ref rest @ ..] = nodes[..] else { return Err(malformed()) };
        let store =
            if let [id, address, _] = *rest { (id, self.read_wrapped_value(address)?) } else { (0, Value::NONE) };
        let (value, expression) = (self.read_wrapped_value(value)?, self.metadata_decoder().0.expression(expression)?);
        let (variable, location, before) =
            (self.nodes.debug_node(Some(variable)), Location::NONE, self.builder.body.insts.len());
        self.builder.records().raw.push(RawRecord { kind, variable, value, expression, store, location, before });
        Ok(true)
    }

    /// The value that `node` wraps, or [`Value::NONE`] if it is not a value of a supported type.
    fn read_wrapped_value(&mut self, node: NodeRef) -> Result<Value> {
        let Some((ty, number)) = self.nodes.value(node)? else { return Ok(Value::NONE) };
        Ok(self.get_value(number as u32, self.index.get_type(ty)?).map_or(Value::NONE, |typed| typed.value))
    }

    /// Reads the debug location of the last instruction. A record without fields repeats the previous location.
    #[inline(never)]
    pub(super) fn read_debug_location(&mut self, fields: &Fields) -> Result<()> {
        if let [line, column, scope, inlined_at, ..] = *fields.0 {
            let (line, column, last) = (line as u32, column as u32, self.location);
            self.location = if last.is_some() && self.location_key == (scope, inlined_at) {
                let locations = &mut self.builder.body.locations;
                locations.push(LocationRow { line, column, ..locations.row(last) })
            } else {
                let (mut decoder, body) = self.metadata_decoder();
                decoder.add_location(
                    body,
                    (line, column),
                    (scope as usize).checked_sub(1),
                    (inlined_at as usize).checked_sub(1),
                )?
            };
            self.location_key = (scope, inlined_at);
        }
        let [.., first, _] = self.buffers.ends[..] else { return Err(malformed()) };
        self.builder.set_location(first as usize, self.location);
        Ok(())
    }

    /// Reads a `METADATA_ATTACHMENT_BLOCK`. Each record is an instruction index followed by pairs of a kind and a node.
    /// The function's own record has no index, and comes first.
    pub(super) fn read_attachments(
        &mut self,
        mut reader: BlockReader,
        metadata_level: MetadataLevel,
        record: &mut Record,
    ) -> Result<()> {
        let has_assignments = self.builder.records().raw.iter().any(|record| record.kind == RecordKind::Assign);
        while reader.next_record(&mut *record)?.is_some() {
            let (inst, pairs) = record.fields().split_at(record.fields().len() % 2);
            let needs_no_hints = !inst.is_empty() && metadata_level == MetadataLevel::None && !has_assignments;
            for pair in pairs.chunks_exact(2) {
                if inst.is_empty() {
                    self.index.rejected_kinds.check_kind(pair[0])?;
                }
                if needs_no_hints && pair[0] != Attachment::PcSections as u64 {
                    continue;
                }
                let Some(kind) = Attachment::from_kind_id(pair[0]) else { continue };
                if let [number] = *inst {
                    let Some(&[start, end, ..]) = self.buffers.ends.get(number as usize..) else {
                        return Err(malformed());
                    };
                    if start < end && kind == Attachment::Assignment {
                        self.builder.record_assign_id(pair[1] as usize, Inst::new(end as usize - 1));
                    } else if start < end && kind.is_needed(metadata_level) {
                        let (mut decoder, body) = self.metadata_decoder();
                        decoder.attach(body, Inst::new(end as usize - 1), kind, pair[1] as usize)?;
                    }
                } else {
                    let (mut decoder, body) = self.metadata_decoder();
                    decoder.attach_to_function(body, kind, pair[1] as usize)?;
                }
            }
        }
        Ok(())
    }
}
