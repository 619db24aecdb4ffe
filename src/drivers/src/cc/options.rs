//! The options of `clang -cc1` that are not recorded in the IR. Each is translated for ecsel, ignored as a hint, or
//! rejected.

use super::jobs::Job;
use super::option_table::{CC1_OPTIONS, OptionKind};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The optimiser that runs on a translation unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimizer {
    /// Clang runs only its `-O0` passes.
    None,
    Ecsel,
    Llvm,
}

impl Optimizer {
    /// The `-O` option for ecsel.
    pub fn level_option(self) -> &'static str {
        match self {
            Self::None => "-O0",
            Self::Llvm => "-O2",
            Self::Ecsel => "-O3",
        }
    }
}

/// The options whose value, the next argument, may start with a dash.
const OPTIONS_WITH_ARBITRARY_VALUE: &[&str] = &[
    "-D",
    "-U",
    "-I",
    "-MT",
    "-MQ",
    "-o",
    "-dependency-file",
    "-dumpdir",
    "-dwarf-debug-flags",
    "-main-file-name",
    "-record-command-line",
    "-default-function-attr",
    "-aux-target-feature",
];

/// The values of `-mllvm` that clang adds by default, and that have no effect on ecsel's output.
const IGNORED_LLVM_OPTIONS: &[&str] = &["-treat-scalable-fixed-error-as-warning", "-x86-asm-syntax=att"];

/// The prefixes of the `-mllvm` values that configure the LLVM passes that still run.
const LLVM_PASS_OPTIONS: &[&str] =
    &["-enable-matrix", "-asan-", "-msan-", "-tsan-", "-instrprof-", "-sanitizer-coverage-"];

/// The ecsel invocation that corresponds to a job.
pub struct Translation {
    pub optimizer: Optimizer,
    /// The arguments other than the optimisation level and the input.
    pub arguments: Vec<OsString>,
}

/// Translates a `job` that generates code, or returns the first unsupported option.
///
/// `is_addrsig_explicit` distinguishes the user's `-faddrsig` from the one that clang adds by default.
pub fn translate(job: &Job, is_addrsig_explicit: bool) -> Result<Translation, String> {
    let (mut optimizes, mut needs_passes, mut arguments) = (false, false, Vec::<OsString>::new());
    let mut features = Vec::new();
    // The program and its input are not options.
    let mut job_arguments = job.0[1..job.0.len() - 1].iter().map(|argument| argument.to_string_lossy());
    let has_architecture =
        |name: &[u8]| job.get_option_value("-triple").is_some_and(|triple| triple.as_bytes().starts_with(name));
    let is_ir_input = job.get_option_value("-x").is_some_and(|language| language == "ir");
    let has_debug_info =
        is_ir_input || job.0.iter().any(|argument| argument.as_bytes().starts_with(b"-debug-info-kind="));
    while let Some(argument) = job_arguments.next() {
        let mut take_value = || job_arguments.next().unwrap_or_default();
        match &*argument {
            "-ffunction-sections" => arguments.push("-function-sections".into()),
            "-fdata-sections" => arguments.push("-data-sections".into()),
            // GNU as rejects `.addrsig`. Without the table, a linker treats every address as significant.
            "-faddrsig" if !is_addrsig_explicit && !job.has_argument("-emit-obj") => {}
            "-faddrsig" => arguments.push("-addrsig".into()),
            "-fno-ident" | "-Qn" => arguments.push("-no-ident".into()),
            "-mrelocation-model" => arguments.push(format!("-relocation-model={}", take_value()).into()),
            // These apply to the functions that an IR input or one of LLVM's passes gives no attributes.
            "-target-cpu" => arguments.push(format!("-mcpu={}", take_value()).into()),
            "-target-feature" => features.push(take_value()),
            "-target-abi" => match &*take_value() {
                "aapcs" | "lp64d" | "sysv" => {}
                abi => return Err(format!("-mabi={abi}")),
            },
            // The code model of a source file becomes a module flag, and that of an IR input does not.
            "-mcmodel=tiny" | "-mcmodel=small" => {}
            "-mcmodel=medium" if has_architecture(b"riscv64") => {}
            model if is_ir_input && model.starts_with("-mcmodel=") => return Err(model.into()),
            "-mllvm" => match &*take_value() {
                "-x86-asm-syntax=intel" => return Err("-masm=intel".into()),
                option if IGNORED_LLVM_OPTIONS.contains(&option) => {}
                option if LLVM_PASS_OPTIONS.iter().any(|start| option.starts_with(start)) => needs_passes = true,
                option => return Err(format!("-mllvm {option}")),
            },
            // Clang passes the version even after `-g0`.
            "-dwarf-version=2" | "-dwarf-version=3" if !has_debug_info => {}
            // Descriptors are AArch64's only dialect.
            "-enable-tlsdesc" if has_architecture(b"aarch64") => {}
            option if OPTIONS_WITH_ARBITRARY_VALUE.contains(&option) || option.starts_with("-plugin-arg-") => {
                _ = take_value()
            }
            option if option.starts_with("-O") => optimizes = option != "-O0",
            option if option.starts_with('-') => match CC1_OPTIONS.get(option) {
                Some(OptionKind::FrontEnd | OptionKind::Implemented | OptionKind::Hint) => {}
                Some(OptionKind::NeedsLlvmPasses) => needs_passes = true,
                Some(OptionKind::Rejected(driver_option)) => return Err(driver_option.into()),
                None => return Err(format!("-Xclang {option}")),
            },
            _ => {}
        }
    }
    arguments.push(format!("-default-mattr={}", features.join(",")).into());
    arguments.push(if job.has_argument("-emit-obj") { "-filetype=obj" } else { "-filetype=asm" }.into());
    let mut output = OsString::from("-o=");
    output.push(job.get_option_value("-o").unwrap_or("-".as_ref()));
    arguments.push(output);
    let optimizer = match (optimizes, needs_passes) {
        (false, _) => Optimizer::None,
        (true, false) => Optimizer::Ecsel,
        (true, true) => Optimizer::Llvm,
    };
    Ok(Translation { optimizer, arguments })
}

