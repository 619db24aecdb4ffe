//! Generators of valid IR without undefined behaviour, as text.

mod accesses;
mod boundary_values;
mod debug_info;
mod helpers;
mod metadata;
mod operations;
mod pointers;
mod program;
mod statements;

pub use operations::{BUFFER_BYTES, function};
pub use program::{Style, program};
