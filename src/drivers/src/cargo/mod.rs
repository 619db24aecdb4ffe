//! `cargo ecsel`: cargo, with ecsel as rustc's back end. It needs only stable Rust.
//!
//! One executable has four modes, selected by the name of the symlink that it was started through. As the subcommand it
//! runs cargo. As cargo's wrapper it makes rustc write bitcode instead of objects, and compiles the bitcode in each
//! archive. As rustc's linker it compiles the bitcode objects of a program, so none reaches the real linker. As rustdoc
//! it disables link-time optimisation for doc tests.

mod archive;
mod arguments;
mod config;
mod linker;
mod objects;
mod rustc;
mod subcommand;
mod wrapper;

use crate::{VERSION, process};
use anyhow::Result;
use clap::{Arg, ArgAction, value_parser};
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// The symlink name that selects the wrapper mode.
const WRAPPER_NAME: &str = "ecsel-rustc";
/// The symlink name that selects the rustdoc mode.
const RUSTDOC_NAME: &str = "ecsel-rustdoc";

/// The environment variable in which the subcommand passes ecsel's build id to the wrapper.
const BUILD_ID_VARIABLE: &str = "ECSEL_IDENTITY";
/// The variable with the comma-separated packages that keep LLVM's optimiser.
const LLVM_OPT_PACKAGES_VARIABLE: &str = "ECSEL_LLVM_OPT_PACKAGES";
/// The variable with the user's own `rustc` wrapper.
const INNER_WRAPPER_VARIABLE: &str = "ECSEL_RUSTC_WRAPPER";
/// The variable with the user's own `rustdoc`.
const INNER_RUSTDOC_VARIABLE: &str = "ECSEL_RUSTDOC";

const MORE_HELP: &str = "\
Everything is built in the subdirectory `ecsel` of the target directory, without link-time optimisation. A unit that ecsel rejects is compiled by rustc's own LLVM, with a note; ECSEL_STRICT=1 makes that an error. Doc tests are compiled by
rustdoc, with LLVM.

To keep LLVM's optimiser for some packages, and use ecsel only to generate their code, set `llvm-opt` in Cargo.toml:
  [package.metadata.ecsel]       [workspace.metadata.ecsel]
  llvm-opt = true                llvm-opt = [\"regex-automata\", \"memchr\"]

Examples:
  cargo ecsel build --release
  cargo ecsel test --workspace
  cargo ecsel run --release -- input.txt";

/// The command line of `cargo ecsel`.
pub(crate) fn create_cli() -> clap::Command {
    let arguments = Arg::new("arguments").value_name("ARGS").action(ArgAction::Append).allow_hyphen_values(true);
    let subcommands = [
        ("build", "Compile the current package"),
        ("run", "Run a binary or an example"),
        ("test", "Run the tests"),
        ("bench", "Run the benchmarks"),
    ];
    let subcommands = subcommands.map(|(name, about)| {
        clap::Command::new(name)
            .about(about)
            .disable_help_flag(true)
            .arg(arguments.clone().value_parser(value_parser!(OsString)))
    });
    clap::Command::new("cargo-ecsel")
        .bin_name("cargo ecsel")
        .version(VERSION)
        .about("Runs any cargo command with ecsel as the back end of rustc")
        .after_help(MORE_HELP)
        .subcommands(subcommands)
        .allow_external_subcommands(true)
        .arg_required_else_help(true)
}

pub fn main() -> ExitCode {
    let mut arguments = Vec::from_iter(env::args_os());
    let name = PathBuf::from(arguments.remove(0));
    crate::report_result(match linker::LinkerShim::detect(&name) {
        Some(link) => link.run(arguments),
        None if name.ends_with(WRAPPER_NAME) => wrapper::run(arguments),
        None if name.ends_with(RUSTDOC_NAME) => run_rustdoc(arguments),
        None => subcommand::run(arguments),
    })
}

/// Runs the user's rustdoc. The libraries contain no bitcode, so a doc test cannot be built with link-time
/// optimisation.
fn run_rustdoc(arguments: Vec<OsString>) -> Result<ExitCode> {
    let rustdoc = env::var_os(INNER_RUSTDOC_VARIABLE).filter(|program| !program.is_empty()).unwrap_or("rustdoc".into());
    let runs_tests = arguments.iter().any(|argument| argument == "--test");
    process::exec(Command::new(rustdoc).args(arguments).args(runs_tests.then_some("-Clto=off")))
}
