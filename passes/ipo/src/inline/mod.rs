//! The inliner: selects the calls of one function that are replaced with their callees.

mod compatibility;
mod cost;
mod splice;

pub(crate) use compatibility::get_call_vector_bits;

use crate::summary::Summary;
use ahash::RandomState;
use bevy_ecs::component::Component;
use compatibility::CompatibilityCache;
use cost::{CostAnalyzer, LatticeValue};
use ecsel_analysis::instructions::{
    get_call_attributes, get_call_flags, get_callee, get_function_flags, get_size_cost, has_callee_type,
};
use ecsel_ir::*;
use ecsel_simplify::{Transforms, Worklist};
use ecsel_tables::BitSet;
use std::collections::HashMap;

/// An edge is cold if the other successor has more than this multiple of its weight.
const COLD_WEIGHT_RATIO: u32 = 100;

/// The maximum size cost of a callee, in addition to the cost of its call.
const DEFAULT_THRESHOLD: u32 = 45;
const HINTED_THRESHOLD: u32 = 65;
const OPTSIZE_THRESHOLD: u32 = 10;
/// The threshold for the only call of a local function, which is removed after inlining.
const SINGLE_CALL_SITE_THRESHOLD: u32 = 300;
/// A caller with more instructions inlines only `alwaysinline` callees and those that are smaller than their call.
const MAX_CALLER_INST_COUNT: usize = 40_000;
/// Bounds the recursion among `alwaysinline` functions.
const MAX_ALWAYS_INLINE_CALLER_INST_COUNT: usize = 4_000_000;
/// Bounds a chain of `alwaysinline` functions whose size doubles at each step.
const MAX_ALWAYS_INLINE_CALLEE_INST_COUNT: usize = 500_000;
/// The maximum number of stack bytes that inlining adds to a function. Small frames mostly share slots, and are not
/// counted.
const MAX_ADDED_STACK_BYTES: u64 = 4096;
const SMALL_FRAME_BYTES: u64 = 128;

/// The inliner's source of callees.
pub(crate) trait Callees {
    /// The summary of `function`, if it exists and its calls are candidates in this phase.
    fn get_inlinable_summary(&self, function: Global, is_always_inline: bool) -> Option<&Summary>;
    /// Whether one call is the only reference to `function`.
    fn has_single_call_site(&self, function: Global) -> bool;
    fn get_target(&self) -> &dyn TargetQuery;
}

/// A call that may be inlined.
#[derive(Clone, Copy)]
struct CallSite<'a> {
    call: Inst,
    summary: &'a Summary,
    is_always_inline: bool,
}

/// What the inliner keeps of one function between the rounds of a fixpoint.
#[derive(Component, Default)]
pub struct InlineState {
    /// The functions whose summaries exist whichever worker runs first; all, if `None`.
    pub(crate) visible: Option<BitSet<Global>>,
    /// The function's personality, and whether it may still get one.
    pub(crate) personality: Value,
    pub(crate) may_add_personality: bool,
    /// Whether a call stays because the function lacks a target feature, which its own caller may have.
    pub(crate) lacks_features: bool,
    /// The indices of the calls for the next round: at first all, then the indirect and the `alwaysinline` ones.
    pending_calls: Vec<usize>,
    is_first_round: bool,
    added_stack: u64,
}

impl InlineState {
    /// Makes every call of `body` a candidate, and requests the inliner if there is one.
    pub(crate) fn start(&mut self, module: &Module, body: &Body, worklist: &mut Worklist) {
        let is_call = |&inst: &Inst| matches!(body.insts.opcode(inst), Opcode::Call | Opcode::Invoke);
        self.pending_calls.clear();
        self.pending_calls.extend(body.insts.ids().filter(is_call).map(Inst::index));
        (self.is_first_round, self.added_stack, self.lacks_features) = (true, 0, false);
        self.personality = crate::get_personality(module, body.function);
        if !self.pending_calls.is_empty() {
            worklist.request(Transforms::INLINER);
        }
    }
}

