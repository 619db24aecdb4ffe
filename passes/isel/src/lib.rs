//! Instruction selection: the passes that build, combine, legalize, select and schedule the DAG.
//!
//! They are target-independent, and reach a target through [`Lowering`] and [`Select`].

mod build_dag;
mod builder;
mod combine;
mod configure;
mod debug_values;
mod known_bits;
mod legalize;
mod lowering;
mod schedule;
mod select;

pub use build_dag::{BuildScratch, build_dag};
pub use builder::call_lowering::Argument;
pub use builder::{Builder, BuilderScratch, Operation, Values};
pub use combine::combine;
pub use configure::{SettingsScratch, configure};
pub use known_bits::{known_bits, sign_bits};
pub use legalize::legalize;
pub use lowering::Lowering;
pub use schedule::{ScheduleScratch, schedule};
pub use select::call::{CallKind, Callee};
pub use select::machine_inst::{AddressMode, LOOP_FREQUENCY, def, fixed, read, tied};
pub use select::{Groups, Select, SelectScratch, Selector, select};
#[cfg(debug_assertions)]
#[doc(hidden)]
pub use {builder::fold::FOLD_RULES_FIRED, combine::COMBINE_RULES_FIRED};
