//! End-to-end tests: compile with the commands, link, run and compare.

mod command;
mod debugger;
mod far_branches;
mod objects;
mod programs;
mod scripts;
#[path = "../support/mod.rs"]
mod support;
mod unsupported;

fn main() -> std::process::ExitCode {
    let trials = [
        command::create_trials(),
        debugger::create_trials(),
        far_branches::create_trials(),
        objects::create_trials(),
        programs::create_trials(),
        scripts::create_trials(),
        unsupported::create_trials(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
