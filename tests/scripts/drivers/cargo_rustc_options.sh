# The wrapper reads rustc's short options, and passes on what a build script runs through it.
mkdir src
printf '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n' >Cargo.toml
echo 'fn main() {}' >src/main.rs
RUSTFLAGS='-gO -Csplit-debuginfo=packed' ECSEL_STRICT=0 cargo ecsel build --release 2>messages
grep 'demo is compiled by LLVM.*split-debuginfo' messages
readelf -SW target/ecsel/release/demo.dwp | grep debug_info.dwo

: >probe.rs
cat >build.rs <<'END'
use std::{env, process::Command};
fn main() {
    for options in [&[][..], &["--crate-name=other", "-Cextra-filename=-probe"]] {
        let mut command = Command::new(env::var_os("RUSTC_WRAPPER").unwrap());
        command.arg(env::var_os("RUSTC").unwrap()).args(options);
        command.args(["probe.rs", "--crate-type=lib", "--emit=dep-info,link", "--out-dir"]);
        assert!(command.arg(env::var_os("OUT_DIR").unwrap()).status().unwrap().success());
    }
}
END
cargo ecsel build
