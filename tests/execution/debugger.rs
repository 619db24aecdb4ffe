//! Compares gdb's output for the programs in `tests/debugger` with its output when LLVM compiles them at `-O0`.
//!
//! At `-O0`, the commands in `NAME.gdb` must print the same text. At every level, each call of `stop` must have the
//! same backtrace, and each variable must have the same value or, in optimised code, be optimised out.

use crate::support::directory::{TestDirectory, TestResult, ensure, ensure_equal};
use libtest_mimic::Trial;
use std::path::Path;

const SETTINGS: &str =
    "set width 0\nset confirm off\nset print address off\nset print entry-values no\nset auto-load off\n";
const BREAKPOINT_COMMANDS: &str = "set print frame-arguments none\nbreak stop\nrun\nwhile $_isvoid($_exitcode)\necho STOP\\n\n\
    frame apply level 1-3 -s info args\nframe apply level 1-3 -s info locals\ncontinue\nend\n";
const OPTIMIZED_OUT: &str = "<optimized out>";

struct Configuration {
    name: &'static str,
    clang: &'static str,
    /// `None` if the configuration applies only to clang.
    rustc: Option<&'static str>,
    ecsel: &'static str,
    output: &'static str,
    /// The minimum percentage of variables that must have a value.
    min_available_percent: usize,
}

#[rustfmt::skip]
const CONFIGURATIONS: [Configuration; 7] = [
    Configuration { name: "debug", clang: "clang-22 -O0", rustc: Some("-Copt-level=0"), ecsel: "-O0", output: "o", min_available_percent: 100 },
    Configuration { name: "opt", clang: "clang-22 -O2", rustc: Some("-Copt-level=2"), ecsel: "-O2", output: "o", min_available_percent: 40 },
    Configuration {
        name: "raw", clang: "clang-22 -O2 -Xclang -disable-llvm-passes", rustc: Some("-Copt-level=2 -Cno-prepopulate-passes"),
        ecsel: "-O3", output: "o", min_available_percent: 40,
    },
    Configuration { name: "debug_assembly", clang: "clang-22 -O0 -gdwarf-4", rustc: None, ecsel: "-O0", output: "s", min_available_percent: 100 },
    Configuration { name: "opt_assembly", clang: "clang-22 -O2", rustc: None, ecsel: "-O2", output: "s", min_available_percent: 40 },
    Configuration { name: "llvm16_debug", clang: "clang-16 -O0", rustc: None, ecsel: "-O0", output: "o", min_available_percent: 100 },
    Configuration { name: "llvm16_opt", clang: "clang-16 -O2 -gdwarf-4", rustc: None, ecsel: "-O2", output: "o", min_available_percent: 40 },
];

pub fn create_trials() -> Vec<Trial> {
    let mut trials = vec![Trial::test("debugger::linked_modules_keep_their_units", linked_modules_keep_their_units)];
    for file in ["values.c", "classes.cpp", "enums.rs"] {
        for configuration in
            CONFIGURATIONS.iter().filter(|configuration| configuration.rustc.is_some() || !file.ends_with(".rs"))
        {
            let (stem, _) = file.split_once('.').unwrap();
            trials.push(Trial::test(format!("debugger::{stem}::{}", configuration.name), move || {
                check(file, configuration)
            }));
        }
    }
    trials
}

/// Builds `./ours` with ecsel and `./reference` with LLVM.
fn build(directory: &TestDirectory, file: &str, configuration: &Configuration) -> TestResult {
    let mut libraries = String::new();
    if let Some(level) = configuration.rustc.filter(|_| file.ends_with(".rs")) {
        let rustc = format!("rustc --edition=2024 -g -Cprefer-dynamic -Crpath -Ccodegen-units=1 {file}");
        directory.run(&format!("{rustc} -o theirs"))?;
        directory.run(&format!("{rustc} {level} --emit=llvm-bc -o ours.bc"))?;
        let sysroot = directory.run("rustc --print target-libdir")?;
        let standard = directory.run(&format!("find {sysroot} -name libstd-*.so"))?;
        libraries = format!("{standard} -Wl,-rpath,{sysroot}");
    } else {
        let clang = configuration.clang.split(' ').next().unwrap_or_default();
        directory.run(&format!("{clang} -g {file} -lstdc++ -o theirs"))?;
        directory.run(&format!("{} -g -c -emit-llvm {file} -o ours.bc", configuration.clang))?;
    }
    directory.run(&format!("ecsel {} ours.bc -o ours.{}", configuration.ecsel, configuration.output))?;
    directory.run(&format!("g++ ours.{} {libraries} -o ours", configuration.output))?;
    verify(directory, "ours")
}

