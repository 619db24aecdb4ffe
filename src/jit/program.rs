//! Runs a module as the main program of the process, like the C runtime's start-up code.

use std::ffi::{c_char, c_int};

/// The type of `main` and of a constructor. Either may declare fewer parameters.
type EntryPoint<T> = unsafe extern "C-unwind" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> T;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
    static mut program_invocation_name: *mut c_char;
    static mut program_invocation_short_name: *mut c_char;
}

/// A linked module whose constructors have not run. It stays loaded until the process exits.
#[derive(Clone, Copy)]
pub struct JitProgram {
    pub(super) constructors: &'static [usize],
    pub(super) destructors: &'static [usize],
    pub(super) main: usize,
}

/// Calls each of `constructors` with `argv`, which ends in a null pointer.
///
/// # Safety
/// `constructors` holds the addresses of functions that are sound to call now.
pub(super) unsafe fn run_constructors(constructors: &[usize], argv: &mut [*mut c_char]) {
    for &address in constructors {
        // SAFETY: the caller guarantees the soundness of the function.
        unsafe { call_entry_point::<()>(address, argv) };
    }
}

/// # Safety
/// `address` is that of an [`EntryPoint<T>`] that is sound to call now.
unsafe fn call_entry_point<T>(address: usize, argv: &mut [*mut c_char]) -> T {
    // SAFETY: the caller guarantees the soundness of the function.
    unsafe { std::mem::transmute::<usize, EntryPoint<T>>(address)(argv.len() as c_int - 1, argv.as_mut_ptr(), environ) }
}

impl JitProgram {
    /// Runs the constructors and `main`, and exits with its result.
    ///
    /// `pthread_exit` and an uncaught exception unwind through the caller. They behave as in a native program only if
    /// no frame of the caller catches panics or has a destructor.
    ///
    /// # Safety
    /// The program is sound, and is run once. `argv` holds the program's name and arguments as C strings that are never
    /// freed, and then a null pointer. No other thread uses the C library's `program_invocation_name`.
    pub unsafe fn run(self, argv: &'static mut [*mut c_char]) -> ! {
        // SAFETY: the caller guarantees that the program is sound and that `argv` is valid.
        unsafe {
            // `assert`, `err` and `error` print these.
            let last_slash = libc::strrchr(argv[0], b'/'.into());
            program_invocation_name = argv[0];
            program_invocation_short_name = if last_slash.is_null() { argv[0] } else { last_slash.add(1) };
            for &destructor in self.destructors {
                libc::atexit(std::mem::transmute::<usize, extern "C" fn()>(destructor));
            }
            *libc::__errno_location() = 0;
            run_constructors(self.constructors, argv);
            libc::exit(call_entry_point(self.main, argv))
        }
    }
}
