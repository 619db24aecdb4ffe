//! Compares ecsel with `llc` on random operations on vectors, floats, and integers of irregular widths. A failure
//! prints the miscompiled functions.

use crate::seeds::get_seeds;
use crate::support::directory::{TestDirectory, TestResult, ensure};
use crate::support::target::Target;
use ecsel_checks::generator::{BUFFER_BYTES, function};
use libtest_mimic::Trial;
use std::ops::Range;

/// The targets, each with an option that selects a CPU or features.
const CPUS: [(Target, &str); 8] = [
    (Target::HOST, "-mcpu=x86-64"),
    (Target::HOST, "-mcpu=core2"),
    (Target::HOST, "-mcpu=x86-64-v2"),
    (Target::HOST, "-mcpu=ivybridge"),
    (Target::HOST, "-mcpu=x86-64-v3"),
    (Target::AARCH64, "-mcpu=generic"),
    (Target::RISCV64, "-mcpu=generic-rv64"),
    (Target::RISCV64, "-mattr=+zba,+zbb"),
];
const FUNCTIONS_PER_CPU: u64 = 600;
const MAX_REPORTED_FAILURES: usize = 6;

/// Calls each function on inputs of several kinds, and prints a hash of all that it writes.
const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
extern void (*const functions[])(const void *, void *);
static _Alignas(64) unsigned char in[ROUNDS][BYTES], out[BYTES];
static unsigned long state = 1;
static unsigned next(void) { return (state = state * 6364136223846793005 + 1442695040888963407) >> 33; }
int main(void) {
  static const unsigned char edges[] = {0, 0, 0, 1, 2, 0x7f, 0x80, 0xfe, 0xff, 0xff};
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < BYTES; i++) {
      unsigned char *at = &in[round][i];
      if (round & 1 && i >= BYTES / 4 && next() % 16) *at = at[-BYTES / 4];
      else if (round & 2 && i % 32 && next() % 4) *at = at[-1];
      else *at = round & 6 ? edges[next() % 10] : next();
    }
  setvbuf(stdout, 0, _IOLBF, 0);
  for (int n = 0; functions[n]; n++) {
    unsigned long hash = 0, word;
    for (int round = 0; round < ROUNDS; round++) {
      memset(out, 0x5a, BYTES);
      functions[n](in[round], out);
      for (int i = 0; i < BYTES; i += 8) memcpy(&word, out + i, 8), hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15;
    }
    printf("%lx\n", hash);
  }
}"#;

pub fn create_trials() -> Vec<Trial> {
    let trial = |(number, (target, cpu)): (u64, (Target, &'static str))| {
        let seeds = get_seeds(number * FUNCTIONS_PER_CPU..(number + 1) * FUNCTIONS_PER_CPU);
        Trial::test(format!("operations::{}::{}", target.0, cpu.split_once('=').unwrap_or_default().1), move || {
            check(target, cpu, seeds)
        })
    };
    (0..).zip(CPUS).map(trial).collect()
}

fn generate_module(seeds: &[u64]) -> String {
    let table: String = seeds.iter().map(|seed| format!("ptr @f{seed}, ")).collect();
    let table = format!("@functions = constant [{} x ptr] [{table}ptr null]\n", seeds.len() + 1);
    seeds.iter().map(|&seed| function(seed)).chain([table]).collect()
}

/// Compiles and runs the functions of `seeds`, and returns the hash of each function's results.
fn compute_hashes(directory: &TestDirectory, target: Target, compiler: &str, seeds: &[u64]) -> TestResult<Vec<String>> {
    directory.write("module.ll", generate_module(seeds))?;
    directory.run(&format!(
        "{compiler} {} -filetype=obj -relocation-model=pic module.ll -o module.o",
        target.get_codegen_options()
    ))?;
    directory.run(&target.format_clang_command(&format!(
        "clang-22 -fuse-ld=lld driver.o module.o {} -lm -o program",
        target.build_missing_builtins(directory)?
    )))?;
    Ok(directory.run(&target.format_run_command("program"))?.lines().map(String::from).collect())
}

/// Bisects a failure to single functions, and appends each with its error message to `failures`.
fn find_failures(
    directory: &TestDirectory,
    target: Target,
    compiler: &str,
    seeds: &[u64],
    expected: &[String],
    failures: &mut Vec<String>,
) {
    match compute_hashes(directory, target, compiler, seeds) {
        Ok(actual) => {
            let wrong =
                seeds.iter().zip(actual.iter().zip(expected)).filter(|(_, (actual, expected))| actual != expected);
            failures
                .extend(wrong.map(|(&seed, _)| format!("`{compiler}` gives wrong results for\n{}", function(seed))));
        }
        Err(error) if seeds.len() == 1 => {
            failures.push(format!("{}{}", error.message().unwrap_or_default(), function(seeds[0])))
        }
        Err(_) => {
            for (seeds, expected) in seeds.chunks(seeds.len().div_ceil(4)).zip(expected.chunks(seeds.len().div_ceil(4)))
            {
                if failures.len() < MAX_REPORTED_FAILURES {
                    find_failures(directory, target, compiler, seeds, expected, failures);
                }
            }
        }
    }
}

fn check(target: Target, cpu: &str, seeds: Range<u64>) -> TestResult {
    let (directory, mut seeds, mut failures) = (TestDirectory::new()?, Vec::from_iter(seeds), Vec::new());
    seeds.retain(|&seed| target == Target::HOST || !function(seed).contains("x86_fp80"));
    directory.write("driver.c", DRIVER)?;
    directory
        .run(&target.format_clang_command(&format!("clang-22 -O1 -c -DROUNDS=24 -DBYTES={BUFFER_BYTES} driver.c")))?;
    let expected = loop {
        let error = match compute_hashes(&directory, target, "llc-22 -O0 -global-isel=false", &seeds) {
            Ok(hashes) => break hashes,
            Err(error) => error,
        };
        // If `llc` crashes on a function, that function has no reference result and is excluded.
        let names = |seed: &u64| error.message().is_some_and(|text| text.contains(&format!("on function '@f{seed}'")));
        seeds.remove(seeds.iter().position(names).ok_or(error.clone())?);
    };
    for level in ["-O0", "-O2", "-O3"] {
        if failures.is_empty() {
            find_failures(
                &directory,
                target,
                &format!("ecsel {level} --verify {cpu}"),
                &seeds,
                &expected,
                &mut failures,
            );
        }
    }
    let count = failures.len();
    failures.sort_by_key(String::len);
    failures.truncate(MAX_REPORTED_FAILURES);
    ensure(count == 0, format_args!("at least {count} functions fail\n{}", failures.join("\n")))
}
