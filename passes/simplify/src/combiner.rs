//! The system that runs `instcombine`, `gvn`, `memcpy-opt` and `dse` in one traversal in reverse post-order.
//!
//! Every operand but a phi's is visited before its user, so one traversal does most of what iterating would. An edge
//! that is found dead is ignored from then on. The dominator tree is not updated, which only makes queries
//! conservative. Each instruction that a rewrite creates is simplified at once.

use crate::instcombine::{self, Conditions, ConstantInterner, LiveSuccessors};
use crate::memory_events::MemoryEvents;
use crate::{Transforms, Worklist};
use ecsel_analysis::alias::AliasAnalysis;
use ecsel_analysis::instructions::{is_scalar_at_most_64_bits, is_trivially_dead_if_unused};
use ecsel_analysis::value_tracking::is_known_non_null;
use ecsel_ir::*;
use ecsel_tables::Map;

/// The maximum recursion depth for simplifying the instructions that a rewrite creates.
pub(crate) const MAX_REWRITE_DEPTH: u32 = 6;

#[derive(Default)]
pub struct CombinerScratch {
    aliases: AliasAnalysis,
    state: CombinerState,
}

#[derive(Default)]
pub(crate) struct CombinerState {
    pub known: Map<Inst, ValueLattice>,
    /// The GVN hash table, with open addressing: each entry is a hash and its instruction.
    pub value_numbers: Vec<(u32, Inst)>,
    pub live_successors: Map<Block, LiveSuccessors>,
    pub conditions: Conditions,
    pub memory: MemoryEvents,
    pub constants: ConstantInterner,
    pub dead_instructions: Vec<Inst>,
}

/// The changes of one traversal that may enable other transforms.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// An alloca may have become promotable.
    pub enables_sroa: bool,
    /// A phi in a cycle header was replaced after its users had been visited.
    pub simplified_loop_phi: bool,
}

pub(crate) struct Combiner<'a> {
    pub module: &'a Module,
    pub body: &'a mut Body,
    pub cfg: &'a Cfg,
    pub dominators: &'a Dominators,
    pub aliases: &'a mut AliasAnalysis,
    pub scratch: &'a mut CombinerState,
    pub transforms: Transforms,
    pub block: Block,
    /// The instruction that is being visited. New instructions are inserted before it.
    pub insert_point: Inst,
    pub depth: u32,
    pub progress: Progress,
}

/// Runs those of the four transforms that are pending.
pub fn run_combiner(
    module: &Module,
    body: &mut Body,
    cfg: &mut Cfg,
    dominators: &mut Dominators,
    worklist: &mut Worklist,
    CombinerScratch { aliases, state: scratch }: &mut CombinerScratch,
) {
    let transforms = worklist.take(Transforms::COMBINER);
    if transforms.is_empty() {
        return;
    }
    cfg.update(body);
    dominators.update(cfg);
    aliases.compute(module, body, cfg);
    scratch.known.grow(body.insts.len(), ValueLattice::overdefined(64));
    scratch.value_numbers.clear();
    scratch.value_numbers.resize(body.insts.len().next_power_of_two(), (0, Inst::NONE));
    scratch.live_successors.reset(body.blocks.len(), LiveSuccessors::Unknown);
    scratch.conditions.start();
    scratch.memory.start(body);
    scratch.constants.start();
    let (block, insert_point, progress) = (body.entry(), Inst::NONE, Progress::default());
    let mut combiner = Combiner {
        module,
        body,
        cfg,
        dominators,
        aliases,
        scratch,
        transforms,
        block,
        insert_point,
        depth: 0,
        progress,
    };
    combiner.initialize_parameters();
    for &block in &cfg.order {
        if combiner.enter_block(block) {
            combiner.visit_block();
        }
    }
    if combiner.is_enabled(Transforms::INSTCOMBINE) {
        combiner.simplify_cycle_phis();
    }
    worklist.request(Transforms::CLEANUP);
    if combiner.progress.enables_sroa {
        worklist.request(Transforms::SROA);
    }
    if combiner.progress.simplified_loop_phi && cfg.order.len() <= crate::SMALL_FUNCTION_BLOCK_COUNT {
        worklist.request(Transforms::COMBINER);
    }
}

