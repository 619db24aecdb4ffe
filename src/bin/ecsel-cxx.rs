//! The driver for C++. Cargo cannot name a program `ecsel-c++`, so that is a link to this one.

fn main() -> std::process::ExitCode {
    ecsel_drivers::cc::main(true)
}
