//! A list of stages, and the workers that run them.

use crate::stage::{Status, Wave, create_schedule};
use crate::{Access, Current, ModuleWorld, PersistentComponent, Queue, Stage, Task, WaveOptions};
use bevy_ecs::prelude::*;
use ecsel_ir::{Diagnostic, Fault, Global};
use rayon::prelude::*;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A worker flushes its gathered results after this many instructions.
const FLUSH_INTERVAL_INST_COUNT: usize = 1 << 15;

/// A module that is being compiled, with the state that its passes share.
pub trait Job: Send + Sync + 'static {
    /// A worker serves jobs of only one kind, so its scratch space may cache what those have in common.
    fn kind(&self) -> usize;
    fn waves(&self) -> WaveOptions;
    /// Whether the job is too small to be worth waking another thread.
    fn is_small(&self) -> bool;
    /// Whether to fill [`Outcome::spans`].
    fn is_timed(&self) -> bool;
    /// Polled before each wave.
    fn is_cancelled(&self) -> bool;
    /// The world that holds the resources, and the functions between two phases.
    fn get_module_world(&self) -> &ModuleWorld;
}

/// A function on which a pass failed.
#[derive(Debug)]
pub struct Failure {
    pub function: Global,
    pub error: Diagnostic,
}

/// The time interval of one step on one thread.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub name: &'static str,
    /// The thread's index in its `rayon` pool, if it is in one.
    pub thread: Option<usize>,
    pub start: Instant,
    pub duration: Duration,
}

impl Span {
    /// From `start` until now, on this thread.
    pub fn since(name: &'static str, start: Instant) -> Self {
        Self { name, thread: rayon::current_thread_index(), start, duration: start.elapsed() }
    }
}

/// The failures and the timings of one run of a pipeline.
#[derive(Debug, Default)]
pub struct Outcome {
    /// In module order.
    pub failures: Vec<Failure>,
    /// One for each pass over each wave.
    pub spans: Vec<Span>,
}

impl Outcome {
    fn merge(mut self, mut other: Self) -> Self {
        self.failures.append(&mut other.failures);
        self.spans.append(&mut other.spans);
        self
    }
}

type FunctionQuery = QueryState<(Entity, &'static mut Status, &'static mut Task)>;

struct Worker {
    /// The kind of the jobs that it has served, if any.
    kind: Option<usize>,
    world: World,
    schedule: Schedule,
    functions: FunctionQuery,
    entities: usize,
    tasks: Vec<Task>,
}

/// The stages that every function goes through, in order. Any number of jobs may run through it at once.
pub struct Pipeline<J> {
    stages: Vec<Stage>,
    /// The components that move into the module world after the pipeline, and out of it before.
    persistent_components: Vec<PersistentComponent>,
    needs_fresh_entities: bool,
    idle: Mutex<Vec<Worker>>,
    job: PhantomData<fn(J)>,
}

impl<J: Job> Pipeline<J> {
    /// The stages must have been created for the job type `J`.
    pub fn new(stages: Vec<Stage>, persistent_components: Vec<PersistentComponent>) -> Self {
        let needs_fresh_entities =
            !persistent_components.is_empty() || stages.iter().any(|stage| stage.needs_fresh_entities);
        Self { stages, persistent_components, needs_fresh_entities, idle: Mutex::default(), job: PhantomData }
    }

    /// Runs every function of the queue through the stages, on the threads of the current `rayon` pool.
    pub fn run(&self, job: &Arc<J>, queue: &dyn Queue) -> Outcome {
        let threads = if job.is_small() { 1 } else { rayon::current_num_threads() };
        let mut outcome = if threads == 1 || job.waves().are_shared() {
            self.run_worker(job, queue, threads)
        } else {
            let workers = (0..threads).into_par_iter().with_max_len(1);
            workers.map(|_| self.run_worker(job, queue, 1)).reduce(Outcome::default, Outcome::merge)
        };
        outcome.failures.sort_by_key(|failure| failure.function);
        outcome
    }

    /// Creates `count` idle workers, on a thread that would otherwise wait.
    pub fn preallocate_workers(&self, count: usize) {
        for _ in 0..count {
            let worker = self.create_worker();
            self.idle.lock().expect("the `idle` mutex is not poisoned").insert(0, worker);
        }
    }

    fn create_worker(&self) -> Worker {
        let mut world = World::new();
        <&Task>::require::<Status>(&mut world);
        let mut schedule = create_schedule(&self.stages, &mut world);
        world.insert_resource(Current::<J> {
            job: None,
            wave: Wave::default(),
            failures: Vec::new(),
            spans: Vec::new(),
        });
        schedule.initialize(&mut world).expect("the systems are a chain");
        Worker { kind: None, functions: world.query(), world, schedule, entities: 0, tasks: Vec::new() }
    }

