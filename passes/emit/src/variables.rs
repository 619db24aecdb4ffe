//! Converts variable location ranges from machine IR positions to code offsets, and builds a DWARF location expression
//! for each.
#![allow(non_upper_case_globals)]

use crate::EmitScratch;
use ecsel_codegen::{AddressBase, Mir, PReg, ValueLocation, VariableLocationRange};
use ecsel_ir::{Body, DebugRecord, Fragment, Module, Variable, low_mask};
use ecsel_object::{Code, DebugInfo, LocalVariable, LocationListEntry, write_piece, write_signed, write_unsigned};
use ecsel_tables::Lists;
use gimli::constants::*;

const DW_OP_LLVM_CONVERT: u64 = 0x1001;

/// The code range of one machine IR position.
#[derive(Clone, Copy)]
struct PositionRange {
    position: u32,
    start: u32,
    end: u32,
    /// The index of the last of the following entries whose code is contiguous with this one.
    last_adjacent: usize,
}

#[derive(Default)]
pub(crate) struct Scratch {
    /// Sorted by position.
    position_starts: Vec<PositionRange>,
    ranges: Lists<Variable, u32>,
    /// The starts and ends of one variable's ranges: the position, whether it is a start, and the range's index.
    events: Vec<(u32, bool, u32)>,
    /// The ranges that are open at the current position.
    current: Vec<u32>,
}

struct LocationListBuilder<'a> {
    module: &'a Module,
    body: &'a Body,
    mir: &'a Mir,
    register: &'a dyn Fn(PReg) -> u8,
    info: &'a mut DebugInfo,
}

/// Adds the variable locations of an emitted function to `code`. `register` returns the DWARF number of a register.
#[inline]
pub fn build_variable_locations(
    module: &Module,
    register: &dyn Fn(PReg) -> u8,
    body: &Body,
    mir: &Mir,
    code: &mut Code,
    scratch: &mut EmitScratch,
) {
    code.debug.len = code.bytes.len() as u32;
    if !body.variables.records.is_empty() {
        LocationListBuilder { module, body, mir, register, info: &mut code.debug }.run(scratch);
    }
}