/// The scratch space of the inliner.
#[derive(Default)]
pub struct Inliner {
    /// The state of the current function, which is swapped in for each round.
    state: InlineState,
    /// Whether the calls of the body that is being copied are candidates too, because it lacked a target feature.
    revisits_calls: bool,
    sites: Vec<usize>,
    cold: BitSet<Block>,
    split_pads: BitSet<Block>,
    cost_analyzer: CostAnalyzer,
    compatibilities: CompatibilityCache,
    copier: BodyCloner,
    annotated: HashMap<(Attributes, FunctionFlags), Attributes, RandomState>,
}

impl Inliner {
    /// Runs one round if the inliner is pending. A change requests simplification and another round.
    pub(crate) fn run_round(
        &mut self,
        module: &Module,
        body: &mut Body,
        cfg: &mut Cfg,
        state: &mut InlineState,
        worklist: &mut Worklist,
        callees: &dyn Callees,
    ) {
        if worklist.take(Transforms::INLINER).is_empty() {
            return;
        }
        std::mem::swap(&mut self.state, state);
        if self.run(module, body, cfg, worklist, callees) {
            worklist.is_modified = true;
            worklist.request(Transforms::SROA | Transforms::COMBINER | Transforms::INLINER);
        }
        std::mem::swap(&mut self.state, state);
    }

    /// Inlines the profitable calls among the pending ones. Returns whether the function needs simplification.
    fn run(
        &mut self,
        module: &Module,
        body: &mut Body,
        cfg: &mut Cfg,
        worklist: &mut Worklist,
        callees: &dyn Callees,
    ) -> bool {
        std::mem::swap(&mut self.sites, &mut self.state.pending_calls);
        self.state.pending_calls.clear();
        let (mut changed, mut is_prepared) = (false, false);
        // In reverse order, so that each split of a block moves only the instructions up to the next call.
        while let Some(call) = self.sites.pop().map(Inst::new) {
            // A user's pass may have renumbered the body since the last round.
            if call.index() >= body.insts.len() || !matches!(body.insts.opcode(call), Opcode::Call | Opcode::Invoke) {
                continue;
            }
            let Some(function) = get_callee(body, call).as_global() else {
                self.state.pending_calls.push(call.index());
                continue;
            };
            let flags = get_call_flags(module, body, call);
            let is_always_inline = flags.contains(FunctionFlags::ALWAYSINLINE)
                && !get_call_attributes(module, body, call)[0].function.flags.contains(FunctionFlags::NOINLINE);
            let is_visible = self.state.visible.as_ref().is_none_or(|visible| visible.contains(function));
            let Some(summary) = is_visible.then(|| callees.get_inlinable_summary(function, is_always_inline)).flatten()
            else {
                continue;
            };
            if !std::mem::replace(&mut is_prepared, true) {
                cfg.update(body);
                self.find_cold_blocks(body, cfg);
                self.split_pads.reset(0);
                if body.insts.opcode(call) == Opcode::Removed {
                    continue;
                }
            }
            let site = CallSite { call, summary, is_always_inline };
            if self.is_inlining_legal(module, body, site, callees) && self.should_inline(module, body, site, callees) {
                self.revisits_calls = summary.lacks_features;
                self.splice(module, body, call, summary);
                if summary.frame > SMALL_FRAME_BYTES {
                    self.state.added_stack = self.state.added_stack.saturating_add(summary.frame);
                }
                self.state.personality =
                    if summary.personality == Value::NONE { self.state.personality } else { summary.personality };
                self.state
                    .visible
                    .iter_mut()
                    .for_each(|visible| summary.finished.iter().for_each(|&function| _ = visible.insert(function)));
                changed = true;
            } else if !flags.contains(summary.effects) && may_assume_effects(module, body, call, summary) {
                self.annotate(module, body, call, summary.effects);
                worklist.is_modified = true;
                // Only an `invoke` that cannot unwind needs simplification now. The `finish` group uses the other
                // effects.
                changed |= (summary.effects - flags).contains(FunctionFlags::NOUNWIND)
                    && body.insts.opcode(call) == Opcode::Invoke;
            }
        }
        self.state.is_first_round = false;
        changed
    }

