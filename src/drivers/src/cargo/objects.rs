//! Compiles a crate's bitcode to objects, through a cache.
//!
//! An object is named by the hash of its bitcode. An incremental build keeps the objects for the next one, since rustc
//! gives unchanged codegen units new names but the same contents. The bitcode files are never modified: they are hard
//! links into rustc's own cache.

use super::linker::LinkerShim;
use super::rustc::Invocation;
use super::{BUILD_ID_VARIABLE, LLVM_OPT_PACKAGES_VARIABLE};
use crate::{STRICT_VARIABLE, ecsel, format_fallback_note, is_env_enabled, process};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, HashSet};
use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The file that lists the objects of this build.
const USED_OBJECTS_FILE: &str = "ecsel-used";

pub fn keeps_llvm_optimizer() -> bool {
    let [packages, current_package] =
        [LLVM_OPT_PACKAGES_VARIABLE, "CARGO_PKG_NAME"].map(|name| env::var(name).unwrap_or_default());
    packages.split_terminator(',').any(|package| package == current_package)
}

/// The directory that contains one crate's objects.
pub struct ObjectCache<'a> {
    rustc: &'a Invocation,
    link: &'a LinkerShim,
    directory: PathBuf,
}

impl<'a> ObjectCache<'a> {
    pub fn open(rustc: &'a Invocation, link: &'a LinkerShim) -> Result<Self> {
        let directory = match rustc.get_codegen_option("incremental") {
            Some(incremental) => Path::new(incremental).with_file_name("objects").join(rustc.file_stem()),
            None => link.get_temporary_path("objects"),
        };
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self { rustc, link, directory })
    }

    /// Returns the options for ecsel: the optimisation level, and the settings that rustc passes to its own back end.
    fn ecsel_options(&self) -> Vec<&'static str> {
        let level = match self.rustc.opt_level() {
            "0" => "-O0",
            _ if keeps_llvm_optimizer() && !self.rustc.needs_llvm_passes() => "-O2",
            _ => "-O3",
        };
        let is_static = self.rustc.get_codegen_option("relocation-model") == Some("static");
        let model = if is_static { "-relocation-model=static" } else { "-relocation-model=pic" };
        vec![level, model, "-function-sections", "-data-sections", "-trap-unreachable"]
    }

    /// Returns the path of the object for each of `modules`.
    pub fn compile(&self, modules: &[&[u8]]) -> Result<Vec<PathBuf>> {
        let options = self.ecsel_options();
        let settings = env::var(BUILD_ID_VARIABLE).unwrap_or_default() + &options.concat();
        let name = |module: &&[u8]| ecsel::hash_bytes((ecsel::hash_bytes(module) + &settings).as_bytes());
        let names = Vec::from_iter(modules.iter().map(name));
        let object = |name: &str| self.directory.join(name).with_extension("o");
        File::options()
            .append(true)
            .create(true)
            .open(self.link.get_temporary_path(USED_OBJECTS_FILE))?
            .write_all((names.join("\n") + "\n").as_bytes())?;

        let inputs = tempfile::tempdir_in(self.link.get_temporary_path(""))?;
        let input = |name: &str| inputs.path().join(name).with_extension("bc");
        let missing = BTreeMap::from_iter(names.iter().zip(modules).filter(|(name, _)| !object(name).exists()));
        missing.iter().try_for_each(|(name, module)| fs::write(input(name), module))?;
        let mut objects = Vec::from_iter(names.iter().map(|name| object(name)));
        if missing.is_empty() {
            return Ok(objects);
        }
        let output = process::run(
            ecsel::create_command()?.args(options).arg("--out-dir").arg(&self.directory).arg(inputs.path()),
            None,
        )?;
        for (name, object) in names.iter().zip(&mut objects).filter(|(_, object)| !object.exists()) {
            let cause = ecsel::format_failure(&output, &input(name).to_string_lossy());
            self.link.append_note(&format_fallback_note(
                is_env_enabled(STRICT_VARIABLE),
                self.rustc.crate_name(),
                "LLVM",
                &cause,
            )?)?;
            // The object is not cached, so that the next build repeats the note.
            *object = self.link.get_temporary_path(name).with_extension("o");
            self.compile_with_llvm(&input(name), object)?;
        }
        Ok(objects)
    }

    /// Compiles `input` with the LLVM in the toolchain's linker. Running rustc again would change the crate hash that
    /// its dependents, which cargo has already started, have recorded.
    fn compile_with_llvm(&self, input: &Path, object: &Path) -> Result<()> {
        let rustc = self.rustc.arguments.iter().take(2).rfind(|word| Path::new(word).ends_with("rustc"));
        let libraries = process::capture_stdout(
            Command::new(rustc.unwrap_or(&self.rustc.arguments[0])).arg("--print=target-libdir"),
        )?;
        let bundled_lld = Path::new(String::from_utf8_lossy(&libraries).trim_end()).with_file_name("bin/rust-lld");
        // A distribution's toolchain shares the system's LLVM.
        let mut lld = Command::new(if bundled_lld.exists() { bundled_lld } else { "ld.lld".into() });
        let level = self.rustc.opt_level();
        lld.args(["-flavor", "gnu", "--relocatable", "-mllvm", "-trap-unreachable"]);
        lld.arg(format!("--lto-O{}", level.replace(['s', 'z'], "2")))
            .arg(format!("--lto-newpm-passes=default<O{level}>"));
        lld.arg(format!("--lto-CGO{}", level.replace(['s', 'z'], "2")));
        process::capture_stdout(lld.arg(input).arg("-o").arg(object)).map(drop)
    }

    /// Removes the cached objects that this build has not used.
    pub fn remove_unused(&self) -> Result<()> {
        let used = fs::read_to_string(self.link.get_temporary_path(USED_OBJECTS_FILE)).unwrap_or_default();
        let used = HashSet::<&str>::from_iter(used.lines());
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            if !path.file_stem().and_then(|name| name.to_str()).is_some_and(|name| used.contains(name)) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
