//! Whole programs in LLVM IR, C, C++ or Rust.
//!
//! A program must exit with status 0 and print the contents of its `.expected` file or, if there is none, the output of
//! its LLVM build. A `.peer.c` file of the same stem is compiled by gcc and linked in. A line `// flags: …` holds
//! front-end options, and a line `// targets: …` restricts the targets.

use crate::support::directory::{TestDirectory, TestResult, ensure, ensure_equal};
use crate::support::target::Target;
use libtest_mimic::{Failed, Trial};
use std::fs;
use std::path::Path;

/// The options of the front end, ecsel and the linker for one build of a program.
#[derive(Clone, Copy)]
struct Configuration {
    name: &'static str,
    clang: &'static str,
    /// `None` if the configuration tests a version of clang.
    rustc: Option<&'static str>,
    ecsel: &'static str,
    linker: &'static str,
    extra_check: ExtraCheck,
}

#[derive(Clone, Copy, PartialEq)]
enum ExtraCheck {
    /// The object must be independent of the thread count, the wave size and the function order.
    Determinism,
    /// Textual IR must produce the same code and data as bitcode.
    Text,
    /// Stripping the debug info must not change the code.
    Stripped,
    /// `ecsel` emits assembly, which this command assembles.
    Assembler(&'static str),
}

/// The data layout components that all targets share.
const LAYOUT: &str = r#"target datalayout = "e-m:e-i64:64-i128:128-n32:64-S128""#;
const LLD: &str = "-fuse-ld=lld";
const BFD: &str = "-fuse-ld=bfd";

#[rustfmt::skip]
const CONFIGURATIONS: [Configuration; 11] = [
    Configuration { name: "debug", clang: "clang-22 -O0 -g", rustc: Some("-Copt-level=0 -g"), ecsel: "-O0", linker: LLD, extra_check: ExtraCheck::Determinism },
    Configuration { name: "opt", clang: "clang-22 -O2", rustc: Some("-Copt-level=2"), ecsel: "-O2", linker: BFD, extra_check: ExtraCheck::Text },
    Configuration { name: "opt_g", clang: "clang-22 -O2 -g", rustc: Some("-Copt-level=2 -g"), ecsel: "-O2", linker: LLD, extra_check: ExtraCheck::Stripped },
    Configuration {
        name: "raw", clang: "clang-22 -O2 -g -fPIC -Xclang -disable-llvm-passes", rustc: Some("-Copt-level=2 -g -Cno-prepopulate-passes"),
        ecsel: "-O3 -function-sections -data-sections", linker: "-fuse-ld=lld -Wl,--gc-sections", extra_check: ExtraCheck::Determinism,
    },
    Configuration {
        name: "static", clang: "clang-22 -O1 -fno-pic", rustc: Some("-Copt-level=1 -Crelocation-model=static"),
        ecsel: "-O1 -relocation-model=static", linker: "-fuse-ld=bfd -no-pie", extra_check: ExtraCheck::Determinism,
    },
    Configuration { name: "gnu_as", clang: "clang-22 -O2 -g", rustc: Some("-Copt-level=2 -g"), ecsel: "-O2", linker: BFD, extra_check: ExtraCheck::Assembler("as") },
    Configuration {
        name: "clang_as", clang: "clang-22 -O0 -fPIC", rustc: Some("-Copt-level=0"), ecsel: "-O0 -function-sections", linker: LLD,
        extra_check: ExtraCheck::Assembler("clang-22 -c"),
    },
    Configuration { name: "llvm16_debug", clang: "clang-16 -O0 -g", rustc: None, ecsel: "-O0", linker: LLD, extra_check: ExtraCheck::Text },
    Configuration { name: "llvm16_opt", clang: "clang-16 -O2 -g -flto=thin", rustc: None, ecsel: "-O2", linker: LLD, extra_check: ExtraCheck::Text },
    Configuration { name: "llvm19_debug", clang: "clang-19 -O0 -g", rustc: None, ecsel: "-O0", linker: LLD, extra_check: ExtraCheck::Text },
    Configuration { name: "llvm19_opt", clang: "clang-19 -O2 -g -flto=thin", rustc: None, ecsel: "-O2", linker: LLD, extra_check: ExtraCheck::Text },
];

/// The configurations that run under QEMU, unless the program names its targets.
const EMULATED_CONFIGURATIONS: [&str; 4] = ["debug", "opt", "raw", "gnu_as"];

/// Returns `CONFIGURATIONS`, and three more for the clang in `ECSEL_CLANG` if that is set.
fn list_configurations() -> Vec<Configuration> {
    let other = std::env::var("ECSEL_CLANG").ok();
    let kinds = [
        ("other_debug", "-O0 -g", "-O0"),
        ("other_opt", "-O2 -g -flto=thin", "-O2"),
        ("other_raw", "-O2 -Xclang -disable-llvm-passes", "-O3"),
    ];
    let more = other.iter().flat_map(|other| {
        kinds.map(|(name, flags, ecsel)| Configuration {
            name,
            clang: format!("{other} {flags}").leak(),
            rustc: None,
            ecsel,
            linker: LLD,
            extra_check: ExtraCheck::Text,
        })
    });
    CONFIGURATIONS.into_iter().chain(more).collect()
}

pub fn create_trials() -> Vec<Trial> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut trials = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap().to_string_lossy();
        let Some((stem, language @ ("ll" | "c" | "cpp" | "rs"))) = name.split_once('.') else { continue };
        let source = fs::read_to_string(&path).unwrap();
        let named = source.lines().find_map(|line| line.trim_start_matches(['/', ';']).strip_prefix(" targets:"));
        for target in Target::ALL.into_iter().filter(|target| named.is_none_or(|named| named.contains(target.0))) {
            let applies = |configuration: &Configuration| match target {
                Target::HOST => configuration.rustc.is_some() || language.starts_with('c'),
                _ if language == "rs" => false,
                _ => {
                    EMULATED_CONFIGURATIONS.contains(&configuration.name)
                        || named.is_some() && configuration.rustc.is_some()
                }
            };
            for configuration in list_configurations().into_iter().filter(applies) {
                let path = path.clone();
                trials.push(Trial::test(format!("{}::{stem}::{}", target.0, configuration.name), move || {
                    check(&path, target, &configuration)
                }));
            }
        }
    }
    trials
}

