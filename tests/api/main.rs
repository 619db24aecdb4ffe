//! Tests of the library's public API.
#![allow(unsafe_code)]

mod builder;
mod compiler;
mod examples;
mod inputs;
mod inspection;
mod jit;
mod optimizer;
mod optimizer_passes;
mod passes;
#[path = "../support/mod.rs"]
mod support;

use ecsel::jit::{JitModule, JitOptions};
use ecsel::{Compiler, OptLevel, Source};
use std::path::Path;
use std::process::Command;
use support::inputs::{ROOT, compile_raw_program, compile_to_bitcode, read_ir_programs, run, run_for_text};

const LEVELS: [OptLevel; 3] = [OptLevel::O0, OptLevel::O2, OptLevel::O3];

/// Creates an `ecsel` command that runs in `directory`, with whitespace-separated `arguments`.
fn create_command(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ecsel"));
    command.args(arguments.split_whitespace()).current_dir(directory);
    command
}

#[track_caller]
fn load(compiler: &Compiler, source: impl Into<Source>) -> JitModule {
    // SAFETY: the tests' modules are sound.
    unsafe { compiler.jit(source, &JitOptions::default()) }.unwrap_or_else(|error| panic!("{error}"))
}

/// Calls the function `name`, whose type must be `i64 (i64)`.
fn call(module: &JitModule, name: &str, argument: i64) -> i64 {
    // SAFETY: every caller names a function of this type.
    unsafe { module.function::<extern "C-unwind" fn(i64) -> i64>(name) }.unwrap()(argument)
}
