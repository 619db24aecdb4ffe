//! The `cargo ecsel` subcommand: redirects cargo's target directory, `rustc` wrapper and `rustdoc`, and runs cargo.

use super::arguments::{CommandKind, CommandLine};
use super::{
    BUILD_ID_VARIABLE, INNER_RUSTDOC_VARIABLE, INNER_WRAPPER_VARIABLE, LLVM_OPT_PACKAGES_VARIABLE, RUSTDOC_NAME,
    WRAPPER_NAME,
};
use crate::termination::{TemporaryDirectory, run_uninterrupted};
use crate::{ecsel, print_to_stderr, process};
use anyhow::{Context, Result};
use serde_json::Value;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};

/// ecsel's subdirectory of the target directory, so that builds with and without ecsel never share artifacts.
const SUBDIRECTORY: &str = "ecsel";

pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    // Cargo repeats the name of the subcommand.
    if arguments.first().is_some_and(|first| first == "ecsel") {
        arguments.remove(0);
    }
    if arguments
        .first()
        .is_none_or(|first| ["-h", "--help", "help", "-V", "--version"].iter().any(|option| first == option))
    {
        super::create_cli().get_matches_from(["cargo-ecsel".into()].into_iter().chain(arguments.clone()));
    }
    let has_toolchain = arguments.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"+"));
    let toolchain = has_toolchain.then(|| arguments.remove(0));
    let mut command_line = CommandLine::parse(arguments)?;
    let mut cargo = create_cargo_command(toolchain.as_deref());
    if command_line.kind == CommandKind::NoBuild {
        return process::exec(cargo.args(command_line.arguments));
    }

    let metadata = match query_metadata(&command_line, toolchain.as_deref())? {
        Some(output) if output.status.success() => serde_json::from_slice(&output.stdout)?,
        Some(output) if command_line.kind == CommandKind::Workspace && !requests_help(&command_line) => {
            print_to_stderr(String::from_utf8_lossy(&output.stderr));
            return Ok(process::to_exit_code(output.status));
        }
        _ => Value::Null,
    };
    let config = command_line.load_config()?;
    let target_directory = match command_line.get_values("target-dir").last() {
        Some(directory) => Some(command_line.get_working_directory()?.join(directory)),
        None => config.get_target_directory().or(metadata["target_directory"].as_str().map(PathBuf::from)),
    };
    // A nested `cargo ecsel`, as from a build script, inherits a target directory that is already redirected.
    let is_inherited =
        |directory: &Path| env::var_os("RUSTC_WRAPPER").is_some_and(|path| path == directory.join(WRAPPER_NAME));
    let target_directory = target_directory.map(|directory| {
        if is_inherited(&directory) {
            return directory;
        }
        command_line.extend_target_directory(SUBDIRECTORY);
        directory.join(SUBDIRECTORY)
    });
    // The directory for intermediate files may be configured separately.
    if let Some(build) = metadata["build_directory"].as_str().filter(|&build| build != metadata["target_directory"]) {
        cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(build).join(SUBDIRECTORY));
    }
    cargo
        .env(BUILD_ID_VARIABLE, ecsel::compute_build_id(ecsel::get_file_stamp)?)
        .env(LLVM_OPT_PACKAGES_VARIABLE, get_llvm_opt_packages(&metadata)?);
    cargo.args(&command_line.arguments);

    let install_links = |cargo: &mut Command, directory: &Path| {
        let tools = [
            ("RUSTC_WRAPPER", "rustc-wrapper", WRAPPER_NAME, INNER_WRAPPER_VARIABLE),
            ("RUSTDOC", "rustdoc", RUSTDOC_NAME, INNER_RUSTDOC_VARIABLE),
        ];
        for (variable, key, link_name, inner_variable) in tools {
            match config.get_program(variable, key) {
                Some(program) if program.ends_with(link_name) => {}
                Some(program) => _ = cargo.env(inner_variable, program),
                None => _ = cargo.env_remove(inner_variable),
            }
            cargo.env(variable, create_link(directory, link_name)?);
        }
        anyhow::Ok(())
    };
    if let Some(directory) = target_directory {
        install_links(&mut cargo, &directory)?;
        return process::exec(cargo.env("CARGO_TARGET_DIR", directory));
    }
    // There is no workspace, and cargo builds in a temporary directory of its own.
    let directory = TemporaryDirectory::create()?;
    install_links(&mut cargo, directory.path())?;
    Ok(process::to_exit_code(process::run(&mut cargo, None)?.status))
}

/// Creates the cargo command. Only rustup's proxy accepts `+toolchain`, and `CARGO` bypasses the proxy.
fn create_cargo_command(toolchain: Option<&OsStr>) -> Command {
    let mut command = Command::new(env::var_os("CARGO").filter(|_| toolchain.is_none()).unwrap_or("cargo".into()));
    command.args(toolchain);
    command
}

fn requests_help(command_line: &CommandLine) -> bool {
    let mut options = command_line.arguments.iter().take_while(|&argument| argument != "--");
    options.any(|option| option == "-h" || option == "--help")
}

/// Runs `cargo metadata` on the workspace of the command. Returns `None` if the command uses no local workspace.
fn query_metadata(command_line: &CommandLine, toolchain: Option<&OsStr>) -> Result<Option<Output>> {
    let working_directory = command_line.get_working_directory()?;
    let mut query = create_cargo_command(toolchain);
    query.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(&working_directory);
    if command_line.kind == CommandKind::Install {
        let package_directory = command_line.get_values("path").last().map(|path| working_directory.join(path));
        let Some(package_directory) = package_directory.filter(|path| path.is_dir()) else { return Ok(None) };
        query.current_dir(package_directory);
    }
    for value in command_line.get_values("config") {
        let path = working_directory.join(value);
        query.arg("--config").arg(if path.is_file() { path.as_os_str() } else { value });
    }
    for (name, option) in [("manifest-path", "--manifest-path"), ("Z", "-Z")] {
        query.args(command_line.get_values(name).flat_map(|value| [option.as_ref(), value]));
    }
    process::run(query.stdout(Stdio::piped()).stderr(Stdio::piped()), None).map(Some)
}

/// Creates a symlink `name` to this executable in `directory`, and returns its path.
fn create_link(directory: &Path, name: &str) -> Result<PathBuf> {
    let (link, executable) = (directory.join(name), env::current_exe()?);
    let replace_link = || {
        std::fs::create_dir_all(directory)?;
        // The symlink is replaced atomically, since a concurrent build may be using it.
        let new = tempfile::Builder::new().make_in(directory, |path| std::os::unix::fs::symlink(&executable, path))?;
        new.persist(&link).map_err(|failure| failure.error)
    };
    if link.read_link().ok().as_ref() != Some(&executable) {
        run_uninterrupted(replace_link).with_context(|| format!("cannot write {}", link.display()))?;
    }
    Ok(link)
}

fn get_llvm_opt_packages(workspace: &Value) -> Result<String> {
    let mut names = Vec::new();
    for owner in workspace["packages"].as_array().into_iter().flatten().chain([workspace]) {
        match &owner["metadata"]["ecsel"]["llvm-opt"] {
            Value::Null | Value::Bool(false) => {}
            Value::Bool(true) if owner["name"].is_string() => names.extend(owner["name"].as_str()),
            Value::Array(list) if list.iter().all(Value::is_string) => {
                names.extend(list.iter().filter_map(Value::as_str))
            }
            other => anyhow::bail!("`llvm-opt` is {other}; it must be a list of packages or, in a package, true"),
        }
    }
    Ok(names.join(","))
}
