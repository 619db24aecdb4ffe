//! Calls in tail position between each pair of calling conventions, reached from a caller that `llc` compiles.

use crate::support::directory::{TestDirectory, TestResult, ensure_equal};
use crate::support::target::Target;
use libtest_mimic::Trial;
use std::fmt::Write;

/// The values that the outermost caller keeps in registers across its call.
const LIVE_VALUE_COUNT: usize = 14;
/// The result type of the callee, and whether its caller returns that result instead of nothing.
const RESULTS: [(&str, bool); 3] = [("i64", true), ("i64", false), ("{ double, double, double }", true)];
const ARGUMENT_COUNTS: [usize; 3] = [0, 1, 4];

const DRIVER: &str = r#"
#include <stdio.h>
extern const struct { const char *name; void (*run)(void); } cases[];
long in[32], out[32];
int main(void) {
  for (int index = 0; index < 32; index++) in[index] = 0x4001020304050607 + 1000 * index;
  for (int number = 0; cases[number].name; number++) {
    unsigned long hash = 0;
    cases[number].run();
    for (int index = 0; index < 32; out[index++] = 0) hash = (hash ^ out[index]) * 0x100000001b3;
    printf("%s: %lx\n", cases[number].name, hash);
  }
}"#;

pub fn create_trials() -> Vec<Trial> {
    let targets: [(Target, &[&str]); 3] = [
        (Target::HOST, &["ccc", "fastcc", "coldcc", "preserve_mostcc", "preserve_allcc", "preserve_nonecc", "win64cc"]),
        (Target::AARCH64, &["ccc", "fastcc", "preserve_mostcc"]),
        (Target::RISCV64, &["ccc", "fastcc"]),
    ];
    let create_trial = |(target, conventions): (Target, &'static [&'static str])| {
        Trial::test(format!("calls::{}::tail_position", target.0), move || check_target(target, conventions))
    };
    targets.map(create_trial).into()
}

fn format_element(array: &str, index: usize) -> String {
    format!("ptr getelementptr (i64, ptr @{array}, i64 {index})")
}

/// `outer` calls `middle`, which changes each argument and ends in a call of `inner`.
struct Case {
    name: String,
    outer: String,
    middle_and_inner: String,
}

fn generate_case(number: usize, [conv, inner_conv]: [&str; 2], argument_count: usize, result: (&str, bool)) -> Case {
    let (inner_type, is_returned) = result;
    let middle_type = if is_returned { inner_type } else { "void" };
    let list = |prefix| Vec::from_iter((0..argument_count).map(|index| format!("i64 %{prefix}{index}"))).join(", ");
    let for_each = |count, format_line: &dyn Fn(usize) -> String| (0..count).map(format_line).collect::<String>();
    let middle = format!("{conv} {middle_type} @middle{number}({})", list("v"));
    let inner = format!("{inner_conv} {inner_type} @inner{number}({})", list("changed"));

    let loads = for_each(LIVE_VALUE_COUNT, &|index| format!("%v{index} = load i64, {}\n", format_element("in", index)));
    let stores =
        for_each(LIVE_VALUE_COUNT, &|index| format!("store i64 %v{index}, {}\n", format_element("out", index)));
    let call = match is_returned {
        true => format!("%result = call {middle}\nstore {inner_type} %result, {}", format_element("out", 24)),
        false => format!("call {middle}"),
    };
    let changes = for_each(argument_count, &|index| format!("%changed{index} = add i64 %v{index}, 7\n"));
    let records = for_each(argument_count, &|index| {
        format!("store i64 %changed{index}, {}\n", format_element("out", 16 + index))
    });
    let returned = if is_returned { "%result" } else { "" };
    Case {
        name: format!("{middle} to {inner}"),
        outer: format!("declare {middle}\ndefine void @outer{number}() {{\n{loads}{call}\n{stores}ret void\n}}\n"),
        middle_and_inner: format!(
            "define {middle} {{\n{changes}%result = tail call {inner}\nret {middle_type} {returned}\n}}\n\
             define {inner} {{\n{records}%result = load {inner_type}, {}\nret {inner_type} %result\n}}\n",
            format_element("in", 24)
        ),
    }
}

fn check_target(target: Target, conventions: &[&str]) -> TestResult {
    let mut cases = Vec::new();
    for pair in conventions.iter().flat_map(|&conv| conventions.iter().map(move |&inner_conv| [conv, inner_conv])) {
        for (argument_count, result) in
            ARGUMENT_COUNTS.into_iter().flat_map(|count| RESULTS.map(|result| (count, result)))
        {
            // With `coldcc`, `llc` restores every register but `rax`, even one that holds the result.
            if result.0 == "i64" || !pair.contains(&"coldcc") {
                cases.push(generate_case(cases.len(), pair, argument_count, result));
            }
        }
    }
    let arrays = "@in = external global i64\n@out = external global i64\n";
    let (mut outer, mut inner, mut entries) = (arrays.to_owned(), arrays.to_owned(), String::new());
    for (number, case) in cases.iter().enumerate() {
        writeln!(
            outer,
            "{}@name{number} = constant [{} x i8] c\"{}\\00\"",
            case.outer,
            case.name.len() + 1,
            case.name
        )?;
        write!(entries, "[2 x ptr] [ptr @name{number}, ptr @outer{number}], ")?;
        inner += &case.middle_and_inner;
    }
    writeln!(outer, "@cases = constant [{} x [2 x ptr]] [{entries}[2 x ptr] zeroinitializer]", cases.len() + 1)?;

    let directory = TestDirectory::new()?;
    directory.write("driver.c", DRIVER)?;
    directory.write("outer.ll", outer)?;
    directory.write("reference.ll", inner.replace("tail call", "call"))?;
    directory.write("inner.ll", inner)?;
    let options = format!("{} -filetype=obj -relocation-model=pic", target.get_codegen_options());
    directory.run(&format!("llc-22 -O1 {options} outer.ll -o outer.o"))?;
    let run_with = |compile_command: &str| {
        directory.run(&format!("{compile_command} {options} -o inner.o"))?;
        directory.run(&target.format_clang_command("clang-22 -fuse-ld=lld driver.c outer.o inner.o -o program"))?;
        directory.run(&target.format_run_command("program"))
    };
    ensure_equal(&run_with("ecsel --verify -O2 inner.ll")?, &run_with("llc-22 -O1 reference.ll")?)
}
