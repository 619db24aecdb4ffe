//! Randomised tests against a reference: LLVM, or an interpreter that tracks poison.

mod calls;
#[cfg(debug_assertions)]
mod codegen_rules;
mod encodings;
mod front_end_programs;
mod generators;
mod instcombine_rules;
mod operations;
mod random;
mod seeds;
#[path = "../support/mod.rs"]
mod support;
mod tail_calls;

fn main() -> std::process::ExitCode {
    let trials = [
        calls::create_trials(),
        encodings::create_trials(),
        front_end_programs::create_trials(),
        generators::create_trials(),
        instcombine_rules::create_trials(),
        operations::create_trials(),
        tail_calls::create_trials(),
        // The matchers record which rules fire only with debug assertions.
        #[cfg(debug_assertions)]
        codegen_rules::create_trials(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
