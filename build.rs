//! Puts the link `ecsel-c++` beside the programs. Cargo cannot give a program that name, as `+` is not allowed in a crate's.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // It is `PROFILE/build/PACKAGE/out`.
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    if let Some(programs) = out.ancestors().nth(3) {
        // The link may be there already, and nothing is built from it.
        let _ = std::os::unix::fs::symlink("ecsel-cxx", programs.join("ecsel-c++"));
    }
}
