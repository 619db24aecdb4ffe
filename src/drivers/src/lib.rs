//! The build drivers: [`cc`] replaces clang, and [`cargo`] runs cargo with ecsel as rustc's back end.
//!
//! A driver makes the original compiler write IR, and runs the `ecsel` executable on it in a child process. So a
//! failure or crash of `ecsel` cannot break the build: the unit falls back to the original compiler, with a note. No
//! other crate falls back.
#![deny(clippy::print_stderr, clippy::print_stdout)]

pub mod cargo;
pub mod cc;
mod completions;
mod ecsel;
mod process;
mod termination;

pub use clap_complete::Shell;
pub use completions::write_completions;
pub use termination::get_termination_signals;

use std::io::Write;
use std::process::ExitCode;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether the environment variable `variable` has a value other than the empty string or `0`.
fn is_env_enabled(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

/// The environment variable that makes a fallback an error.
const STRICT_VARIABLE: &str = "ECSEL_STRICT";

/// Returns the note that `unit` falls back to `compiler` because of `cause`, or an error if `is_strict`.
fn format_fallback_note(is_strict: bool, unit: &str, compiler: &str, cause: &str) -> anyhow::Result<String> {
    anyhow::ensure!(!is_strict, "{unit}: {cause} ({STRICT_VARIABLE} forbids compiling it with {compiler})");
    Ok(format!("ecsel: note: {unit} is compiled by {compiler}: {cause}"))
}

/// Writes `text` to standard error in one call. Unlike `eprint!`, it does not panic if that is a closed pipe or a full
/// disk.
pub fn print_to_stderr(text: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

fn report_result(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        print_to_stderr(format_args!("ecsel: error: {error:#}\n"));
        ExitCode::FAILURE
    })
}
