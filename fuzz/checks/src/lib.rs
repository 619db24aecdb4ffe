//! The properties that the fuzzers check. The test suite also runs each of them on seeded inputs.
//!
//! Each check accepts arbitrary bytes, and panics if it finds a bug in ecsel.

mod control_flow;
pub mod generator;
mod inputs;
pub mod interpreter;
mod programs;
mod refinement;
pub mod sources;
mod targets;

pub use inputs::{any_module, assembly, round_trip};
pub use programs::{allocation, passes, programs, text_and_bitcode};
pub use refinement::check_refinement;
pub use targets::programs_on;

use ecsel::{Compiler, OptLevel, Options};

/// Each target's architecture, with the features of the processor that its programs are run on.
pub const TARGETS: [(&str, &str); 3] = [("x86_64", ""), ("aarch64", ""), ("riscv64", "+m,+a,+f,+d,+c")];
const LEVELS: [OptLevel; 4] = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3];

/// Options for a target with all verification enabled.
fn options(level: OptLevel, (architecture, features): (&str, &str)) -> Options {
    let mut options = Options { triple: Some(format!("{architecture}-linux-gnu")), ..level.into() };
    (options.codegen.features, options.inspection.verify_each) = (features.into(), true);
    options
}

/// A single-threaded compiler, so that a fuzzer gets deterministic coverage.
fn compiler(options: Options) -> Compiler {
    // This fails harmlessly if the global pool already exists.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(1).build_global();
    Compiler::new(options)
}

/// `count` bytes that depend only on the seed.
pub fn seeded_bytes(seed: u64, count: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.u8(..)).collect()
}
