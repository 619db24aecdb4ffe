//! The driver for C.

fn main() -> std::process::ExitCode {
    ecsel_drivers::cc::main(false)
}
