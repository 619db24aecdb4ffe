//! Runs the front end, and reads the test programs.

use std::process::Command;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs `command`, asserts that it succeeds, and returns its stdout.
#[track_caller]
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
pub fn run_for_text(command: &mut Command) -> String {
    String::from_utf8_lossy(&run(command)).into()
}

/// Compiles `source` to bitcode. The extension of `name` selects the language.
pub fn compile_to_bitcode(name: &str, flags: &str, source: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), source).unwrap();
    run(Command::new("clang-22")
        .args(["-c", "-emit-llvm", "-o-", name])
        .args(flags.split_whitespace())
        .current_dir(&directory))
}

/// Returns the name and contents of each `.ll` file in `tests/programs`.
pub fn read_ir_programs() -> Vec<(String, Vec<u8>)> {
    let paths = std::fs::read_dir(format!("{ROOT}/tests/programs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension() == Some("ll".as_ref()));
    paths.map(|path| (path.file_stem().unwrap().display().to_string(), std::fs::read(path).unwrap())).collect()
}

/// Compiles a C or C++ file of `tests/programs` to unoptimised bitcode for `-O2 -g`.
pub fn compile_raw_program(name: &str) -> Vec<u8> {
    let source = std::fs::read_to_string(format!("{ROOT}/tests/programs/{name}")).unwrap();
    let flags = source.lines().find_map(|line| line.strip_prefix("// flags:")).unwrap_or_default();
    compile_to_bitcode(name, &format!("-O2 -g -Xclang -disable-llvm-passes {flags}"), &source)
}
