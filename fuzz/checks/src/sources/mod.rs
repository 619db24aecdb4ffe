//! Random C++ and Rust programs with value semantics, compared with the output of clang and rustc.
//!
//! They reach the optimiser as a front end writes them: temporaries with lifetime markers, copies through `memcpy`,
//! and pointers that pass through selects, phis and call results.

mod cpp;
mod grammar;
mod rust;

use crate::targets::run;
use ecsel::{Compiler, OptLevel, Options};
use std::fs;
use std::path::Path;

#[derive(Clone, Copy, Debug)]
pub enum Language {
    Cpp,
    Rust,
}

/// The commands that turn a source file into the executable `reference` and the unoptimised IR `program.bc`.
struct Toolchain {
    source_name: &'static str,
    build_reference: &'static str,
    emit_bitcode: &'static str,
}

impl Language {
    /// Returns the program for `seed`. It has no undefined behaviour, and prints one line for each test function.
    pub fn generate_program(self, seed: u64) -> String {
        match self {
            Self::Cpp => grammar::generate_program(&cpp::GRAMMAR, seed),
            Self::Rust => grammar::generate_program(&rust::GRAMMAR, seed),
        }
    }

    fn get_toolchain(self) -> Toolchain {
        match self {
            Self::Cpp => Toolchain {
                source_name: "program.cpp",
                build_reference: "clang++-22 -std=c++14 -w -fuse-ld=lld program.cpp -o reference",
                emit_bitcode: "clang++-22 -std=c++14 -w -O2 -Xclang -disable-llvm-passes -c -emit-llvm program.cpp",
            },
            Self::Rust => Toolchain {
                source_name: "program.rs",
                build_reference: "rustc --edition=2021 -Cprefer-dynamic -Crpath -Cdebug-assertions=off program.rs -o reference",
                emit_bitcode: "rustc --edition=2021 -O -Cprefer-dynamic -Ccodegen-units=1 -Cno-prepopulate-passes \
                    -Cpasses=name-anon-globals --emit=llvm-bc program.rs",
            },
        }
    }

    /// Returns the linker arguments for the language's runtime.
    fn get_runtime_arguments(self, directory: &Path) -> Result<String, String> {
        let Self::Rust = self else { return Ok(String::new()) };
        let library_directory = run(directory, "rustc --print=target-libdir")?;
        let library_directory = library_directory.trim_end();
        let entries = fs::read_dir(library_directory).map_err(|error| error.to_string())?;
        let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let name = names.find(|name| name.starts_with("libstd-") && name.ends_with(".so"));
        let name = name.ok_or_else(|| format!("{library_directory} has no shared libstd"))?;
        Ok(format!("{library_directory}/{name} -Wl,-rpath,{library_directory}"))
    }
}

/// Checks that the program for `seed` prints the same at each level of ecsel as when its own compiler builds it.
///
/// An error names the first test function that differs, and a directory that is kept with the source and the IR.
pub fn check_program(language: Language, seed: u64) -> Result<(), String> {
    let directory = tempfile::tempdir().expect("cannot create a temporary directory");
    compare_with_reference(language, seed, directory.path())
        .map_err(|error| format!("{language:?} seed {seed}, in {}: {error}", directory.keep().display()))
}

fn compare_with_reference(language: Language, seed: u64, directory: &Path) -> Result<(), String> {
    let write_file =
        |name: &str, contents: &[u8]| fs::write(directory.join(name), contents).map_err(|error| error.to_string());
    let toolchain = language.get_toolchain();
    write_file(toolchain.source_name, language.generate_program(seed).as_bytes())?;
    run(directory, toolchain.build_reference)?;
    run(directory, toolchain.emit_bitcode)?;
    let expected = run(directory, "./reference")?;
    let runtime_arguments = language.get_runtime_arguments(directory)?;
    for level in [OptLevel::O3, OptLevel::O2, OptLevel::O0] {
        let mut options = Options::from(level);
        options.inspection.verify_each = true;
        let object = Compiler::new(options).compile(directory.join("program.bc"));
        write_file("program.o", &object.map_err(|error| format!("at {level:?}: {error}"))?)?;
        run(directory, &format!("clang++-22 -fuse-ld=lld program.o {runtime_arguments} -o program"))?;
        let actual = run(directory, "./program").map_err(|error| format!("at {level:?}: {error}"))?;
        if actual != expected {
            let difference = actual.lines().zip(expected.lines()).find(|(actual, expected)| actual != expected);
            let (actual, expected) = difference.unwrap_or((&actual, &expected));
            return Err(format!("at {level:?} it prints `{actual}`; expected `{expected}`"));
        }
    }
    Ok(())
}
