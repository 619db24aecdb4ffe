//! Alias analysis: whether two accesses may overlap.
//!
//! An address is decomposed into its underlying object and an offset. Two accesses do not alias if they have distinct
//! identified objects or disjoint offsets from one base, if one is to an object that does not escape, or if their TBAA
//! tags are incompatible.

use crate::instructions::{get_call_attributes, get_call_flags};
use ecsel_ir::*;
use ecsel_tables::{BitSet, Map};

/// The number of ancestors of a TBAA type that are searched for a common one.
const MAX_TBAA_DEPTH: usize = 64;

/// The size of an access that may cover any part of its object.
pub const UNKNOWN_SIZE: u32 = u32::MAX;
/// The maximum number of `getelementptr` steps through which an address is decomposed.
const MAX_GEP_DEPTH: usize = 12;

/// The `size` bytes at `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryLocation {
    pub base: Value,
    pub index: Value,
    pub scale: u32,
    pub size: u32,
    pub offset: i64,
    /// The underlying object, or `NONE` if it is more than `MAX_GEP_DEPTH` steps away.
    pub object: Value,
    pub tag: Metadata,
}

impl MemoryLocation {
    pub fn new(module: &Module, body: &Body, address: Value, size: u64) -> Self {
        let size = size.try_into().unwrap_or(UNKNOWN_SIZE);
        let mut location = Self { base: address, size, ..Self::default() };
        let (mut object, mut is_exact) = (address, true);
        for _ in 0..MAX_GEP_DEPTH {
            let (Gep { scale, offset }, base, index) = match object.kind() {
                ValueKind::Inst(inst) if body.insts.opcode(inst) == Opcode::Gep => {
                    let index = if body.operand_count(inst) > 1 { body.operand(inst, 1) } else { Value::NONE };
                    (body.insts.payload(inst).into(), body.operand(inst, 0), index)
                }
                ValueKind::LocalConst(_) | ValueKind::ModuleConst(_)
                    if let Some(Constant::Expr(Opcode::Gep, payload, operands)) = body.constant(object, module) =>
                {
                    (payload.into(), operands[0], operands.get(1).copied().unwrap_or_default())
                }
                _ => return Self { object, ..location },
            };
            is_exact &= index == Value::NONE || location.index == Value::NONE;
            if is_exact {
                (location.base, location.offset) = (base, location.offset + i64::from(offset));
                if index != Value::NONE {
                    (location.index, location.scale) = (index, scale);
                }
            }
            object = base;
        }
        location
    }

    /// The location that the load or store `inst` accesses.
    pub fn of_access(module: &Module, body: &Body, inst: Inst) -> Self {
        let (address, ty) = match body.insts.opcode(inst) {
            Opcode::Store => (body.operand(inst, 1), body.type_of(body.operand(inst, 0), module)),
            _ => (body.operand(inst, 0), body.insts.ty(inst)),
        };
        Self {
            tag: body.access_metadata.get(inst).alias_tag,
            ..Self::new(module, body, address, module.types.store_size(ty))
        }
    }

    /// The location that the `memcpy`, `memmove` or `memset` `inst` accesses through operand number `operand`.
    pub fn of_mem_intrinsic(module: &Module, body: &Body, inst: Inst, operand: usize) -> Self {
        Self::new(
            module,
            body,
            body.operand(inst, operand),
            body.scalar(body.operand(inst, 2), module).unwrap_or(u64::MAX),
        )
    }

    #[inline]
    pub fn has_same_base(&self, other: &Self) -> bool {
        (self.base, self.index, self.scale) == (other.base, other.index, other.scale)
    }

    /// The offset of `inner` in this location, if this location contains it.
    #[inline]
    pub fn get_offset_of(&self, inner: &Self) -> Option<u32> {
        let start = u32::try_from(inner.offset - self.offset).ok()?;
        let is_sized = self.size != UNKNOWN_SIZE && inner.size != UNKNOWN_SIZE;
        (self.has_same_base(inner) && is_sized && u64::from(start) + u64::from(inner.size) <= self.size.into())
            .then_some(start)
    }

