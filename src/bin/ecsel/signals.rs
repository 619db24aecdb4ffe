//! Defers termination signals while a temporary file exists, so that none is leaked.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

static WRITER_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The signal that has been received, or 0.
static PENDING_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Terminates the process with the pending signal, if there is one and no file is being written.
fn raise_pending_signal() {
    let signal = PENDING_SIGNAL.load(SeqCst);
    if signal != 0 && WRITER_COUNT.load(SeqCst) == 0 {
        // SAFETY: both calls take no pointers, and are async-signal-safe.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

extern "C" fn handle_signal(signal: c_int) {
    PENDING_SIGNAL.store(signal, SeqCst);
    raise_pending_signal();
}

/// Catches the termination signals, except those that the parent process has set to be ignored.
pub fn install_handlers() {
    for signal in ecsel_drivers::get_termination_signals() {
        // SAFETY: the handler only accesses atomics and terminates the process.
        unsafe { libc::signal(signal, handle_signal as *const () as libc::sighandler_t) };
    }
}

/// Makes a write to a closed pipe, or beyond the file size limit, return an error instead of raising a signal.
pub fn ignore_write_failures() {
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        // SAFETY: `SIG_IGN` installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Runs `work`, and then restores the action of `signal`.
pub fn preserve_action<T>(signal: c_int, work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigaction`, and the action that is installed is the one that was there.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        let result = work();
        libc::sigaction(signal, &action, std::ptr::null_mut());
        result
    }
}

/// Runs `write` to completion before any signal terminates the process. If a signal is already pending, `write` is not
/// called and this function does not return.
pub fn run_uninterrupted<T>(write: impl FnOnce() -> T) -> T {
    WRITER_COUNT.fetch_add(1, SeqCst);
    let result = (PENDING_SIGNAL.load(SeqCst) == 0).then(write);
    WRITER_COUNT.fetch_sub(1, SeqCst);
    raise_pending_signal();
    // `None` means that a signal is pending, and the last writer is about to terminate the process.
    result.unwrap_or_else(|| {
        loop {
            std::thread::park()
        }
    })
}