    /// Adds `flags` to the attributes of the call `inst`.
    fn annotate(&mut self, module: &Module, body: &mut Body, inst: Inst, flags: FunctionFlags) {
        let call = Call::from(body.insts.payload(inst));
        let attributes = *self.annotated.entry((call.attributes, flags)).or_insert_with(|| {
            let mut list = module.attributes(call.attributes).clone();
            std::sync::Arc::make_mut(&mut list.function).flags |= flags;
            module.intern_attributes(list)
        });
        body.insts.set_payload(inst, Call { attributes, ..call }.into());
    }

    /// A block is cold if it leads to `unreachable`, or if all its incoming edges are unwind edges or have a low
    /// weight.
    fn find_cold_blocks(&mut self, body: &Body, cfg: &Cfg) {
        self.cold.reset(body.blocks.len());
        for &block in &cfg.order[1..] {
            let is_unlikely = |&from: &Block| {
                let (terminator, successors) = (body.terminator(from), &cfg.successors[from]);
                let is_rare = |weights: &[u32]| {
                    weights.len() == 2
                        && weights[usize::from(successors[1] == block)]
                            < weights[usize::from(successors[1] != block)] / COLD_WEIGHT_RATIO
                };
                self.cold.contains(from)
                    || body.insts.opcode(terminator) == Opcode::Invoke && successors[1] == block
                    || body.branch_weights(terminator).is_some_and(is_rare)
            };
            if cfg.predecessors[block]
                .iter()
                .filter(|&&from| cfg.rpo_index(from) < cfg.rpo_index(block))
                .all(is_unlikely)
            {
                self.cold.insert(block);
            }
        }
        for &block in cfg.order[1..].iter().rev() {
            let (opcode, successors) = (body.insts.opcode(body.terminator(block)), &cfg.successors[block]);
            let ends = |to: &Block| body.insts.opcode(body.terminator(*to)) == Opcode::Unreachable;
            if opcode == Opcode::Unreachable || matches!(opcode, Opcode::Invoke | Opcode::Br) && ends(&successors[0]) {
                self.cold.insert(block);
            }
        }
    }

    fn is_inlining_legal(
        &mut self,
        module: &Module,
        body: &Body,
        CallSite { call, summary, is_always_inline }: CallSite,
        callees: &dyn Callees,
    ) -> bool {
        use FunctionFlags as F;
        let function = summary.body.function;
        let [caller, callee] =
            [body.function, function].map(|global| &*module.attributes(module.globals[global].attributes()).function);
        let compatibility = self.compatibilities.get_compatibility(caller, callee, callees.get_target());
        let is_compatible = if is_always_inline {
            compatibility.allows_required_inlining(summary, get_call_vector_bits(module, body, call))
        } else {
            let is_allowed = !get_call_flags(module, body, call).intersects(F::NOINLINE | F::OPTNONE)
                && !caller.flags.contains(F::OPTNONE)
                && !summary.has_dynamic_allocas
                && compatibility.allows_optional_inlining(summary);
            self.state.lacks_features |= is_allowed && !compatibility.has_features;
            is_allowed && compatibility.has_features
        };
        let has_personality = summary.personality == Value::NONE
            || summary.personality == self.state.personality
            || self.state.personality == Value::NONE && self.state.may_add_personality;
        summary.can_inline
            && is_compatible
            && has_personality
            && function != body.function
            && Call::from(body.insts.payload(call)).tail != Tail::MustTail
            && matches_signature(module, body, call, function)
    }

