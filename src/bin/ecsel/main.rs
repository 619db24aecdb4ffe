//! The `ecsel` command.
//!
//! It defines the C `main`, so that a program under `--run` inherits nothing from Rust's runtime, which would install
//! signal handlers and an alternate stack, ignore SIGPIPE, and catch the unwinding of `pthread_exit`.
#![no_main]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod arguments;
mod batch;
mod files;
mod heap;
mod inputs;
mod jobserver;
mod reports;
mod run;
mod signals;
mod threads;

use arguments::Arguments;
use batch::BatchStatistics;
use clap::CommandFactory;
use ecsel::{Cancellation, Compiler, Error, Fault, Input, Report};
use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::fmt::Write as _;
use std::io::Write as _;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

/// Lets Tracy plot the heap.
#[cfg(feature = "tracy")]
#[global_allocator]
static ALLOCATOR: tracy_client::ProfiledAllocator<std::alloc::System> =
    tracy_client::ProfiledAllocator::new(std::alloc::System, 0);

/// The exit status that Rust's runtime gives a panic.
const PANIC_STATUS: c_int = 101;

/// The limits on the source line that a diagnostic quotes.
const MAX_EXCERPT_CHARS: usize = 160;
const MAX_CHARS_BEFORE_CARET: usize = 100;

/// The action that follows compilation.
enum Outcome {
    Exit(c_int),
    Run(run::Program),
}

/// # Safety
/// `argv` points to `argc` C strings.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    let run_command_line = || {
        // SAFETY: the C runtime passes valid arguments.
        let get_argument = |index| OsStr::from_bytes(unsafe { CStr::from_ptr(*argv.add(index)) }.to_bytes()).into();
        run_command((0..argc as usize).map(get_argument).collect())
    };
    // The program runs outside `catch_unwind`, and with no value on this stack that has a destructor.
    let outcome = std::panic::catch_unwind(run_command_line).unwrap_or(Outcome::Exit(PANIC_STATUS));
    match outcome {
        Outcome::Exit(status) => status,
        Outcome::Run(program) => program.run(),
    }
}

fn run_command(command_line: Vec<OsString>) -> Outcome {
    #[cfg(feature = "tracy")]
    let _client = tracy_client::Client::start();
    let arguments = match Arguments::from_command_line(command_line) {
        Ok(arguments) => arguments,
        Err(message) => {
            signals::ignore_write_failures();
            // A failure to print the message cannot be reported.
            let _ = message.print().and_then(|()| std::io::stdout().flush());
            return Outcome::Exit(message.use_stderr().into());
        }
    };
    let outcome = if let Some(shell) = arguments.completions {
        let written = ecsel_drivers::write_completions(shell, Arguments::command(), &mut std::io::stdout());
        written.map(|()| Outcome::Exit(0)).map_err(|error| format!("cannot write the completions: {error}"))
    } else if arguments.run {
        run::Program::load(&arguments).map(Outcome::Run)
    } else {
        let start = Instant::now();
        heap::configure_malloc();
        signals::ignore_write_failures();
        signals::install_handlers();
        reserve_standard_descriptors();
        threads::run_in_pool(arguments.threads, threads::Shutdown::Detach, || compile(&arguments, start))
            .map(Outcome::Exit)
    };
    outcome.unwrap_or_else(|message| {
        print_error(&message);
        Outcome::Exit(libc::EXIT_FAILURE)
    })
}

/// Opens the null device on each closed standard descriptor, so that no message is written into an output file.
fn reserve_standard_descriptors() {
    let open_null = || std::fs::File::options().read(true).write(true).open("/dev/null").ok();
    while let Some(file) = open_null().filter(|file| file.as_raw_fd() <= libc::STDERR_FILENO) {
        let _ = file.into_raw_fd();
    }
}

fn print_error(message: &str) {
    ecsel_drivers::print_to_stderr(format_args!("ecsel: error: {message}\n"));
}

/// Compiles the inputs, and returns the exit status.
fn compile(arguments: &Arguments, start: Instant) -> Result<c_int, String> {
    // The operating system reclaims the memory at exit faster than the destructors would free it.
    let compiler = ManuallyDrop::new(Compiler::new(arguments.compiler_options()));
    let mut report = ManuallyDrop::new(Report::default());
    let mut input_files = arguments.input_files.clone();
    let statistics = match &arguments.out_dir {
        Some(directory) => batch::compile_batch(arguments, &compiler, directory, start, &mut report, &mut input_files),
        None => compile_single_module(arguments, &compiler, &mut report).unwrap_or_else(|message| {
            print_error(&message);
            BatchStatistics { failures: vec![(arguments.input_name(), message)], ..BatchStatistics::default() }
        }),
    };
    reports::write_timings(arguments, &report, &input_files)?;
    if arguments.stats.is_some() {
        files::write_file("-".as_ref(), format!("{}\n", statistics.to_json(start, &report)).as_bytes(), &input_files)?;
    }
    Ok((!statistics.failures.is_empty()).into())
}

fn read_input(arguments: &Arguments) -> Result<Input, String> {
    files::read_file(&arguments.inputs[0]).map_err(|error| format!("cannot read {}: {error}", arguments.input_name()))
}

fn compile_single_module(
    arguments: &Arguments,
    compiler: &Compiler,
    report: &mut Report,
) -> Result<BatchStatistics, String> {
    let input = read_input(arguments)?;
    let input_bytes = input.len() as u64;
    heap::prefault_for_input(input.len());
    let contents = compiler.compile_with(input, &Cancellation::default(), report);
    reports::write_dumps(arguments, report)?;
    let contents = ManuallyDrop::new(contents.map_err(|error| format_error(&arguments.input_name(), &error))?);
    if let Some(path) = arguments.output_path() {
        files::write_file(&path, &contents, &arguments.input_files)?;
    }
    Ok(BatchStatistics { compiled: 1, input_bytes, output_bytes: contents.len() as u64, failures: Vec::new() })
}

fn format_error(file: &str, error: &Error) -> String {
    let mut message = match &error.location {
        Some(location) => {
            // A long line is truncated to the part around the column.
            let skipped = location.column.saturating_sub(MAX_CHARS_BEFORE_CARET);
            let excerpt: String = location
                .text
                .chars()
                .skip(skipped)
                .take(MAX_EXCERPT_CHARS)
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect();
            let width = location.column - skipped;
            format!("{file}:{}:{}: {error}\n{excerpt}\n{:>width$}", location.line, location.column, "^")
        }
        // These errors name their own file, or concern none.
        None if matches!(error.fault, Fault::Unavailable(_) | Fault::BadOption(_)) => error.to_string(),
        None => format!("{file}: {error}"),
    };
    if error.additional_error_count > 0 {
        let _ = write!(message, "\n{} more of its functions cannot be compiled", error.additional_error_count);
    }
    message
}
