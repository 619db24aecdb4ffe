//! The `ar` that CMake looks for beside `ecsel-cc`.

fn main() -> std::process::ExitCode {
    ecsel_drivers::cc::run_archiver("ar")
}
