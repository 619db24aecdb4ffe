//! The command's options that print, time, disable and verify passes.

use crate::{ROOT, compile_raw_program, compile_to_bitcode, create_command, run, run_for_text};
use std::process::Command;
use tempfile::TempDir;

const PROGRAM: &str = r#"#include <stdio.h>
    static int square(int x) { return x * x; }
    __attribute__((noinline)) int sum(int n) __asm__("odd\"\\name &<b>");
    int sum(int n) { int total = 0; for (int i = 0; i < n; i++) total += square(i) / 7; return total; }
    int main(void) { printf("%d\n", sum(10)); }"#;

fn create_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(
        directory.path().join("a.bc"),
        compile_to_bitcode("a.c", "-O2 -Xclang -disable-llvm-passes", PROGRAM),
    )
    .unwrap();
    directory
}

fn run_for_stderr(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stderr).unwrap()
}

#[test]
fn functions_are_printed_before_and_after_passes() {
    let line = "-O3 a.bc -filetype=null --print-before=simplify --print-after=simplify,regalloc --only-function=main";
    let printed = run_for_stderr(&mut create_command(create_directory().path(), line));
    let titles = Vec::from_iter(printed.lines().filter(|line| line.starts_with("; ")));
    assert_eq!(titles, ["; before simplify", "; after simplify", "; after regalloc"]);
    assert!(
        printed.contains("define dso_local i32 @main") && printed.contains("mir @main") && !printed.contains("@square")
    );
    assert!(
        run_for_stderr(&mut create_command(create_directory().path(), "a.bc --print-after=loops"))
            .contains("there is no pass `loops`")
    );
}

#[test]
fn a_module_that_was_stopped_is_valid_and_does_the_same() {
    let directory = create_directory();
    let stops = [
        ("--stop-after=verify", true, true),
        ("--stop-after=simplify", false, true),
        ("--stop-after=inline", false, false),
        ("--emit-llvm", false, false),
    ];
    for (option, has_slots, has_callee) in stops {
        let text = run_for_text(&mut create_command(directory.path(), &format!("-O3 a.bc {option} -o -")));
        assert_eq!((text.contains("alloca"), text.contains("@square")), (has_slots, has_callee), "{option}\n{text}");
        std::fs::write(directory.path().join("b.ll"), text).unwrap();
        run(Command::new("llvm-as-22").arg("b.ll").current_dir(&directory));
        assert_eq!(run_for_text(&mut create_command(directory.path(), "--run b.ll")), "38\n");
    }
    assert!(run_for_text(&mut create_command(directory.path(), "a.bc --stop-after=legalize")).starts_with("dag @"));
    assert!(run_for_text(&mut create_command(directory.path(), "a.bc --stop-after=frame")).starts_with("mir @"));
}

#[test]
fn any_optimisation_can_be_disabled_and_nothing_else() {
    let (directory, passes) = (create_directory(), "simplify,inline,loops,finish,schedule,combine,peephole,layout");
    for disabled in passes.split(',').chain([passes]) {
        let line = format!("-O3 a.bc --disable-pass={disabled} --verify-each");
        assert_eq!(run_for_text(&mut create_command(directory.path(), &format!("{line} --run"))), "38\n", "{disabled}");
        let assembly = run_for_text(&mut create_command(directory.path(), &format!("{line} -o -")));
        assert_eq!(
            (assembly.contains("square"), assembly.contains("div")),
            (disabled.contains("inline"), disabled.contains("combine"))
        );
    }
    let error_message = run_for_stderr(&mut create_command(directory.path(), "-O3 a.bc --disable-pass=regalloc"));
    assert!(
        error_message.contains("`regalloc` is not an optional pass; at this level they are simplify, sroa, "),
        "{error_message}"
    );
}

#[test]
fn each_transform_can_be_disabled_selected_printed_and_timed() {
    let directory = create_directory();
    let timings = run_for_stderr(&mut create_command(directory.path(), "-O3 a.bc -filetype=null --time-passes"));
    let names =
        "sroa instcombine gvn memcpy-opt dse dce simplify-cfg inliner jump-threading loop-rotate loop-unroll licm sink";
    for name in names.split(' ') {
        for option in ["--disable-pass", "--passes"] {
            let line = format!("-O3 a.bc {option}={name} --verify-each --run");
            assert_eq!(run_for_text(&mut create_command(directory.path(), &line)), "38\n", "{line}");
        }
        let printed = run_for_stderr(&mut create_command(
            directory.path(),
            &format!("-O3 a.bc -filetype=null --print-after={name}"),
        ));
        assert!(printed.contains("define ") && timings.contains(name), "{name}");
    }
    // Inlining and the loop passes request simplification too.
    let unsimplified =
        run_for_text(&mut create_command(directory.path(), "-O3 a.bc --disable-pass=simplify --emit-llvm -o -"));
    assert!(unsimplified.contains("alloca") && !unsimplified.contains("phi"), "{unsimplified}");
}

#[test]
fn every_pass_leaves_the_test_programs_valid() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["exception_tables.cpp", "atomics_and_odd_types.c", "builtin_setjmp.c", "fortified_overflow.c"] {
        std::fs::write(directory.path().join(format!("{name}.bc")), compile_raw_program(name)).unwrap();
    }
    for level in [0, 2, 3] {
        run(create_command(directory.path(), &format!("-O{level} --verify-each -filetype=null --out-dir=none ."))
            .arg(format!("{ROOT}/tests/programs")));
    }
}

#[test]
fn graphviz_parses_every_graph_with_special_characters() {
    let directory = create_directory();
    run(&mut create_command(directory.path(), "-O3 a.bc -filetype=null --draw-after=finish,legalize,select,layout"));
    let mut files = Vec::from_iter(
        std::fs::read_dir(directory.path().join("pictures")).unwrap().map(|entry| entry.unwrap().path()),
    );
    files.sort();
    assert_eq!(files.len(), 8);
    assert!(files[5].ends_with("odd__name___b_.02.legalize.dot"), "{files:?}");
    for file in &files[4..] {
        let drawn = run_for_text(Command::new("dot").arg("-Tsvg").arg(file));
        assert!(drawn.contains("name &amp;&lt;b&gt; after ") && drawn.contains("class=\"edge\""), "{drawn}");
    }
}

#[test]
fn the_trace_and_the_statistics_list_the_passes() {
    let directory = create_directory();
    let statistics = run(&mut create_command(directory.path(), "a.bc -filetype=null --trace=trace.json --stats=json"));
    let [statistics, trace]: [serde_json::Value; 2] =
        [statistics, std::fs::read(directory.path().join("trace.json")).unwrap()]
            .map(|json| serde_json::from_slice(&json).unwrap());
    let find = |list: &serde_json::Value, name: &str| {
        list.as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
    };
    for pass in ["read module", "regalloc", "write"] {
        assert!(
            find(&trace["traceEvents"], pass)["ph"] == "X" && find(&statistics["passes"], pass)["seconds"].is_f64()
        );
    }
    assert!(find(&statistics["tables"], "Nodes")["bytes"].as_u64() > Some(0));
}
