//! `ecsel-llvm-ar` and `ecsel-llvm-ranlib`.
//!
//! CMake treats `ecsel-` as a toolchain prefix. With interprocedural optimisation it looks for the archiver under
//! these names only.

use super::clang::Clang;
use crate::process;
use std::process::{Command, ExitCode};

/// Runs `llvm-TOOL` from clang's installation, or else `TOOL` from `PATH`, which is sufficient since the objects are
/// ELF.
pub fn run_archiver(tool: &str) -> ExitCode {
    let clang_path = Clang::find(false).ok().and_then(|clang| clang.path.canonicalize().ok());
    let llvm_tool = clang_path.map(|path| path.with_file_name(format!("llvm-{tool}"))).filter(|path| path.is_file());
    crate::report_result(process::exec(
        Command::new(llvm_tool.unwrap_or(tool.into())).args(std::env::args_os().skip(1)),
    ))
}
