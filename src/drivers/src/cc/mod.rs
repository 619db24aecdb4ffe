//! `ecsel-cc` and `ecsel-c++`: clang's command line, with ecsel as the back end.
//!
//! Clang's driver parses the command line, and lists the jobs that it would run. The jobs that generate code are
//! changed to write bitcode for ecsel, and the others run unchanged. So the names of outputs and dependency files, and
//! all options of the front end and the linker, behave as in clang.

mod archiver;
mod clang;
mod jobs;
mod option_table;
mod options;
mod outputs;
mod response_files;

pub use archiver::run_archiver;

use crate::termination::TemporaryDirectory;
use crate::{STRICT_VARIABLE, VERSION, ecsel, format_fallback_note, is_env_enabled, print_to_stderr, process};
use anyhow::Result;
use clang::Clang;
use jobs::{Job, JobList};
use options::{Optimizer, Translation};
use response_files::{expand_arguments, pack_arguments, pack_command};
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};

const LLVM_OPT_VARIABLE: &str = "ECSEL_LLVM_OPT";

const HELP: &str = "\
Compiles C and C++ with clang as the front end and ecsel as the back end.

Usage: ecsel-cc [OPTIONS] FILE...
       ecsel-c++ [OPTIONS] FILE...     (also named ecsel-cxx)

The options are clang's: see `clang --help`. Besides those:
      --ecsel-llvm-opt  Keep LLVM's optimiser, and use ecsel only to generate code [env: ECSEL_LLVM_OPT=1]
      --ecsel-strict    Fail instead of falling back to clang [env: ECSEL_STRICT=1]
      --help            Print this text
      --version         Print clang's version, and a line that identifies ecsel, clang and the settings

ECSEL_CLANG names the clang to use. The default is the newest one in the first directory of PATH that has any.

Examples:
  ecsel-cc -O2 -g main.c util.c -o program
  make CC=ecsel-cc CXX=ecsel-c++
  ./configure CC=ecsel-cc
  cmake -B build -DCMAKE_C_COMPILER=ecsel-cc -DCMAKE_CXX_COMPILER=ecsel-c++
  CCACHE_COMPILERCHECK='%compiler% --version' ccache ecsel-cc -O2 -c main.c
";

struct Driver {
    clang: Clang,
    /// The arguments for clang, with response files expanded.
    arguments: Vec<OsString>,
    is_strict: bool,
    keeps_llvm_optimizer: bool,
}

/// Runs the driver, in C++ mode if `is_cxx` is set or the program name ends in `++`.
pub fn main(is_cxx: bool) -> ExitCode {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let is_cxx = arguments.remove(0).as_encoded_bytes().ends_with(b"++") || is_cxx;
    if arguments == ["--help"] {
        return crate::report_result(
            std::io::stdout().write_all(HELP.as_bytes()).map(|()| ExitCode::SUCCESS).map_err(Into::into),
        );
    }
    let mut arguments = expand_arguments(arguments);
    let mut take_option = |option: &str| arguments.extract_if(.., |argument| argument == option).count() > 0;
    let is_strict = take_option("--ecsel-strict") || is_env_enabled(STRICT_VARIABLE);
    let keeps_llvm_optimizer = take_option("--ecsel-llvm-opt") || is_env_enabled(LLVM_OPT_VARIABLE);
    crate::report_result(
        Clang::find(is_cxx).and_then(|clang| Driver { clang, arguments, is_strict, keeps_llvm_optimizer }.run()),
    )
}

