//! Cargo's command line: the subcommand, and the options that the driver reads or changes.

use super::config::Config;
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The built-in subcommands that compile, or that use the target directory of a workspace.
const WORKSPACE_COMMANDS: &[&str] = &[
    "bench", "build", "check", "clean", "doc", "fix", "metadata", "package", "publish", "run", "rustc", "rustdoc",
    "test",
];
/// The built-in subcommands that neither compile nor use a target directory.
#[rustfmt::skip]
const NO_BUILD_COMMANDS: &[&str] = &[
    "add", "config", "fetch", "generate-lockfile", "help", "info", "init", "locate-project", "login", "logout", "new",
    "owner", "pkgid", "read-manifest", "remove", "report", "search", "tree", "uninstall", "update", "vendor",
    "verify-project", "version", "yank",
];
const BUILT_IN_ALIASES: [(&str, &str); 6] =
    [("b", "build"), ("c", "check"), ("d", "doc"), ("r", "run"), ("t", "test"), ("rm", "remove")];
/// The subcommands that pass everything from their first positional argument on to another program.
const TRAILING_ARGUMENT_COMMANDS: [&str; 3] = ["run", "rustc", "rustdoc"];

/// The long options that take a value, among the global ones and those of the subcommands that compile.
#[rustfmt::skip]
const LONG_OPTIONS_WITH_VALUE: &[&str] = &[
    "artifact-dir", "bench", "bin", "branch", "color", "config", "crate-type", "example", "exclude", "explain",
    "features", "git", "index", "jobs", "lockfile-path", "manifest-path", "message-format", "output-format", "package",
    "path", "print", "profile", "registry", "rev", "root", "tag", "target", "target-dir", "test",
];
/// The short options that take a value, with the names under which they are recorded.
const SHORT_OPTIONS_WITH_VALUE: [(u8, &str); 6] =
    [(b'C', "C"), (b'F', "features"), (b'Z', "Z"), (b'j', "jobs"), (b'm', "manifest-path"), (b'p', "package")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommandKind {
    /// It needs a workspace.
    Workspace,
    /// It compiles nothing, and has no target directory.
    NoBuild,
    Install,
    /// A `cargo-NAME` program, which may run cargo in turn.
    External,
}

/// An option whose value starts at byte `offset` of the argument at `index`.
struct OptionValue {
    name: &'static str,
    index: usize,
    offset: usize,
}

pub struct CommandLine {
    /// The arguments for cargo, with aliases expanded.
    pub arguments: Vec<OsString>,
    pub kind: CommandKind,
    options: Vec<OptionValue>,
}

impl CommandLine {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut command_line = Self { arguments, kind: CommandKind::NoBuild, options: Vec::new() };
        let mut expanded_aliases = Vec::new();
        let mut start = 0;
        while let Some(index) = command_line.parse_options(start) {
            let name = command_line.arguments[index].to_string_lossy().into_owned();
            let kind = match &*name {
                "install" => CommandKind::Install,
                name if WORKSPACE_COMMANDS.contains(&name) => CommandKind::Workspace,
                name if NO_BUILD_COMMANDS.contains(&name) => CommandKind::NoBuild,
                _ => CommandKind::External,
            };
            if kind == CommandKind::External
                && let Some(expansion) = command_line.find_alias(&name)?
            {
                anyhow::ensure!(!expanded_aliases.contains(&name), "the cargo alias `{name}` is recursive");
                command_line.arguments.splice(index..=index, expansion.into_iter().map(OsString::from));
                expanded_aliases.push(name);
                start = index;
                continue;
            }
            let global_option_count = command_line.options.len();
            let mut positional = command_line.parse_options(index + 1);
            while let Some(index) = positional.filter(|_| !TRAILING_ARGUMENT_COMMANDS.contains(&&*name)) {
                positional = command_line.parse_options(index + 1);
            }
            if kind == CommandKind::External {
                // The meaning of its other options is unknown.
                let is_specific = |option: &mut OptionValue| !["manifest-path", "target-dir"].contains(&option.name);
                command_line.options.extract_if(global_option_count.., is_specific).for_each(drop);
            }
            command_line.kind = kind;
            break;
        }
        Ok(command_line)
    }

    fn find_alias(&self, name: &str) -> Result<Option<Vec<String>>> {
        let built_in = BUILT_IN_ALIASES.iter().find(|(alias, _)| *alias == name);
        let configured = self.load_config()?.get_string_list(&["alias", name]);
        Ok(configured.or_else(|| built_in.map(|&(_, command)| vec![command.into()])))
    }

    /// Records the options from `index` on. Returns the index of the next positional argument, unless `--` comes first.
    fn parse_options(&mut self, mut index: usize) -> Option<usize> {
        loop {
            let argument = self.arguments.get(index)?.as_bytes();
            // The name of an option that takes a value, and the offset of that value if it is in the same argument.
            let option = match argument {
                b"--" => return None,
                [b'-', b'-', rest @ ..] => {
                    let name = rest.split(|&byte| byte == b'=').next().unwrap_or_default();
                    let known_name = LONG_OPTIONS_WITH_VALUE.iter().find(|option| option.as_bytes() == name);
                    known_name.map(|&name| (name, (name.len() < rest.len()).then_some(name.len() + "--=".len())))
                }
                [b'-', _, ..] => argument.iter().enumerate().find_map(|(position, letter)| {
                    let &(_, name) = SHORT_OPTIONS_WITH_VALUE.iter().find(|(option, _)| option == letter)?;
                    Some((name, argument.get(position + 1).map(|&next| position + 1 + usize::from(next == b'='))))
                }),
                _ => return Some(index),
            };
            let next_is_value = self.arguments.get(index + 1).is_some_and(|next| !next.as_bytes().starts_with(b"-"));
            match option {
                Some((name, Some(offset))) => self.options.push(OptionValue { name, index, offset }),
                Some((name, None)) if next_is_value => {
                    index += 1;
                    self.options.push(OptionValue { name, index, offset: 0 });
                }
                _ => {}
            }
            index += 1;
        }
    }

    /// Returns the values of the option `name`, which has no leading dashes.
    pub fn get_values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let options = self.options.iter().filter(move |option| option.name == name);
        options.map(|option| OsStr::from_bytes(&self.arguments[option.index].as_bytes()[option.offset..]))
    }

    /// Appends `component` to the path in each `--target-dir`.
    pub fn extend_target_directory(&mut self, component: &str) {
        for option in self.options.iter().filter(|option| option.name == "target-dir") {
            if self.arguments[option.index].len() > option.offset {
                self.arguments[option.index].push(format!("/{component}"));
            }
        }
    }

    /// Returns the directory against which cargo resolves relative paths.
    pub fn get_working_directory(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(self.get_values("C").last().unwrap_or(".".as_ref()))?)
    }

    /// Loads the configuration that cargo would use for this command.
    pub fn load_config(&self) -> Result<Config> {
        let working_directory = self.get_working_directory()?;
        // `install` ignores the working directory. It reads the files above `--path`, or else only the user's.
        let search_directory = match self.kind {
            CommandKind::Install => self.get_values("path").last().map(Path::new),
            _ => Some(Path::new(".")),
        };
        let search_directory = search_directory.and_then(|path| working_directory.join(path).canonicalize().ok());
        Config::load(&working_directory, search_directory.as_deref(), self.get_values("config"))
    }
}
