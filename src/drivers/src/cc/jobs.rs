//! The commands that clang's driver would run, as `clang -###` lists them.

use super::clang::Clang;
use crate::process;
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// The actions of `clang -cc1` that generate code.
const ACTIONS: [&str; 2] = ["-emit-obj", "-S"];

/// A program and its arguments. Those of `clang -cc1` end in `-x LANGUAGE INPUT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job(pub Vec<OsString>);

#[derive(Debug, Default)]
pub struct JobList {
    pub jobs: Vec<Job>,
    /// The diagnostics that clang's driver would print.
    pub messages: Vec<u8>,
}

impl JobList {
    /// Runs `clang -###` with `arguments`, which `extra` overrides. Returns `None` if clang rejects the command line.
    pub fn query(
        clang: &Clang,
        arguments: &[OsString],
        extra: &[&str],
        temporary_directory: &Path,
    ) -> Result<Option<Self>> {
        let (options, files) = arguments.split_at(arguments.iter().take_while(|&argument| argument != "--").count());
        let mut command = clang.create_command();
        // The driver's standard error is a pipe, so it cannot detect the terminal.
        let has_colors = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        command.arg("-###").args(has_colors.then_some("-fcolor-diagnostics")).args(options).args(extra).args(files);
        command.env("TMPDIR", temporary_directory).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let listing = process::run(&mut command, None)?;
        let job_list = Self::parse(&listing.stderr);
        // Before version 17, `clang -###` exits with status 0 after an error.
        let failed = !listing.status.success() || memchr::memmem::find(&job_list.messages, b"error: ").is_some();
        Ok((!failed).then_some(job_list))
    }

    fn parse(mut text: &[u8]) -> Self {
        let (mut job_list, mut other_lines) = (Self::default(), Vec::new());
        while !text.is_empty() {
            let mut job_arguments = Vec::new();
            while let Some(rest) = text.strip_prefix(b" \"") {
                let (mut argument, mut bytes) = (Vec::new(), rest.iter());
                while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"') {
                    argument.extend(if byte == b'\\' { bytes.next().copied() } else { Some(byte) });
                }
                job_arguments.push(OsString::from_vec(argument));
                text = bytes.as_slice();
            }
            let line;
            (line, text) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            if job_arguments.is_empty() { other_lines.push(line) } else { job_list.jobs.push(Job(job_arguments)) }
        }
        // The other lines are the banner of `-v`, which `-###` always prints.
        let is_diagnostic = |line: &[u8]| {
            ["warning: ", "error: ", "note: "].iter().any(|kind| memchr::memmem::find(line, kind.as_bytes()).is_some())
        };
        other_lines.retain(|line| is_diagnostic(line) || job_list.is_verbose() && !line.starts_with(b" (in-process)"));
        job_list.messages = other_lines.concat();
        job_list
    }

    pub fn is_verbose(&self) -> bool {
        // RISC-V has a feature called `v`.
        let is_verbose = |pair: &[OsString]| pair[1] == "-v" && pair[0] != "-target-feature";
        self.jobs.iter().any(|job| job.is_front_end() && job.0.windows(2).any(is_verbose))
    }
}

impl Job {
    pub fn program_name(&self) -> impl fmt::Display {
        self.0[0].display()
    }

    pub fn has_argument(&self, argument: impl AsRef<OsStr>) -> bool {
        self.0.iter().any(|candidate| candidate == argument.as_ref())
    }

    /// Returns the argument after the last `option`.
    pub fn get_option_value(&self, option: &str) -> Option<&OsStr> {
        self.0.windows(2).rfind(|pair| pair[0] == option).map(|pair| &*pair[1])
    }

    pub fn input(&self) -> &OsStr {
        &self.0[self.0.len() - 1]
    }

    fn is_front_end(&self) -> bool {
        self.0.get(1).is_some_and(|mode| mode == "-cc1")
    }

    pub fn generates_code(&self) -> bool {
        // `-Xclang` can add an action, and the last one takes precedence.
        let is_action = |argument: &&str| {
            ACTIONS.contains(argument)
                || ["-emit-llvm", "-emit-llvm-bc", "-emit-llvm-only", "-emit-pch", "-fsyntax-only"].contains(argument)
                || argument.starts_with("-ast-")
        };
        let action = self.0.iter().filter_map(|argument| argument.to_str()).rfind(is_action);
        self.is_front_end() && action.is_some_and(|action| ACTIONS.contains(&action))
    }

    pub fn prepares_lto(&self) -> bool {
        self.is_front_end() && self.0.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"-flto="))
    }

    /// Whether it is a link with link-time optimisation. Clang passes these options to every linker.
    pub fn links_with_lto(&self) -> bool {
        let is_lto_option =
            |argument: &OsString| argument == "-plugin" || argument.as_encoded_bytes().starts_with(b"-plugin-opt=");
        !self.is_front_end() && self.0.iter().any(is_lto_option)
    }

    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    /// Returns this job's command, changed to write bitcode to a pipe.
    pub fn to_bitcode_command(&self, runs_passes: bool) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(self.0[1..].iter().filter(|&argument| !ACTIONS.iter().any(|action| argument == action)));
        command.args(["-emit-llvm-bc", "-o", "-"]).args((!runs_passes).then_some("-disable-llvm-passes"));
        command.stdout(Stdio::piped());
        command
    }

    /// Returns this job, changed to read IR from standard input.
    pub fn with_ir_input(&self) -> Self {
        Self([&self.0[..self.0.len() - 2], &["ir".into(), "-".into()]].concat())
    }
}

/// The format of `clang -v`. CMake finds the standard libraries in these lines.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, " {:?}", self.0[0])?;
        self.0[1..].iter().map(|argument| argument.to_string_lossy()).try_for_each(|argument| {
            if argument.contains([' ', '"', '\\', '$']) { write!(f, " {argument:?}") } else { write!(f, " {argument}") }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_jobs_and_warnings() {
        let listing = b"clang version 22\nclang: warning: unused\n (in-process)\n \"cc\" \"-cc1\" \"a \\\"b\\\\\n\\$\" \"\"\n \"ld\"\n";
        let job_list = JobList::parse(listing);
        assert_eq!(
            job_list.jobs,
            [Job(["cc", "-cc1", "a \"b\\\n$", ""].map(Into::into).into()), Job(vec!["ld".into()])]
        );
        assert_eq!(job_list.messages, b"clang: warning: unused\n");
    }
}
