//! Checks that every rewrite and selection rule of the back end fires and preserves semantics.
//!
//! Each rule's pattern, and each pattern of `extra_patterns.txt`, is instantiated as IR at each type and with many
//! constants. The results must equal those of `llc -O0`: exhaustively for `i8`, and on boundary values for other types.
//! The generated matchers record which rules fire, and a rule that never fires fails the test.

mod instance;

use crate::support::directory::{TestDirectory, TestResult, ensure};
use crate::support::target::Target;
use ecsel::{Compiler, OptLevel, Options};
use fastrand::Rng;
use instance::{ValueType, instantiate_pattern};
use libtest_mimic::Trial;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use walkdir::WalkDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const INSTANCES_PER_TYPE: usize = 6;

struct RuleFile {
    path: &'static str,
    /// The shared rule file that the build compiles before this one, if any.
    prelude_path: Option<&'static str>,
    target: Target,
    /// One flag for each rule, in order.
    fired: &'static [AtomicBool],
    types: &'static str,
}

const SCALARS: &str = "i1 i8 i16 i32 i64 f16 f32 f64";
const X86_SCALARS: &str = "i1 i8 i16 i32 i64 f32 f64 f80";
const X86_VECTORS: &str = "16xi8 8xi16 4xi32 2xi64 4xf32 2xf64 32xi8 16xi16 8xi32 4xi64 8xf32 4xf64";
const NEON_VECTORS: &str = "16xi8 8xi16 4xi32 2xi64 4xf32 2xf64 8xi8 4xi16 2xi32 2xf32";
const GENERIC_TYPES: &str = "i1 i8 i16 i32 i64 f32 f64 8xi16";

#[rustfmt::skip]
static FILES: [RuleFile; 7] = [
    RuleFile { path: "passes/isel/src/fold.rules", prelude_path: Some(ecsel_rules::IDENTITIES_PATH), target: Target::HOST, fired: &ecsel_isel::FOLD_RULES_FIRED, types: GENERIC_TYPES },
    RuleFile { path: "passes/isel/src/combine/combine.rules", prelude_path: None, target: Target::HOST, fired: &ecsel_isel::COMBINE_RULES_FIRED, types: GENERIC_TYPES },
    RuleFile { path: "targets/x86_64/src/select/scalar.rules", prelude_path: None, target: Target::HOST, fired: &ecsel_x86::SCALAR_RULES_FIRED, types: X86_SCALARS },
    RuleFile { path: "targets/x86_64/src/select/vector.rules", prelude_path: None, target: Target::HOST, fired: &ecsel_x86::VECTOR_RULES_FIRED, types: X86_VECTORS },
    RuleFile { path: "targets/aarch64/src/select/scalar.rules", prelude_path: None, target: Target::AARCH64, fired: &ecsel_aarch64::SCALAR_RULES_FIRED, types: SCALARS },
    RuleFile { path: "targets/aarch64/src/select/vector.rules", prelude_path: None, target: Target::AARCH64, fired: &ecsel_aarch64::VECTOR_RULES_FIRED, types: NEON_VECTORS },
    RuleFile { path: "targets/riscv64/src/select/scalar.rules", prelude_path: None, target: Target::RISCV64, fired: &ecsel_riscv64::SCALAR_RULES_FIRED, types: SCALARS },
];

pub fn create_trials() -> Vec<Trial> {
    let create_trial = |file: &'static RuleFile| {
        let path = Path::new(file.path);
        let [crate_name, stem] = [path.iter().nth(1), path.file_stem()].map(|name| name.unwrap().display());
        Trial::test(format!("rules::{crate_name}::{stem}"), move || check_rules(file))
    };
    FILES.iter().map(create_trial).chain([Trial::test("rules::all_files_are_listed", check_file_list)]).collect()
}

fn check_file_list() -> TestResult {
    for entry in ["passes/isel", "targets"].into_iter().flat_map(|name| WalkDir::new(Path::new(ROOT).join(name))) {
        let path = entry?.into_path();
        let is_rule_file = path.extension().is_some_and(|extension| extension == "rules");
        let is_listed = FILES.iter().any(|file| path.ends_with(file.path));
        ensure(!is_rule_file || is_listed, format_args!("{} is not in FILES", path.display()))?;
    }
    Ok(())
}

/// The baseline features of a target, and those that enable its other rules.
fn get_feature_sets(target: Target) -> &'static [&'static str] {
    match target {
        Target::AARCH64 => &[""],
        Target::RISCV64 => &["", "+zba,+zbb"],
        _ => &["", "+avx2,+bmi,+bmi2,+fma,+f16c,+lzcnt,+popcnt"],
    }
}