/// Creates `program.bc`, and `program.ll` if `configuration` needs it. Returns the libraries to link.
fn run_front_end(
    directory: &TestDirectory,
    path: &Path,
    target: Target,
    configuration: &Configuration,
) -> TestResult<String> {
    let (source, extension) = (fs::read_to_string(path)?, path.extension().unwrap().to_string_lossy());
    let prefixes = ["// flags:".into(), format!("// {} flags:", target.0)];
    let flags: String =
        source.lines().filter_map(|line| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))).collect();
    let file = format!("program.{extension}");
    directory.write(&file, &source)?;
    let mut libraries = String::from("-lm -lpthread -latomic");
    match (&*extension, configuration.rustc) {
        ("ll", _) => {
            directory.write(
                &file,
                format!(
                    "source_filename = \"{file}\"\n{LAYOUT}\ntarget triple = \"{}\"\n{source}",
                    target.get_triple()
                ),
            )?;
            directory.run("llvm-as-22 program.ll")?;
        }
        ("rs", Some(rustc)) => {
            let common = "--edition=2024 -Cprefer-dynamic -Ccodegen-units=1 --emit=llvm-bc,llvm-ir";
            directory.run(&format!("rustc {common} {rustc} {flags} {file}"))?;
            let sysroot = directory.run("rustc --print target-libdir")?;
            let names = fs::read_dir(sysroot.trim())?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            let standard = names.into_iter().find(|name| name.starts_with("libstd-") && name.ends_with(".so"));
            libraries += &format!(" -L{0} -Wl,-rpath,{0} -l:{1}", sysroot.trim(), standard.ok_or("no shared libstd")?);
        }
        _ => {
            directory.run(&format!(
                "{} -c -emit-llvm {flags} {file} -o program.bc",
                target.format_clang_command(configuration.clang)
            ))?;
            if configuration.extra_check == ExtraCheck::Text {
                directory.run(&format!(
                    "{} -S -emit-llvm {flags} {file} -o program.ll",
                    target.format_clang_command(configuration.clang)
                ))?;
            }
        }
    }
    Ok(libraries)
}

