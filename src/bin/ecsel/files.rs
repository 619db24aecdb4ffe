//! Reading inputs and writing outputs.

use crate::arguments::is_standard_stream;
use ecsel::Input;
use rustix::fs::{FileType, Stat};
use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Linux's limit on the number of symlinks in one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// Reads a file, or standard input for `-`. A mapping would raise SIGBUS if another process truncated the file.
pub fn read_file(path: &Path) -> io::Result<Input> {
    if !is_standard_stream(path) {
        return Ok(Box::new(fs::read(path)?));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(Box::new(bytes))
}

/// The regular files that a command reads, identified by device and inode so that links to them are recognised.
#[derive(Clone, Default)]
pub struct InputFiles(HashSet<(u64, u64)>);

fn get_file_id(status: rustix::io::Result<Stat>) -> Option<(u64, u64)> {
    let status = status.ok().filter(|status| FileType::from_raw_mode(status.st_mode).is_file())?;
    Some((status.st_dev, status.st_ino))
}

impl InputFiles {
    /// Adds the file at `input_path`, or standard input for `-`.
    pub fn insert(&mut self, input_path: &Path) {
        let is_stdin = is_standard_stream(input_path);
        self.0.extend(get_file_id(if is_stdin {
            rustix::fs::fstat(io::stdin())
        } else {
            rustix::fs::stat(input_path)
        }));
    }

    /// Whether the file at `output_path`, or standard output for `-`, is an input.
    pub fn contains(&self, output_path: &Path) -> bool {
        let is_stdout = is_standard_stream(output_path);
        let status = if is_stdout { rustix::fs::fstat(io::stdout()) } else { rustix::fs::stat(output_path) };
        get_file_id(status).is_some_and(|id| self.0.contains(&id))
    }
}

/// What an output path resolves to.
enum Destination {
    /// A regular file, or a name that does not exist yet. The last component is not a symlink.
    File(PathBuf),
    /// An open file descriptor of this process.
    Descriptor(RawFd),
    /// A device, a pipe, or a file descriptor of another process.
    Stream,
}

/// Follows the symlinks at the end of `path`, also dangling ones.
fn resolve_destination(path: &Path) -> io::Result<Destination> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_COUNT {
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_symlink() => {}
            Ok(metadata) if !metadata.is_file() => return Ok(Destination::Stream),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => return Ok(Destination::File(path)),
        }
        let directory = path.parent().unwrap_or(&path);
        // A symlink in procfs denotes an open file. Replacing the file that it names would detach the descriptor.
        if rustix::fs::statfs(directory)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            let is_own = directory.canonicalize().ok() == fs::canonicalize("/proc/self/fd").ok();
            let descriptor = path.file_name().and_then(|name| name.to_str()?.parse().ok()).filter(|_| is_own);
            return Ok(descriptor.map_or(Destination::Stream, Destination::Descriptor));
        }
        path = directory.join(path.read_link()?);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Writes `contents` to `path`, or to standard output for `-`, unless that is one of `input_files`.
///
/// A regular file is replaced atomically, so a failure keeps the old one. Anything else is written in place.
pub fn write_file(path: &Path, contents: &[u8], input_files: &InputFiles) -> Result<(), String> {
    let write_contents = || {
        if input_files.contains(path) {
            return Err(io::Error::other("the output is the same file as an input"));
        }
        if is_standard_stream(path) {
            return io::stdout().write_all(contents).and_then(|()| io::stdout().flush());
        }
        match resolve_destination(path)? {
            Destination::File(path) => crate::signals::run_uninterrupted(|| replace_file(&path, contents)),
            Destination::Stream => File::options().append(true).open(path)?.write_all(contents),
            Destination::Descriptor(descriptor) => {
                #[allow(unsafe_code)]
                // SAFETY: procfs has just listed the descriptor as open, and it is only duplicated.
                let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
                // A duplicate shares the file offset with the shell that opened it.
                File::from(descriptor.try_clone_to_owned()?).write_all(contents)
            }
        }
    };
    write_contents().map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut builder = tempfile::Builder::new();
    // The original error names the temporary file, which the user does not know.
    let temporary = builder.prefix(".ecsel").permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    let mut temporary = temporary.map_err(|error| io::Error::from(error.kind()))?;
    // Without preallocation, ext4 starts writeback at the rename, which takes milliseconds. Not every file system
    // supports it, and the write reports a full one.
    let _ = rustix::fs::fallocate(&temporary, rustix::fs::FallocateFlags::empty(), 0, contents.len() as u64);
    temporary.as_file_mut().write_all(contents)?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}
