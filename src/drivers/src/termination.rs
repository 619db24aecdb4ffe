//! Ending a driver without leaving a child process or a temporary file.
//!
//! A thread waits for the termination signals. It forwards one to the running child, waits for the child, removes the
//! temporary directories and raises the signal again. It holds [`RESOURCES`] meanwhile, so the main thread cannot
//! start a child. SIGKILL cannot be caught; for it, each child asks the kernel for a signal when its parent dies.
#![allow(unsafe_code)]

use anyhow::{Context, Result};
use libc::c_int;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// The signals with which a user or a build tool cancels a command.
const CANCELLATION_SIGNALS: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// The other asynchronous signals that end a process by default.
const OTHER_SIGNALS: [c_int; 5] = [libc::SIGALRM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGVTALRM, libc::SIGXCPU];

struct Resources {
    /// A driver runs one child at a time.
    child: Option<Pid>,
    directories: Vec<PathBuf>,
}

static RESOURCES: Mutex<Resources> = Mutex::new(Resources { child: None, directories: Vec::new() });

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Returns the asynchronous signals that would end this process. Those that it ignores, as under `nohup`, are omitted.
pub fn get_termination_signals() -> impl Iterator<Item = c_int> {
    CANCELLATION_SIGNALS.into_iter().chain(OTHER_SIGNALS).filter(|&signal| !is_ignored(signal))
}

/// Locks [`RESOURCES`]. The first call starts the signal thread.
fn lock_resources() -> MutexGuard<'static, Resources> {
    static START: Once = Once::new();
    START.call_once(|| {
        let (ready_sender, ready_receiver) = std::sync::mpsc::channel::<()>();
        // The thread installs the handlers, so that the signals keep their default action if it cannot be created.
        let _ = std::thread::Builder::new().spawn(move || {
            let signals = signal_hook::iterator::Signals::new(get_termination_signals());
            drop(ready_sender);
            if let Some(signal) = signals.ok().as_mut().and_then(|signals| signals.forever().next()) {
                terminate(signal, lock_resources());
            }
        });
        let _ = ready_receiver.recv();
    });
    RESOURCES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the signal that stops a child. SIGTERM lets it remove its own temporary files, unless it inherits `SIG_IGN`.
fn get_stop_signal() -> Signal {
    if is_ignored(libc::SIGTERM) { Signal::KILL } else { Signal::TERM }
}

/// Releases `resources`, and ends the process with `signal`. Failures are ignored, since nothing else can be done.
fn terminate(signal: c_int, resources: MutexGuard<Resources>) -> ! {
    if let Some(child) = resources.child {
        let _ = rustix::process::kill_process(child, get_stop_signal());
        let _ = rustix::process::kill_process(child, Signal::CONT);
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(child), WaitIdOptions::EXITED));
    }
    resources.directories.iter().for_each(|directory| _ = std::fs::remove_dir_all(directory));
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

/// Runs `work` to completion before any signal ends the process. `work` must not start a child.
pub(crate) fn run_uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _resources = lock_resources();
    work()
}

/// Asks for a termination signal when the parent process dies. The request survives `exec`.
pub(crate) fn stop_with_parent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(get_stop_signal()))?)
}

/// Starts `command`, and passes the child to `wait`. The child does not outlive this process.
///
/// If the child is cancelled by a signal, so is this process: cancellation must not trigger a fallback.
pub(crate) fn supervise_child(
    command: &mut Command,
    wait: impl FnOnce(Child) -> io::Result<Output>,
) -> io::Result<Output> {
    let parent = rustix::process::getpid();
    let bind_to_parent = move || {
        stop_with_parent()?;
        // The parent may have died before the request.
        if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(bind_to_parent) };
    let mut resources = lock_resources();
    let child = command.spawn()?;
    resources.child = Some(Pid::from_child(&child));
    drop(resources);

    let output = wait(child);
    let mut resources = lock_resources();
    resources.child = None;
    match output.as_ref().ok().and_then(|output| output.status.signal()) {
        Some(signal) if CANCELLATION_SIGNALS.contains(&signal) => terminate(signal, resources),
        _ => output,
    }
}

/// A temporary directory that is removed when it is dropped, and when a signal ends the process.
pub(crate) struct TemporaryDirectory(PathBuf);

impl TemporaryDirectory {
    pub fn create() -> Result<Self> {
        let mut resources = lock_resources();
        let path = tempfile::tempdir().context("cannot create a temporary directory")?.keep();
        resources.directories.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        let mut resources = lock_resources();
        resources.directories.retain(|directory| *directory != self.0);
        // The command's result does not depend on it.
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
