//! Storage with one `bevy_ecs` entity per row, in a `World` that the table owns.

use bevy_ecs::prelude::{Bundle, Component, Entity, World};

pub const NAME: &str = "archetypes";

/// The component of column number `COLUMN`.
#[derive(Component)]
pub struct Cell<T: Send + Sync + 'static, const COLUMN: usize>(pub T);

#[derive(Default)]
pub struct Entities {
    /// Created by the first push, because most tables stay empty and creating a `World` is expensive.
    world: Option<Box<World>>,
    rows: Vec<Entity>,
}

impl Entities {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn spawn(&mut self, cells: impl Bundle) {
        self.rows.push(self.world.get_or_insert_default().spawn(cells).id());
    }

    pub fn truncate(&mut self, len: usize) {
        if let Some(world) = &mut self.world {
            for entity in self.rows.drain(len.min(self.rows.len())..).rev() {
                world.despawn(entity);
            }
        }
    }

    pub fn get<T: Copy + Send + Sync + 'static, const COLUMN: usize>(&self, index: usize) -> T {
        let entity = self.rows[index];
        self.world
            .as_ref()
            .and_then(|world| world.get::<Cell<T, COLUMN>>(entity))
            .expect("every row entity has a component for each column")
            .0
    }

    pub fn set<T: Send + Sync + 'static, const COLUMN: usize>(&mut self, index: usize, value: T) {
        let entity = self.rows[index];
        let cell = self.world.as_mut().and_then(|world| world.get_mut::<Cell<T, COLUMN>>(entity));
        cell.expect("every row entity has a component for each column").0 = value;
    }

    pub fn bytes(&self, row_bytes: usize) -> usize {
        self.rows.len() * (row_bytes + 2 * size_of::<Entity>())
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ($name:ident, $row:ident { $($field:ident, $setter:ident: $ty:ty),+ }) => {
        #[derive(Default)]
        struct $name($crate::storage::Entities);

        const _: () = {
            #[allow(non_camel_case_types)]
            enum Column { $($field),+ }

            impl $name {
                fn len(&self) -> usize {
                    self.0.count()
                }

                fn push(&mut self, row: $row) {
                    self.0.spawn(($($crate::storage::Cell::<$ty, { Column::$field as usize }>(row.$field),)+));
                }

                fn truncate(&mut self, len: usize) {
                    self.0.truncate(len);
                }

                fn copy_from(&mut self, source: &Self) {
                    self.truncate(0);
                    for index in 0..source.len() {
                        self.push($row { $($field: source.$field(index)),+ });
                    }
                }

                fn bytes(&self) -> usize {
                    self.0.bytes(0 $(+ size_of::<$ty>())+)
                }

                $(
                    fn $field(&self, index: usize) -> $ty {
                        self.0.get::<$ty, { Column::$field as usize }>(index)
                    }

                    fn $setter(&mut self, index: usize, value: $ty) {
                        self.0.set::<$ty, { Column::$field as usize }>(index, value)
                    }
                )+
            }
        };
    };
}
