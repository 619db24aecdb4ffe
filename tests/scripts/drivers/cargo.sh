# A workspace with a build script, a procedural macro, a static library, a program and tests.
mkdir -p src macro/src
cat >Cargo.toml <<'END'
[package]
name = "sample"
edition = "2024"
[lib]
crate-type = ["rlib", "staticlib"]
[dependencies]
answer = { path = "macro" }
[workspace]
[profile.release]
lto = true
END
printf '[package]\nname = "answer"\nedition = "2024"\n[lib]\nproc-macro = true\n' >macro/Cargo.toml
echo 'use proc_macro::TokenStream;
#[proc_macro] pub fn answer(_: TokenStream) -> TokenStream { "42".parse().unwrap() }' >macro/src/lib.rs
echo 'fn main() { println!("cargo::rustc-env=BUILT=yes\ncargo::rerun-if-changed=build.rs"); }' >build.rs
cat >src/lib.rs <<'END'
/// ```
/// assert_eq!(sample::answer(), 42);
/// ```
#[unsafe(no_mangle)]
pub extern "C" fn answer() -> i32 { answer::answer!() }
#[test]
#[should_panic = "yes"]
fn unwinds() { panic!(env!("BUILT")) }
END
# The three modules would be three units, none of which could inline another.
cat >src/main.rs <<'END'
mod vector {
    #[derive(Clone, Copy)]
    pub struct Vector(pub f32, pub f32);
    pub fn dot_product(a: Vector, b: Vector) -> f32 { a.0 * b.0 + a.1 * b.1 }
}
mod length {
    pub fn squared_length(a: crate::vector::Vector) -> f32 { crate::vector::dot_product(a, a) }
}
mod sum {
    pub fn sum_of_lengths(all: &[crate::vector::Vector]) -> f32 { all.iter().map(|&a| crate::length::squared_length(a)).sum() }
}
fn main() {
    let all = vec![vector::Vector(3.0, 4.0); std::env::args().count()];
    println!("{} {}", sample::answer(), sum::sum_of_lengths(&all));
}
END
# GNU ld cannot read bitcode, whereas rust-lld would compile it.
export RUSTFLAGS='-Clinker=gcc -Clink-arg=-fuse-ld=bfd -Clink-arg=-fno-use-linker-plugin'
mkdir bin
cp "$commands/ecsel" "$commands/cargo-ecsel" bin
PATH=$PWD/bin:$PATH

test "$(cargo ecsel run --release 2>messages)" = '42 25'
grep 'link-time optimisation is turned off' messages
nm target/ecsel/release/sample >symbols
lacks -E 'dot_product|squared_length' symbols
cargo ecsel test --release >results
grep 'unwinds - should panic ... ok' results
grep 'answer (line 1) ... ok' results
echo 'int answer(void); int main(void) { return answer() != 42; }' >main.c
gcc -fno-use-linker-plugin main.c target/ecsel/release/libsample.a
./a.out

# An edit compiles only the units that it changes.
unset RUSTFLAGS
test "$(cargo ecsel run)" = '42 25'
objects() { find target/ecsel/debug/objects -name '*.o' -printf '%i %p\n' | sort; }
objects >before
sed -i 's/Vector(3.0, 4.0)/Vector(6.0, 8.0)/' src/main.rs
test "$(cargo ecsel run)" = '42 100'
objects >after
test "$(comm -13 before after | wc -l)" = 1 -a "$(wc -l <before)" = "$(wc -l <after)" -a "$(wc -l <after)" -gt 10

# Nothing is built again, unless ecsel is new.
cargo ecsel build 2>messages
lacks Compiling messages
echo >>bin/ecsel
cargo ecsel build -p answer 2>messages
grep 'Compiling answer' messages
test ! -e target/debug
cargo ecsel --version | grep '^cargo-ecsel [0-9]'
cargo ecsel --help | grep Examples