impl Combiner<'_> {
    #[inline(always)]
    pub(crate) fn is_enabled(&self, transform: Transforms) -> bool {
        self.transforms.contains(transform)
    }

    pub(crate) fn initialize_parameters(&mut self) {
        for param in self.body.insts.ids().take(self.body.param_count) {
            self.set_overdefined(param);
            if is_known_non_null(self.module, self.body, param.into()) {
                self.scratch.known[param] = instcombine::create_non_null_lattice();
            }
        }
    }

    pub(crate) fn visit_block(&mut self) {
        self.insert_point = self.body.blocks.first(self.block);
        while self.insert_point.is_some() {
            let inst = self.insert_point;
            if self.body.insts.uses(inst) == 0 && is_trivially_dead_if_unused(self.module, self.body, inst) {
                self.erase_with_operands(inst);
            } else if let Some(value) = self.visit(inst).filter(|&value| value != inst.into()) {
                self.body.replace_all_uses(inst, value);
                self.erase_with_operands(inst);
            }
            self.insert_point = self.body.insts.next(self.insert_point);
        }
        self.finish_block_events();
    }

    /// Returns the value that replaces `inst`, if any.
    #[inline]
    pub(crate) fn visit(&mut self, inst: Inst) -> Option<Value> {
        let opcode = self.body.insts.opcode(inst);
        if opcode == Opcode::Phi {
            return self.simplify_phi(inst);
        }
        let (module, constants) = (self.module, &mut self.scratch.constants);
        self.body.resolve_operands(inst, |body, value| constants.get_canonical(body.pools(module), value));
        if opcode.is_pure() {
            return self.simplify(inst);
        }
        self.set_overdefined(inst);
        match opcode {
            Opcode::Load => return self.simplify_load(inst),
            Opcode::Store => self.simplify_store(inst),
            Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => self.simplify_mem_intrinsic(inst),
            Opcode::Call | Opcode::Invoke => return self.simplify_call(inst),
            Opcode::Assume if self.is_enabled(Transforms::INSTCOMBINE) => self.simplify_assume(inst),
            Opcode::CondBr | Opcode::Switch if self.is_enabled(Transforms::INSTCOMBINE) => self.simplify_branch(inst),
            _ => self.record_side_effect(inst),
        }
        None
    }

    /// Erases `inst` and the pure instructions that only it used, so that use counts stay exact.
    pub(crate) fn erase_with_operands(&mut self, inst: Inst) {
        self.scratch.dead_instructions.push(inst);
        while let Some(inst) = self.scratch.dead_instructions.pop() {
            let (operands, is_phi) = (self.body.insts.operands(inst), self.body.insts.opcode(inst) == Opcode::Phi);
            self.body.remove(inst);
            // The traversal may not have visited the inputs of a phi yet.
            for operand in operands.iter().filter(|_| !is_phi) {
                let Some(input) = self.body.resolve(self.body.operands.value(operand)).as_inst() else { continue };
                let opcode = self.body.insts.opcode(input);
                if self.body.insts.uses(input) == 0
                    && opcode.is_pure()
                    && !matches!(opcode, Opcode::Param | Opcode::Phi | Opcode::Alloca)
                {
                    self.scratch.dead_instructions.push(input);
                }
            }
        }
    }

    /// Resets the range and known bits of `inst` to those of an arbitrary value.
    #[inline(always)]
    pub(crate) fn set_overdefined(&mut self, inst: Inst) {
        let ty = self.body.insts.ty(inst);
        self.set_lattice(inst, ValueLattice::overdefined(if ty.is_int() { ty.scalar_bits() } else { 64 }));
    }

    #[inline(always)]
    pub(crate) fn set_lattice(&mut self, inst: Inst, known: ValueLattice) {
        if inst.index() >= self.scratch.known.len() {
            self.grow_lattices();
        }
        self.scratch.known[inst] = known;
    }

    #[cold]
    pub(crate) fn grow_lattices(&mut self) {
        self.scratch.known.grow(2 * self.body.insts.len(), ValueLattice::overdefined(64));
    }

    /// The range and known bits that `value` has at every use.
    #[inline]
    pub(crate) fn get_lattice(&self, value: Value) -> ValueLattice {
        match value.kind() {
            ValueKind::Inst(inst) => self.scratch.known[inst],
            ValueKind::Small(ty, number) => ValueLattice::from_constant(number as u64 & low_mask(ty.bits()), ty.bits()),
            _ => self.get_constant_lattice(value),
        }
    }

    /// Inserts a pure instruction before the current one, or returns an existing value that it simplifies to.
    pub(crate) fn create_with_flags(
        &mut self,
        opcode: Opcode,
        ty: Type,
        flags: Flags,
        payload: u64,
        operands: &[Value],
    ) -> Value {
        let inst = self.body.insert_before(self.insert_point, opcode, ty, payload, operands);
        self.body.insts.set_flags(inst, flags);
        self.depth += 1;
        let simpler = self.simplify(inst);
        self.depth -= 1;
        simpler.inspect(|_| self.body.remove(inst)).unwrap_or(inst.into())
    }
}