    /// Whether to inline a call. If so, `self.cost_analyzer` says what of the callee.
    fn should_inline(
        &mut self,
        module: &Module,
        body: &Body,
        CallSite { call, summary, is_always_inline }: CallSite,
        callees: &dyn Callees,
    ) -> bool {
        use FunctionFlags as F;
        let (flags, own) = (
            get_call_flags(module, body, call),
            module.attributes(module.globals[body.function].attributes()).function.flags,
        );
        let fits_stack_limit = summary.frame <= SMALL_FRAME_BYTES
            || self.state.added_stack.saturating_add(summary.frame) <= MAX_ADDED_STACK_BYTES;
        // A `_FORTIFY_SOURCE` check needs the caller's objects on a cold path too.
        let is_cold =
            (self.cold.contains(body.insts.block(call)) || flags.contains(F::COLD)) && !summary.has_object_size_query;
        let threshold = match () {
            _ if is_always_inline => {
                if body.insts.len() < MAX_ALWAYS_INLINE_CALLER_INST_COUNT
                    && summary.body.insts.len() < MAX_ALWAYS_INLINE_CALLEE_INST_COUNT
                {
                    u32::MAX
                } else {
                    return false;
                }
            }
            _ if !fits_stack_limit => return false,
            _ if body.insts.len() >= MAX_CALLER_INST_COUNT => 0,
            _ if self.state.is_first_round && !is_cold && callees.has_single_call_site(summary.body.function) => {
                SINGLE_CALL_SITE_THRESHOLD
            }
            _ if is_cold || own.contains(F::MINSIZE) => 1,
            _ if own.contains(F::OPTSIZE) => OPTSIZE_THRESHOLD,
            _ if flags.contains(F::INLINEHINT) => HINTED_THRESHOLD,
            _ => DEFAULT_THRESHOLD,
        };
        let bonus = if summary.body.blocks.len() == 1 { threshold / 2 } else { 0 };
        let limit = threshold.saturating_add(bonus).saturating_add(get_size_cost(body, call));
        let get_lattice = |index| {
            let argument = body.operand(call, index);
            let base = body
                .defined_by(argument, Opcode::Gep)
                .filter(|&gep| body.operand_count(gep) == 1)
                .map_or(argument, |gep| body.operand(gep, 0));
            match body.scalar(argument, module) {
                Some(bits) => LatticeValue::Constant(bits),
                None if body.defined_by(base, Opcode::Alloca).is_some() => LatticeValue::AllocaAddress,
                None => LatticeValue::Overdefined,
            }
        };
        let lattice = (0..summary.body.param_count).map(get_lattice);
        let has_constant = lattice.clone().any(|value| matches!(value, LatticeValue::Constant(_)));
        if summary.cost <= limit && (!has_constant || summary.body.blocks.len() == 1) {
            self.cost_analyzer.keep_all(&summary.body);
            return true;
        }
        let may_shrink = has_constant
            || summary.cost <= limit.saturating_mul(2)
                && lattice.clone().any(|value| value == LatticeValue::AllocaAddress);
        may_shrink && self.cost_analyzer.specialize(module, &summary.body, lattice, limit).is_some()
    }
}

/// Whether the effects that were inferred for a callee hold at `call`. They assume its own signature, and the default
/// floating-point environment.
fn may_assume_effects(module: &Module, body: &Body, call: Inst, summary: &Summary) -> bool {
    let reads_environment =
        summary.has_float_arithmetic && get_function_flags(module, body).contains(FunctionFlags::STRICTFP);
    !reads_environment && matches_signature(module, body, call, summary.body.function)
}

/// Whether `call` has the type and the calling convention of `function`. In C it need not.
fn matches_signature(module: &Module, body: &Body, call: Inst, function: Global) -> bool {
    let site_conv = Call::from(body.insts.payload(call)).conv;
    matches!(module.globals[function].kind, GlobalKind::Function { conv, .. } if conv == site_conv)
        && has_callee_type(module, body, call, function)
}
