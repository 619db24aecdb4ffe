//! The linker shim, which rustc runs instead of the linker.

use super::objects::ObjectCache;
use super::rustc::Invocation;
use crate::{ecsel, process};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The file that contains rustc's command line, with NUL-separated arguments.
const COMMAND_FILE: &str = "ecsel-command";
/// The file that collects fallback notes. rustc shows a linker's output only if the link fails.
const NOTES_FILE: &str = "ecsel-notes";

/// A symlink to this executable, in a temporary directory that the wrapper shares with the shim.
pub struct LinkerShim(PathBuf);

fn get_real_linker(rustc: &Invocation) -> &Path {
    rustc.get_codegen_option("linker").unwrap_or("cc").as_ref()
}

impl LinkerShim {
    pub fn prepare(directory: &Path, rustc: &Invocation) -> Result<Self> {
        // The symlink has the name of the real linker, from which rustc infers the linker flavor.
        let link =
            directory.join(get_real_linker(rustc).file_name().context("the path in `-C linker` has no file name")?);
        std::os::unix::fs::symlink(std::env::current_exe()?, &link)?;
        fs::write(directory.join(COMMAND_FILE), rustc.arguments.join(OsStr::new("\0")).as_bytes())?;
        Ok(Self(link))
    }

    /// Returns the shim if `program`, the path that this process was started with, is one.
    pub fn detect(program: &Path) -> Option<Self> {
        (program.is_absolute() && program.with_file_name(COMMAND_FILE).exists()).then(|| Self(program.into()))
    }

    /// Returns the option that makes rustc run the shim.
    pub fn rustc_option(&self) -> OsString {
        [OsStr::new("-Clinker="), self.0.as_os_str()].into_iter().collect()
    }

    /// Returns the path of `name` in the temporary directory.
    pub fn get_temporary_path(&self, name: &str) -> PathBuf {
        self.0.with_file_name(name)
    }

    pub fn append_note(&self, line: &str) -> Result<()> {
        Ok(writeln!(File::options().append(true).create(true).open(self.get_temporary_path(NOTES_FILE))?, "{line}")?)
    }

    pub fn read_notes(&self) -> BTreeSet<String> {
        fs::read_to_string(self.get_temporary_path(NOTES_FILE)).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Compiles the objects that are bitcode, and runs the real linker.
    pub fn run(&self, mut arguments: Vec<OsString>) -> Result<ExitCode> {
        crate::termination::stop_with_parent()?;
        let command_line = fs::read(self.get_temporary_path(COMMAND_FILE))?;
        let rustc = Invocation::parse(
            command_line.split(|&byte| byte == 0).map(|argument| OsStr::from_bytes(argument).into()).collect(),
        )?;
        // rustc passes a long command line in a response file, with one argument per line and with spaces and
        // backslashes escaped.
        let is_file = |argument: &&OsString| argument.as_bytes().starts_with(b"@") && arguments.len() <= 3;
        let response_file = arguments
            .last()
            .filter(is_file)
            .map(|argument| PathBuf::from(OsStr::from_bytes(&argument.as_bytes()[1..])));
        let mut leading_arguments = Vec::new();
        if let Some(path) = &response_file {
            arguments.pop();
            let unescape =
                |line: &str| Vec::from_iter(line.split("\\\\").map(|part| part.replace('\\', ""))).join("\\").into();
            leading_arguments =
                std::mem::replace(&mut arguments, fs::read_to_string(path)?.lines().map(unescape).collect());
        }

        let is_for_lto =
            |argument: &[u8]| argument.strip_prefix(b"-Wl,").unwrap_or(argument).starts_with(b"-plugin-opt=");
        arguments.retain(|argument| !is_for_lto(argument.as_bytes()));
        let (mut bitcode_arguments, mut modules) = (Vec::new(), Vec::new());
        for argument in arguments.iter_mut().filter(|argument| argument.as_bytes().ends_with(b".o")) {
            // An unreadable path is part of an option, or the real linker reports it.
            if let Some(bitcode) = fs::read(&argument).ok().filter(|bytes| ecsel::is_bitcode(bytes)) {
                modules.push(bitcode);
                bitcode_arguments.push(argument);
            }
        }
        let objects =
            ObjectCache::open(&rustc, self)?.compile(&Vec::from_iter(modules.iter().map(|module| &module[..])))?;
        bitcode_arguments.into_iter().zip(objects).for_each(|(argument, object)| *argument = object.into());

        if response_file.is_some() {
            let escape =
                |argument: &OsString| argument.to_string_lossy().replace('\\', "\\\\").replace(' ', "\\ ") + "\n";
            let path = self.get_temporary_path("ecsel-arguments");
            fs::write(&path, String::from_iter(arguments.iter().map(escape)))?;
            arguments = vec![[OsStr::new("@"), path.as_os_str()].into_iter().collect()];
        }
        process::exec(Command::new(get_real_linker(&rustc)).args(leading_arguments).args(arguments))
    }
}