/// Truncates a disassembly line at its first local label, whose name depends on the order of the globals.
fn strip_local_label(line: &str) -> &str {
    line.split(".L").next().unwrap_or(line)
}

fn check(path: &Path, target: Target, configuration: &Configuration) -> TestResult {
    let directory = TestDirectory::new()?;
    let mut libraries = run_front_end(&directory, path, target, configuration)?;
    if fs::read_to_string(path)?.contains("_Float16") {
        libraries = format!("{} {libraries}", target.build_missing_builtins(&directory)?);
    }
    if path.with_extension("peer.c").exists() {
        directory.copy(&path.with_extension("peer.c"), "peer.c")?;
        directory.run(&target.format_gnu_command("gcc -O1 -fPIC -c peer.c"))?;
        libraries.insert_str(0, "peer.o ");
    }
    let link_and_run = |object: &str, linker: &str| {
        directory
            .run(&format!("{} {linker} {object} {libraries} -o program", target.format_clang_command("clang++-22")))?;
        directory.run(&target.format_run_command("program"))
    };

    let compile = |arguments: &str| directory.run(&format!("ecsel {} --verify {arguments}", configuration.ecsel));
    let ensure_equal_dumps = |parts| {
        let dump = |object| {
            Ok::<_, Failed>(
                directory
                    .run(&target.format_gnu_command(&format!("objdump {parts} {object}")))?
                    .replace(object, "")
                    .lines()
                    .map(strip_local_label)
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        };
        ensure_equal(&dump("other.o")?, &dump("ours.o")?)
    };
    compile("-j1 program.bc -o ours.o")?;
    match configuration.extra_check {
        ExtraCheck::Determinism => {
            compile("-j4 --wave-size=1 --shuffle=7 program.bc -o other.o")?;
            ensure(directory.read("ours.o")? == directory.read("other.o")?, "the object depends on the order of work")?;
        }
        ExtraCheck::Text => {
            compile("program.ll -o other.o")?;
            // Handwritten IR may interleave variables and functions, and bitcode does not preserve that order.
            ensure_equal_dumps(if path.extension() == Some("ll".as_ref()) { "-d" } else { "-drs" })?;
        }
        ExtraCheck::Stripped => {
            directory.run("opt-22 -strip-debug program.bc -o stripped.bc")?;
            compile("stripped.bc -o other.o")?;
            ensure_equal_dumps("-d")?;
        }
        ExtraCheck::Assembler(assembler) => {
            compile("program.bc -o ours.s")?;
            let assembler = if assembler == "as" {
                target.format_gnu_command(assembler)
            } else {
                target.format_clang_command(assembler)
            };
            directory.run(&format!("{assembler} ours.s -o ours.o"))?;
        }
    }
    let actual = link_and_run("ours.o", configuration.linker)?;
    let expected = match fs::read_to_string(path.with_extension("expected")) {
        Ok(expected) => expected,
        Err(_) => {
            let clang = target.format_clang_command(configuration.clang.split(' ').next().unwrap_or_default());
            directory.run(&format!("{clang} -c -O0 -fPIC program.bc -o reference.o"))?;
            link_and_run("reference.o", &configuration.linker.replace(BFD, LLD))?
        }
    };
    ensure_equal(&actual, &expected)
}