impl Driver {
    fn run(&self) -> Result<ExitCode> {
        let has_option = |option: &str| self.arguments.iter().any(|argument| argument == option);
        if has_option("--version") {
            return self.print_version();
        }
        if has_option("-###")
            || self.arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"--autocomplete="))
        {
            return self.exec_clang();
        }
        let temporary_directory = TemporaryDirectory::create()?;
        let Some(job_list) = self.list_jobs(temporary_directory.path())? else {
            drop(temporary_directory);
            return self.exec_clang();
        };
        // The directory is removed now if no job has an intermediate file, so that even SIGKILL leaks nothing.
        let is_temporary = |argument: &OsString| Path::new(argument).starts_with(temporary_directory.path());
        let _temporary_directory =
            job_list.jobs.iter().any(|job| job.0.iter().any(is_temporary)).then_some(temporary_directory);
        outputs::check_outputs(&job_list.jobs)?;
        print_to_stderr(String::from_utf8_lossy(&job_list.messages));
        // As in clang, every source is compiled even if one fails, but a job whose input is missing is skipped.
        let (mut outcome, mut missing_outputs) = (ExitCode::SUCCESS, Vec::new());
        for job in &job_list.jobs {
            if !missing_outputs.iter().any(|&output| job.has_argument(output)) {
                if job_list.is_verbose() {
                    print_to_stderr(format_args!("{job}\n"));
                }
                match self.run_job(job) {
                    Ok(status) if status.success() => continue,
                    Ok(status) if status.code().is_some() => outcome = process::to_exit_code(status),
                    Ok(status) => {
                        outcome = crate::report_result(Err(anyhow::anyhow!("{} failed ({status})", job.program_name())))
                    }
                    Err(error) => outcome = crate::report_result(Err(error)),
                }
                outputs::remove_output(job);
            }
            missing_outputs.extend(job.get_option_value("-o"));
        }
        Ok(outcome)
    }

    fn exec_clang(&self) -> Result<ExitCode> {
        process::exec(self.clang.create_command().args(pack_arguments(&self.arguments)?))
    }

    /// Returns the jobs to run, or `None` if clang must run the whole command: it generates no code, is invalid, or is
    /// unsupported.
    fn list_jobs(&self, temporary_directory: &Path) -> Result<Option<JobList>> {
        // `JobList::query` inserts its options before `--`.
        let option_count = self.arguments.iter().take_while(|&argument| argument != "--").count();
        let (option_arguments, rest) = self.arguments.split_at(option_count);
        let (separator, files) = rest.split_at(rest.len().min(1));
        let arguments = [pack_arguments(option_arguments)?, separator.into(), pack_arguments(files)?].concat();
        let list = |extra: &[&str]| JobList::query(&self.clang, &arguments, extra, temporary_directory);
        let Some(mut job_list) = list(&[])? else { return Ok(None) };
        let fall_back = |cause| self.report_fallback("this command", cause).map(|()| None);
        if job_list.jobs.iter().any(Job::links_with_lto) {
            print_to_stderr("ecsel: note: -flto is ignored: ecsel compiles each unit to machine code on its own\n");
        }
        if job_list.jobs.iter().any(Job::prepares_lto) {
            // With `-flto` the output would be bitcode, which the linker compiles with LLVM.
            match list(&["-fno-lto", "-fno-whole-program-vtables", "-fno-virtual-function-elimination"])? {
                Some(without_lto) => job_list = without_lto,
                None => return fall_back("its options need link-time optimisation"),
            }
        }
        if !job_list.jobs.iter().any(Job::generates_code) {
            return Ok(None);
        }
        match self
            .arguments
            .iter()
            .filter_map(|argument| argument.to_str())
            .find(|argument| options::is_driver_only_option(argument))
        {
            Some(option) => fall_back(&format!("unsupported: {option}")),
            None => Ok(Some(job_list)),
        }
    }

    fn report_fallback(&self, unit: &str, cause: &str) -> Result<()> {
        format_fallback_note(self.is_strict, unit, "clang", cause).map(|note| print_to_stderr(note + "\n"))
    }

    fn run_job(&self, job: &Job) -> Result<ExitStatus> {
        if !job.generates_code() {
            return Ok(process::run(&mut pack_command(&job.to_command())?, None)?.status);
        }
        let unit = job.input().display().to_string();
        let is_addrsig_explicit = self.arguments.iter().any(|argument| argument == "-faddrsig");
        let Translation { mut optimizer, arguments } = match options::translate(job, is_addrsig_explicit) {
            Ok(translation) => translation,
            Err(option) => {
                self.report_fallback(&unit, &format!("unsupported: {option}"))?;
                return Ok(process::run(&mut pack_command(&job.to_command())?, None)?.status);
            }
        };
        if self.keeps_llvm_optimizer && optimizer == Optimizer::Ecsel {
            optimizer = Optimizer::Llvm;
        }
        let emit_bitcode = |job: &Job, runs_passes: bool, input: Option<&[u8]>| {
            process::run(pack_command(&job.to_bitcode_command(runs_passes))?.stdout(Stdio::piped()), input)
        };
        let mut bitcode = emit_bitcode(job, optimizer != Optimizer::Ecsel, None)?;
        if bitcode.status.success() && optimizer == Optimizer::Ecsel && options::needs_llvm_passes(&bitcode.stdout) {
            optimizer = Optimizer::Llvm;
            bitcode = emit_bitcode(&job.with_ir_input(), true, Some(&bitcode.stdout))?;
        }
        if !bitcode.status.success() {
            return Ok(bitcode.status);
        }
        let mut command = ecsel::create_command()?;
        command.arg(optimizer.level_option()).args(arguments).arg("-").stdout(Stdio::inherit());
        let compiled = process::run(&mut command, Some(&bitcode.stdout))?;
        if compiled.status.success() {
            return options::report_warnings(job, &compiled.stderr).map(|()| compiled.status);
        }
        self.report_fallback(&unit, &ecsel::format_failure(&compiled, "<stdin>"))?;
        Self::compile_with_clang(job, &bitcode.stdout, optimizer != Optimizer::Ecsel)
    }

    /// Compiles `job` from its `bitcode` with clang. The source, or a file that it includes, may be a pipe that was
    /// already read.
    fn compile_with_clang(job: &Job, bitcode: &[u8], is_optimized: bool) -> Result<ExitStatus> {
        let mut command = pack_command(&job.with_ir_input().to_command())?;
        command.args(is_optimized.then_some("-disable-llvm-passes")).stderr(Stdio::piped());
        let mut output = process::run(&mut command, Some(bitcode))?;
        if !output.status.success() && Path::new(job.input()).is_file() {
            // A back-end error has a source location only when clang compiles from source. `-w` avoids repeating the
            // warnings.
            let mut command = pack_command(&job.to_command())?;
            let from_source = process::run(command.arg("-w").stderr(Stdio::piped()), None)?;
            if !from_source.status.success() {
                output = from_source;
            }
        }
        print_to_stderr(String::from_utf8_lossy(&output.stderr));
        Ok(output.status)
    }

    /// Prints the version. Build tools identify the compiler family by the first line, and caches hash the whole text.
    fn print_version(&self) -> Result<ExitCode> {
        let mut text = process::capture_stdout(self.clang.create_command().args(pack_arguments(&self.arguments)?))?;
        // A cache may be shared between machines, so ecsel's contents are hashed. Clang is too large for that.
        let ecsel_build_id = ecsel::compute_build_id(|path| std::fs::read(path))?;
        let build = ecsel::hash_bytes(&[ecsel_build_id.into(), ecsel::get_file_stamp(&self.clang.path)?].concat());
        let settings = [(STRICT_VARIABLE, self.is_strict), (LLVM_OPT_VARIABLE, self.keeps_llvm_optimizer)];
        let settings = settings.map(|(name, value)| format!("{name}={}", u8::from(value))).join(" ");
        writeln!(text, "Back end: ecsel {VERSION} (build {build}, {settings})")?;
        std::io::stdout().write_all(&text)?;
        Ok(ExitCode::SUCCESS)
    }
}
