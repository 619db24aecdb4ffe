//! Debug records, and the equivalent `llvm.dbg.*` calls from before LLVM 19.

use super::di_nodes::split_fragment;
use super::metadata::{MetadataDecoder, Node, NodeRef};
use super::{Builder, Result};
use ahash::RandomState;
use ecsel_ir::*;
use ecsel_tables::Lists;
use std::collections::{HashMap, HashSet};

/// The maximum number of records per variable for the quadratic search for non-overlapping fragments.
const MAX_FRAGMENTS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Declare,
    Value,
    /// A value that a store with the same `DIAssignID` also writes to memory.
    Assign,
}

impl RecordKind {
    /// Parses the suffix of `#dbg_` or `llvm.dbg.`.
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"declare" => Some(Self::Declare),
            b"value" => Some(Self::Value),
            b"assign" => Some(Self::Assign),
            _ => None,
        }
    }
}

/// A debug record as it appears in the input. Its values may be placeholders or [`Value::NONE`].
#[derive(Clone, Copy)]
pub(crate) struct RawRecord {
    pub kind: RecordKind,
    pub variable: DebugNode,
    pub value: Value,
    pub expression: (Metadata, Fragment),
    /// For `Assign`: the `DIAssignID` and the address of the store.
    pub store: (NodeRef, Value),
    /// For a call, `NONE` until its `!dbg` attachment has been read.
    pub location: Location,
    pub before: usize,
}

/// Per-thread scratch buffers for debug records.
#[derive(Default)]
pub(crate) struct Records {
    pub raw: Vec<RawRecord>,
    /// The `DIAssignID`s that are attached to instructions, each with whether the instruction is an `alloca`.
    assignments: HashSet<(NodeRef, bool), RandomState>,
    numbers: HashMap<(DebugNode, Location), Variable, RandomState>,
    by_variable: Lists<Variable, u32>,
}

impl Records {
    #[inline]
    pub fn clear(&mut self) {
        if !self.raw.is_empty() || !self.assignments.is_empty() {
            self.raw.clear();
            self.assignments = HashSet::default();
            self.numbers.clear();
            self.numbers.shrink_to(64);
        }
    }
}

impl MetadataDecoder<'_, '_> {
    /// The operations of a `DIExpression`, if it has any, and its fragment.
    pub fn expression(&mut self, node: NodeRef) -> Result<(Metadata, Fragment)> {
        let is_shared = node < self.nodes.first_local();
        if let Some(&known) = self.metadata_cache.expressions.get(&node).filter(|_| is_shared) {
            return Ok(known);
        }
        let Node::Expression(mut operations) = self.nodes.read_node(node)? else {
            return Err(Fault::invalid("a debug record has no DIExpression"));
        };
        let fragment = split_fragment(&mut operations);
        let decoded =
            if operations.is_empty() { Metadata::NONE } else { self.module.metadata.add_expression(operations.into()) };
        // In text each expression is written inline, so caching would never hit.
        if is_shared && self.nodes.first_local() != NodeRef::MAX {
            self.metadata_cache.expressions.insert(node, (decoded, fragment));
        }
        Ok((decoded, fragment))
    }
}

impl Builder<'_> {
    #[inline]
    pub fn records(&mut self) -> &mut Records {
        &mut self.scratch.records
    }

    /// Records that `inst` has the `DIAssignID` `id`.
    pub fn record_assign_id(&mut self, id: NodeRef, inst: Inst) {
        self.scratch.records.assignments.insert((id, self.body.insts.opcode(inst) == Opcode::Alloca));
    }

    /// Sets the `location` of the last record, if it came from a call and has none yet.
    pub(super) fn set_record_location(&mut self, location: Location) {
        if let Some(record) = self.scratch.records.raw.last_mut().filter(|record| record.location.is_none()) {
            record.location = location;
        }
    }

    /// Builds the body's variables and debug records. `resolve` maps a placeholder's key to its value.
    pub(super) fn finish_records(&mut self, resolve: impl Fn(u32) -> Option<Value>) {
        let (body, module, placeholders) = (&mut *self.body, self.module, &self.scratch.placeholders);
        let Records { raw, assignments, numbers, by_variable } = &mut self.scratch.records;
        raw.retain(|record| record.location.is_some() && record.before < body.insts.len() && body.subprogram.is_some());
        for record in raw.iter_mut() {
            for value in [&mut record.value, &mut record.store.1] {
                if let Some(placeholder) = value.as_placeholder() {
                    *value = placeholders.get(placeholder).and_then(|&(key, _)| resolve(key)).unwrap_or(Value::NONE);
                }
                if value.as_inst().is_none() && body.scalar(*value, module).is_none() {
                    *value = Value::NONE;
                }
            }
            let key = (record.variable, body.locations.inlined_at(record.location));
            let variable = *numbers.entry(key).or_insert_with(|| body.variables.list.push(key));
            let (is_address, (expression, fragment)) = (record.kind == RecordKind::Declare, record.expression);
            let before = if is_address { Inst::NONE } else { Inst::new(record.before) };
            body.variables.records.push(DebugRecord {
                variable,
                fragment,
                value: record.value,
                expression,
                is_address,
                before,
            });
        }
        if raw.iter().all(|record| record.kind == RecordKind::Declare) {
            return;
        }
        let mut records = std::mem::take(&mut body.variables.records);
        by_variable
            .group(body.variables.list.len(), (0..).zip(&records).map(|(index, record)| (record.variable, index)));
        for variable in body.variables.list.ids() {
            let indices = || by_variable[variable].iter().map(|&index| index as usize);
            let is_alloca =
                |value: Value| value.as_inst().is_some_and(|inst| body.insts.opcode(inst) == Opcode::Alloca);
            let Some(alloca_record) = indices().find(|&index| is_alloca(raw[index].store.1)) else {
                remove_redundant_positions(body, &mut records, &by_variable[variable]);
                continue;
            };
            // The variable is in an `alloca`, whose stores may lack records. Describing it by address is correct only
            // if no store was erased.
            let is_stored = |RawRecord { kind, store: (id, address), .. }: RawRecord| {
                kind == RecordKind::Assign
                    && address != Value::NONE
                    && (assignments.contains(&(id, false)) || assignments.contains(&(id, true)))
            };
            let is_always_in_memory = assignments.contains(&(raw[alloca_record].store.0, true))
                && indices().all(|index| is_stored(raw[index]));
            indices().for_each(|index| (records[index].value, records[index].before) = (Value::NONE, Inst::NONE));
            if is_always_in_memory {
                records[alloca_record] = DebugRecord {
                    value: raw[alloca_record].store.1,
                    expression: Metadata::NONE,
                    is_address: true,
                    ..records[alloca_record]
                };
            }
        }
        body.variables.records = records;
    }
}

/// Makes a record unpositioned if it is the only one for its fragment and executes whenever its value is defined.
fn remove_redundant_positions(body: &Body, records: &mut [DebugRecord], indices: &[u32]) {
    for &index in indices.iter().filter(|_| indices.len() <= MAX_FRAGMENTS) {
        let DebugRecord { fragment, value, before, .. } = records[index as usize];
        let is_only_record =
            indices.iter().all(|&other| other == index || !records[other as usize].fragment.overlaps(fragment));
        if is_only_record && before.is_some() && body.is_defined_in_block_or_entry(value, body.insts.block(before)) {
            records[index as usize].before = Inst::NONE;
        }
    }
}
