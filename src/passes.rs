//! Passes and components of your own, and the analyses that ecsel's passes use.
//!
//! A function is a `bevy_ecs` entity whose components are its tables: [`Body`](crate::ir::Body) for
//! the IR, [`Dag`](crate::codegen::Dag), and [`Mir`](crate::codegen::Mir) for the machine IR. A pass is
//! a closure over the [`Job`], some components of one function and scratch space. Any component that
//! it names starts as its default, so your own need no registration:
//!
//! ```
//! use ecsel::passes::{Component, Extension, Job, bevy_ecs};
//! use ecsel::{Compiler, Fault, codegen::Mir, ir::Body};
//! use std::sync::{Arc, Mutex};
//!
//! #[derive(Component, Default)]
//! struct SizeAsRead(usize);
//!
//! let sizes = Arc::new(Mutex::new(Vec::new()));
//! let found = sizes.clone();
//! let compiler = Compiler::default()
//!     .with(Extension::pass("count", |_: &Job, body: &Body, size: &mut SizeAsRead, _: &mut ()| {
//!         size.0 = body.insts.len() - body.param_count;
//!         Ok::<_, Fault>(())
//!     }).after("verify"))
//!     .with(Extension::pass("compare", move |_: &Job, mir: &Mir, size: &SizeAsRead, _: &mut ()| {
//!         found.lock().unwrap().push((size.0, mir.block_order.len()));
//!         Ok::<_, Fault>(())
//!     }).before("emit"));
//! compiler.compile("define i32 @f(i32 %x) { ret i32 %x }")?;
//! assert_eq!(*sizes.lock().unwrap(), [(1, 1)]);
//! # Ok::<_, ecsel::Error>(())
//! ```
//!
//! | To rewrite | Use | After your pass |
//! | --- | --- | --- |
//! | The IR | [`FunctionBuilder::edit`](crate::build::FunctionBuilder::edit), or the tables | It is verified and renumbered, and its [`Cfg`] is recomputed |
//! | The DAG | [`DagBuilder`], or the tables. Go before `legalize` unless all that you make is legal | The order of its nodes is checked |
//! | The machine IR | The tables | Its structure is checked by [`MirVerifier`](crate::codegen::MirVerifier) |
//!
//! Before your pass, the function's [`Cfg`], [`Dominators`], [`Loops`] and [`TargetCosts`] are made current. A component
//! that one of your passes writes stays with its function through all phases of the pipeline.
//!
//! An anchor is the name of a pass or of a group. Where the pipeline runs a pass several times, as it does
//! `instcombine`, yours follows it each time.
//!
//! A [module pass](Extension::module_pass) sees all functions at once, and may add and remove some:
//!
//! ```
//! use ecsel::passes::bevy_ecs::prelude::{Commands, Entity, Query, Res};
//! use ecsel::passes::{CurrentModule, Extension};
//! use ecsel::{Compiler, Fault, FileType, Options, ir::Body};
//!
//! fn remove_tests(module: Res<CurrentModule>, functions: Query<(Entity, &Body)>, mut commands: Commands) -> Result<(), Fault> {
//!     for (entity, body) in &functions {
//!         if module.name(body.function).starts_with(b"test_") {
//!             commands.entity(entity).despawn();
//!         }
//!     }
//!     Ok(())
//! }
//!
//! let compiler = Compiler::new(Options { file_type: FileType::Ir, ..Options::default() })
//!     .with(Extension::module_pass("remove-tests", remove_tests).after("verify"));
//! let text = compiler.compile("define void @f() { ret void } define void @test_f() { ret void }")?;
//! assert!(String::from_utf8_lossy(&text).contains("declare void @test_f"));
//! # Ok::<_, ecsel::Error>(())
//! ```

pub use crate::inspect::InsertionPoint;
pub use crate::job::Job;
pub use bevy_ecs::{self, component::Component};
pub use ecsel_analysis::{CallGraph, Loop, Loops};
pub use ecsel_ir::{Cfg, CostModel, Dominators, KnownBits, TargetCosts};
pub use ecsel_isel::{Builder as DagBuilder, BuilderScratch as DagScratch, Groups, known_bits, sign_bits};
pub use ecsel_machine::Flow;
pub use ecsel_object::Code;
pub use ecsel_runtime::{CurrentModule, Pass, Shared, SharedResource, Task};
pub use ecsel_target_interface::Target;

use bevy_ecs::schedule::IntoScheduleConfigs;
use bevy_ecs::system::{IntoSystem, ScheduleSystem};
use ecsel_codegen::{Dag, Mir, Settings};
use ecsel_ir::{Body, Fault};
use ecsel_runtime::{ModulePass, PersistentComponent, ScratchPolicy, Stage};
use std::any::TypeId;

/// The resource through which a [system](Extension::system) reaches the [`Job`].
pub type CurrentJob = ecsel_runtime::Current<Job>;