    /// The offset from the underlying object, if it is constant.
    #[inline]
    pub fn get_constant_offset(&self) -> Option<u64> {
        u64::try_from(self.offset).ok().filter(|_| self.base == self.object && self.index == Value::NONE)
    }
}

/// The size in bytes of an `alloca` or a global variable, if it is constant.
pub fn get_object_size(module: &Module, body: &Body, object: Value) -> Option<u64> {
    if let Some(alloca) = body.defined_by(object, Opcode::Alloca) {
        let count = body.scalar(body.operand(alloca, 0), module)?;
        return module.types.size(Alloca::from(body.insts.payload(alloca)).element).checked_mul(count);
    }
    let global = &module.globals[object.as_global()?];
    let is_variable = matches!(global.kind, GlobalKind::Variable { .. }) && global.linkage != Linkage::ExternWeak;
    is_variable.then(|| module.types.size(global.value_type))
}

/// Whether a different definition in another module may replace `global` at link time or load time.
pub fn is_interposable(module: &Module, global: &GlobalData) -> bool {
    matches!(
        global.linkage,
        Linkage::Weak | Linkage::LinkOnce | Linkage::Common | Linkage::ExternWeak | Linkage::Appending
    ) || !global.dso_local && global.linkage == Linkage::External && module.int_flag("SemanticInterposition") != 0
}

/// The escape information of one function, and a cache of TBAA queries.
#[derive(Default)]
pub struct AliasAnalysis {
    /// The allocas and the `noalias` and `byval` parameters whose address does not escape.
    non_escaping: BitSet<Inst>,
    /// The `noalias` and `byval` parameters; `invariant` has those that are also `readonly`.
    identified_params: BitSet<Inst>,
    invariant: BitSet<Inst>,
    underlying_objects: Map<Inst, Inst>,
    /// A direct-mapped cache of the results for pairs of TBAA tags.
    tag_cache: [(Metadata, Metadata, bool); 32],
}

impl AliasAnalysis {
    /// Finds the objects whose address does not escape. Simplification does not invalidate the result.
    pub fn compute(&mut self, module: &Module, body: &Body, cfg: &Cfg) {
        [&mut self.non_escaping, &mut self.identified_params, &mut self.invariant]
            .into_iter()
            .for_each(|set| set.reset(0));
        let params = &module.attributes(module.globals[body.function].attributes()).params;
        let has_allocas = body.block_insts(body.entry()).any(|inst| body.insts.opcode(inst) == Opcode::Alloca);
        let is_identified = |param: &ParamAttributes| param.flags.intersects(ParamFlags::NOALIAS | ParamFlags::BYVAL);
        if !has_allocas && !params.iter().any(is_identified) {
            return;
        }
        self.underlying_objects.reset(body.insts.len(), Inst::NONE);
        for (inst, param) in
            body.insts.ids().take(body.param_count).zip(params).filter(|(_, param)| is_identified(param))
        {
            self.underlying_objects[inst] = inst;
            self.non_escaping.insert(inst);
            self.identified_params.insert(inst);
            if param.flags.contains(ParamFlags::READONLY) {
                self.invariant.insert(inst);
            }
        }
        for inst in cfg.order.iter().flat_map(|&block| body.block_insts(block)) {
            match body.insts.opcode(inst) {
                Opcode::Alloca => {
                    self.underlying_objects[inst] = inst;
                    self.non_escaping.insert(inst);
                }
                Opcode::Gep if body.insts.ty(inst).is_ptr() => {
                    self.underlying_objects[inst] =
                        body.operand(inst, 0).as_inst().map_or(Inst::NONE, |base| self.underlying_objects[base]);
                }
                Opcode::Load | Opcode::ICmp | Opcode::Phi | Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
                Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet | Opcode::ObjectSize | Opcode::Prefetch => {}
                Opcode::Store => self.mark_escaped(body.operand(inst, 0)),
                Opcode::Call | Opcode::Invoke => {
                    for (index, value) in body.operand_values(inst).enumerate() {
                        let may_capture = |list: &AttributeList| {
                            !list.param(index).flags.intersects(ParamFlags::NOCAPTURE | ParamFlags::BYVAL)
                        };
                        if value.as_inst().is_some_and(|value| self.underlying_objects[value].is_some())
                            && get_call_attributes(module, body, inst).into_iter().all(may_capture)
                        {
                            self.mark_escaped(value);
                        }
                    }
                }
                _ => body.operand_values(inst).for_each(|value| self.mark_escaped(value)),
            }
        }
        for phi in cfg.order.iter().flat_map(|&block| body.phis(block)).filter(|&phi| body.insts.ty(phi).is_ptr()) {
            body.operand_values(phi).for_each(|value| self.mark_escaped(value));
        }
    }

