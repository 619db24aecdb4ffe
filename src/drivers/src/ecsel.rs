//! The `ecsel` executable.

use anyhow::{Context, Result};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Returns the path of `ecsel`, which is in the directory of the driver's executable, with symlinks resolved.
fn find_executable() -> Result<PathBuf> {
    Ok(std::env::current_exe().context("cannot find the driver's executable")?.with_file_name("ecsel"))
}

/// Creates a command whose standard error is captured, for [`format_failure`].
pub fn create_command() -> Result<Command> {
    let mut command = Command::new(find_executable()?);
    command.stderr(Stdio::piped());
    Ok(command)
}

pub fn hash_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Hashes the `fingerprint` of `ecsel` and of the running driver. The result changes whenever their output may.
pub fn compute_build_id(fingerprint: fn(&Path) -> io::Result<Vec<u8>>) -> Result<String> {
    let mut hashes = String::new();
    for path in [find_executable()?, std::env::current_exe()?] {
        hashes += &hash_bytes(&fingerprint(&path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(hash_bytes(hashes.as_bytes()))
}

/// Returns the size and modification time of `path`, which identify its version on one machine without reading it.
pub fn get_file_stamp(path: &Path) -> io::Result<Vec<u8>> {
    let file = path.metadata()?;
    Ok(format!("{} {:?}", file.len(), file.modified()?).into())
}

/// Returns a one-line description of why the run with `output` failed on the module named `input`.
pub fn format_failure(output: &Output, input: &str) -> String {
    let messages = String::from_utf8_lossy(&output.stderr);
    let errors = || messages.lines().filter_map(|line| line.strip_prefix("ecsel: error: "));
    let about_input = errors().find_map(|line| line.strip_prefix(input)?.strip_prefix(": "));
    let first_lines = || Vec::from_iter(messages.lines().filter(|line| !line.is_empty()).take(2)).join(" ");
    about_input.map_or_else(|| format!("ecsel failed ({}): {}", output.status, first_lines()), String::from)
}

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
}
