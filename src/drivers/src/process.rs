//! Child processes.

use anyhow::{Context, Result};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Output, Stdio};

fn format_spawn_error(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}

/// Replaces this process with `command`. Returns only on error.
pub fn exec(command: &mut Command) -> Result<ExitCode> {
    Err(command.exec()).with_context(|| format_spawn_error(command))
}

/// Runs `command` to completion, with `input`, if any, as its standard input. Piped output is captured.
///
/// The command must read all of `input` before it writes to a pipe, as ecsel and clang do with a module.
pub fn run(command: &mut Command, input: Option<&[u8]>) -> Result<Output> {
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let output = crate::termination::supervise_child(command, |mut child| {
        if let Some((mut pipe, input)) = child.stdin.take().zip(input) {
            // A child that closes its input early reports the error itself.
            let _ = pipe.write_all(input);
        }
        child.wait_with_output()
    });
    output.with_context(|| format_spawn_error(command))
}

/// Runs `command`, which must succeed, and returns its standard output.
pub fn capture_stdout(command: &mut Command) -> Result<Vec<u8>> {
    let output = run(command.stdout(Stdio::piped()), None)?;
    anyhow::ensure!(output.status.success(), "{} failed ({})", command.get_program().display(), output.status);
    Ok(output.stdout)
}

/// Converts `status` as a shell does: signal N becomes 128 + N.
pub fn to_exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}