/// The function bodies for a file's rules and for its extra patterns, each with the text that it was made from.
fn generate_cases(file: &RuleFile, rules: &[ecsel_rules::Rule]) -> TestResult<BTreeMap<String, (String, ValueType)>> {
    let (mut rng, mut cases) = (Rng::with_seed(1), BTreeMap::new());
    for rule in rules {
        for ty in file.types.split(' ').filter_map(ValueType::parse) {
            for body in (0..INSTANCES_PER_TYPE).filter_map(|_| instantiate_pattern(&rule.pattern, ty, &mut rng)) {
                cases.insert(body, (rule.text.clone(), ty));
            }
        }
    }
    let extra_patterns =
        fs::read_to_string(Path::new(ROOT).join("tests/differential/codegen_rules/extra_patterns.txt"))?;
    let is_for_target = |line: &&str| file.target == Target::HOST || !line.contains("f80");
    for line in extra_patterns.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter(is_for_target) {
        let (type_names, pattern) = line.split_at(line.find('(').ok_or("a pattern starts with `(`")?);
        let pattern = &ecsel_rules::parse(&format!("{pattern} => _"))?[0].pattern;
        for type_name in type_names.split_whitespace() {
            let ty = ValueType::parse(type_name).ok_or_else(|| format!("`{type_name}` is not a type"))?;
            let body =
                instantiate_pattern(pattern, ty, &mut rng).ok_or_else(|| format!("`{line}` has no IR at {ty}"))?;
            cases.insert(body, (line.into(), ty));
        }
    }
    Ok(cases)
}

struct CompiledObject {
    /// The level and the features.
    configuration: String,
    bytes: Vec<u8>,
}

/// Compiles `module` in each configuration. Returns the objects, and which rules of `file` fired.
fn compile_configurations(file: &RuleFile, module: &str) -> TestResult<(Vec<CompiledObject>, Vec<bool>)> {
    // The flags are global, and every test's module fires the shared rules.
    static FLAGS_LOCK: Mutex<()> = Mutex::new(());
    let _guard = FLAGS_LOCK.lock()?;
    file.fired.iter().for_each(|flag| flag.store(false, Relaxed));
    let mut objects = Vec::new();
    for &features in get_feature_sets(file.target) {
        for level in [OptLevel::O0, OptLevel::O2] {
            let mut options = Options { triple: Some(file.target.get_triple()), ..level.into() };
            (options.codegen.features, options.codegen.verify) = (features.into(), true);
            let bytes = Compiler::new(options).compile(module)?;
            objects.push(CompiledObject { configuration: format!("{level:?} {features}"), bytes });
        }
    }
    Ok((objects, file.fired.iter().map(|flag| flag.load(Relaxed)).collect()))
}

fn check_rules(file: &RuleFile) -> TestResult {
    let (directory, target) = (TestDirectory::new()?, file.target);
    let mut rules = Vec::new();
    for path in file.prelude_path.into_iter().chain([file.path]) {
        rules.extend(ecsel_rules::parse(&fs::read_to_string(Path::new(ROOT).join(path))?)?);
    }
    ensure(rules.len() == file.fired.len(), "the rule file has changed since the build")?;
    let cases = generate_cases(file, &rules)?;
    let (mut module, mut entries) = (String::new(), String::new());
    for (number, (body, (_, ty))) in cases.iter().enumerate() {
        writeln!(module, "define void @f{number}(ptr %inputs, ptr %output) {{\n{body}  ret void\n}}")?;
        write!(entries, "{{ptr, i64}} {{ptr @f{number}, i64 {}}}, ", u8::from(ty.is_byte()))?;
    }
    writeln!(module, "@table = constant [{} x {{ptr, i64}}] [{entries}{{ptr, i64}} zeroinitializer]", cases.len() + 1)?;
    let (objects, fired) = compile_configurations(file, &module)?;

    directory.write("module.ll", module)?;
    directory.write("driver.c", include_str!("driver.c"))?;
    directory.run(&target.format_clang_command("clang-22 -O2 -c driver.c"))?;
    let supplement = target.build_missing_builtins(&directory)?;
    let run_module = || {
        directory
            .run(&target.format_clang_command(&format!(
                "clang-22 -fuse-ld=lld driver.o module.o {supplement} -lm -o program"
            )))?;
        directory.run(&target.format_run_command("program"))
    };
    directory.run(&format!(
        "llc-22 -O0 {} -filetype=obj -relocation-model=pic module.ll -o module.o",
        target.get_codegen_options()
    ))?;
    let (expected, mut failures) = (run_module()?, Vec::new());
    ensure(expected.lines().count() == cases.len(), "the driver did not run every case")?;
    for CompiledObject { configuration, bytes } in objects {
        directory.write("module.o", bytes)?;
        let actual = run_module()?;
        let results = cases.iter().zip(actual.lines().zip(expected.lines()));
        let wrong = results.filter(|(_, (actual, expected))| actual != expected).take(3);
        failures
            .extend(wrong.map(|((body, (text, _)), _)| format!("at {configuration}, `{text}` is wrong for\n{body}")));
    }
    let unfired = rules.iter().zip(fired).filter(|&(_, has_fired)| !has_fired);
    failures.extend(unfired.map(|(rule, _)| format!("never fired: {}", rule.text)));
    ensure(failures.is_empty(), failures.join("\n"))
}
