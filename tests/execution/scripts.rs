//! Shell tests of the commands: `tests/scripts/SUITE/NAME.sh` is the test `SUITE::NAME`, and passes if it exits with
//! status 0.

use crate::support::directory::{TestDirectory, TestResult};
use libtest_mimic::Trial;
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The prefix of every script. A fallback to LLVM is an error unless the script unsets `ECSEL_STRICT`.
const PRELUDE: &str = r#"
set -eux
unset RUSTC_WRAPPER RUSTFLAGS CARGO_TARGET_DIR CARGO_BUILD_TARGET CARGO_INCREMENTAL MAKEFLAGS
export ECSEL_STRICT=1 ECSEL_CLANG=clang-22
# `fails COMMAND...` leaves the messages in the file `errors`.
fails() { if "$@" 2>errors; then return 1; fi; }
lacks() { if grep "$@"; then return 1; fi; }
# Runs program.$1 natively and under --run, with the other arguments, and compares the output and the exit status.
compare_with_native() {
  clang-22 -O1 -c -emit-llvm program.$1 -o program.bc
  mkdir -p native
  clang++-22 program.bc -o native/program.bc
  (set +x; cd native; ./program.bc "${@:2}" 2>&1 || echo "status $?") >expected
  (set +x; ecsel -j4 --run program.bc -- "${@:2}" 2>&1 || echo "status $?") >actual
  diff expected actual
}
is_ours() { readelf -p .comment "$1" | grep ' ecsel [0-9]'; }
"#;

pub fn create_trials() -> Vec<Trial> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let entries = WalkDir::new(&root).min_depth(2).sort_by_file_name();
    let create_trial = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace('/', "::");
        Trial::test(name, move || run(&path))
    };
    entries.into_iter().map(|entry| create_trial(entry.unwrap().into_path())).collect()
}

fn run(script: &Path) -> TestResult {
    let (directory, commands) = (TestDirectory::new()?, Path::new(env!("CARGO_BIN_EXE_ecsel-cc")).parent().unwrap());
    let path = format!("commands='{}'\nPATH=$commands:$PATH", commands.display());
    directory.write("test.sh", [&path, PRELUDE, &fs::read_to_string(script)?].concat())?;
    directory.run("bash test.sh").map(drop)
}
