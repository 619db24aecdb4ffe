//! The `ecsel` command line: option spellings, defaults, errors and batches.

use crate::support::directory::{TestDirectory, TestResult, ensure};
use libtest_mimic::Trial;

const GOOD: &str = "define i32 @main() {\n  ret i32 0\n}\n";
const BAD: &str = "define i32 @main() {\n  ret i64 0\n}\n";

pub fn create_trials() -> Vec<Trial> {
    macro_rules! trials {
        ($($test:ident),*) => { vec![$(Trial::test(concat!("command::", stringify!($test)), || $test(&inputs()?))),*] };
    }
    trials![
        options_take_every_spelling_of_llc,
        the_output_path_has_a_default,
        a_failure_reports_its_location_and_keeps_the_old_file,
        a_batch_takes_directories_archives_and_response_files,
        a_batch_continues_after_an_invalid_module,
        jobserver_tokens_are_returned
    ]
}

fn inputs() -> TestResult<TestDirectory> {
    let directory = TestDirectory::new()?;
    directory.write("good.ll", GOOD)?;
    directory.write("bad.ll", BAD)?;
    Ok(directory)
}

/// Runs a shell script, and compares its combined stdout and stderr with `expected`.
fn check_script_output(directory: &TestDirectory, script: &str, expected: &str) -> TestResult {
    let ecsel = env!("CARGO_BIN_EXE_ecsel");
    directory.write(
        "script",
        format!("exec 2>&1\nexport LC_ALL=C ECSEL='{ecsel}'\necsel() {{ \"$ECSEL\" \"$@\"; }}\n{script}\n"),
    )?;
    let printed = directory.run("sh script")?;
    ensure(printed == expected, format_args!("the script printed\n{printed}\ninstead of\n{expected}"))
}

fn options_take_every_spelling_of_llc(directory: &TestDirectory) -> TestResult {
    let script = "ecsel -O1 -j1 -filetype=obj -relocation-model static -mattr=+avx2 good.ll -o a.o
        ecsel -O=1 -j 2 --filetype obj --relocation-model=static --mattr +avx2 -o b.o - < good.ll
        cmp a.o b.o && clang-22 -no-pie a.o && ./a.out && echo ran";
    check_script_output(directory, script, "ran\n")
}

fn the_output_path_has_a_default(directory: &TestDirectory) -> TestResult {
    let script = "ecsel good.ll && head -c 4 good.o | tail -c 3 && echo
        ecsel good.ll -o - | grep -c ^main:
        ecsel good.ll -o text.s && grep -c ^main: text.s
        ecsel good.ll -o /dev/null && test -c /dev/null && rm good.o && ecsel -filetype=null good.ll && ls";
    check_script_output(directory, script, "ELF\n1\n1\nbad.ll\ngood.ll\nscript\ntext.s\n")
}

fn a_failure_reports_its_location_and_keeps_the_old_file(directory: &TestDirectory) -> TestResult {
    let script = "echo old > out.o; ecsel bad.ll -o out.o 2> message; echo $?; cat out.o; ls -A
        grep -c '^ecsel: error: bad.ll:2:[0-9]*: in @main: invalid IR' message
        ecsel good.ll bad.ll 2>&1 | head -n 1";
    check_script_output(
        directory,
        script,
        "1\nold\nbad.ll\ngood.ll\nmessage\nout.o\nscript\n1\nerror: several inputs need --out-dir\n",
    )
}

fn a_batch_takes_directories_archives_and_response_files(directory: &TestDirectory) -> TestResult {
    let script = r#"mkdir -p tree/deep 'with space' && cp good.ll tree/deep/x.ll && echo notes > tree/README
        sed s/main/other/ good.ll > 'with space/good.ll'
        llvm-as-22 good.ll -o m.bc && llvm-ar-22 qc lib.a m.bc m.bc
        printf '"with space/good.ll"\r\nlib.a\r\n' > list
        ecsel --out-dir out good.ll tree @list && find out -type f | sort
        llvm-nm-22 -j out/good.o out/good.2.o | grep -v '^$'
        ecsel good.ll && cmp good.o out/good.o"#;
    let files = "out/deep/x.o\nout/good.2.o\nout/good.o\nout/lib.a.d/m.2.o\nout/lib.a.d/m.o\n";
    check_script_output(directory, script, &format!("{files}out/good.o:\nmain\nout/good.2.o:\nother\n"))
}

fn a_batch_continues_after_an_invalid_module(directory: &TestDirectory) -> TestResult {
    let script = r#"ecsel --out-dir out --stats=json bad.ll missing.ll good.ll > stats 2> messages; echo $?; ls out
        grep -c '^ecsel: error' messages; grep -o '"compiled":1,"failed":2\|"input":"[a-z.]*"' stats"#;
    check_script_output(
        directory,
        script,
        "1\ngood.o\n2\n\"compiled\":1,\"failed\":2\n\"input\":\"bad.ll\"\n\"input\":\"missing.ll\"\n",
    )
}

/// `make` reports an error if a jobserver token is missing at exit.
fn jobserver_tokens_are_returned(directory: &TestDirectory) -> TestResult {
    directory.write(
        "Makefile",
        "OBJECTS = 1.o 2.o 3.o 4.o 5.o 6.o\nall: $(OBJECTS)\n$(OBJECTS):\n\t+@\"$$ECSEL\" good.ll -o $@\n",
    )?;
    check_script_output(
        directory,
        "unset MAKEFLAGS MAKELEVEL CARGO_MAKEFLAGS; make -j2 && make -j8 -B && ls *.o | wc -l",
        "6\n",
    )
}
