//! Response files, with the GNU quoting rules that clang, `ld` and `as` share.

use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Linux accepts 128 KiB in one argument, and at least as much in all arguments and the environment together.
const MAX_INLINE_SIZE: usize = 96 * 1024;

/// Replaces each `@FILE` in `arguments` with its contents. Every file is read once, since it may be a pipe.
///
/// An argument is left to clang if its file cannot be read, is in UTF-16 or includes itself.
pub fn expand_arguments(arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.iter().any(|argument| argument == "--rsp-quoting=windows" || argument == "--driver-mode=cl") {
        return arguments;
    }
    let mut expanded = Vec::new();
    // The files that are being expanded, each with its remaining arguments.
    let mut stack = vec![(PathBuf::new(), arguments.into_iter())];
    while let Some((_, remaining)) = stack.last_mut() {
        let Some(argument) = remaining.next() else {
            stack.pop();
            continue;
        };
        let path = argument.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path)));
        let path = path.filter(|path| stack.iter().all(|(open_path, _)| open_path != path));
        let is_utf16 = |text: &[u8]| text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
        match path.and_then(|path| Some((path, std::fs::read(path).ok()?))) {
            Some((path, text)) if !is_utf16(&text) => stack.push((path.into(), split_arguments(&text).into_iter())),
            _ => expanded.push(argument),
        }
    }
    expanded
}

/// Splits `text` at white space. Unlike in a shell, a backslash also escapes inside single quotes, and `#` is no
/// comment.
fn split_arguments(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let (mut arguments, mut argument, mut open_quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\\', _) => argument.get_or_insert_default().push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => open_quote = Some(byte),
            _ if open_quote == Some(byte) => {
                open_quote = None;
                argument.get_or_insert_default();
            }
            (b' ' | b'\t' | b'\r' | b'\n', None) => arguments.extend(argument.take()),
            _ => argument.get_or_insert_default().push(byte),
        }
    }
    arguments.into_iter().chain(argument).map(OsString::from_vec).collect()
}

/// Returns `arguments`, or an `@FILE` that holds them if they might exceed the limits of `execve`.
///
/// The file is in memory and has no name, so nothing has to remove it. Children inherit its descriptor.
pub fn pack_arguments(arguments: &[impl AsRef<OsStr>]) -> Result<Vec<OsString>> {
    let arguments = arguments.iter().map(AsRef::as_ref);
    if arguments.clone().map(|argument| argument.len() + 1 + size_of::<usize>()).sum::<usize>() <= MAX_INLINE_SIZE {
        return Ok(arguments.map(OsString::from).collect());
    }
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    let create_file = || {
        let mut file = File::from(rustix::fs::memfd_create("arguments", rustix::fs::MemfdFlags::empty())?);
        file.write_all(&text).map(|()| file.into_raw_fd())
    };
    let descriptor = create_file().context("cannot create a response file")?;
    Ok(vec![format!("@/proc/self/fd/{descriptor}").into()])
}

/// Returns a command with the program and the packed arguments of `command`, and with no other setting of it.
pub fn pack_command(command: &Command) -> Result<Command> {
    let arguments = Vec::from_iter(command.get_args());
    // The first argument selects the mode of clang, and must stay on the command line.
    let (mode, rest) = arguments.split_at(arguments.len().min(1));
    let mut packed = Command::new(command.get_program());
    packed.args(mode).args(pack_arguments(rest)?);
    Ok(packed)
}
