//! Runs the steps of a pipeline on one module, and moves the function bodies from one phase to the next.

use crate::job::Job;
use crate::pipeline_builder::{PassPipeline, Step, Traversal};
use crate::{Error, Fault, OptLevel};
use ecsel_analysis::{CallGraph, References, for_each_global_use};
use ecsel_ipo::{AlwaysInliner, BodyLoader, BottomUpQueue, Reachability, Summaries, is_always_inlined, is_discardable};
use ecsel_ir::{
    Body, Cfg, Comdat, Compactor, Dominators, Global, GlobalData, GlobalKind, Linkage, Module, check_dominance,
};
use ecsel_reader::MetadataLevel;
use ecsel_runtime::{Job as _, ModulePass, Outcome, Pipeline, Queue, Task, Waves};
use ecsel_tables::{BitSet, Map};
use std::sync::Arc;
use std::time::Instant;

/// Returns the contents of the output file.
pub(crate) fn run_pipeline(passes: &PassPipeline, job: &mut Arc<Job>) -> Result<Vec<u8>, Error> {
    job.target.check_module(&job.module)?;
    for (index, step) in passes.steps.iter().enumerate() {
        let later_steps = &passes.steps[index + 1..];
        match step {
            Step::Phase(pipeline, traversal) => {
                let position = PhasePosition {
                    is_first: index == 0,
                    is_last: later_steps.is_empty(),
                    precedes_user_pass: later_steps.iter().any(|step| matches!(step, Step::UserModule(_))),
                };
                if passes.uses_always_inliner {
                    create_always_inliner(job.get_exclusive(), position);
                }
                run_phase(job, pipeline, *traversal, position)?;
            }
            Step::Module(pass) => run_module_pass(job.get_exclusive(), pass)?,
            Step::UserModule(pass) => run_user_module_pass(job.get_exclusive(), pass)?,
        }
    }
    job.module_assembly.check_conditions(&job.module)?;
    let (start, live) = (Instant::now(), job.reachability.as_ref().map(|reachability| reachability.collect_reached()));
    let file = match passes.text_form {
        Some(form) => crate::inspect::print_module(job, form, live.as_ref()).into(),
        None => ecsel_object::write(
            &job.module,
            &job.output,
            &Vec::from_iter(job.code.1.try_iter()),
            live.as_ref(),
            ecsel_dwarf::write,
        )?,
    };
    job.record_time("write", start);
    Ok(file)
}

#[derive(Clone, Copy)]
struct PhasePosition {
    /// The bodies are still encoded.
    is_first: bool,
    is_last: bool,
    /// A user's module pass may add a reference to any function, so none is skipped before it.
    precedes_user_pass: bool,
}

/// The functions that have a body, wherever that is held.
fn collect_tasks(job: &Job, position: PhasePosition) -> Vec<Task> {
    let mut tasks = Vec::new();

    if position.is_first {
        let create_task =
            |number| Task { function: job.bodies.function(number), number, size: job.bodies.size(number) };
        tasks.extend((0..job.bodies.len()).map(create_task));
    } else {
        let mut add_task = |body: &Body| {
            tasks.push(Task { function: body.function, number: body.function.index(), size: body.insts.len() })
        };
        job.get_module_world().for_each_body(&mut add_task);
        if let Some(summaries) = job.get_module_world().get_resource::<Summaries>() {
            job.module.globals.ids().filter_map(|function| summaries.get_body(function)).for_each(add_task);
        }
    }
    // An `available_externally` body serves only for inlining.
    tasks.retain(|task| !position.is_last || job.module.globals[task.function].is_defined());
    tasks
}

fn index_tasks(module: &Module, tasks: &[Task]) -> Map<Global, Option<Task>> {
    let mut by_function = Map::default();
    by_function.reset(module.globals.len(), None);
    tasks.iter().for_each(|&task| by_function[task.function] = Some(task));
    by_function
}

fn run_phase(
    job: &mut Arc<Job>,
    pipeline: &Pipeline<Job>,
    traversal: Traversal,
    position: PhasePosition,
) -> Result<(), Error> {
    let tasks = collect_tasks(job, position);
    if traversal == Traversal::BottomUp {
        let call_graph = job.get_module_world().get_resource::<CallGraph>().expect("`call-graph` has run");
        return run_queue(job, pipeline, &BottomUpQueue::new(&call_graph, index_tasks(&job.module, &tasks), job.waves));
    }
    // Below `-O3`, only an `alwaysinline` function is dropped once it is unreferenced.
    let skips_unreferenced = traversal == Traversal::TopDown || job.always_inliner.is_some() && position.is_last;
    if !skips_unreferenced {
        return run_queue(job, pipeline, &Waves::new(tasks, job.waves));
    }
    let is_root = |global: &GlobalData| {
        let may_be_dropped = traversal == Traversal::TopDown || is_always_inlined(&job.module, global);
        position.precedes_user_pass || !(may_be_dropped && is_discardable(global))
    };
    let reachability = Arc::new(Reachability::new(&job.module, index_tasks(&job.module, &tasks), job.waves, is_root));
    job.get_exclusive().reachability = Some(reachability.clone());
    if !position.is_last {
        job.get_module_world().insert_resource(reachability.clone());
    }
    run_queue(job, pipeline, &reachability.queue)
}

