//! The targets, and the commands that build and run programs for each.

use crate::support::directory::{TestDirectory, TestResult};

/// A target, identified by the architecture of its triple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(pub &'static str);

impl Target {
    /// The host. The other targets run under QEMU.
    pub const HOST: Self = Self("x86_64");
    pub const AARCH64: Self = Self("aarch64");
    pub const RISCV64: Self = Self("riscv64");
    pub const ALL: [Self; 3] = [Self::HOST, Self::AARCH64, Self::RISCV64];

    pub fn get_triple(self) -> String {
        format!("{}-linux-gnu", self.0)
    }

    /// Prefixes a GCC or binutils command line with the triple.
    pub fn format_gnu_command(self, command: &str) -> String {
        format!("{}-{command}", self.get_triple())
    }

    /// Appends `--target` to a clang command line.
    pub fn format_clang_command(self, command: &str) -> String {
        format!("{command} --target={}", self.get_triple())
    }

    /// Returns the command line that runs `program` from the working directory.
    pub fn format_run_command(self, program: &str) -> String {
        if self == Self::HOST {
            format!("./{program}")
        } else {
            format!("qemu-{} -L /usr/{} {program}", self.0, self.get_triple())
        }
    }

    /// Compiles the builtins that the target's libgcc lacks, and returns the object to link, if any.
    pub fn build_missing_builtins(self, directory: &TestDirectory) -> TestResult<&'static str> {
        if self != Self::RISCV64 {
            return Ok("");
        }
        directory.write("half.c", include_str!("half.c"))?;
        directory.run(&self.format_clang_command("clang-22 -O1 -mno-relax -c half.c")).map(|_| "half.o")
    }

    /// Returns the `llc` and `ecsel` options that select this target for IR without a triple.
    pub fn get_codegen_options(self) -> String {
        format!("-mtriple={}{}", self.get_triple(), if self == Self::RISCV64 { " -mattr=+m,+a,+f,+d,+c" } else { "" })
    }
}
