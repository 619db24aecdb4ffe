//! File tests: one directory for each pass, with IR as input and printed text as output.
//!
//! The first line of each `.ll` file holds the options, such as `; -O2 --print-after=combine`. The `.expected` file of
//! the same stem holds the output. `ECSEL_BLESS=1` regenerates the `.expected` files.

#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::{Arguments, Trial};
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use support::directory::{TestResult, ensure, ensure_equal};
use walkdir::WalkDir;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests");
    let paths = WalkDir::new(&root).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let trials = paths.filter(|path| path.extension() == Some("ll".as_ref())).map(|path| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace('/', "::");
        Trial::test(name, move || check(&path))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn check(input: &Path) -> TestResult {
    let text = fs::read_to_string(input)?;
    let options = Vec::from_iter(text.lines().next().unwrap_or_default().split_whitespace().skip(1));
    let output_option = if options.contains(&"--emit-llvm") { "-o=-" } else { "-filetype=null" };
    let output = Command::new(env!("CARGO_BIN_EXE_ecsel"))
        .args(options)
        .args(["--verify", output_option])
        .arg(input)
        .output()?;
    let (printed, expected) =
        (String::from_utf8([output.stderr, output.stdout].concat())?, input.with_extension("expected"));
    ensure(output.status.success(), &printed)?;
    if std::env::var_os("ECSEL_BLESS").is_some() {
        fs::write(&expected, &printed)?;
    }
    ensure_equal(&printed, &fs::read_to_string(expected)?)
}
