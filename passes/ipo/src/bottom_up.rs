//! The passes of the bottom-up phase, and the inlining across the call graph edges that it cuts.
//!
//! A function is ready as soon as its dependencies in the call graph are summarised. It inlines only callees that it is
//! certain to have waited for, so the output does not depend on timing.

use crate::inline::{Callees, InlineState, Inliner};
use crate::reachability::Reachability;
use crate::summary::Summary;
use bevy_ecs::prelude::{Commands, Query, Res, ResMut};
use ecsel_analysis::{CallGraph, References, for_each_global_use};
use ecsel_ir::*;
use ecsel_runtime::{CurrentModule, Queue, ReadyQueue, Shared, SharedResource, Task, WaveOptions};
use ecsel_simplify::{Transforms, Worklist};
use ecsel_tables::Map;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

/// The resource that holds the summary of each function, from the end of its bottom-up phase on.
#[derive(Default)]
pub struct Summaries(Vec<OnceLock<Box<Summary>>>);

impl Summaries {
    fn get_summary(&self, function: Global) -> Option<&Summary> {
        self.0.get(function.index())?.get().map(Box::as_ref)
    }

    /// The compact body that callers inline.
    pub fn get_body(&self, function: Global) -> Option<&Body> {
        self.get_summary(function).map(|summary| &summary.body)
    }
}

/// The module pass that creates the resources [`CallGraph`] and [`Summaries`].
pub fn build_call_graph(
    module: Res<CurrentModule>,
    reachability: Res<SharedResource<Reachability>>,
    functions: Query<(&Body, &References)>,
    mut commands: Commands,
) -> Result<(), Fault> {
    let mut references = Map::default();
    references.reset(module.globals.len(), None);
    functions.iter().for_each(|(body, function_references)| references[body.function] = Some(function_references));
    let is_exposed =
        |function| !module.globals[function].linkage.is_local() || reachability.0.is_referenced_by_data(function);
    commands.insert_resource(SharedResource(Arc::new(CallGraph::new(&references, is_exposed))));
    commands
        .insert_resource(SharedResource(Arc::new(Summaries(module.globals.ids().map(|_| OnceLock::new()).collect()))));
    Ok(())
}

/// The module pass that gives each function the personality of the landing pads that it has inlined.
pub fn assign_personalities(
    mut module: ResMut<CurrentModule>,
    summaries: Res<SharedResource<Summaries>>,
) -> Result<(), Fault> {
    for function in module.globals.ids() {
        let inlined = summaries.0.get_summary(function).map_or(Value::NONE, |summary| summary.personality);
        let global = &mut module.globals[function];
        if inlined != Value::NONE
            && global.is_defined()
            && let GlobalKind::Function { personality, .. } = &mut global.kind
        {
            *personality = inlined;
        }
    }
    Ok(())
}

/// The queue of the bottom-up phase.
pub struct BottomUpQueue<'a> {
    ready: ReadyQueue,
    call_graph: &'a CallGraph,
    tasks: Map<Global, Option<Task>>,
    unfinished_dependency_counts: Vec<AtomicU32>,
}

impl<'a> BottomUpQueue<'a> {
    pub fn new(call_graph: &'a CallGraph, tasks: Map<Global, Option<Task>>, options: WaveOptions) -> Self {
        let count_dependencies = |function| call_graph.dependencies[function].len() as u32;
        let leaves = tasks.ids().filter(|&function| count_dependencies(function) == 0);
        let ready = ReadyQueue::new(options);
        ready.extend(&Vec::from_iter(leaves.filter_map(|function| tasks[function])));
        let unfinished_dependency_counts = tasks.ids().map(count_dependencies).map(AtomicU32::new).collect();
        Self { ready, call_graph, tasks, unfinished_dependency_counts }
    }
}