    #[inline]
    fn mark_escaped(&mut self, value: Value) {
        if let Some(object) = value.as_inst().and_then(|inst| self.underlying_objects[inst].get()) {
            self.non_escaping.remove(object);
        }
    }

    #[inline]
    pub fn is_non_escaping(&self, object: Value) -> bool {
        object.as_inst().is_some_and(|inst| self.non_escaping.contains(inst))
    }

    /// Whether `object` is never written while this function runs.
    #[inline]
    pub fn is_invariant(&self, module: &Module, object: Value) -> bool {
        match object.kind() {
            ValueKind::Inst(inst) => self.invariant.contains(inst),
            ValueKind::Global(global) => {
                matches!(module.globals[global].kind, GlobalKind::Variable { constant: true, .. })
            }
            _ => false,
        }
    }

    fn classify_object(&self, module: &Module, body: &Body, object: Value) -> ObjectKind {
        match object.kind() {
            ValueKind::Global(global) if matches!(module.globals[global].kind, GlobalKind::Variable { .. }) => {
                ObjectKind::Variable
            }
            ValueKind::Inst(inst) => match body.insts.opcode(inst) {
                Opcode::Alloca => ObjectKind::Local,
                Opcode::Param if self.identified_params.contains(inst) => ObjectKind::Local,
                Opcode::Param => ObjectKind::Parameter,
                Opcode::Call | Opcode::Invoke
                    if get_call_attributes(module, body, inst)
                        .iter()
                        .any(|list| list.result.flags.contains(ParamFlags::NOALIAS)) =>
                {
                    ObjectKind::Local
                }
                _ => ObjectKind::Unknown,
            },
            _ => ObjectKind::Unknown,
        }
    }

    /// Both locations must belong to the same iteration of every loop, since equal SSA values count as equal addresses.
    #[inline]
    pub fn may_alias(&mut self, module: &Module, body: &Body, first: &MemoryLocation, second: &MemoryLocation) -> bool {
        if first.has_same_base(second) && first.size != UNKNOWN_SIZE && second.size != UNKNOWN_SIZE {
            return first.offset < second.offset + i64::from(second.size)
                && second.offset < first.offset + i64::from(first.size);
        }
        self.may_be_same_object(module, body, first.object, second.object)
            && self.types_may_alias(module, first.tag, second.tag)
    }

    fn may_be_same_object(&self, module: &Module, body: &Body, first: Value, second: Value) -> bool {
        if first == second || first == Value::NONE || second == Value::NONE {
            return true;
        }
        if self.is_non_escaping(first) || self.is_non_escaping(second) {
            return false;
        }
        match (self.classify_object(module, body, first), self.classify_object(module, body, second)) {
            (ObjectKind::Unknown, _) | (_, ObjectKind::Unknown) => true,
            (ObjectKind::Local, _) | (_, ObjectKind::Local) | (ObjectKind::Variable, ObjectKind::Variable) => false,
            _ => true,
        }
    }

    fn types_may_alias(&mut self, module: &Module, first: Metadata, second: Metadata) -> bool {
        if first == second || first.is_none() || second.is_none() {
            return true;
        }
        let entry = &mut self.tag_cache[(first.index() * 7 + second.index()) % 32];
        if (entry.0, entry.1) != (first, second) {
            let nodes = &module.metadata;
            *entry = (first, second, tags_may_alias(nodes, nodes.alias_tag(first), nodes.alias_tag(second)));
        }
        entry.2
    }

