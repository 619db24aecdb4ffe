//! The perf map, from which `perf report` reads the names of JIT-compiled functions.

use crate::Fault;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

/// Appends the address, size and name of each of `functions` to this process's perf map.
pub(super) fn append_perf_map<'a>(functions: impl Iterator<Item = (usize, u64, &'a [u8])>) -> Result<(), Fault> {
    let lines: String =
        functions.map(|(address, size, name)| format!("{address:x} {size:x} {}\n", name.escape_ascii())).collect();
    let path = format!("/tmp/perf-{}.map", std::process::id());
    // The path is predictable, so a symlink that another user has created there must not be followed.
    let file = std::fs::File::options().append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(&path);
    let written = file.and_then(|mut file| file.write_all(lines.as_bytes()));
    written.map_err(|error| Fault::unavailable(format_args!("cannot write {path}: {error}")))
}
