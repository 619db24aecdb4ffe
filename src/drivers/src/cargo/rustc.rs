//! Parsing of the rustc options that the driver depends on.

use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The long options that take a value.
#[rustfmt::skip]
const LONG_OPTIONS_WITH_VALUE: &[&str] = &[
    "--allow", "--cap-lints", "--cfg", "--check-cfg", "--codegen", "--color", "--crate-name", "--crate-type", "--deny",
    "--diagnostic-width", "--edition", "--emit", "--error-format", "--explain", "--extern", "--forbid", "--force-warn",
    "--json", "--out-dir", "--print", "--remap-path-prefix", "--sysroot", "--target", "--warn",
];
/// The letters of the short options that take a value.
const SHORT_OPTIONS_WITH_VALUE: &str = "ACDFLWZlo";

/// A parsed rustc command line.
pub struct Invocation {
    /// The program that cargo invoked, and its arguments. For a wrapper such as clippy's, the first argument is rustc.
    pub arguments: Vec<OsString>,
    /// Each option with its value, which is empty if it takes none.
    options: Vec<(String, String)>,
}

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut expanded = Vec::new();
        for argument in arguments.iter().map(|argument| argument.to_string_lossy()) {
            match argument.strip_prefix('@') {
                Some(path) => {
                    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
                    expanded.extend(text.lines().map(String::from));
                }
                None => expanded.push(argument.into_owned()),
            }
        }
        let (mut options, mut expanded) = (Vec::new(), expanded.into_iter());
        while let Some(argument) = expanded.next() {
            if argument.starts_with("--") {
                let (name, value) = match argument.split_once('=') {
                    Some((name, value)) => (name, Some(value.into())),
                    None => {
                        (&*argument, LONG_OPTIONS_WITH_VALUE.contains(&&*argument).then(|| expanded.next()).flatten())
                    }
                };
                options.push((if name == "--codegen" { "-C" } else { name }.into(), value.unwrap_or_default()));
                continue;
            }
            // Short options may be clustered, as in `-gO`.
            let mut letters = argument.strip_prefix('-').unwrap_or_default().chars();
            while let Some(letter) = letters.next() {
                match letter {
                    'O' => options.push(("-C".into(), "opt-level=3".into())),
                    'g' => options.push(("-C".into(), "debuginfo=2".into())),
                    _ if SHORT_OPTIONS_WITH_VALUE.contains(letter) => {
                        let attached = Some(letters.as_str()).filter(|value| !value.is_empty()).map(String::from);
                        options.push((format!("-{letter}"), attached.or_else(|| expanded.next()).unwrap_or_default()));
                        break;
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { arguments, options })
    }

    fn get_values(&self, option: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.options.iter().filter(move |(name, _)| name == option).map(|(_, value)| &**value)
    }

    /// Returns the elements of the comma-separated values of `option`, as in `--emit=dep-info,link`.
    fn get_list_elements(&self, option: &str) -> impl Iterator<Item = &str> {
        self.get_values(option).flat_map(|list| list.split(','))
    }

    /// The last value of `-C name`; `yes` if it is given without one.
    pub fn get_codegen_option(&self, name: &str) -> Option<&str> {
        let pairs = self.get_values("-C").map(|option| option.split_once('=').unwrap_or((option, "yes")));
        pairs.rev().find(|(key, _)| key.replace('_', "-") == name).map(|(_, value)| value)
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.get_codegen_option(name).is_some_and(|value| !["n", "no", "off", "false"].contains(&value))
    }

    pub fn crate_name(&self) -> &str {
        self.get_values("--crate-name").next_back().unwrap_or_default()
    }

    /// The stem of the crate's output file names.
    pub fn file_stem(&self) -> String {
        [self.crate_name(), self.get_codegen_option("extra-filename").unwrap_or_default()].concat()
    }

    fn out_dir(&self) -> &Path {
        self.get_values("--out-dir").next_back().unwrap_or_default().as_ref()
    }

    pub fn opt_level(&self) -> &str {
        self.get_codegen_option("opt-level").unwrap_or("0")
    }

    /// Whether cargo is compiling a crate to code. Cargo and build scripts also run rustc to query it.
    pub fn builds_code(&self) -> bool {
        let emits = |kind| self.get_list_elements("--emit").any(|emitted| emitted == kind);
        // Cargo sets this variable for rustc, and not for a build script.
        let is_from_cargo = std::env::var("CARGO_CRATE_NAME").is_ok_and(|name| name == self.crate_name());
        is_from_cargo && emits("link") && emits("dep-info") && self.get_values("--print").next().is_none()
    }

    pub fn dependency_file(&self) -> PathBuf {
        self.out_dir().join(self.file_stem() + ".d")
    }

    /// The paths of the archives that rustc writes.
    pub fn archives(&self) -> Vec<PathBuf> {
        let extension = |kind| match kind {
            "lib" | "rlib" => Some("rlib"),
            "staticlib" => Some("a"),
            _ => None,
        };
        let extensions = self.get_list_elements("--crate-type").filter_map(extension);
        extensions.map(|extension| self.out_dir().join(format!("lib{}.{extension}", self.file_stem()))).collect()
    }

    /// Whether an option requests instrumentation or a transform that only LLVM's passes provide.
    pub fn needs_llvm_passes(&self) -> bool {
        ["instrument-coverage", "profile-generate", "profile-use", "passes"].iter().any(|name| self.is_enabled(name))
            || self.get_values("-Z").any(|option| option.starts_with("sanitizer"))
    }

    /// Returns an option that only rustc's own back end implements, if there is one.
    pub fn find_unsupported_option(&self) -> Option<String> {
        let target = self.get_values("--target").find(|target| !target.contains("-linux-"));
        let output = self
            .get_list_elements("--emit")
            .find(|kind| ["asm", "obj", "link="].iter().any(|code| kind.starts_with(code)));
        let is_split = self.is_enabled("split-debuginfo")
            && self.get_codegen_option("debuginfo").is_some_and(|level| !["0", "none"].contains(&level));
        let model =
            self.get_codegen_option("relocation-model").filter(|model| !["static", "pic", "pie"].contains(model));
        (target.map(|target| format!("--target={target}")))
            .or(output.map(|kind| format!("--emit={kind}")))
            .or(model.map(|model| format!("-Crelocation-model={model}")))
            .or(self.get_values("-o").next().map(|_| "-o".into()))
            .or(is_split.then(|| "-Csplit-debuginfo".into()))
            .or(self.is_enabled("llvm-args").then(|| "-Cllvm-args".into()))
    }
}
