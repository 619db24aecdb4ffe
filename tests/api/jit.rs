//! The JIT, with a Rust program as the host process.

use crate::{LEVELS, ROOT, call, compile_to_bitcode, create_command, load, read_ir_programs, run, run_for_text};
use ecsel::jit::JitOptions;
use ecsel::{Compiler, Fault};
use std::cell::RefCell;
use std::process::Command;

thread_local!(static EVENTS: RefCell<Vec<i64>> = const { RefCell::new(Vec::new()) });

extern "C" fn note(event: i64) {
    EVENTS.with_borrow_mut(|events| events.push(event));
}

fn try_load(source: impl Into<ecsel::Source>, options: &JitOptions) -> Result<ecsel::jit::JitModule, ecsel::Error> {
    // SAFETY: the tests' modules are sound, and their symbols are static.
    unsafe { Compiler::default().jit(source, options) }
}

/// Returns the permissions of the mapping that contains `address`, if any.
fn get_permissions(address: usize) -> Option<String> {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let [start, end] =
            <[_; 2]>::from(range.split_once('-')?).map(|bound| usize::from_str_radix(bound, 16).unwrap());
        (start..end).contains(&address).then(|| rest[..3].into())
    })
}

#[test]
fn no_page_is_both_writable_and_executable() {
    let module = load(&Compiler::default(), "@v = global i8 1\n@c = constant ptr @v\ndefine void @f() { ret void }");
    let of = |name| get_permissions(module.address(name).unwrap().addr().get()).unwrap();
    assert_eq!([of("f"), of("c"), of("v")], ["r-x", "r--", "rw-"]);
    assert!(module.address("g").is_none());
}

#[test]
fn a_module_is_unmapped_when_it_is_dropped() {
    // A concurrent test may map the same address again, but not a range of this size.
    let module = load(&Compiler::default(), "@v = global [1073741824 x i8] zeroinitializer");
    let start = module.address("v").unwrap().addr().get();
    let is_mapped = || (0..8).all(|part| get_permissions(start + (part << 27)).as_deref() == Some("rw-"));
    assert!(is_mapped());
    drop(module);
    assert!(!is_mapped());
}

#[test]
fn imports_are_reached_at_any_distance() {
    // Without PIC, clang marks every symbol `dso_local`.
    let source = "extern long far_variable; extern char nowhere[]; extern void note(long); extern int missing __attribute__((weak));
        long common;
        long f(long x) { note(x + common++); return far_variable + (&missing != 0); }
        long address(long x) { return (long)nowhere + x; }";
    static FAR: i64 = 42;
    let nowhere = std::ptr::without_provenance::<u8>(0x1234_0000_0000);
    let options = JitOptions::default().symbol("far_variable", &raw const FAR).symbol("note", note as *const ());
    let module =
        try_load(compile_to_bitcode("a.c", "-O2 -fno-pic -fcommon", source), &options.symbol("nowhere", nowhere))
            .unwrap();
    assert_eq!([call(&module, "f", 7), call(&module, "f", 7), call(&module, "address", 1)], [42, 42, 0x1234_0000_0001]);
    assert_eq!(EVENTS.take(), [7, 8]);
}

#[test]
fn the_runtimes_that_a_rust_host_lacks_are_supplied() {
    let source = r#"#include <atomic>
        #include <cmath>
        #include <cstdlib>
        #include <mutex>
        #include <stdexcept>
        #include <string>
        extern "C" void note(long);
        struct Noisy { long id; Noisy(long id) : id(id) { note(id); } ~Noisy() { note(-id); } };
        Noisy global(2);
        __attribute__((constructor(200))) void early() { note(1); }
        __attribute__((destructor)) void late() { note(-1); }
        struct Big { long words[4]; };
        static long chosen(long x) { return x + 1; }
        extern "C" auto *choose() { return chosen; }
        long indirect(long) __attribute__((ifunc("choose")));
        extern "C" long f(long x) {
            static std::once_flag once;
            std::call_once(once, [] { std::atexit([] { note(-3); }); });
            thread_local Noisy local(4);
            static std::atomic<Big> big;
            big = Big{{x}};
            try { throw std::runtime_error(std::to_string(x)); }
            catch (const std::exception &e) { x = std::stol(e.what()) + big.load().words[0]; }
            return indirect(std::lround(std::cbrt(x)) + long((__int128(x) << 70) / (__int128(x / 2) << 69)));
        }"#;
    for (flags, level) in ["-O0 -fPIC", "-O2 -fno-pic", "-O2 -Xclang -disable-llvm-passes"].into_iter().zip(LEVELS) {
        let options = JitOptions::default().symbol("note", note as *const ());
        // SAFETY: the module is sound.
        let module = unsafe { Compiler::new(level).jit(compile_to_bitcode("a.cpp", flags, source), &options) }.unwrap();
        assert_eq!([call(&module, "f", 32), call(&module, "f", 500)], [4 + 4 + 1, 10 + 4 + 1]);
        drop(module);
        assert_eq!(EVENTS.take(), [1, 2, 4, -4, -3, -2, -1], "{flags}");
    }
}

