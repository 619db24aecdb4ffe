//! The `RUSTC_WRAPPER`, which cargo runs instead of rustc.

use super::linker::LinkerShim;
use super::objects::{ObjectCache, keeps_llvm_optimizer};
use super::rustc::Invocation;
use super::{BUILD_ID_VARIABLE, INNER_WRAPPER_VARIABLE, LLVM_OPT_PACKAGES_VARIABLE, archive};
use crate::termination::{TemporaryDirectory, stop_with_parent};
use crate::{STRICT_VARIABLE, format_fallback_note, is_env_enabled, print_to_stderr, process};
use anyhow::{Context, Result};
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::process::{Command, ExitCode};

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let rustc = Invocation::parse(arguments)?;
    let mut arguments = env::var_os(INNER_WRAPPER_VARIABLE)
        .into_iter()
        .filter(|inner| !inner.is_empty())
        .chain(rustc.arguments.clone());
    let mut command = Command::new(arguments.next().context("the wrapper was given no compiler")?);
    command.args(arguments);
    if !rustc.builds_code() {
        return process::exec(&mut command);
    }
    stop_with_parent()?;
    // The libraries that ecsel has built contain no bitcode.
    command.arg("-Clto=off");
    if rustc.is_enabled("lto") {
        print_to_stderr(format_args!("ecsel: note: link-time optimisation is turned off for {}\n", rustc.crate_name()));
    }
    let temporary_directory = TemporaryDirectory::create()?;
    let link = LinkerShim::prepare(temporary_directory.path(), &rustc)?;
    let unsupported_option = rustc.find_unsupported_option();
    match &unsupported_option {
        Some(option) => {
            link.append_note(&format_fallback_note(
                is_env_enabled(STRICT_VARIABLE),
                rustc.crate_name(),
                "LLVM",
                &format!("unsupported: {option}"),
            )?)?;
            command.arg("-Clinker-plugin-lto=no");
        }
        None => _ = command.args(get_bitcode_options(&rustc)).arg(link.rustc_option()),
    }
    let status = process::run(&mut command, None)?.status;
    if !status.success() {
        return Ok(process::to_exit_code(status));
    }
    let objects = ObjectCache::open(&rustc, &link)?;
    if unsupported_option.is_none() {
        rustc.archives().iter().try_for_each(|path| archive::compile_members(path, &objects))?;
    }
    objects.remove_unused()?;
    let notes = link.read_notes();
    notes.iter().for_each(|note| print_to_stderr(format_args!("{note}\n")));

    // Cargo rebuilds a crate when an environment variable in its dependency file changes.
    let mut dependencies = match File::options().append(true).open(rustc.dependency_file()) {
        // With `-o` the dependency file has another name, and cargo does not read it.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(ExitCode::SUCCESS),
        file => file?,
    };
    for variable in [BUILD_ID_VARIABLE, LLVM_OPT_PACKAGES_VARIABLE]
        .into_iter()
        .chain((!notes.is_empty()).then_some(STRICT_VARIABLE))
    {
        let value = env::var(variable).map(|value| format!("={value}")).unwrap_or_default();
        writeln!(dependencies, "# env-dep:{variable}{value}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the options that make rustc write bitcode instead of objects.
fn get_bitcode_options(rustc: &Invocation) -> Vec<String> {
    let level = rustc.opt_level();
    // rustc's default pipeline for linker-plugin LTO would defer half of the optimisation to the linker.
    let passes = match keeps_llvm_optimizer() {
        true => format!("-Cpasses=default<O{level}> name-anon-globals"),
        false => "-Cpasses=name-anon-globals".into(),
    };
    let mut options = vec!["-Clinker-plugin-lto".into()];
    if !rustc.needs_llvm_passes() {
        options.extend(["-Cno-prepopulate-passes".into(), passes]);
    }
    // There is no inlining across codegen units.
    options.extend((level != "0").then(|| "-Ccodegen-units=1".into()));
    options
}
