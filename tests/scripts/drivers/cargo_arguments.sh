# The driver parses cargo's command line as cargo does, and works outside a package.
# The test's own directory is inside ecsel's workspace.
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
cd "$directory"
cargo ecsel new -q --vcs none created
test -e created/Cargo.toml
mkdir -p demo/src demo/.cargo
cd demo
printf '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n' >Cargo.toml
echo 'fn main() { println!("{}", Vec::from_iter(std::env::args().skip(1)).join(" ")); }' >src/main.rs
printf '[alias]\nserve = "run -q --bin demo --"\nseparate = ["b", "--target-dir=aliased"]\n' >.cargo/config.toml
test "$(cargo ecsel run -q copy --target-dir backup)" = 'copy --target-dir backup'
test "$(cargo ecsel -q r -p demo -j 1 serve --config server.json)" = 'serve --config server.json'
test "$(cargo ecsel serve --manifest-path x)" = '--manifest-path x'
test ! -e backup -a ! -e target/debug
cargo ecsel separate
test -x aliased/ecsel/debug/demo -a ! -e aliased/debug

cd ..
cargo ecsel install -q --offline --path demo --root from_path
test "$(from_path/bin/demo installed)" = installed -a -d demo/target/ecsel/release
cargo ecsel build -q --manifest-path=demo/Cargo.toml --target-dir elsewhere
test -x elsewhere/ecsel/debug/demo
