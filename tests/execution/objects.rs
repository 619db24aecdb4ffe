//! The symbols, sections and line tables of an object, as the linker, the loader and debuggers read them.

use crate::support::directory::{TestDirectory, TestResult, ensure, ensure_equal};
use libtest_mimic::Trial;

pub fn create_trials() -> Vec<Trial> {
    macro_rules! trials {
        ($($test:ident),*) => { vec![$(Trial::test(concat!("objects::", stringify!($test)), || $test(&TestDirectory::new()?))),*] };
    }
    trials![
        more_sections_than_the_header_can_count,
        only_preemptible_symbols_are_interposed,
        comdats_are_merged_and_used_globals_kept,
        addresses_lead_to_source_lines,
        notes_mark_protection_and_a_non_executable_stack,
        patchable_entries_are_listed,
        bad_assembly_is_rejected_by_name,
        the_example_runs
    ]
}

/// Compiles C or C++ source to `NAME.o`.
fn compile(directory: &TestDirectory, file: &str, source: &str, clang: &str, ecsel: &str) -> TestResult {
    let (name, _) = file.split_once('.').unwrap();
    directory.write(file, source)?;
    directory.run(&format!("clang-22 -c -emit-llvm {clang} {file}"))?;
    directory.run(&format!("ecsel {ecsel} {name}.bc -o {name}.o")).map(drop)
}

fn contains(text: &str, part: &str) -> TestResult {
    ensure(text.contains(part), format_args!("`{part}` is not in:\n{text}"))
}

fn more_sections_than_the_header_can_count(directory: &TestDirectory) -> TestResult {
    const COUNT: usize = 22_000;
    let function = |n: usize| {
        let next = if n + 1 < COUNT { format!("call i32 @f{}()", n + 1) } else { "add i32 0, 0".into() };
        format!(
            "$f{n} = comdat any\ndefine linkonce_odr i32 @f{n}() comdat {{\n%a = {next}\n%b = add i32 %a, 1\nret i32 %b\n}}\n"
        )
    };
    let main = format!("define i32 @main() {{\n%a = call i32 @f0()\n%b = sub i32 %a, {COUNT}\nret i32 %b\n}}");
    directory.write("many.ll", (0..COUNT).map(function).chain([main]).collect::<String>())?;
    directory.run("ecsel -O0 many.ll -o many.o")?;
    contains(&directory.run("readelf -h many.o")?, "Number of section headers:         0 (66")?;
    for linker in ["bfd", "lld"] {
        directory.run(&format!("clang-22 -fuse-ld={linker} many.o -o many"))?;
        directory.run("./many")?;
    }
    Ok(())
}

fn only_preemptible_symbols_are_interposed(directory: &TestDirectory) -> TestResult {
    let library = r#"
        int variable = 1; __thread int general = 10; static __thread int local = 20;
        __attribute__((noinline)) int open(void) { return 100; }
        __attribute__((noinline, visibility("protected"))) int closed(void) { return 1000; }
        int sum(void) { return variable + general++ + local++ + open() + closed(); }"#;
    let main = r#"
        int printf(const char *, ...), sum(void); extern __thread int general;
        int open(void) { return 200; } int closed(void) { return 2000; }
        int main(void) { general = 30; sum(); printf("%d\n", sum()); }"#;
    compile(directory, "main.c", main, "-O2", "")?;
    for (flags, expected) in
        [("-O0", "1253\n"), ("-O0 -fno-plt", "1253\n"), ("-O0 -fno-semantic-interposition", "1153\n")]
    {
        compile(directory, "library.c", library, &format!("-fPIC {flags}"), "")?;
        directory.run("ecsel library.bc -o library.s")?;
        for (linker, input) in [("bfd", "library.o"), ("lld", "library.o"), ("bfd", "library.s")] {
            directory.run(&format!("clang-22 -fuse-ld={linker} -shared -Wl,-z,text {input} -o library.so"))?;
            directory.run(&format!("clang-22 -fuse-ld={linker} main.o ./library.so -o main"))?;
            ensure_equal(&directory.run("./main")?, expected)?;
        }
    }
    Ok(())
}

