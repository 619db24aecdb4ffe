//! Real programs as single bitcode modules. Their sources come from published packages and their workloads from
//! `workloads/`. The build products are cached in `target/programs`.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// A combination of front-end options and optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Flow {
    /// Unoptimised IR, compiled at -O0.
    Debug,
    /// IR that LLVM has optimised, compiled at -O2.
    Opt,
    /// IR as the front end writes it for an optimised build, compiled at -O3.
    Raw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Program {
    Sqlite,
    Lua,
    Zstd,
    Json,
    Regex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Target {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
    Riscv64,
}

impl Target {
    pub fn triple(self) -> String {
        format!("{}-linux-gnu", name(self))
    }

    /// Creates the command that runs `program`, under QEMU if the target is not the host.
    pub fn create_run_command(self, program: &Path) -> Command {
        if self == Target::X86_64 {
            return Command::new(program);
        }
        let mut qemu = Command::new(format!("qemu-{}", name(self)));
        qemu.args(["-L", &format!("/usr/{}", self.triple())]).arg(program);
        qemu
    }
}

/// The name of a flow, a program or a target on the command line.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("none is hidden").get_name().into()
}

/// Runs `command` and returns its stdout. A nonzero exit status is an error.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Returns the minimum time of `runs` runs in milliseconds, and the stdout of the last command.
pub fn time(runs: u32, commands: &mut [Command]) -> Result<(f64, String)> {
    let (mut best, mut output) = (f64::INFINITY, String::new());
    for _ in 0..runs {
        let start = Instant::now();
        for command in &mut *commands {
            output = run(command)?;
        }
        best = best.min(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok((best, output))
}

/// Creates a command with one input file, one output file and whitespace-separated `flags`.
pub fn command(program: impl AsRef<Path>, flags: &str, input: &Path, output: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.arg(input).args(flags.split_whitespace()).arg("-o").arg(output);
    command
}

fn get_crate_directory() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Lists the files of `directory` that have `extension`, sorted by name.
pub fn list_files(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// Fetches a package with cargo, and returns its source directory.
fn fetch_package(name: &str, version: &str, scratch: &Path) -> Result<PathBuf> {
    let own = "[workspace]\n[package]\nname = 'sources'\nedition = '2024'\n[lib]\npath = 'lib.rs'";
    let manifest = scratch.join("Cargo.toml");
    fs::write(
        &manifest,
        format!("{own}\n[dependencies]\n{name} = {{ version = '={version}', default-features = false }}"),
    )?;
    let metadata =
        run(Command::new("cargo").args(["metadata", "--format-version=1", "--manifest-path"]).arg(manifest))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let found = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == name);
    let manifest = found.and_then(|package| package["manifest_path"].as_str()).context("cargo did not list it")?;
    Ok(Path::new(manifest).with_file_name(""))
}

impl Program {
    /// The Rust program is only built for the host.
    pub fn exists_for(self, target: Target) -> bool {
        self != Program::Regex || target == Target::X86_64
    }

    /// Returns the path of the program's bitcode, and builds it if it is missing. The translation units are in the
    /// sibling directory `units`.
    pub fn build_bitcode(self, target: Target, flow: Flow) -> Result<PathBuf> {
        let directory =
            get_crate_directory().join("../target/programs").join(name(target)).join(name(flow)).join(name(self));
        let module = directory.join("module.bc");
        if !module.exists() {
            eprintln!("Building the {} bitcode of {}", name(flow), name(self));
            fs::create_dir_all(directory.join("units"))?;
            let built = if self == Program::Regex {
                build_rust(flow, &directory)?
            } else {
                self.build_c(target, flow, &directory)?
            };
            fs::rename(built, &module)?;
        }
        Ok(module)
    }

    fn build_c(self, target: Target, flow: Flow, directory: &Path) -> Result<PathBuf> {
        let (include, mut sources, define) = match self {
            Program::Sqlite => {
                let root = fetch_package("libsqlite3-sys", "0.41.0", directory)?.join("sqlite3");
                (root.clone(), vec![root.join("sqlite3.c")], "-DSQLITE_OMIT_LOAD_EXTENSION")
            }
            Program::Lua => {
                let root = fetch_package("lua-src", "551.1.1", directory)?.join("lua-5.4.9");
                (root.clone(), list_files(&root, "c")?, "-DLUA_USE_POSIX")
            }
            Program::Zstd => {
                let root = fetch_package("zstd-sys", "2.2.1", directory)?.join("zstd/lib");
                let parts = ["common", "compress", "decompress"].iter().map(|part| list_files(&root.join(part), "c"));
                (root.clone(), parts.collect::<Result<Vec<_>>>()?.concat(), "-DZSTD_DISABLE_ASM")
            }
            Program::Json | Program::Regex => (directory.into(), Vec::new(), "-DNDEBUG"),
        };
        let extension = if self == Program::Json { "cpp" } else { "c" };
        sources.push(get_crate_directory().join("workloads").join(name(self)).with_extension(extension));
        let flags: &[&str] = match flow {
            Flow::Debug => &["-O0"],
            Flow::Opt => &["-O2"],
            Flow::Raw => &["-O2", "-Xclang", "-disable-llvm-passes"],
        };
        let (mut link, linked) = (Command::new("llvm-link-22"), directory.join("linked.bc"));
        for (index, source) in sources.iter().enumerate() {
            let unit = directory.join(format!("units/{index}.bc"));
            let mut clang = Command::new("clang-22");
            run(clang
                .args(["-c", "-emit-llvm", define, "-target", &target.triple(), "-idirafter", "/usr/include"])
                .args(flags)
                .arg("-I")
                .args([&include, source])
                .arg("-o")
                .arg(&unit))?;
            link.arg(unit);
        }
        run(link.arg("-o").arg(&linked))?;
        Ok(linked)
    }
}

/// Link-time optimisation puts the program, its dependencies and the standard library in one module.
fn build_rust(flow: Flow, directory: &Path) -> Result<PathBuf> {
    let (level, passes) = match flow {
        Flow::Debug => ("0", ""),
        Flow::Opt => ("2", ""),
        Flow::Raw => ("2", "-Cno-prepopulate-passes"),
    };
    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(get_crate_directory().join("workloads/regex"))
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", level)
        .env("RUSTFLAGS", passes);
    run(cargo.args(["rustc", "--release", "--target-dir"]).arg(directory).args(["--", "--emit=llvm-bc"]))?;
    list_files(&directory.join("release/deps"), "bc")?.pop().context("rustc wrote no bitcode")
}