/// A pass or a system with its position in the pipeline, for [`Compiler::with`](crate::Compiler::with).
#[derive(Clone)]
pub struct Extension {
    pub(crate) kind: ExtensionKind,
    pub(crate) anchor: (InsertionPoint, &'static str),
    persistent_components: Vec<PersistentComponent>,
}

#[derive(Clone)]
pub(crate) enum ExtensionKind {
    Pass(Stage),
    System(Stage),
    Module(ModulePass),
}

/// An extension that has no position yet.
#[must_use]
pub struct ExtensionBuilder {
    kind: ExtensionKind,
    persistent_components: Vec<PersistentComponent>,
}

impl Extension {
    /// A closure `(&Job, components…, &mut Scratch) -> Result<(), Fault>`, which runs on each function.
    ///
    /// Each worker starts each module with a default `Scratch`. An error or a panic fails the module.
    pub fn pass<M>(name: &'static str, pass: impl Pass<M, Job = Job>) -> ExtensionBuilder {
        let stage = Stage::pass::<Job, _, _>(name, pass, ScratchPolicy::PerModule).with_fresh_entities();
        ExtensionBuilder { persistent_components: stage.written_components.clone(), kind: ExtensionKind::Pass(stage) }
    }

    /// A `bevy_ecs` system, which runs on each wave. Every entity with a [`Task`] is a function of the
    /// wave; the system may query them, and insert components with `Commands`.
    pub fn system<M>(
        name: &'static str,
        system: impl IntoScheduleConfigs<ScheduleSystem, M> + Clone + Send + Sync + 'static,
    ) -> ExtensionBuilder {
        ExtensionBuilder {
            kind: ExtensionKind::System(Stage::system::<Job, _>(name, system)),
            persistent_components: Vec::new(),
        }
    }

    /// A `bevy_ecs` system that runs once, on a world with the resource [`CurrentModule`] and one entity with a
    /// [`Body`] for each function.
    ///
    /// | To | Do |
    /// | --- | --- |
    /// | Add a function | Call [`declare_function`](crate::build::declare_function), and spawn an entity with its `Body` |
    /// | Remove a definition | Despawn its entity |
    /// | Change a signature | Call [`set_signature`](crate::build::set_signature), and replace the `Body` and the calls |
    /// | Share a result with later passes | Insert a [`SharedResource`], which they take as [`Shared`] |
    ///
    /// Every body is verified afterwards. The anchor must lie between `verify` and `configure`, and outside `inline`.
    pub fn module_pass<M>(
        name: &'static str,
        system: impl IntoSystem<(), Result<(), Fault>, M> + Clone + Send + Sync + 'static,
    ) -> ExtensionBuilder {
        ExtensionBuilder {
            kind: ExtensionKind::Module(ModulePass::new(name, system)),
            persistent_components: Vec::new(),
        }
    }

    pub(crate) fn get_name(&self) -> &'static str {
        match &self.kind {
            ExtensionKind::Pass(stage) | ExtensionKind::System(stage) => stage.name,
            ExtensionKind::Module(pass) => pass.name,
        }
    }

    /// The user's own components that must move with a function. The pipeline moves or recomputes its own.
    pub(crate) fn get_persistent_components(&self) -> impl Iterator<Item = PersistentComponent> {
        let built_in = [
            TypeId::of::<Task>(),
            TypeId::of::<Body>(),
            TypeId::of::<Cfg>(),
            TypeId::of::<Dominators>(),
            TypeId::of::<Loops>(),
            TypeId::of::<TargetCosts>(),
            TypeId::of::<Settings>(),
            TypeId::of::<Dag>(),
            TypeId::of::<Groups>(),
            TypeId::of::<Mir>(),
            TypeId::of::<Flow>(),
            TypeId::of::<Code>(),
        ];
        self.persistent_components.iter().copied().filter(move |component| !built_in.contains(&component.type_id))
    }
}

impl ExtensionBuilder {
    /// Keeps the component `T` with its function through all phases. A system needs this for what it inserts.
    pub fn persist<T: Component>(mut self) -> Self {
        self.persistent_components.push(PersistentComponent::of::<T>());
        self
    }

    /// Inserts it before a pass or a group, after the extensions that were added there earlier.
    pub fn before(self, pass: &'static str) -> Extension {
        self.anchor_at(InsertionPoint::Before, pass)
    }

    /// Inserts it after a pass or a group, and after the extensions that were added there earlier.
    pub fn after(self, pass: &'static str) -> Extension {
        self.anchor_at(InsertionPoint::After, pass)
    }

    fn anchor_at(self, insertion_point: InsertionPoint, pass: &'static str) -> Extension {
        Extension {
            kind: self.kind,
            anchor: (insertion_point, pass),
            persistent_components: self.persistent_components,
        }
    }
}
