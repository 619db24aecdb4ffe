//! The adapters from a pass over one function, and from a fixpoint of such passes, to a system over a wave.

use crate::{Access, Failure, Job, Pass, PersistentComponent, Span, Task};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{ScheduleConfigs, SystemSet};
use bevy_ecs::system::ScheduleSystem;
use ecsel_ir::{Diagnostic, Fault};
use rayon::prelude::*;
use std::borrow::Borrow;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// The set that contains the system of the pass with this name.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct PassName(&'static str);

/// The runtime's own copy of an entity's task, and its progress.
#[derive(Component, Default)]
pub(crate) struct Status {
    pub task: Task,
    /// Set by the first pass that fails.
    pub error: Option<Diagnostic>,
    /// Whether the function has converged in a fixpoint that other functions of its wave are still repeating.
    is_suspended: bool,
}

impl Status {
    #[inline]
    fn is_active(&self) -> bool {
        self.error.is_none() && !self.is_suspended
    }
}

/// The resource that gives access to the job whose functions a worker holds.
#[derive(Resource)]
pub struct Current<J: Job> {
    pub(crate) job: Option<Arc<J>>,
    pub(crate) wave: Wave,
    pub(crate) failures: Vec<Failure>,
    pub(crate) spans: Vec<Span>,
}

impl<J: Job> Deref for Current<J> {
    type Target = J;

    fn deref(&self) -> &J {
        self.job.as_deref().expect("systems run only during a job")
    }
}

/// The wave in a worker's first entities.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wave {
    pub function_count: usize,
    /// The number of threads that share each pass over it.
    pub thread_count: usize,
    /// Advances whenever the worker starts on a job.
    pub job_number: u64,
    /// Whether the gathered results are flushed after it.
    pub flushes: bool,
    pub is_timed: bool,
}

type Configs = ScheduleConfigs<ScheduleSystem>;

/// A step of a pipeline, from which each worker creates a system of its own.
#[derive(Clone)]
pub struct Stage {
    pub name: &'static str,
    create_system: Arc<dyn Fn(&mut World) -> Configs + Send + Sync>,
    /// Whether it needs entities that have held no other function.
    pub(crate) needs_fresh_entities: bool,
    /// The components that the pass declares as written.
    pub written_components: Vec<PersistentComponent>,
}

/// How long the scratch space of a pass lives.
pub enum ScratchPolicy<J, S> {
    /// Each module starts with a default one, so it may cache ids of that module.
    PerModule,
    /// As `PerModule`, and a worker's passes with this policy and the same type of scratch space use the same one.
    SharedPerModule,
    /// It serves every module of one [kind](Job::kind).
    Persistent,
    /// It collects results, and is passed to this function periodically and at the end of the job.
    Flushed(fn(&J, S)),
}

/// One scratch space for each thread that shares a wave.
#[derive(Default)]
struct Scratches<S> {
    job_number: u64,
    spaces: Vec<S>,
}

#[derive(Resource, Default)]
struct SharedScratches<S: Send + 'static>(Arc<Mutex<Scratches<S>>>);

/// Creates a schedule that runs the systems of `stages` in order.
pub(crate) fn create_schedule(stages: &[Stage], world: &mut World) -> Schedule {
    let configs = stages.iter().map(|stage| (stage.create_system)(world)).collect();
    let all = ScheduleConfigs::Configs { configs, collective_conditions: Vec::new(), metadata: Default::default() };
    let mut schedule = Schedule::default();
    schedule.add_systems(all.chain());
    schedule
}

impl Stage {
    fn new(name: &'static str, create_system: impl Fn(&mut World) -> Configs + Send + Sync + 'static) -> Self {
        Self {
            name,
            create_system: Arc::new(create_system),
            needs_fresh_entities: false,
            written_components: Vec::new(),
        }
    }

    /// A plain `bevy_ecs` system. When it runs, the world's entities are the wave's functions that have not failed.
    pub fn system<J: Job, M>(
        name: &'static str,
        system: impl IntoScheduleConfigs<ScheduleSystem, M> + Clone + Send + Sync + 'static,
    ) -> Self {
        let remove_failed =
            |mut commands: Commands, mut current: ResMut<Current<J>>, mut functions: Query<(Entity, &mut Status)>| {
                for (entity, mut status) in &mut functions {
                    if let Some(error) = status.error.take() {
                        current.failures.push(Failure { function: status.task.function, error });
                        commands.entity(entity).despawn();
                    }
                }
            };
        let has_functions = |current: Res<Current<J>>| current.wave.function_count > 0;
        Self::new(name, move |_| (remove_failed, system.clone()).chain().run_if(has_functions).in_set(PassName(name)))
            .with_fresh_entities()
    }