fn run_queue(job: &Arc<Job>, pipeline: &Pipeline<Job>, queue: &dyn Queue) -> Result<(), Error> {
    let Outcome { failures, spans } = pipeline.run(job, queue);
    job.collector.add_spans(spans);
    match Error::from_first_failure(&job.module, failures) {
        _ if job.is_cancelled() => Err(Fault::Cancelled.into()),
        error => error.map_or(Ok(()), Err),
    }
}

fn create_always_inliner(job: &mut Job, position: PhasePosition) {
    job.always_inliner = None;
    if !AlwaysInliner::is_needed(&job.module) {
        return;
    }
    let load_body: BodyLoader = if position.is_first {
        let (bodies, tasks) = (job.bodies.clone(), collect_tasks(job, PhasePosition { is_last: false, ..position }));
        let tasks = index_tasks(&job.module, &tasks);
        Box::new(move |module, function| {
            let (mut body, mut cfg) = (Body::default(), Cfg::default());
            bodies
                .decode(
                    module,
                    tasks[function]?.number,
                    MetadataLevel::BranchWeights,
                    &mut body,
                    &mut Default::default(),
                )
                .ok()?;
            cfg.compute(&body);
            check_dominance(&body, &cfg, &mut Dominators::default()).ok().map(|()| body)
        })
    } else {
        // A module pass may have changed the input's bodies, and the entities give theirs up as the phase proceeds.
        let mut copies = Map::default();
        copies.reset(job.module.globals.len(), None);
        job.get_module_world().for_each_body(|body| copies[body.function] = Some(body.clone()));
        Box::new(move |_, function| copies[function].clone())
    };
    job.always_inliner = Some(AlwaysInliner::new(&job.module, load_body, job.options.level == OptLevel::O0));
}

fn run_module_pass(job: &mut Job, pass: &ModulePass) -> Result<(), Fault> {
    let start = Instant::now();
    job.module_world.get_or_init(Box::default).run_pass(pass, &mut job.context.module)?;
    job.record_time(pass.name, start);
    Ok(())
}

/// Runs `pass`, and then defines exactly the functions that have an entity with a body.
fn run_user_module_pass(job: &mut Job, pass: &ModulePass) -> Result<(), Fault> {
    run_module_pass(job, pass)?;
    let (world, module) = (job.module_world.get_or_init(Box::default), &mut job.context.module);
    let describe_bug = |module: &Module, function, problem| {
        Fault::Bug(format!("the pass `{}`: @{} {problem}", pass.name, module.name(function).escape_ascii()).into())
    };
    world.reindex().map_err(|function| describe_bug(module, function, "has two bodies"))?;
    // The summaries describe the functions as they were before the pass.
    world.insert_resource(Arc::new(Summaries::default()));
    let (mut has_body, mut is_referenced) = (BitSet::default(), BitSet::default());
    world.for_each_body(|body| {
        has_body.insert(body.function);
        for_each_global_use(module, body, |global| _ = is_referenced.insert(global));
    });
    for function in module.globals.ids() {
        let global = &mut module.globals[function];
        let GlobalKind::Function { defined, .. } = &mut global.kind else { continue };
        let was_defined = std::mem::replace(defined, has_body.contains(function));
        if was_defined && !has_body.contains(function) {
            let was_local = global.linkage.is_local();
            (global.linkage, global.comdat) = (Linkage::External, Comdat::NONE);
            if was_local && is_referenced.contains(function) {
                return Err(describe_bug(module, function, "is local and still referenced, but has no body"));
            }
        }
    }
    Ok(())
}

/// The first stage of a later phase: moves the body from the module world into the worker's entity.
///
/// After the bottom-up phase the body belongs to its summary, from which other functions may still inline it.
pub(crate) fn load_body(job: &Job, task: &Task, body: &mut Body, _: &mut ()) {
    let world = job.get_module_world();
    match world.take::<Body>(task.function) {
        Some(mut stored) => body.swap_contents(&mut stored),
        None => {
            let summaries = world.get_resource::<Summaries>();
            let summarized = summaries.as_ref().and_then(|summaries| summaries.get_body(task.function));
            body.copy_from(summarized.expect("a queued function has a body or a summary"));
        }
    }
}

/// The last stage of a phase that a module pass follows: moves the compacted body into the module world.
pub(crate) fn store_body(job: &Job, body: &mut Body, cfg: &mut Cfg, compactor: &mut Compactor) {
    let compact = compactor.compact_for_storage(body, cfg);
    mark_references(job, &compact, &mut ());
    job.get_module_world().insert(body.function, (References::new(&job.module, &compact), compact));
}

/// Queues the functions that `body` refers to, in a phase that skips unreferenced ones.
pub(crate) fn mark_references(job: &Job, body: &Body, _: &mut ()) {
    if let Some(reachability) = &job.reachability {
        reachability.visit(&job.module, body);
    }
}
