//! Branch relaxation: out-of-range branches of every kind, forward and backward.

use crate::support::directory::{TestDirectory, TestResult};
use crate::support::target::Target;
use libtest_mimic::Trial;

/// Each condition on `x` branches over a sequence of NOPs, and the loop's back edge spans all of them.
const PROGRAM: &str = r#"
#define SKIPPED(test, count) if (test) { __asm__ volatile(".fill " #count ", 4, " NOP); taken += count; }
#define EACH(count) SKIPPED(x & 4, count) SKIPPED(x != 0, count) SKIPPED(x > 3, count)
__attribute__((noinline)) long run(volatile long x) {
  long taken = 0;
  do { EACH(100) EACH(1500) EACH(10000) SKIPPED(x == 1, 270000) } while (x--);
  return taken;
}
int main(void) { return run(5) != 11600 * (2 + 5 + 2) + 270000; }"#;

pub fn create_trials() -> Vec<Trial> {
    let trial = |(target, nop): (Target, &'static str)| {
        Trial::test(format!("far_branches::{}", target.0), move || check(target, nop))
    };
    [(Target::AARCH64, "0xd503201f"), (Target::RISCV64, "0x13")].map(trial).into()
}

fn check(target: Target, nop: &str) -> TestResult {
    let directory = TestDirectory::new()?;
    directory.write("far.c", format!("#define NOP \"{nop}\"{PROGRAM}"))?;
    directory.run(&target.format_clang_command("clang-22 -O2 -g -c -emit-llvm far.c"))?;
    for output in ["far.o", "far.s"] {
        directory.run(&format!("ecsel -O2 --verify far.bc -o {output}"))?;
        directory.run(&target.format_clang_command(&format!("clang-22 -fuse-ld=lld {output} -o far")))?;
        directory.run(&target.format_run_command("far"))?;
    }
    Ok(())
}