    /// Processes waves until the queue is empty, with `threads` threads on each.
    fn run_worker(&self, job: &Arc<J>, queue: &dyn Queue, threads: usize) -> Outcome {
        let mut tasks = Vec::new();
        queue.next_wave(&mut tasks);
        let Some(&Task { function, .. }) = tasks.first() else { return Outcome::default() };
        let finished = catch_unwind(AssertUnwindSafe(|| {
            let mut idle = self.idle.lock().expect("the `idle` mutex is not poisoned");
            let found = idle
                .iter()
                .rposition(|worker| worker.kind.is_none_or(|kind| kind == job.kind()))
                .map(|index| idle.remove(index));
            drop(idle);
            let mut worker = found.unwrap_or_else(|| self.create_worker());
            (worker.kind, worker.tasks) = (Some(job.kind()), tasks);
            worker.world.resource_mut::<Current<J>>().job = Some(job.clone());
            self.run_waves(&mut worker, job, queue, threads);
            let current = worker.world.resource_mut::<Current<J>>().into_inner();
            current.job = None;
            let outcome =
                Outcome { failures: std::mem::take(&mut current.failures), spans: std::mem::take(&mut current.spans) };
            // A pass that failed may have left its scratch space in any state.
            if outcome.failures.is_empty() {
                self.idle.lock().expect("the `idle` mutex is not poisoned").push(worker);
            }
            outcome
        }));
        finished.unwrap_or_else(|panic| {
            queue.abandon();
            let error = Fault::bug("a system, on this function or another of its wave", &*panic).into();
            Outcome { failures: vec![Failure { function, error }], spans: Vec::new() }
        })
    }

    /// Moves the persistent components of each function of the wave in the direction of `transfer`.
    fn transfer_components(
        &self,
        world: &mut World,
        functions: &mut FunctionQuery,
        job: &J,
        transfer: fn(&ModuleWorld, Global, &[PersistentComponent], EntityWorldMut),
    ) {
        if !self.persistent_components.is_empty() {
            for (entity, function) in
                Vec::from_iter(functions.iter(world).map(|(entity, _, task)| (entity, task.function)))
            {
                transfer(job.get_module_world(), function, &self.persistent_components, world.entity_mut(entity));
            }
        }
    }

    fn run_waves(&self, worker: &mut Worker, job: &J, queue: &dyn Queue, threads: usize) {
        let Worker { world, schedule, functions, entities, tasks, .. } = worker;
        let job_number = world.resource::<Current<J>>().wave.job_number + 1;
        let mut wave = Wave { thread_count: threads, job_number, is_timed: job.is_timed(), ..Wave::default() };
        let mut unflushed_size = 0;
        // The last wave is empty, and only flushes what was gathered.
        while !tasks.is_empty() || !wave.flushes {
            if job.is_cancelled() {
                queue.abandon();
                tasks.clear();
            }
            if *entities < tasks.len() {
                world.spawn_batch((*entities..tasks.len()).map(|_| Status::default()));
                *entities = tasks.len();
            }
            for ((_, mut status, mut task), &next) in functions.iter_mut(world).zip(&*tasks) {
                (status.task, *task) = (next, next);
            }
            unflushed_size += tasks.iter().map(|task| task.size).sum::<usize>();
            (wave.function_count, wave.flushes) =
                (tasks.len(), tasks.is_empty() || unflushed_size >= FLUSH_INTERVAL_INST_COUNT);
            if wave.flushes {
                unflushed_size = 0;
            }
            world.resource_mut::<Current<J>>().wave = wave;
            self.transfer_components(world, functions, job, ModuleWorld::load_components);
            schedule.run(world);
            self.transfer_components(world, functions, job, ModuleWorld::store_components);

            let failed = functions.iter_mut(world).take(tasks.len()).filter_map(|(_, mut status, task)| {
                status.error.take().map(|error| Failure { function: task.function, error })
            });
            let failed = Vec::from_iter(failed);
            world.resource_mut::<Current<J>>().failures.extend(failed);
            if self.needs_fresh_entities {
                Vec::from_iter(functions.iter(world).map(|(entity, ..)| entity))
                    .into_iter()
                    .for_each(|entity| _ = world.despawn(entity));
                *entities = 0;
            }
            if !tasks.is_empty() {
                queue.next_wave(tasks);
            }
        }
    }
}
