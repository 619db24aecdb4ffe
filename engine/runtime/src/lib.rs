//! The parallel runtime: functions are entities, their tables are components, and passes are systems.
//!
//! Each worker owns a `bevy_ecs` world and a schedule that is built from one [`Pipeline`]. It takes a wave (a batch of
//! functions) from a [`Queue`], assigns each function to an entity, and runs the schedule while the wave is in its
//! cache. Workers outlive modules and entities outlive waves, so their tables are allocated once. No result may depend
//! on the worker, wave or entity of a function.
//!
//! Between two pipelines, the functions are entities of the [`ModuleWorld`].

mod module_world;
mod pass;
mod pipeline;
mod stage;
mod waves;

pub use module_world::{CurrentModule, ModulePass, ModuleWorld, PersistentComponent, SharedResource};
pub use pass::{Access, Pass, PassOutput, Shared};
pub use pipeline::{Failure, Job, Outcome, Pipeline, Span};
pub use stage::{Current, ScratchPolicy, Stage};
pub use waves::{Queue, ReadyQueue, Task, WaveOptions, Waves};
