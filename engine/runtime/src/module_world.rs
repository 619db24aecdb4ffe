//! The world that holds a module's function entities between two phases, and in which module passes run.

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemOnce;
use ecsel_ir::{Body, Fault, Global, Module};
use ecsel_tables::Map;
use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The resource through which a module pass reads and changes the module.
#[derive(Resource)]
pub struct CurrentModule(Module);

impl Deref for CurrentModule {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl DerefMut for CurrentModule {
    fn deref_mut(&mut self) -> &mut Module {
        &mut self.0
    }
}

/// A resource of the module world that function passes read as [`Shared<T>`](crate::Shared).
#[derive(Resource)]
pub struct SharedResource<T: Send + Sync + 'static>(pub Arc<T>);

/// A system that runs once on the whole module.
#[derive(Clone)]
pub struct ModulePass {
    pub name: &'static str,
    run_system: Arc<RunSystem>,
}

type RunSystem = dyn Fn(&mut World) -> Result<(), Fault> + Send + Sync;

impl ModulePass {
    pub fn new<M>(
        name: &'static str,
        system: impl IntoSystem<(), Result<(), Fault>, M> + Clone + Send + Sync + 'static,
    ) -> Self {
        let run_system = move |world: &mut World| {
            let result = world.run_system_once::<_, Result<(), Fault>, M>(system.clone());
            result.unwrap_or_else(|error| Err(Fault::Bug(format!("the pass `{name}`: {error}").into())))
        };
        Self { name, run_system: Arc::new(run_system) }
    }
}

/// Moves the components of one type between a function's entity in a worker and its entity in the module world.
#[derive(Clone, Copy)]
pub struct PersistentComponent {
    pub type_id: TypeId,
    transfer: fn(&mut EntityWorldMut, &mut EntityWorldMut),
}

impl PersistentComponent {
    pub fn of<T: Component>() -> Self {
        let transfer = |source: &mut EntityWorldMut, destination: &mut EntityWorldMut| {
            if let Some(component) = source.take::<T>() {
                destination.insert(component);
            }
        };
        Self { type_id: TypeId::of::<T>(), transfer }
    }
}

#[derive(Default)]
struct State {
    world: World,
    entities: Map<Global, Option<Entity>>,
}

impl State {
    fn get_or_spawn(&mut self, function: Global) -> EntityWorldMut<'_> {
        self.entities.grow(function.index() + 1, None);
        let entity = *self.entities[function].get_or_insert_with(|| self.world.spawn_empty().id());
        self.world.entity_mut(entity)
    }
}

/// One entity for each function that has finished a phase, and the resources of the module.
#[derive(Default)]
pub struct ModuleWorld(Mutex<State>);

impl ModuleWorld {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, function: Global, components: impl Bundle) {
        let State { world, entities } = &mut *self.lock();
        entities.grow(function.index() + 1, None);
        // Spawning with the components avoids a move between archetypes.
        match entities[function] {
            Some(entity) => _ = world.entity_mut(entity).insert(components),
            None => entities[function] = Some(world.spawn(components).id()),
        }
    }

    /// Moves a component out of the entity of `function`.
    pub fn take<T: Component>(&self, function: Global) -> Option<T> {
        self.lock().get_or_spawn(function).take()
    }

    pub fn insert_resource<T: Send + Sync + 'static>(&self, resource: Arc<T>) {
        self.lock().world.insert_resource(SharedResource(resource));
    }

    pub fn get_resource<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.lock().world.get_resource::<SharedResource<T>>().map(|resource| resource.0.clone())
    }

    pub fn for_each_body(&self, visit: impl FnMut(&Body)) {
        let world = &mut self.lock().world;
        world.query::<&Body>().iter(world).for_each(visit);
    }

    /// Moves `components` from the module world to `entity`, a worker's entity for `function`.
    pub(crate) fn load_components(
        &self,
        function: Global,
        components: &[PersistentComponent],
        mut entity: EntityWorldMut,
    ) {
        let mut state = self.lock();
        components.iter().for_each(|component| (component.transfer)(&mut state.get_or_spawn(function), &mut entity));
    }

    /// The inverse of [`load_components`](Self::load_components).
    pub(crate) fn store_components(
        &self,
        function: Global,
        components: &[PersistentComponent],
        mut entity: EntityWorldMut,
    ) {
        let mut state = self.lock();
        components.iter().for_each(|component| (component.transfer)(&mut entity, &mut state.get_or_spawn(function)));
    }

    /// Runs `pass` with `module` as the resource [`CurrentModule`].
    pub fn run_pass(&self, pass: &ModulePass, module: &mut Module) -> Result<(), Fault> {
        let world = &mut self.lock().world;
        world.insert_resource(CurrentModule(std::mem::take(module)));
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (pass.run_system)(world)));
        *module = world.remove_resource::<CurrentModule>().map(|current| current.0).unwrap_or_default();
        result.unwrap_or_else(|panic| Err(Fault::bug(format_args!("the pass `{}`", pass.name), &*panic)))
    }

    /// Finds the entity of each function again, after a pass that may have spawned and despawned some.
    ///
    /// The error is a function that has two bodies.
    pub fn reindex(&self) -> Result<(), Global> {
        let State { world, entities } = &mut *self.lock();
        entities.clear();
        for (entity, body) in world.query::<(Entity, &Body)>().iter(world) {
            entities.grow(body.function.index() + 1, None);
            if entities[body.function].replace(entity).is_some() {
                return Err(body.function);
            }
        }
        Ok(())
    }
}
