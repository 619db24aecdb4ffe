//! Load elimination: a load takes its value from an earlier load, store or memory intrinsic, or from a constant.

use crate::Transforms;
use crate::combiner::Combiner;
use crate::memory_events::{EventId, EventKind};
use crate::sroa::convert::{Converter, build_byte_splat};
use ecsel_analysis::alias::{MemoryLocation, UNKNOWN_SIZE};
use ecsel_analysis::instructions::is_scalar_at_most_64_bits;
use ecsel_ir::*;
use smallvec::SmallVec;

/// Bounds the recursion of splitting aggregates and of loading through copies.
const MAX_LOAD_DEPTH: u32 = 3;

/// An access of an aggregate with more members is not split.
const MAX_SPLIT_MEMBER_COUNT: u64 = 8;

/// The maximum number of events that one query visits.
const MAX_VISITED_EVENTS: u32 = 64;

/// The result of a search for the value in a location.
pub(crate) enum AvailableValue {
    Value(Value),
    /// This `memcpy` event wrote the location, from this offset in its source.
    Copied(EventId, u32),
    Unavailable,
}

impl Combiner<'_> {
    /// Whether the metadata of `load` may make its result poison where the memory holds a defined value.
    fn may_add_poison(&self, load: Inst) -> bool {
        let facts = self.body.access_metadata.get(load);
        facts.range.is_some() && !facts.noundef
    }

    /// Searches backwards from the event `from` for the value in `location`. If `may_convert`, it may insert
    /// instructions that convert the value to `ty`. A `ty` of `void` searches only for a `memcpy`.
    fn search_events(
        &mut self,
        mut from: EventId,
        location: &MemoryLocation,
        ty: Type,
        is_invariant: bool,
        may_convert: bool,
        remaining_events: &mut u32,
    ) -> AvailableValue {
        while let Some(&event) = self.scratch.memory.events.get(from).filter(|_| *remaining_events > 0) {
            *remaining_events -= 1;
            if let EventKind::Join(block) = event.kind {
                if ty == Type::VOID {
                    break;
                }
                return self
                    .search_predecessors(from, block, location, ty, is_invariant, remaining_events)
                    .map_or(AvailableValue::Unavailable, AvailableValue::Value);
            }
            let opcode = self.body.insts.opcode(event.inst);
            match (opcode, event.location.get_offset_of(location)) {
                (Opcode::Removed, _) if event.kind == EventKind::Load => {}
                (Opcode::Load, _) if self.may_add_poison(event.inst) => {}
                // A load from a dead object is poison, which the last value refines.
                (Opcode::LifetimeEnd, _) => {}
                (Opcode::Removed, Some(_)) => break,
                (Opcode::Load | Opcode::Store, Some(offset)) => {
                    let value =
                        if opcode == Opcode::Load { event.inst.into() } else { self.body.operand(event.inst, 0) };
                    match self.convert_available_value(value, offset, ty, may_convert) {
                        Some(value) => return AvailableValue::Value(value),
                        None if opcode == Opcode::Store => break,
                        None => {}
                    }
                }
                (Opcode::MemSet, Some(_)) => {
                    let byte = self
                        .constant(self.body.operand(event.inst, 1))
                        .filter(|&byte| byte == 0 || is_scalar_at_most_64_bits(ty));
                    return byte.map_or(AvailableValue::Unavailable, |byte| {
                        AvailableValue::Value(build_byte_splat(self.body, ty, byte as u8))
                    });
                }
                (Opcode::MemCpy, Some(offset)) => return AvailableValue::Copied(from, offset),
                _ if !is_invariant && self.may_clobber(&event, location) => break,
                _ => {}
            }
            from = event.earlier;
        }
        AvailableValue::Unavailable
    }

    /// The bytes of `value` at `offset` as a value of type `ty`, if the conversion is cheap.
    fn convert_available_value(&mut self, value: Value, offset: u32, ty: Type, may_convert: bool) -> Option<Value> {
        let from = self.type_of(value);
        if from == ty {
            return Some(value);
        }
        if value.is_constant()
            && ty != Type::VOID
            && from.is_primitive()
            && from.scalar_bits() >= 8
            && let Some(part) = self.read_constant(value, offset.into(), ty)
        {
            return Some(part);
        }
        let is_whole_word = |ty: Type| {
            (is_scalar_at_most_64_bits(ty) || matches!(ty, Type::F32 | Type::F64)) && ty.bits().is_multiple_of(8)
        };
        let is_lane = from.is_vector() && from.scalar() == ty && offset.is_multiple_of(ty.bytes());
        if !may_convert || !is_whole_word(ty) || !(is_whole_word(from) || is_lane) {
            return None;
        }
        let first = self.body.insts.len();
        let part = Converter { module: self.module, body: self.body, insert_point: self.insert_point }
            .extract(value, offset, ty);
        let insert_point = self.insert_point;
        for inst in (first..self.body.insts.len()).map(Inst::new) {
            self.insert_point = inst;
            if let Some(simpler) = self.simplify(inst) {
                self.body.replace(inst, simpler);
            }
        }
        self.insert_point = insert_point;
        Some(self.body.resolve(part))
    }

    /// The value in `location` at the start of `block`, if it is available in every live predecessor.
    fn search_predecessors(
        &mut self,
        join: EventId,
        block: Block,
        location: &MemoryLocation,
        ty: Type,
        is_invariant: bool,
        remaining_events: &mut u32,
    ) -> Option<Value> {
        if let Some(&(_, value)) = self.scratch.memory.joins.iter().find(|known| known.0 == join) {
            return Some(value);
        }
        let mut inputs = Values::new();
        for &from in &self.cfg.predecessors[block] {
            if self.is_live(from, block) {
                let AvailableValue::Value(value) = self.search_events(
                    self.scratch.memory.at_end[from],
                    location,
                    ty,
                    is_invariant,
                    false,
                    remaining_events,
                ) else {
                    return None;
                };
                inputs.extend([value, Value::block(from)]);
            }
        }
        let mut value = *inputs.first()?;
        if inputs.iter().step_by(2).any(|&input| input != value) {
            let phi = self.body.insert_phi(block, ty, &inputs);
            self.set_overdefined(phi);
            value = phi.into();
        }
        self.scratch.memory.joins.push((join, value));
        Some(value)
    }

    pub(crate) fn find_available_value(
        &mut self,
        from: EventId,
        location: &MemoryLocation,
        ty: Type,
        is_invariant: bool,
        may_convert: bool,
    ) -> AvailableValue {
        if !self.scratch.memory.may_have_access(location) {
            return AvailableValue::Unavailable;
        }
        self.scratch.memory.joins.clear();
        self.search_events(from, location, ty, is_invariant, may_convert, &mut { MAX_VISITED_EVENTS })
    }

    /// The source address and alignment of the bytes at `offset` in the event `copy`, if nothing has clobbered them
    /// since.
    pub(crate) fn build_copy_source_address(
        &mut self,
        copy: EventId,
        offset: u32,
        size: u32,
    ) -> Option<(Value, Align)> {
        let inst = self.scratch.memory.events[copy].inst;
        let source = MemoryLocation::of_mem_intrinsic(self.module, self.body, inst, 1);
        let source = MemoryLocation { offset: source.offset + i64::from(offset), size, ..source };
        let mut from = self.scratch.memory.latest;
        while from != copy && !self.aliases.is_invariant(self.module, source.object) {
            let event = *self.scratch.memory.events.get(from)?;
            from = Some(event.earlier).filter(|_| !self.may_clobber(&event, &source))?;
        }
        let payload = Gep { scale: 0, offset: offset.try_into().ok()? }.into();
        let align = MemIntrinsicInfo::from(self.body.insts.payload(inst)).source.at_offset(offset.into());
        Some((
            self.create_with_flags(
                Opcode::Gep,
                self.type_of(self.body.operand(inst, 1)),
                Flags::INBOUNDS,
                payload,
                &[self.body.operand(inst, 1)],
            ),
            align,
        ))
    }

    /// The type, address and access payload of each member of a small aggregate of type `ty`.
    pub(crate) fn split_aggregate_access(
        &mut self,
        ty: Type,
        address: Value,
        access: Access,
    ) -> Option<SmallVec<[(Type, Value, u64); 4]>> {
        let count = Some(self.module.types.member_count(ty)).filter(|&count| {
            ty.is_aggregate()
                && count <= MAX_SPLIT_MEMBER_COUNT
                && self.depth < MAX_LOAD_DEPTH
                && self.is_enabled(Transforms::INSTCOMBINE)
        })?;
        self.progress.enables_sroa = true;
        let member = |index| {
            let (member, offset) = self.module.types.member(ty, index)?;
            let payload = Gep { scale: 0, offset: offset.try_into().ok()? }.into();
            let address =
                self.create_with_flags(Opcode::Gep, self.type_of(address), Flags::INBOUNDS, payload, &[address]);
            Some((member, address, Access { align: access.align.at_offset(offset), ..access }.into()))
        };
        (0..count).map(member).collect()
    }

    /// Inserts a load before the current instruction, or returns its value if that is available.
    pub(crate) fn create_load(&mut self, ty: Type, address: Value, payload: u64) -> Value {
        let load = self.body.insert_before(self.insert_point, Opcode::Load, ty, payload, &[address]);
        self.set_overdefined(load);
        self.depth += 1;
        let value = self.simplify_load(load);
        self.depth -= 1;
        value.inspect(|_| self.body.remove(load)).unwrap_or(load.into())
    }

    pub(crate) fn simplify_load(&mut self, inst: Inst) -> Option<Value> {
        let (access, ty, facts) = (
            Access::from(self.body.insts.payload(inst)),
            self.body.insts.ty(inst),
            self.body.access_metadata.get(inst),
        );
        if !access.is_simple() {
            self.record_side_effect(inst);
            return None;
        }
        let mut location = MemoryLocation::of_access(self.module, self.body, inst);
        if let Some((contents, offset)) =
            self.get_constant_initializer(location.object).zip(location.get_constant_offset())
            && self.is_enabled(Transforms::INSTCOMBINE)
            && let Some(value) = self.read_constant(contents, offset, ty)
        {
            return Some(value);
        }
        if let Some(members) = self.split_aggregate_access(ty, self.body.operand(inst, 0), access) {
            let mut whole = self.add_constant(ty, Constant::Poison);
            for (index, (member, address, payload)) in (0..).zip(members) {
                let member = self.create_load(member, address, payload);
                whole = self.make(Opcode::InsertValue, ty, index, &[whole, member]);
            }
            return Some(whole);
        }
        let is_invariant = facts.invariant || self.aliases.is_invariant(self.module, location.object);
        let found = match self.is_enabled(Transforms::GVN) {
            true => self.find_available_value(self.scratch.memory.latest, &location, ty, is_invariant, true),
            false => AvailableValue::Unavailable,
        };
        match found {
            AvailableValue::Value(value) => {
                self.progress.enables_sroa |= ty.is_ptr() && self.op_of(location.object) == Some(Opcode::Alloca);
                return Some(value);
            }
            AvailableValue::Copied(copy, offset)
                if self.depth < MAX_LOAD_DEPTH
                    && let Some((address, align)) = self.build_copy_source_address(copy, offset, location.size) =>
            {
                self.progress.enables_sroa |= self.op_of(location.object) == Some(Opcode::Alloca);
                return Some(self.create_load(ty, address, Access { align, ..access }.into()));
            }
            _ => {}
        }
        if let Some(range) = facts.range.get().filter(|_| is_scalar_at_most_64_bits(ty)) {
            let (&ValueRange { start, end }, mask) = (self.module.metadata.range(range), low_mask(ty.bits()));
            self.set_lattice(inst, ValueLattice::new(ConstantRange::new(start, end.wrapping_sub(1), mask), mask));
        }
        if location.size == 0 {
            location.size = UNKNOWN_SIZE;
        }
        self.scratch.memory.push(EventKind::Load, inst, location);
        None
    }
}
