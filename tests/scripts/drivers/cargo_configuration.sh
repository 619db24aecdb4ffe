# The user's wrapper and rustdoc flags apply, in each form of cargo's configuration.
mkdir src .cargo
printf '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n' >Cargo.toml
printf '[profile.release]\nlto = true\n' >>Cargo.toml
cat >src/lib.rs <<'END'
/// ```
/// assert!(cfg!(configured) && demo::add_one(1) == 2);
/// ```
pub fn add_one(value: i32) -> i32 { value + 1 }
END
for name in file environment option; do
  printf '#!/bin/sh\ncase "$*" in *"crate-name demo"*) echo %s >"%s/wrapper_name";; esac\nexec "$@"\n' $name "$PWD" >$name
  chmod +x $name
done
check_wrapper() {
  touch src/lib.rs
  (cd src && cargo ecsel build -q "${@:2}")
  test "$(cat wrapper_name)" = "$1"
}
printf '[build]\nrustc-wrapper = "./file"\n' >.cargo/config.toml
check_wrapper file
CARGO_BUILD_RUSTC_WRAPPER=../environment check_wrapper environment
CARGO_BUILD_RUSTC_WRAPPER=../environment check_wrapper option --config 'build.rustc-wrapper="../option"'
RUSTC_WRAPPER=../environment check_wrapper environment

printf '[build]\nrustdocflags = "--cfg configured"\n' >.cargo/config.toml
cargo ecsel test -q --release --doc
printf '[target.%s]\nrustdocflags = ["--cfg", "configured"]\n' "$(rustc --print host-tuple)" >.cargo/config.toml
cargo ecsel test -q --release --doc
rm .cargo/config.toml
CARGO_ENCODED_RUSTDOCFLAGS=--cfg=configured cargo ecsel test -q --release --doc
