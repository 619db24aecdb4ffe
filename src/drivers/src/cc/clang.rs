//! Locates the clang executable.

use anyhow::{Context, Result};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;

/// The versions whose IR ecsel reads.
const SUPPORTED_VERSIONS: RangeInclusive<u32> = 16..=23;

pub struct Clang {
    pub path: PathBuf,
    is_cxx: bool,
}

impl Clang {
    /// Finds the clang that `ECSEL_CLANG` names, or else the newest version in the first directory of `PATH` that has
    /// one.
    pub fn find(is_cxx: bool) -> Result<Self> {
        let requested_name = std::env::var_os("ECSEL_CLANG").filter(|name| !name.is_empty());
        let default_names =
            SUPPORTED_VERSIONS.rev().map(|version| format!("clang-{version}").into()).chain(["clang".into()]);
        let names: Vec<OsString> = requested_name.clone().map_or_else(|| default_names.collect(), |name| vec![name]);
        let directories = match &requested_name {
            Some(name) if name.as_encoded_bytes().contains(&b'/') => vec![PathBuf::new()],
            _ => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        };
        // A symlink named clang may resolve to this driver, directly or through a compiler wrapper.
        let is_clang = |path: &PathBuf| {
            let wrappers = ["ecsel-cc", "ecsel-cxx", "ccache", "distcc"];
            path.canonicalize()
                .is_ok_and(|resolved| resolved.is_file() && !wrappers.iter().any(|name| resolved.ends_with(name)))
        };
        let path =
            directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(name))).find(is_clang);
        let path = path.with_context(|| match &requested_name {
            Some(name) => format!("cannot find {}, which ECSEL_CLANG names", name.display()),
            None => "cannot find clang on PATH; install it, or name it in ECSEL_CLANG".into(),
        })?;
        Ok(Self { path, is_cxx })
    }

    pub fn create_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(self.is_cxx.then_some("--driver-mode=g++"));
        command
    }
}