    /// Repeats `stages` for each function while `is_pending` holds of its component `C`, at most `max_rounds` times.
    ///
    /// A function that has converged is suspended, so its result does not depend on the others in its wave.
    pub fn fixpoint<J: Job, C: Component + Default>(
        stages: Vec<Stage>,
        max_rounds: usize,
        is_pending: impl Fn(&C) -> bool + Clone + Send + Sync + 'static,
    ) -> Self {
        let needs_fresh_entities = stages.iter().any(|stage| stage.needs_fresh_entities);
        let create_system = move |world: &mut World| {
            <&C>::require::<Status>(world);
            // The schedule initialises its systems on its first run, so a fixpoint that no function needs costs little.
            let (mut schedule, is_pending) = (create_schedule(&stages, world), is_pending.clone());
            let mut suspended = Vec::new();
            let system = move |world: &mut World, functions: &mut QueryState<(Entity, &mut Status, &C)>| {
                let function_count = world.resource::<Current<J>>().wave.function_count;
                for _ in 0..max_rounds {
                    let mut has_work = false;
                    for (entity, mut status, marker) in functions.iter_mut(world).take(function_count) {
                        if status.is_active() && is_pending(marker) {
                            has_work = true;
                        } else if !std::mem::replace(&mut status.is_suspended, true) {
                            suspended.push(entity);
                        }
                    }
                    if !has_work {
                        break;
                    }
                    schedule.run(world);
                }
                for entity in suspended.drain(..) {
                    world.get_mut::<Status>(entity).expect("a fixpoint despawns no entity").is_suspended = false;
                }
            };
            system.into_configs()
        };
        Self { needs_fresh_entities, ..Self::new("fixpoint", create_system) }
    }

    /// Gives every function of the pipeline a new entity, so that each component starts as its default.
    #[must_use]
    pub fn with_fresh_entities(self) -> Self {
        Self { needs_fresh_entities: true, ..self }
    }

    /// A pass, which runs on each active function of a wave.
    pub fn pass<J, M, P>(name: &'static str, pass: P, policy: ScratchPolicy<J, P::Scratch>) -> Self
    where
        J: Job + Borrow<P::Job>,
        P: Pass<M>,
    {
        type Functions<'w, 's, C> = Query<'w, 's, (&'static mut Status, <C as Access>::Query)>;
        type Function<'w, C> = (&'w mut Status, <C as Access>::Borrowed<'w>);
        let definition = Arc::new((pass, policy));
        let create_system = move |world: &mut World| {
            P::Components::require::<Status>(world);
            let scratches = match definition.1 {
                ScratchPolicy::SharedPerModule => world.get_resource_or_init::<SharedScratches<P::Scratch>>().0.clone(),
                _ => Arc::default(),
            };
            let definition = definition.clone();
            let system = move |mut current: ResMut<Current<J>>, mut functions: Functions<P::Components>| {
                #[cfg(feature = "tracy")]
                let _zone = tracy_client::Client::running()
                    .map(|client| client.span_alloc(Some(name), name, file!(), line!(), 0));
                let ((pass, policy), wave, job): (_, _, &J) = (&*definition, current.wave, &current);
                let start = wave.is_timed.then(Instant::now);
                let Scratches { job_number, spaces } = &mut *scratches.lock().unwrap_or_else(PoisonError::into_inner);
                let is_new_job = std::mem::replace(job_number, wave.job_number) != wave.job_number;
                if is_new_job && matches!(policy, ScratchPolicy::PerModule | ScratchPolicy::SharedPerModule) {
                    spaces.clear();
                }
                if spaces.len() < wave.thread_count {
                    spaces.resize_with(wave.thread_count, P::Scratch::default);
                }
                let run = |scratch: &mut P::Scratch, (status, components): Function<P::Components>| {
                    let result = catch_unwind(AssertUnwindSafe(|| pass.run(job.borrow(), components, scratch)));
                    status.error = result.unwrap_or_else(|panic| Err(describe_panic(name, &*panic))).err();
                    // A panic may leave the scratch space in any state.
                    if status.error.as_ref().is_some_and(|error| matches!(error.fault, Fault::Bug(_))) {
                        *scratch = P::Scratch::default();
                    }
                };
                let resources = P::Components::fetch_resources(job);
                let active = functions.iter_mut().take(wave.function_count).filter(|(status, _)| status.is_active());
                let active = active
                    .map(|(status, item)| (status.into_inner(), <P::Components as Access>::borrow(item, &resources)));
                if wave.thread_count > 1 {
                    let remaining = Mutex::new(Vec::from_iter(active).into_iter());
                    let next = || remaining.lock().unwrap_or_else(PoisonError::into_inner).next();
                    run_on_threads(spaces, &|scratch| {
                        std::iter::from_fn(next).for_each(|function| run(scratch, function))
                    });
                } else {
                    active.for_each(|function| run(&mut spaces[0], function));
                }
                if let ScratchPolicy::Flushed(flush) = policy
                    && wave.flushes
                {
                    spaces.drain(..).for_each(|gathered| flush(job, gathered));
                }
                current.spans.extend(start.filter(|_| wave.function_count > 0).map(|start| Span::since(name, start)));
            };
            system.in_set(PassName(name))
        };
        let mut stage = Self::new(name, create_system);
        P::Components::collect_written(&mut stage.written_components);
        stage
    }
}

/// Runs `work` on one thread for each of `scratches`.
fn run_on_threads<S: Send>(scratches: &mut [S], work: &(dyn Fn(&mut S) + Sync)) {
    // Not generic, so that `rayon`'s code is not compiled again for each pass.
    fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
        (0..count).into_par_iter().with_max_len(1).for_each(work);
    }
    let scratches = Vec::from_iter(scratches.iter_mut().map(Mutex::new));
    for_each_index(scratches.len(), &|index| {
        work(&mut scratches[index].lock().unwrap_or_else(PoisonError::into_inner))
    });
}

#[cold]
fn describe_panic(pass: &str, panic: &(dyn std::any::Any + Send)) -> Diagnostic {
    Fault::bug(format_args!("the pass `{pass}`"), panic).into()
}
