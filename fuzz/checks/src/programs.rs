//! Differential checks on generated programs.

use crate::control_flow::generate_module;
use crate::generator::{Style, program};
use crate::interpreter::{Program, Stop};
use crate::targets::run;
use crate::{LEVELS, TARGETS, check_refinement, compiler, options};
use ecsel::codegen::RegisterLimit;
use ecsel::jit::JitOptions;
use ecsel::{Compiler, OptLevel};
use std::sync::LazyLock;

/// Generates a program, and returns its text and its interpreted result. Returns `None` if it exceeds the step limit.
pub(crate) fn generate_and_interpret(fuzz_input: &[u8], prefix: &str, architecture: &str) -> Option<(String, u64)> {
    let text =
        program(fuzz_input, Style { prefix, has_x87: architecture == "x86_64", has_high_register_pressure: false });
    let program = Program::parse(&text).unwrap_or_else(|error| panic!("{error:?}\n{text}"));
    match program.run(program.bodies.last()?, &[]).map(|behaviour| behaviour.result.word()) {
        Ok(Some(result)) => Some((text, result)),
        Err(Stop::StepLimit) => None,
        other => panic!("the generated program stops with {other:?}\n{text}"),
    }
}

/// Compares the interpreter with the JIT at each level. Returns false if the program exceeds the step limit.
pub fn programs(fuzz_input: &[u8]) -> bool {
    static COMPILERS: LazyLock<Vec<(OptLevel, &str, Compiler)>> = LazyLock::new(|| {
        let all = ["x86-64", "native"].into_iter().flat_map(|cpu| LEVELS.map(|level| (level, cpu)));
        let with_compiler = |(level, cpu): (OptLevel, &'static str)| {
            let mut options = options(level, TARGETS[0]);
            options.codegen.cpu = cpu.into();
            (level, cpu, compiler(options))
        };
        all.map(with_compiler).collect()
    });
    let Some((text, expected)) = generate_and_interpret(fuzz_input, "", "x86_64") else { return false };
    for (level, cpu, compiler) in &COMPILERS[fuzz_input.len() % 2 * LEVELS.len()..][..LEVELS.len()] {
        #[allow(unsafe_code)]
        // SAFETY: the interpreter has found no undefined behaviour in the program. A miscompilation may crash the
        // process, which the fuzzer reports as a failure.
        let result = unsafe {
            let module = compiler.jit(&*text, &JitOptions::default());
            let module = module.unwrap_or_else(|error| panic!("{text}\n; at {level:?} for {cpu}: {error}"));
            module.function::<extern "C" fn() -> u64>("run").expect("the program exports `run`")()
        };
        assert!(result == expected, "{text}\n; at {level:?} for {cpu} the result is {result:x}; expected {expected:x}");
    }
    true
}

/// Runs a program in the interpreter after each pass of `-O3`.
pub fn passes(fuzz_input: &[u8]) {
    let text = program(fuzz_input, Style { prefix: "", has_x87: true, has_high_register_pressure: false });
    check_refinement(&text, "run", &[Vec::new()]).unwrap_or_else(|violation| panic!("{text}\n{violation}"));
}

/// Runs the register allocation checker on every target, on a program with high register pressure and on functions with
/// many loops, phis and calls. `fuzz_input` also selects the level and the register limit.
pub fn allocation(fuzz_input: &[u8]) {
    const FUNCTION_COUNT: usize = 16;
    let level = [OptLevel::O0, OptLevel::O2, OptLevel::O3][fuzz_input.len() % 3];
    let limit_choice = usize::from(fuzz_input.first().copied().unwrap_or(0));
    // One instruction needs up to five registers.
    let limit = RegisterLimit { caller_saved_count: 5 + limit_choice % 4, callee_saved_count: limit_choice / 4 % 6 };
    let control_flow = generate_module(fuzz_input, FUNCTION_COUNT);
    for target @ (architecture, _) in TARGETS {
        let high_pressure_program = program(
            fuzz_input,
            Style { prefix: "", has_x87: architecture == "x86_64", has_high_register_pressure: true },
        );
        for register_limit in [None, Some(limit)] {
            let mut options = options(level, target);
            options.codegen.register_limit = register_limit;
            let compiler = compiler(options);
            for text in [&control_flow, &high_pressure_program] {
                compiler.compile(&**text).unwrap_or_else(|error| {
                    panic!("{text}\n; for {architecture} at {level:?} with {register_limit:?}: {error}")
                });
            }
        }
    }
}

/// Checks that a program compiles to the same object from text and from LLVM's bitcode for it.
pub fn text_and_bitcode(fuzz_input: &[u8]) {
    // Without a data layout, LLVM would align `i64` to four bytes.
    let head = "source_filename = \"a\"\ntarget triple = \"x86_64-linux-gnu\"\ntarget datalayout = \"e-m:e-i64:64-i128:128-f80:128-S128\"";
    let text = format!(
        "{head}\n{}",
        program(fuzz_input, Style { prefix: "", has_x87: true, has_high_register_pressure: false })
    );
    let directory = tempfile::tempdir().expect("the temporary directory is writable");
    std::fs::write(directory.path().join("a.ll"), &text).expect("the temporary directory is writable");
    // LLVM folds some constants while parsing, so only its disassembly is equivalent to the bitcode.
    for line in ["llvm-as-22 a.ll", "llvm-dis-22 a.bc -o a.ll"] {
        run(directory.path(), line).unwrap_or_else(|error| panic!("{text}\n{error}"));
    }
    let compiler = compiler(options(LEVELS[fuzz_input.len() % LEVELS.len()], TARGETS[0]));
    let [from_text, from_bitcode] = ["a.ll", "a.bc"]
        .map(|name| compiler.compile(directory.path().join(name)).unwrap_or_else(|error| panic!("{text}\n; {error}")));
    assert!(from_text == from_bitcode, "{text}\n; the objects from text and from bitcode differ");
}
