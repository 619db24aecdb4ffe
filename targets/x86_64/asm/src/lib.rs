//! x86-64 instructions: one table of forms that drives the encoder, the printer and the parser.
//!
//! This crate is independent of the IR. An [`Inst`] is a row of the table ([`Form`]) with physical registers.

mod encode;
mod features;
#[cfg(target_arch = "x86_64")]
mod host;
mod inst;
mod matching;
mod parse;
mod print;
mod syntax;
mod table;

pub use encode::{Encoded, WINDOW, fill_with_nops};
pub use features::{Feature, Features};
pub use inst::{Cond, Inst, Mem, Mode, Prefix, Segment, Size, gpr};
pub use parse::{Dialect, Evaluate, Number, Parsed, Register, parse};
pub use print::{Symbols, gpr_name};
pub use table::{Class, Form, Info, Intrinsic};
