//! Runs commands in a temporary directory.

use libtest_mimic::Failed;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

pub type TestResult<T = ()> = Result<T, Failed>;

/// The timeout of one command.
const TIMEOUT_SECONDS: &str = "120";

pub struct TestDirectory(TempDir);

impl TestDirectory {
    pub fn new() -> TestResult<Self> {
        Ok(Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> TestResult {
        Ok(fs::write(self.0.path().join(name), contents)?)
    }

    pub fn read(&self, name: &str) -> TestResult<Vec<u8>> {
        Ok(fs::read(self.0.path().join(name))?)
    }

    pub fn copy(&self, from: &Path, name: &str) -> TestResult {
        self.write(name, fs::read(from)?)
    }

    /// Runs a command line of whitespace-separated arguments and returns its stdout. A nonzero exit status is an error.
    pub fn run(&self, line: &str) -> TestResult<String> {
        let arguments =
            line.split_whitespace().map(|word| if word == "ecsel" { env!("CARGO_BIN_EXE_ecsel") } else { word });
        let output = Command::new("timeout").arg(TIMEOUT_SECONDS).args(arguments).current_dir(&self.0).output()?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if output.status.success() {
            Ok(stdout)
        } else {
            Err(format!("`{line}` failed ({})\n{stderr}", output.status).into())
        }
    }
}

pub fn ensure(condition: bool, message: impl std::fmt::Display) -> TestResult {
    if condition { Ok(()) } else { Err(message.into()) }
}

/// Fails with the first differing lines unless `actual` equals `expected`.
pub fn ensure_equal(actual: &str, expected: &str) -> TestResult {
    let pairs = actual.lines().zip(expected.lines()).filter(|(actual, expected)| actual != expected).take(20);
    let lines: String =
        pairs.map(|(actual, expected)| format!("\n  printed `{actual}`\n  expected `{expected}`")).collect();
    let counts = [actual, expected].map(|text| text.lines().count());
    ensure(actual == expected, format_args!("{} lines printed, {} expected{lines}", counts[0], counts[1]))
}
