//! The machine IR passes other than register allocation: block frequencies, frame layout, block layout and variable
//! locations.
//!
//! They know a target only through its `RegisterFile`.

mod block_frequency;
mod frame;
mod layout;
mod variables;

pub use block_frequency::{Flow, compute_block_frequencies};
pub use frame::{FrameScratch, lay_out_frame};
pub use layout::{FlagsLiveness, LayoutScratch, lay_out_blocks};
pub use variables::{VariableScratch, compute_variable_locations};

use ecsel_codegen::VReg;
use ecsel_tables::Map;

/// The per-worker scratch memory of a target's `peephole` pass.
#[derive(Default)]
pub struct PeepholeScratch {
    /// The positions of instructions whose result has lost a use.
    pub unread: Vec<usize>,
    /// The use count of each virtual register.
    pub readers: Map<VReg, u32>,
}
