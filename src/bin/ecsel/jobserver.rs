//! Connection to the jobserver of `make` or `cargo`.
#![allow(unsafe_code)]

use ::jobserver::Client;
use rustix::fs::{FileType, Stat};
use std::os::fd::{BorrowedFd, RawFd};

/// The signal with which the `jobserver` crate interrupts its helper thread. The crate never removes its handler.
pub const HELPER_SIGNAL: i32 = libc::SIGUSR1;

/// Connects to the jobserver that the environment names. Call it before any file is opened.
///
/// `make` closes its descriptors for a recipe without `+` and leaves them in `MAKEFLAGS`, so a script may have reused
/// their numbers. Reading a token from such a descriptor, or writing one, would corrupt the script's data.
pub fn connect() -> Option<Client> {
    let flags = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"].into_iter().find_map(std::env::var_os)?;
    let flags = flags.to_str()?;
    let (_, rest) = flags.rsplit_once("--jobserver-auth=").or_else(|| flags.rsplit_once("--jobserver-fds="))?;
    let address = rest.split(' ').next()?;
    if let Some(path) = address.strip_prefix("fifo:") {
        get_pipe_id(rustix::fs::stat(path).ok()?)?;
    } else {
        let (read_end, write_end) = address.split_once(',')?;
        if get_descriptor_pipe_id(read_end)? != get_descriptor_pipe_id(write_end)? {
            return None;
        }
    }
    // SAFETY: the descriptors are inherited, and are the two ends of one pipe.
    unsafe { Client::from_env() }
}

/// Returns the device and inode of a pipe.
fn get_pipe_id(status: Stat) -> Option<(u64, u64)> {
    FileType::from_raw_mode(status.st_mode).is_fifo().then_some((status.st_dev, status.st_ino))
}

fn get_descriptor_pipe_id(number: &str) -> Option<(u64, u64)> {
    let descriptor = number.parse::<RawFd>().ok().filter(|&descriptor| descriptor >= 0)?;
    // SAFETY: `fstat` changes nothing, and fails if the descriptor is closed.
    get_pipe_id(rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?)
}
