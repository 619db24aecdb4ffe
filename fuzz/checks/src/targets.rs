//! Runs generated programs on a target, and compares ecsel with the interpreter and `llc`.

use crate::programs::generate_and_interpret;
use crate::{LEVELS, compiler, options};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// The placeholder prefix of every symbol. Each build substitutes its own, so that one executable can hold all builds.
const PREFIX: &str = "prefix.";

/// Runs the command `line` in `directory`, and returns its stdout. The error includes the status and stderr.
pub(crate) fn run(directory: &Path, line: &str) -> Result<String, String> {
    let output = Command::new("timeout").arg("60").args(line.split_whitespace()).current_dir(directory).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"));
    assert!(output.status.code() != Some(127), "cannot run `{line}`");
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    if output.status.success() {
        Ok(printed)
    } else {
        Err(format!("`{line}` failed ({})\n{printed}{errors}", output.status))
    }
}

/// A temporary directory with the objects for one target.
struct TargetBuildDirectory<'a> {
    directory: TempDir,
    architecture: &'a str,
    features: &'a str,
}

impl TargetBuildDirectory<'_> {
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.directory.path().join(name), contents).expect("the temporary directory is writable");
    }

    /// Compiles `text` with `llc -O0`, after running `opt` if its options are given. Returns whether that succeeded.
    fn build_with_llvm(&self, name: &str, text: &str, opt: Option<&str>) -> bool {
        let Self { architecture, features, .. } = self;
        self.write("module.ll", text.replace(PREFIX, name));
        let target = format!("-mtriple={architecture}-linux-gnu -mattr={features}");
        let abi = if *architecture == "riscv64" { "-target-abi=lp64d" } else { "" };
        let opt = opt.map(|options| format!("opt-22 {target} {options} -S module.ll -o module.ll"));
        let llc = format!(
            "llc-22 -O0 -global-isel=false {target} {abi} -filetype=obj -relocation-model=pic module.ll -o {name}.o"
        );
        opt.into_iter().chain([llc]).all(|line| run(self.directory.path(), &line).is_ok())
    }

    /// Links and runs the builds in `names`, and returns their results up to the first crash.
    fn run_builds(&self, names: &[&str]) -> Vec<u64> {
        let (architecture, triple) = (self.architecture, format!("{}-linux-gnu", self.architecture));
        let call = |name| format!("{{ unsigned long {name}run(void); printf(\"%lu\\n\", {name}run()); fflush(0); }}\n");
        let calls = String::from_iter(names.iter().map(call));
        self.write("main.c", format!("int printf(const char *, ...), fflush(void *);\nint main(void) {{\n{calls}}}"));
        let mut objects = String::from_iter(names.iter().map(|name| format!(" {name}.o")));
        if architecture == "riscv64" {
            // RISC-V's libgcc lacks the conversion routines for `half`.
            self.write("half.c", include_bytes!("../../../tests/support/half.c"));
            objects += " -O1 -mno-relax half.c";
        }
        let link = format!("clang-22 -w --target={triple} -fuse-ld=lld main.c{objects} -lstdc++ -lm -o program");
        run(self.directory.path(), &link).unwrap_or_else(|error| panic!("{error}"));
        let emulator =
            if architecture == "x86_64" { String::new() } else { format!("qemu-{architecture} -L /usr/{triple}") };
        let (Ok(printed) | Err(printed)) = run(self.directory.path(), &format!("{emulator} ./program"));
        printed.lines().filter_map(|line| line.parse().ok()).collect()
    }
}

/// Runs programs in the interpreter, and on `target` as compiled at each level and by `llc`. Returns the number of
/// programs that ran.
///
/// `llc` serves to validate the interpreter and the reader. It has its own bugs, mainly with unusual vector types, so a
/// mismatch is retried with inlining and scalarisation. A program that crashes `llc` is checked without it.
pub fn programs_on(target @ (architecture, features): (&str, &str), fuzz_inputs: &[&[u8]]) -> usize {
    let build_directory = TargetBuildDirectory {
        directory: tempfile::tempdir().expect("the temporary directory is writable"),
        architecture,
        features,
    };
    let programs =
        Vec::from_iter(fuzz_inputs.iter().filter_map(|choices| generate_and_interpret(choices, PREFIX, architecture)));
    let mut builds = Vec::new();
    for level in LEVELS {
        let compiler = compiler(options(level, target));
        for (index, program @ (text, _)) in programs.iter().enumerate() {
            let name = format!("{level:?}_{index}_");
            let object = compiler.compile(text.replace(PREFIX, &name));
            let object = object.unwrap_or_else(|error| panic!("{text}\n; at {level:?} for {architecture}: {error}"));
            build_directory.write(&format!("{name}.o"), object);
            builds.push((name, program));
        }
    }
    let ecsel_build_count = builds.len();
    let by_llvm = programs.iter().enumerate().map(|(index, program)| (format!("llc_{index}_"), program));
    builds.extend(by_llvm.filter(|(name, (text, _))| build_directory.build_with_llvm(name, text, None)));

    let results = build_directory.run_builds(&Vec::from_iter(builds.iter().map(|(name, _)| name.as_str())));
    for (index, (name, (text, expected))) in builds.iter().enumerate() {
        let mut result = results.get(index).copied();
        if index >= ecsel_build_count && result != Some(*expected) {
            let passes = "-passes=inline,function(scalarizer<load-store>,instsimplify) -inline-threshold=1000000";
            if !build_directory.build_with_llvm(name, &text.replace(" noinline", ""), Some(passes)) {
                continue;
            }
            result = build_directory.run_builds(&[name]).pop();
        }
        assert!(
            result == Some(*expected),
            "{text}\n; {name} on {architecture} returns {result:x?}; expected {expected:x}"
        );
    }
    programs.len()
}
