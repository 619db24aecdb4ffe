//! `--run`: executes a module as the main program of this process.
#![allow(unsafe_code)]

use crate::arguments::Arguments;
use crate::threads::{self, Shutdown};
use crate::{format_error, jobserver, read_input, reports, signals};
use ecsel::jit::{JitObject, JitProgram};
use ecsel::{Cancellation, Compiler, Report};
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;

/// A linked program and its `argv`. It has no destructor.
#[derive(Clone, Copy)]
pub struct Program {
    program: JitProgram,
    argv: *mut [*mut c_char],
}

fn compile(arguments: &Arguments) -> Result<JitObject, String> {
    let (compiler, mut report) = (Compiler::new(arguments.compiler_options()), Report::default());
    let object = compiler.compile_for_jit(read_input(arguments)?, &Cancellation::default(), &mut report);
    reports::write_dumps(arguments, &report)?;
    reports::write_timings(arguments, &report, &arguments.input_files)?;
    object.map_err(|error| format_error(&arguments.input_name(), &error))
}

impl Program {
    /// Compiles and links the module. The compiler's threads and signal handlers are removed before any code is loaded.
    pub fn load(arguments: &Arguments) -> Result<Self, String> {
        let compile_in_pool = || threads::run_in_pool(arguments.threads, Shutdown::Join, || compile(arguments));
        let object = signals::preserve_action(jobserver::HELPER_SIGNAL, compile_in_pool)?;
        // SAFETY: the user requested that this program run with these libraries.
        let program = unsafe { object.link_program(&arguments.jit_options()) };
        let program = program.map_err(|error| format_error(&arguments.input_name(), &error))?;
        let program = program.ok_or_else(|| format!("{} defines no `main`", arguments.input_name()))?;

        let name = arguments.inputs[0].as_os_str();
        let argv = [name].into_iter().chain(arguments.program_arguments.iter().map(AsRef::as_ref));
        let argv = argv.map(|argument| CString::new(argument.as_bytes()).unwrap_or_default().into_raw());
        Ok(Self { program, argv: Vec::from_iter(argv.chain([std::ptr::null_mut()])).leak() })
    }

    pub fn run(self) -> ! {
        // SAFETY: this is the only thread, and `argv` is leaked and ends in a null pointer.
        unsafe { self.program.run(&mut *self.argv) }
    }
}
