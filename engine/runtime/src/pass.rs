//! What makes a plain function a pass: its parameters declare the components and resources that it reads and writes.

use crate::{Job, PersistentComponent};
use bevy_ecs::component::{Component, Mutable};
use bevy_ecs::query::{IterQueryData, QueryItem};
use bevy_ecs::world::World;
use ecsel_ir::Diagnostic;
use std::ops::Deref;
use std::sync::Arc;

/// `&T` or `&mut T` for a component `T`, [`Shared<T>`] for a resource, or a tuple of those.
pub trait Access {
    type Query: IterQueryData + 'static;
    type Resources: Sync;
    type Borrowed<'w>: Send;

    /// Fetches the resources from the module world, once for each wave.
    fn fetch_resources(job: &impl Job) -> Self::Resources;

    fn borrow<'w>(item: QueryItem<'w, '_, Self::Query>, resources: &'w Self::Resources) -> Self::Borrowed<'w>;

    /// Makes every entity with the component `Owner` start with a default of each of these components.
    fn require<Owner: Component>(_world: &mut World) {}

    /// Appends the components that are written.
    fn collect_written(_written: &mut Vec<PersistentComponent>) {}
}

impl<T: Component + Default> Access for &T {
    type Query = &'static T;
    type Resources = ();
    type Borrowed<'w> = &'w T;

    fn fetch_resources(_: &impl Job) {}

    #[inline]
    fn borrow<'w>(item: QueryItem<'w, '_, Self::Query>, _: &'w ()) -> &'w T {
        item
    }

    fn require<Owner: Component>(world: &mut World) {
        // It fails only if an earlier pass has required the same component.
        let _ = world.try_register_required_components::<Owner, T>();
    }
}

impl<T: Component<Mutability = Mutable> + Default> Access for &mut T {
    type Query = &'static mut T;
    type Resources = ();
    type Borrowed<'w> = &'w mut T;

    fn fetch_resources(_: &impl Job) {}

    #[inline]
    fn borrow<'w>(item: QueryItem<'w, '_, Self::Query>, _: &'w ()) -> &'w mut T {
        item.into_inner()
    }

    fn require<Owner: Component>(world: &mut World) {
        <&T>::require::<Owner>(world);
    }

    fn collect_written(written: &mut Vec<PersistentComponent>) {
        written.push(PersistentComponent::of::<T>());
    }
}

/// Read access to a resource that an earlier module pass has inserted as a [`SharedResource`](crate::SharedResource).
pub struct Shared<'w, T>(&'w T);

impl<T> Deref for Shared<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T: Send + Sync + 'static> Access for Shared<'_, T> {
    type Query = ();
    type Resources = Arc<T>;
    type Borrowed<'w> = Shared<'w, T>;

    fn fetch_resources(job: &impl Job) -> Arc<T> {
        let resource = job.get_module_world().get_resource();
        resource.unwrap_or_else(|| panic!("no module pass has inserted the resource {}", std::any::type_name::<T>()))
    }

    #[inline]
    fn borrow<'w>(_: QueryItem<'w, '_, ()>, resource: &'w Arc<T>) -> Shared<'w, T> {
        Shared(resource)
    }
}

/// The return type of a pass: `()` if it cannot fail, or else a `Result`.
pub trait PassOutput {
    fn into_result(self) -> Result<(), Diagnostic>;
}

impl PassOutput for () {
    #[inline]
    fn into_result(self) -> Result<(), Diagnostic> {
        Ok(())
    }
}

impl<E: Into<Diagnostic>> PassOutput for Result<(), E> {
    #[inline]
    fn into_result(self) -> Result<(), Diagnostic> {
        self.map_err(Into::into)
    }
}

/// A function or closure `(&Job, components…, &mut Scratch) -> Result<(), Fault>`.
///
/// `Scratch` is `Default`, and each worker keeps one. `Marker` only distinguishes the implementations.
pub trait Pass<Marker>: Send + Sync + 'static {
    /// The job, or a part of it such as the module.
    type Job;
    type Components: Access;
    type Scratch: Default + Send + Sync + 'static;

    fn run(
        &self,
        job: &Self::Job,
        components: <Self::Components as Access>::Borrowed<'_>,
        scratch: &mut Self::Scratch,
    ) -> Result<(), Diagnostic>;
}

macro_rules! implement_pass {
    ($($access:ident $value:ident $index:tt),+) => {
        impl<$($access: Access),+> Access for ($($access,)+) {
            type Query = ($($access::Query,)+);
            type Resources = ($($access::Resources,)+);
            type Borrowed<'w> = ($($access::Borrowed<'w>,)+);

            fn fetch_resources(job: &impl Job) -> Self::Resources {
                ($($access::fetch_resources(job),)+)
            }

            #[inline]
            fn borrow<'w>(item: QueryItem<'w, '_, Self::Query>, resources: &'w Self::Resources) -> Self::Borrowed<'w> {
                ($($access::borrow(item.$index, &resources.$index),)+)
            }

            fn require<Owner: Component>(world: &mut World) {
                $($access::require::<Owner>(world);)+
            }

            fn collect_written(written: &mut Vec<PersistentComponent>) {
                $($access::collect_written(written);)+
            }
        }

        impl<Function, Context, Scratch, Output, $($access: Access),+> Pass<fn(Context, $($access,)+ Scratch) -> Output> for Function
        where
            // The first bound lets the compiler infer the components, and the second allows a call with any lifetime.
            Function: Fn(&Context, $($access,)+ &mut Scratch) -> Output,
            Function: Fn(&Context, $($access::Borrowed<'_>,)+ &mut Scratch) -> Output,
            Function: Send + Sync + 'static,
            Scratch: Default + Send + Sync + 'static,
            Output: PassOutput,
        {
            type Job = Context;
            type Components = ($($access,)+);
            type Scratch = Scratch;

            #[inline]
            fn run(&self, job: &Context, ($($value,)+): ($($access::Borrowed<'_>,)+), scratch: &mut Scratch) -> Result<(), Diagnostic> {
                fn select_bound<J, $($access,)+ S, R>(function: &impl Fn(&J, $($access,)+ &mut S) -> R) -> &impl Fn(&J, $($access,)+ &mut S) -> R {
                    function
                }
                select_bound::<_, $($access::Borrowed<'_>,)+ _, _>(self)(job, $($value,)+ scratch).into_result()
            }
        }
    };
}

implement_pass!(A a 0);
implement_pass!(A a 0, B b 1);
implement_pass!(A a 0, B b 1, C c 2);
implement_pass!(A a 0, B b 1, C c 2, D d 3);
implement_pass!(A a 0, B b 1, C c 2, D d 3, E e 4);
implement_pass!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5);
implement_pass!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5, G g 6);