fn verify(directory: &TestDirectory, file: &str) -> TestResult {
    let report = directory.run(&format!("llvm-dwarfdump-22 --verify {file}"))?;
    ensure(report.contains("No errors") && !report.contains("warning"), report)
}

/// Returns gdb's output without the process ID.
fn run_gdb(directory: &TestDirectory, program: &str, commands: &str) -> TestResult<String> {
    directory.write("commands", [SETTINGS, commands].concat())?;
    let printed = directory.run(&format!("gdb -nx -batch -x commands {program}"))?;
    Ok(printed.lines().filter(|line| !line.starts_with('[')).flat_map(|line| [line, "\n"]).collect())
}

/// Parses each frame of each breakpoint hit, with its variables and their values.
fn parse_frames(printed: &str) -> Vec<(&str, Vec<(&str, &str)>)> {
    let (mut frames, mut is_listing) = (Vec::<(&str, Vec<_>)>::new(), false);
    for line in printed.lines() {
        match (line.split_once(" = "), frames.last_mut()) {
            _ if line == "STOP" || line.starts_with("Breakpoint") => is_listing = line == "STOP",
            _ if line.starts_with('#') => frames.push((line, Vec::new())),
            (Some(variable), Some((_, variables))) if is_listing && !line.contains('\t') => variables.push(variable),
            _ => {}
        }
    }
    // The frames above `main` belong to the C library.
    frames.retain(|(frame, _)| !frame.contains(" at /") && !frame.contains(" at library/"));
    frames
}

/// Whether `value` equals `expected`, except for fields that are optimised out.
fn matches_available_fields(value: &str, mut expected: &str) -> bool {
    let mut parts = value.split(OPTIMIZED_OUT);
    let Some(rest) = parts.next().and_then(|first| expected.strip_prefix(first)) else { return false };
    expected = rest;
    let is_found = parts.all(|part| expected.split_once(part).map(|(_, rest)| expected = rest).is_some());
    is_found && (expected.is_empty() || value.contains(OPTIMIZED_OUT))
}

fn check(file: &str, configuration: &Configuration) -> TestResult {
    let (directory, path) =
        (TestDirectory::new()?, Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/debugger").join(file));
    directory.copy(&path, file)?;
    build(&directory, file, configuration)?;
    if configuration.ecsel == "-O0" {
        let commands = std::fs::read_to_string(path.with_added_extension("gdb"))?;
        ensure_equal(&run_gdb(&directory, "ours", &commands)?, &run_gdb(&directory, "theirs", &commands)?)?;
    }

    let [ours, reference] =
        [run_gdb(&directory, "ours", BREAKPOINT_COMMANDS)?, run_gdb(&directory, "theirs", BREAKPOINT_COMMANDS)?];
    let [ours, reference] = [parse_frames(&ours), parse_frames(&reference)];
    let headings = |frames: &[(&str, _)]| String::from_iter(frames.iter().flat_map(|frame| [frame.0, "\n"]));
    ensure_equal(&headings(&ours), &headings(&reference))?;
    let (mut available_count, mut total_count) = (0, 0);
    for ((frame, ours), (_, mut reference)) in ours.into_iter().zip(reference) {
        total_count += reference.len();
        for (name, value) in ours
            .into_iter()
            .filter(|(_, value)| !value.starts_with(OPTIMIZED_OUT) && !value.ends_with("been optimized out>"))
        {
            // Among variables of one name, the innermost is listed first. LLVM 16 omits some variables even at -O0.
            let index = reference.iter().position(|&(other, expected)| {
                other == name && (expected == OPTIMIZED_OUT || matches_available_fields(value, expected))
            });
            reference.remove(index.ok_or_else(|| format!("in {frame}: {name} is {value}, among {reference:?}"))?);
            available_count += 1;
        }
    }
    ensure(
        total_count > 20 && 100 * available_count >= configuration.min_available_percent * total_count,
        format_args!("{available_count} of {total_count} variables have a value"),
    )
}

fn linked_modules_keep_their_units() -> TestResult {
    let directory = TestDirectory::new()?;
    directory.write("a.c", "static int own = 1; int other(void); int main(void) { return own + other(); }")?;
    directory.write("b.cpp", "static long own = -1; extern \"C\" int other() { return own; }")?;
    directory.run("clang-22 -g -c -emit-llvm a.c b.cpp")?;
    directory.run("llvm-link-22 a.bc b.bc -o both.bc")?;
    directory.run("ecsel -O0 both.bc")?;
    verify(&directory, "both.o")?;
    directory.run("gcc both.o -o both")?;
    let printed =
        run_gdb(&directory, "both", "break other\nrun\nprint own\nshow language\nup\nprint own\nshow language\n")?;
    let expected = ["$1 = -1", "currently c++", "$2 = 1", "currently c\""];
    ensure(expected.iter().all(|part| printed.contains(part)), printed)
}