#[test]
fn each_thread_has_its_own_variables_and_destroys_them() {
    let source = r#"static long ended;
        struct Counter { alignas(128) long count = 10; ~Counter() { __atomic_fetch_add(&ended, count, 5); } };
        thread_local Counter counter;
        extern "C" long add(long x) { return counter.count += x + long(&counter) % 128; }
        extern "C" long total(long) { return ended; }"#;
    let module = std::sync::Arc::new(load(&Compiler::default(), compile_to_bitcode("a.cpp", "-O2", source)));
    assert_eq!(call(&module, "add", 5), 15);
    for x in [1, 2] {
        let module = module.clone();
        assert_eq!(std::thread::spawn(move || call(&module, "add", x)).join().unwrap(), 10 + x);
    }
    assert_eq!([call(&module, "add", 5), call(&module, "total", 0)], [20, 23]);
    // This thread outlives the module, and must not call into it when it ends.
    std::thread::spawn(move || drop(module)).join().unwrap();
}

#[test]
fn a_panic_unwinds_through_a_module_and_runs_its_cleanups() {
    extern "C-unwind" fn fail() {
        std::panic::resume_unwind(Box::new(7u8));
    }
    let source = r#"extern "C" { void note(long); void fail(); }
        struct Guard { long x; ~Guard() { note(x); } };
        extern "C" long f(long x) { Guard guard{x}; fail(); return 0; }"#;
    let options = JitOptions::default().symbol("note", note as *const ()).symbol("fail", fail as *const ());
    let module = try_load(compile_to_bitcode("a.cpp", "-O2", source), &options).unwrap();
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&module, "f", 9))).unwrap_err();
    assert_eq!((panic.downcast_ref(), EVENTS.take()), (Some(&7u8), vec![9]));
}

#[test]
fn unsupported_modules_are_rejected_by_name() {
    let error = |text: &str, options| try_load(text, &options).err().expect(text);
    let missing = error(
        "@a = external global i8\ndeclare void @b()\n@v = global [2 x ptr] [ptr @a, ptr @b]",
        JitOptions::default(),
    );
    assert_eq!(missing.fault, Fault::unavailable("undefined symbols: a, b"));
    assert!(error("", JitOptions::default().library("libnone.so")).to_string().starts_with("cannot load libnone.so: "));
    for (text, cause) in [
        ("target triple = \"aarch64-linux-gnu\"", "aarch64"),
        ("module asm \"movl $puts, %eax\"", "`puts` in 32 bits"),
        ("@t = thread_local global i8 0\nmodule asm \"movb %fs:t@tpoff, %al\"", "@tpoff"),
        ("module asm \".section .both, \\22awx\\22\\0Aret\"", "writable and executable"),
    ] {
        let error = error(text, JitOptions::default());
        assert!(matches!(error.fault, Fault::Unsupported(_)) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_perf_map_lists_functions() {
    let module = try_load("define void @known_to_perf() { ret void }", &JitOptions::default().perf(true)).unwrap();
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(
        map.ends_with(&format!("{:x} 1 known_to_perf\n", module.address("known_to_perf").unwrap().addr())),
        "{map}"
    );
}

#[test]
fn the_command_runs_a_program_with_arguments_and_libraries_and_under_gdb() {
    let directory = tempfile::tempdir().unwrap();
    let program = "#include <stdio.h>\n#include <stdlib.h>\nextern _Thread_local int status;
        static void bye(void) { puts(\"bye\"); }
        void show(const char *word) {\n puts(word); }
        int main(int count, char **words) { atexit(bye); while (*++words) show(*words); return status; }";
    std::fs::write(directory.path().join("a.bc"), compile_to_bitcode("a.c", "-g", program)).unwrap();
    std::fs::write(directory.path().join("b.c"), "_Thread_local int status = 3;").unwrap();
    run(Command::new("gcc").args(["-shared", "-fPIC", "b.c", "-o", "b.so"]).current_dir(&directory));
    let output = create_command(directory.path(), "--run a.bc --load b.so -- -help @x").output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"-help\n@x\nbye\n"[..]));
    let output = create_command(directory.path(), "--run a.bc").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "ecsel: error: undefined symbols: status\n");

    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch"]).current_dir(&directory);
    gdb.args(["set breakpoint pending on", "break show", "run", "backtrace 2"].iter().flat_map(|line| ["-ex", line]));
    let session = run_for_text(gdb.args([
        "--args",
        env!("CARGO_BIN_EXE_ecsel"),
        "--run",
        "--gdb",
        "--load=b.so",
        "a.bc",
        "--",
        "x",
    ]));
    let has_frame = |name, line| {
        session.lines().any(|frame| frame.starts_with('#') && frame.contains(name) && frame.ends_with(line))
    };
    assert!(has_frame(" show (", "a.c:6") && has_frame(" main (", "a.c:7"), "{session}");
}

#[test]
fn the_test_programs_print_the_same_when_they_are_run_in_memory() {
    let directory = std::path::Path::new(ROOT).join("tests/programs");
    let mut checked = 0;
    for ((name, _), level) in read_ir_programs().iter().zip([0, 2, 3].into_iter().cycle()) {
        let Ok(expected) = std::fs::read_to_string(directory.join(format!("{name}.expected"))) else { continue };
        if !directory.join(format!("{name}.peer.c")).exists() {
            assert_eq!(
                run_for_text(&mut create_command(&directory, &format!("-O{level} --verify-each --run {name}.ll"))),
                expected,
                "{name}"
            );
            checked += 1;
        }
    }
    assert!(checked >= 10);
}