impl LocationListBuilder<'_> {
    fn run(&mut self, EmitScratch { layout, lines, variables: scratch, .. }: &mut EmitScratch) {
        let (variables, ranges) = (&self.body.variables, &self.mir.debug.ranges);
        scratch.position_starts.clear();
        let mut end = self.info.len;
        for &(position, label) in lines.position_starts.iter().rev() {
            let start = layout.offset(label).expect("a position label is bound at its creation");
            scratch.position_starts.extend((start < end).then_some(PositionRange {
                position,
                start,
                end,
                last_adjacent: 0,
            }));
            end = start;
        }
        scratch.position_starts.sort_unstable_by_key(|step| (step.position, step.start));
        for index in (0..scratch.position_starts.len()).rev() {
            let next =
                scratch.position_starts.get(index + 1).filter(|next| next.start == scratch.position_starts[index].end);
            scratch.position_starts[index].last_adjacent = next.map_or(index, |next| next.last_adjacent);
        }

        let owners = (0..).zip(ranges).map(|(index, range)| (variables.records[range.record as usize].variable, index));
        scratch.ranges.group(variables.list.len(), owners);
        for (variable, &(node, inlined_at)) in variables.list.iter() {
            let first = self.info.location_entries.len() as u32;
            self.build_location_list(variable, scratch);
            let inlined_at = lines.get_or_create_site(self.body, self.info, inlined_at);
            self.info.locals.push(LocalVariable {
                node,
                inlined_at,
                location_entries: first..self.info.location_entries.len() as u32,
            });
        }
    }

    /// Adds a location list entry for each interval in which the set of open ranges of `variable` is constant.
    fn build_location_list(
        &mut self,
        variable: Variable,
        Scratch { position_starts, ranges, events, current }: &mut Scratch,
    ) {
        let (mir, first) = (self.mir, self.info.location_entries.len());
        let range = |index: u32| mir.debug.ranges[index as usize];
        current.clear();
        if ranges[variable].iter().all(|&index| range(index).end == VariableLocationRange::WHOLE_FUNCTION) {
            current.extend(&ranges[variable]);
            let whole = self.build_expression(current);
            return self.info.location_entries.extend(whole);
        }
        events.clear();
        events.extend(
            ranges[variable]
                .iter()
                .flat_map(|&index| [(range(index).start, true, index), (range(index).end, false, index)]),
        );
        events.sort_unstable();
        for pair in events.windows(2) {
            let ((from, is_start, index), (to, ..)) = (pair[0], pair[1]);
            if is_start {
                current.push(index)
            } else {
                current.retain(|&other| other != index)
            }
            let [mut step_index, limit] =
                [from, to].map(|position| position_starts.partition_point(|step| step.position < position));
            let Some(entry) = (step_index < limit).then(|| self.build_expression(current)).flatten() else { continue };
            let ends_in_call = current.iter().any(|&index| range(index).end == to && range(index).ends_in_call);
            while step_index < limit {
                let last = position_starts[step_index].last_adjacent.min(limit - 1);
                let is_short = ends_in_call && position_starts[last].position == to - 1;
                self.info.location_entries.push(LocationListEntry {
                    start: position_starts[step_index].start,
                    end: position_starts[last].end,
                    is_short,
                    ..entry.clone()
                });
                step_index = last + 1;
            }
        }
        self.merge_adjacent_entries(first);
    }

    /// Sorts the location list entries from index `first` on, and merges adjacent entries with equal expressions.
    fn merge_adjacent_entries(&mut self, first: usize) {
        let DebugInfo { location_entries: entries, expressions, .. } = &mut *self.info;
        entries[first..].sort_unstable_by_key(|entry| entry.start);
        let text =
            |entry: &LocationListEntry| &expressions[entry.expression.start as usize..entry.expression.end as usize];
        let mut kept = first;
        for index in first + 1..entries.len() {
            let (last, next) = (&entries[kept], entries[index].clone());
            if last.end == next.start && !last.is_short && text(last) == text(&next) {
                entries[kept] = LocationListEntry { start: last.start, ..next };
            } else {
                kept += 1;
                entries[kept] = next;
            }
        }
        entries.truncate(kept + 1);
    }

    fn push_operation(&mut self, operation: DwOp) {
        self.info.expressions.push(operation.0);
    }

    fn push_operation_with_operand(&mut self, operation: DwOp, operand: u64) {
        self.push_operation(operation);
        write_unsigned(&mut self.info.expressions, operand);
    }

    /// Builds the expression of a variable with the open `ranges`. Returns an entry with it that covers the whole
    /// function, or `None` if no range has a DWARF description.
    fn build_expression(&mut self, ranges: &mut [u32]) -> Option<LocationListEntry> {
        let (body, mir, start) = (self.body, self.mir, self.info.expressions.len());
        let record = |range: u32| &body.variables.records[mir.debug.ranges[range as usize].record as usize];
        ranges.sort_unstable_by_key(|&range| (record(range).fragment, range));
        let mut covered = 0;
        for &range in ranges.iter() {
            let (Fragment { offset, size }, before) = (record(range).fragment, self.info.expressions.len());
            let Some(gap) = offset.checked_sub(covered) else { continue };
            if gap != 0 {
                write_piece(&mut self.info.expressions, gap.into());
            }
            if self.push_location(record(range), mir.debug.ranges[range as usize].location).is_none() {
                self.info.expressions.truncate(before);
            } else if size == 0 {
                break;
            } else {
                write_piece(&mut self.info.expressions, size.into());
                covered = offset.saturating_add(size);
            }
        }
        let expression = start as u32..self.info.expressions.len() as u32;
        (!expression.is_empty()).then_some(LocationListEntry {
            start: 0,
            end: self.info.len,
            is_short: false,
            expression,
            covered,
        })
    }

    /// Pushes a stack address. The frame base is the canonical frame address.
    fn push_frame_address(&mut self, address_base: AddressBase, offset: i32) {
        let base = if let AddressBase::Slot(slot) = address_base { self.mir.slots.offset(slot) } else { 0 };
        self.push_operation(DW_OP_fbreg);
        write_signed(&mut self.info.expressions, i64::from(base) + i64::from(offset));
    }

    /// Appends the location description of the variable or fragment of `record`, whose value is in `location`.
    fn push_location(&mut self, record: &DebugRecord, location: ValueLocation) -> Option<()> {
        let operations = record.expression.get().map_or(&[][..], |id| self.module.metadata.expression(id));
        let ty = self.body.type_of(record.value, self.module);
        let is_direct_value = operations.is_empty() && !record.is_address;
        let bits = if ty.is_ptr() { 64 } else { ty.bits() };
        // The register bits above the value's width are undefined, and the variable may be wider than the value.
        let fills_bytes = !ty.is_int() || bits >= 8 && bits.is_power_of_two();
        match location {
            ValueLocation::Register(reg) if is_direct_value && fills_bytes => {
                match (self.register)(reg) {
                    number @ ..32 => self.push_operation(DwOp(DW_OP_reg0.0 + number)),
                    number => self.push_operation_with_operand(DW_OP_regx, number.into()),
                }
                return Some(());
            }
            ValueLocation::Slot(slot) if is_direct_value && fills_bytes => {
                self.push_frame_address(AddressBase::Slot(slot), 0);
                return Some(());
            }
            ValueLocation::Constant(number) => self.push_operation_with_operand(DW_OP_constu, number),
            ValueLocation::Address(address_base, offset) => self.push_frame_address(address_base, offset),
            _ if !ty.is_ptr() && !ty.is_int() || bits > 64 => return None,
            ValueLocation::Register(reg) => {
                self.push_operation_with_operand(DW_OP_bregx, (self.register)(reg).into());
                self.info.expressions.push(0);
                self.push_truncation(bits.into(), false);
            }
            ValueLocation::Slot(slot) => {
                self.push_frame_address(AddressBase::Slot(slot), 0);
                self.push_operation(DW_OP_deref);
                self.push_truncation(bits.into(), false);
            }
            ValueLocation::Unavailable | ValueLocation::Node(_) | ValueLocation::Virtual(_) => return None,
        }
        if is_direct_value {
            self.push_operation(DW_OP_stack_value);
        }
        self.translate_operations(operations, record.is_address, bits < 64)
    }

    /// Truncates the top of the DWARF stack to `bits`, and extends it again.
    fn push_truncation(&mut self, bits: u64, is_signed: bool) {
        if bits < 64 && is_signed {
            for shift in [DW_OP_shl, DW_OP_shra] {
                self.push_operation_with_operand(DW_OP_constu, 64 - bits);
                self.push_operation(shift);
            }
        } else if bits < 64 {
            self.push_operation_with_operand(DW_OP_constu, low_mask(bits as u32));
            self.push_operation(DW_OP_and);
        }
    }

    /// Translates LLVM's expression `operations`. DWARF computes in 64 bits, so with `is_narrow` only some operations
    /// are valid.
    fn translate_operations(&mut self, mut operations: &[u64], is_address: bool, is_narrow: bool) -> Option<()> {
        while let Some(&number) = operations.split_off_first() {
            let mut operand = || operations.split_off_first().copied();
            if number == DW_OP_LLVM_CONVERT {
                let (bits, encoding) = (operand()?, operand()?);
                self.push_truncation(bits, encoding == DW_ATE_signed.0.into());
                continue;
            }
            match DwOp(number.try_into().ok()?) {
                operation @ (DW_OP_constu | DW_OP_plus_uconst) => {
                    self.push_operation_with_operand(operation, operand()?)
                }
                DW_OP_consts => self.push_operation_with_operand(DW_OP_constu, operand()?),
                DW_OP_deref_size => self.info.expressions.extend([DW_OP_deref_size.0, operand()? as u8]),
                // A value that is loaded from an address is described as a memory location at that address.
                DW_OP_deref if operations.is_empty() && !is_address => {}
                operation @ (DW_OP_deref | DW_OP_stack_value | DW_OP_dup | DW_OP_swap | DW_OP_over) => {
                    self.push_operation(operation)
                }
                operation @ (DW_OP_plus | DW_OP_minus | DW_OP_mul | DW_OP_neg | DW_OP_shl) => {
                    self.push_operation(operation)
                }
                operation @ (DW_OP_and | DW_OP_or | DW_OP_xor | DW_OP_not) => self.push_operation(operation),
                operation @ (DW_OP_shr | DW_OP_shra | DW_OP_div | DW_OP_eq | DW_OP_ne) if !is_narrow => {
                    self.push_operation(operation)
                }
                operation if (DW_OP_lit0..=DW_OP_lit31).contains(&operation) => self.push_operation(operation),
                _ => return None,
            }
        }
        Some(())
    }
}
