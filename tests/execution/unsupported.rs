//! An unsupported construct is rejected with an error that names it.

use crate::support::directory::{TestDirectory, TestResult, ensure};
use crate::support::target::Target;
use libtest_mimic::Trial;

/// The target, the module, and a substring of the expected error message.
const CASES: [(Target, &str, &str); 8] = [
    (
        Target::HOST,
        "define preserve_mostcc void @f(i64 %v) { musttail call preserve_mostcc void @f(i64 0) ret void }",
        "callee-saved register",
    ),
    (Target::AARCH64, "define void @f(<vscale x 4 x i32> %v) { ret void }", "scalable vector"),
    (Target::RISCV64, "define void @f(<vscale x 4 x i32> %v) { ret void }", "scalable vector"),
    (Target::AARCH64, "define aarch64_vector_pcs void @f() { ret void }", "convention aarch64_vector_pcs"),
    (
        Target::AARCH64,
        r#"define void @f() "sign-return-address"="all" "sign-return-address-key"="b_key" { ret void }"#,
        "B key",
    ),
    (Target::AARCH64, "define x86_fp80 @f(x86_fp80 %v) { ret x86_fp80 %v }", "x86_fp80"),
    (Target::RISCV64, r#"define void @f() "target-features"="-d" { ret void }"#, "feature -d"),
    (
        Target::RISCV64,
        r#"define void @f() { ret void } !llvm.module.flags = !{!0} !0 = !{i32 1, !"target-abi", !"lp64"}"#,
        "ABI lp64",
    ),
];

pub fn create_trials() -> Vec<Trial> {
    let trial = |(target, module, named): (Target, &'static str, &'static str)| {
        Trial::test(format!("unsupported::{}::{named}", target.0), move || check(target, module, named))
    };
    CASES.map(trial).into()
}

fn check(target: Target, module: &str, named: &str) -> TestResult {
    let directory = TestDirectory::new()?;
    directory.write("module.ll", module.replace("} !", "}\n!"))?;
    let outcome = directory.run(&format!("ecsel -mtriple={} module.ll -o module.o", target.get_triple()));
    let message = outcome.err().and_then(|error| error.message().map(String::from)).unwrap_or_default();
    ensure(
        message.contains("unsupported") && message.contains(named),
        format_args!("no error that names {named}: {message}"),
    )
}