fn comdats_are_merged_and_used_globals_kept(directory: &TestDirectory) -> TestResult {
    let shared = r#"
        extern "C" int printf(const char *, ...);
        inline int once = printf("once\n");
        struct Base { virtual ~Base() {} };
        inline int next(int n) {
            static int calls;
            try { switch (n) { case 0: throw Base(); case 1: printf("a"); case 2: printf("b"); case 3: calls++; case 4: break; } }
            catch (Base &) { calls += 10; }
            return ++calls;
        }"#;
    let other =
        r#"int other() { return next(0); } [[gnu::retain, gnu::used]] static int kept[2] = {1}; int dropped[2] = {1};"#;
    let main = r#"int other(); int main() { other(); printf("%d\n", next(3)); }"#;
    compile(directory, "other.cpp", &[shared, other].concat(), "-g", "-O0 -data-sections")?;
    compile(directory, "main.cpp", &[shared, main].concat(), "-g", "-O2")?;
    for linker in ["bfd", "lld"] {
        directory
            .run(&format!("clang++-22 -fuse-ld={linker} -Wl,--gc-sections,--fatal-warnings main.o other.o -o main"))?;
        ensure_equal(&directory.run("./main")?, "once\n13\n")?;
        let symbols = directory.run("nm main")?;
        ensure(symbols.contains("kept") && !symbols.contains("dropped"), symbols)?;
    }
    Ok(())
}

fn addresses_lead_to_source_lines(directory: &TestDirectory) -> TestResult {
    let source = "int printf(const char *, ...);\n\
        __attribute__((noinline)) void here(void) { printf(\"%p\\n\", __builtin_return_address(0) - 1); }\n\
        int main(int count, char **words) {\n  here();\n#line 700 \"elsewhere.h\"\n  while (count--) here();\n#line 9 \"lines.c\"\n  here();\n}";
    for level in ["-O0", "-O2"] {
        compile(directory, "lines.c", source, &format!("-g {level}"), level)?;
        directory.run("llvm-dwarfdump-22 --verify lines.o")?;
        directory.run(&format!("ecsel {level} lines.bc -o lines.s"))?;
        for build in ["clang-22 lines.o", "clang-22 -fuse-ld=lld lines.s", "gcc lines.s"] {
            directory.run(&format!("{build} -no-pie -o lines"))?;
            let addresses = directory.run("./lines")?;
            for tool in ["addr2line", "llvm-addr2line-22"] {
                ensure_equal(
                    &directory.run(&format!("{tool} -s -e lines {addresses}"))?,
                    "lines.c:4\nelsewhere.h:700\nlines.c:9\n",
                )?;
            }
        }
    }
    Ok(())
}

fn notes_mark_protection_and_a_non_executable_stack(directory: &TestDirectory) -> TestResult {
    compile(directory, "guarded.c", "int f(void) { return 1; }", "-fcf-protection=full", "")?;
    contains(&directory.run("readelf -n guarded.o")?, "x86 feature: IBT, SHSTK")?;
    contains(&directory.run("objdump -d guarded.o")?, "endbr64")?;
    directory.run("ld -shared guarded.o -o guarded.so")?;
    let segments = directory.run("readelf -lW guarded.so")?;
    ensure(segments.lines().any(|line| line.contains("GNU_STACK") && line.contains(" RW ")), segments)
}

fn patchable_entries_are_listed(directory: &TestDirectory) -> TestResult {
    let source = r#"
        extern unsigned char *__start___patchable_function_entries[];
        int main(void) {
            unsigned char *site = __start___patchable_function_entries[0];
            return site + 2 != (unsigned char *)main || site[0] != 0x90 || site[4] != 0x90;
        }"#;
    compile(directory, "patch.c", source, "-fpatchable-function-entry=5,2", "")?;
    directory.run("clang-22 patch.o -o patch")?;
    directory.run("./patch").map(drop)
}

fn bad_assembly_is_rejected_by_name(directory: &TestDirectory) -> TestResult {
    for (text, message) in [
        ("frobnicate %eax", "the instruction `frobnicate`"),
        ("vaddps %zmm0, %zmm1, %zmm2", "the AVX-512 register `zmm0`"),
        (".bogus 1", "at `.bogus 1`: unknown directive `.bogus`"),
        ("a: a:", "redefinition of symbol `a`"),
        ("jmp 1f", "is not defined"),
        ("loop 1f; .skip 200; 1:", "200 does not fit"),
        (".macro m; m; m; .endm; m", "an expansion that is too large"),
        (".if 1", "`.if` without `.endif`"),
    ] {
        let inline = format!("define void @f() {{\ncall void asm sideeffect \"{text}\", \"\"()\nret void\n}}");
        for source in [format!("module asm \"{text}\""), inline] {
            directory.write("bad.ll", source)?;
            let error = directory.run("ecsel bad.ll -o bad.o").err().ok_or(format!("`{text}` was accepted"))?;
            contains(error.message().unwrap_or_default(), "exit status: 1")?;
            contains(error.message().unwrap_or_default(), message)?;
        }
    }
    Ok(())
}

fn the_example_runs(directory: &TestDirectory) -> TestResult {
    directory.write("primes.ll", include_str!("../../examples/primes.ll"))?;
    directory.run("ecsel primes.ll -o primes.o")?;
    directory.run("cc primes.o -o primes")?;
    ensure_equal(&directory.run("./primes")?, "There are 78498 primes below 1000000.\n")
}