/// How the user's options treat `-Wattribute-warning`, which is the only warning that ecsel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Severity {
    Ignored,
    Warning,
    Error,
}

fn get_warning_severity(job: &Job) -> Severity {
    // An option that names the warning overrides the general ones, in any order.
    let (mut is_enabled, mut is_error, mut all_are_errors) = (true, None, false);
    for option in job.0.iter().filter_map(|argument| argument.to_str()) {
        match option {
            "-w" => return Severity::Ignored,
            "-Werror" | "-Wno-error" => all_are_errors = option == "-Werror",
            "-Wattribute-warning" => is_enabled = true,
            "-Wno-attribute-warning" | "-Wno-everything" => is_enabled = false,
            "-Werror=attribute-warning" => (is_enabled, is_error) = (true, Some(true)),
            "-Wno-error=attribute-warning" => is_error = Some(false),
            _ => {}
        }
    }
    match (is_enabled, is_error.unwrap_or(all_are_errors)) {
        (false, _) => Severity::Ignored,
        (true, false) => Severity::Warning,
        (true, true) => Severity::Error,
    }
}

/// Prints the warnings in ecsel's `stderr` as the options of `job` request, and fails if those make them errors.
pub fn report_warnings(job: &Job, stderr: &[u8]) -> anyhow::Result<()> {
    let (text, unit) = (String::from_utf8_lossy(stderr), job.input().display());
    let warnings = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("ecsel: warning: <stdin>: ")));
    match get_warning_severity(job) {
        Severity::Ignored => {}
        Severity::Warning => warnings.iter().for_each(|warning| {
            crate::print_to_stderr(format_args!("ecsel: warning: {unit}: {warning} [-Wattribute-warning]\n"))
        }),
        Severity::Error => {
            let errors = warnings.iter().map(|warning| format!("{unit}: {warning} [-Werror,-Wattribute-warning]"));
            anyhow::ensure!(warnings.is_empty(), Vec::from_iter(errors).join("\n"));
        }
    }
    Ok(())
}

/// Whether clang's driver implements `option` itself, which it does not do under `-###`.
pub fn is_driver_only_option(option: &str) -> bool {
    ["-MJ", "-gen-cdb-fragment-path", "-fproc-stat-report", "-gen-reproducer"]
        .iter()
        .any(|start| option.starts_with(start))
}

/// Whether `bitcode` declares intrinsics that only LLVM's passes lower. Its string table stores global names unencoded.
pub fn needs_llvm_passes(bitcode: &[u8]) -> bool {
    let families: [&[u8]; 3] = [b"coro.", b"instrprof.", b"matrix."];
    memchr::memmem::find_iter(bitcode, b"llvm.")
        .any(|start| families.iter().any(|family| bitcode[start + b"llvm.".len()..].starts_with(family)))
}
