//! `cargo ecsel`.

fn main() -> std::process::ExitCode {
    ecsel_drivers::cargo::main()
}
