//! LLVM IR as entity tables.
//!
//! A [`Module`] holds the data that its functions share, and is read-only while they are compiled. A [`Body`] holds one
//! function. It refers only to module ids and to its own tables, so it can be sent between worker threads.

mod attributes;
mod body;
mod cfg;
pub mod check;
mod clone;
mod constant;
mod constant_range;
mod cost_model;
mod debug;
mod dominators;
mod edit;
mod error;
mod flags;
mod fold;
mod interner;
mod known_bits;
mod metadata;
mod module;
mod opcode;
mod payload;
mod requests;
mod types;
mod uses;
mod value;
mod value_lattice;
mod variables;

pub use attributes::*;
pub use body::*;
pub use cfg::*;
pub use check::{Verifier, check_dominance, check_dominance_by};
pub use clone::*;
pub use constant::*;
pub use constant_range::*;
pub use cost_model::*;
pub use debug::*;
pub use dominators::*;
pub use edit::*;
pub use error::*;
pub use flags::*;
pub use fold::*;
pub use interner::*;
pub use known_bits::*;
pub use metadata::*;
pub use module::*;
pub use opcode::*;
pub use payload::*;
pub use requests::*;
pub use types::*;
pub use uses::*;
pub use value::*;
pub use value_lattice::*;
pub use variables::*;