impl Queue for BottomUpQueue<'_> {
    fn next_wave(&self, wave: &mut Vec<Task>) {
        let dependents = wave.iter().flat_map(|task| &self.call_graph.dependents[task.function]);
        let ready = dependents
            .filter(|function| self.unfinished_dependency_counts[function.index()].fetch_sub(1, Ordering::AcqRel) == 1);
        self.ready.extend(&SmallVec::<[Task; 16]>::from_iter(ready.filter_map(|&function| self.tasks[function])));
        self.ready.next_wave(wave);
    }

    fn abandon(&self) {
        self.ready.abandon();
    }
}

/// Prepares a function for inlining the callees that precede it in the call graph.
pub fn start_bottom_up_inlining(
    module: &Module,
    call_graph: Shared<CallGraph>,
    body: &Body,
    state: &mut InlineState,
    worklist: &mut Worklist,
    _: &mut (),
) {
    let visible = state.visible.get_or_insert_default();
    visible.reset(0);
    call_graph.dependencies[body.function].iter().for_each(|&callee| _ = visible.insert(callee));
    state.may_add_personality = true;
    state.start(module, body, worklist);
}

/// Prepares a function for inlining the callees that follow it in the call graph, once all are summarised.
pub fn start_recursive_inlining(
    module: &Module,
    body: &Body,
    state: &mut InlineState,
    worklist: &mut Worklist,
    _: &mut (),
) {
    (state.visible, state.may_add_personality) = (None, false);
    state.start(module, body, worklist);
}

/// One round of inlining at `-O3`.
pub fn run_inliner<J: TargetQuery + std::borrow::Borrow<Module>>(
    job: &J,
    (call_graph, summaries): (Shared<CallGraph>, Shared<Summaries>),
    body: &mut Body,
    cfg: &mut Cfg,
    state: &mut InlineState,
    worklist: &mut Worklist,
    inliner: &mut Inliner,
) {
    let callees = SummarizedCallees {
        target: job,
        call_graph: &call_graph,
        summaries: &summaries,
        caller: body.function,
        is_bottom_up: state.visible.is_some(),
        allows_optional: worklist.is_enabled(Transforms::PROFITABLE_INLINING),
    };
    inliner.run_round(job.borrow(), body, cfg, state, worklist, &callees);
}

/// Ends a function's bottom-up phase: its body moves into the summary that its callers read.
pub fn publish_summary(
    module: &Module,
    summaries: Shared<Summaries>,
    body: &mut Body,
    cfg: &mut Cfg,
    state: &mut InlineState,
    worklist: &Worklist,
    compactor: &mut Compactor,
) {
    let mut compact = Body::default();
    if worklist.is_modified {
        compact = compactor.compact_for_storage(body, cfg);
    } else {
        body.swap_contents(&mut compact);
    }
    let (visible, mut finished) = (state.visible.get_or_insert_default(), Vec::new());
    for_each_global_use(module, &compact, |global| {
        if visible.contains(global) {
            visible.remove(global);
            finished.push(global);
        }
    });
    let summary = Summary::new(module, compact, state.personality, finished.into());
    summaries.0[summary.body.function.index()]
        .get_or_init(|| Box::new(Summary { lacks_features: state.lacks_features, ..summary }));
}

struct SummarizedCallees<'a> {
    target: &'a dyn TargetQuery,
    call_graph: &'a CallGraph,
    summaries: &'a Summaries,
    caller: Global,
    is_bottom_up: bool,
    allows_optional: bool,
}

impl Callees for SummarizedCallees<'_> {
    fn get_inlinable_summary(&self, function: Global, is_always_inline: bool) -> Option<&Summary> {
        // After the bottom-up phase, only the callees that it did not wait for are new candidates.
        let is_new = self.is_bottom_up || self.call_graph.precedes(self.caller, function);
        self.summaries.get_summary(function).filter(|_| is_always_inline || is_new && self.allows_optional)
    }

    fn has_single_call_site(&self, function: Global) -> bool {
        self.is_bottom_up && self.call_graph.has_single_call_site(function)
    }

    fn get_target(&self) -> &dyn TargetQuery {
        self.target
    }
}