    /// Whether `call` may write `location` or, unless `only_writes`, read it.
    pub fn may_call_access(
        &self,
        module: &Module,
        body: &Body,
        call: Inst,
        location: &MemoryLocation,
        only_writes: bool,
    ) -> bool {
        let flags = get_call_flags(module, body, call);
        if flags.contains(FunctionFlags::WRITES_NOTHING)
            && (only_writes || flags.contains(FunctionFlags::READS_NOTHING))
        {
            return false;
        }
        if flags.contains(FunctionFlags::RETURNS_TWICE)
            || !flags.contains(FunctionFlags::ARGUMENT_MEMORY_ONLY) && !self.is_non_escaping(location.object)
        {
            return true;
        }
        let (lists, read_only_flags) =
            (get_call_attributes(module, body, call), ParamFlags::READONLY | ParamFlags::READNONE | ParamFlags::BYVAL);
        body.operand_values(call).take(body.argument_count(call)).enumerate().any(|(index, argument)| {
            body.type_of(argument, module).scalar().is_ptr()
                && !(only_writes && lists.iter().any(|list| list.param(index).flags.intersects(read_only_flags)))
                && self.may_be_same_object(
                    module,
                    body,
                    MemoryLocation::new(module, body, argument, 0).object,
                    location.object,
                )
        })
    }

    /// Whether `inst`, for which [`may_write_memory`] holds, may modify `location`.
    pub fn may_write(&mut self, module: &Module, body: &Body, inst: Inst, location: &MemoryLocation) -> bool {
        let written = match body.insts.opcode(inst) {
            Opcode::Store if Access::from(body.insts.payload(inst)).ordering == Ordering::NotAtomic => {
                MemoryLocation::of_access(module, body, inst)
            }
            Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => {
                MemoryLocation::of_mem_intrinsic(module, body, inst, 0)
            }
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                MemoryLocation::new(module, body, body.operand(inst, 0), u64::MAX)
            }
            Opcode::Call | Opcode::Invoke => return self.may_call_access(module, body, inst, location, true),
            _ => return true,
        };
        self.may_alias(module, body, &written, location)
    }
}

/// Whether `inst` may write memory, or synchronises with another thread's writes.
#[inline]
pub fn may_write_memory(module: &Module, body: &Body, inst: Inst) -> bool {
    use Opcode::*;
    match body.insts.opcode(inst) {
        Load => Access::from(body.insts.payload(inst)).ordering > Ordering::Unordered,
        Call | Invoke => !get_call_flags(module, body, inst).contains(FunctionFlags::WRITES_NOTHING),
        LoadRelative | MaskedLoad | Gather | ExpandLoad | LandingPad | Assume | Prefetch | StackSave => false,
        opcode => opcode == CallBr || !opcode.is_pure() && !opcode.is_terminator(),
    }
}

enum ObjectKind {
    /// An allocation in this function, or a `noalias` or `byval` parameter.
    Local,
    Variable,
    Parameter,
    Unknown,
}

fn tags_may_alias(nodes: &MetadataNodes, first: &AliasTag, second: &AliasTag) -> bool {
    let ancestors = |ty| {
        std::iter::successors(Some(ty), |&ty| nodes.alias_type(ty).members.first().map(|member| member.0))
            .take(MAX_TBAA_DEPTH)
    };
    let Some(common) = ancestors(first.access).find(|&ty| ancestors(second.access).any(|other| other == ty)) else {
        return true;
    };
    // If the access path of `outer` contains the base type of `inner`, the offsets decide whether they alias.
    let compare_access_paths = |outer: &AliasTag, inner: &AliasTag| {
        if outer.access == outer.base && outer.access == common {
            return Some(true);
        }
        let (mut ty, mut offset) = (outer.base, outer.offset);
        while ty != inner.base {
            let &(member, start) = nodes.alias_type(ty).members.iter().rfind(|member| member.1 <= offset)?;
            (ty, offset) = (member, offset - start);
        }
        Some(offset == inner.offset || ty == outer.access || inner.base == inner.access)
    };
    compare_access_paths(first, second).or_else(|| compare_access_paths(second, first)).unwrap_or(false)
}