/// The interface of the generated rule matcher.
impl Combiner<'_> {
    pub(crate) fn make(&mut self, opcode: Opcode, ty: Type, payload: u64, operands: &[Value]) -> Value {
        self.create_with_flags(opcode, ty, Flags::NONE, payload, operands)
    }

    #[inline(always)]
    pub(crate) fn op_of(&self, value: Value) -> Option<Opcode> {
        value.as_inst().map(|inst| self.body.insts.opcode(inst))
    }

    #[inline(always)]
    pub(crate) fn expect_inst(value: Value) -> Inst {
        value.as_inst().expect("a rule has matched its operation")
    }

    #[inline(always)]
    pub(crate) fn operand(&self, value: Value, index: usize) -> Value {
        self.body.operand(Self::expect_inst(value), index)
    }

    #[inline]
    pub(crate) fn type_of(&self, value: Value) -> Type {
        self.body.type_of(value, self.module)
    }

    #[inline]
    pub(crate) fn predicate(&self, value: Value) -> Predicate {
        self.body.insts.payload(Self::expect_inst(value)).into()
    }

    #[inline]
    pub(crate) fn has_flags(&self, value: Value, flags: Flags) -> bool {
        self.body.insts.flags(Self::expect_inst(value)).contains(flags)
    }

    /// The bits of a constant integer or pointer of at most 64 bits.
    #[inline(always)]
    pub(crate) fn constant(&self, value: Value) -> Option<u64> {
        match value.kind() {
            ValueKind::Small(ty, number) => Some(number as u64 & low_mask(ty.bits())),
            ValueKind::LocalConst(_) | ValueKind::ModuleConst(_) => {
                self.body.scalar(value, self.module).filter(|_| is_scalar_at_most_64_bits(self.type_of(value)))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn signed_constant(&self, value: Value) -> Option<i64> {
        match value.kind() {
            ValueKind::Small(_, number) => Some(number),
            _ => self.constant(value).map(|bits| sign_extend(bits, self.type_of(value).bits())),
        }
    }

    #[inline]
    pub(crate) fn has_one_use(&self, value: Value) -> bool {
        self.body.insts.uses(Self::expect_inst(value)) <= 1
    }

    /// The bits that may be set in `value`; all bits, if it is a vector or wider than 64 bits.
    #[inline]
    pub(crate) fn get_possible_bits(&self, value: Value) -> u64 {
        self.get_lattice(value).maybe_one_bits
    }

    pub(crate) fn get_width(&self, value: Value) -> u32 {
        self.type_of(value).scalar_bits()
    }

    /// Whether the sign bit of `value` is known to be zero.
    pub(crate) fn is_known_non_negative(&self, value: Value) -> bool {
        is_scalar_at_most_64_bits(self.type_of(value))
            && self.get_possible_bits(value) >> (self.get_width(value) - 1) == 0
    }

    /// Converts the integer `value` to `ty`, by truncation or by `extension`.
    pub(crate) fn build_int_cast(&mut self, extension: Opcode, value: Value, ty: Type) -> Value {
        match self.get_width(value).cmp(&ty.scalar_bits()) {
            std::cmp::Ordering::Less => self.make(extension, ty, 0, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.make(Opcode::Trunc, ty, 0, &[value]),
        }
    }

    pub(crate) fn collect_operands(&self, inst: Inst) -> Values {
        self.body.operand_values(inst).collect()
    }

    pub(crate) fn get_range(&self, value: Value) -> ConstantRange {
        self.get_lattice(value).range
    }
}
