# A unit that ecsel refuses goes to LLVM with a note, and a package may keep LLVM's optimiser.
mkdir src
printf '[package]\nname = "wide"\nedition = "2024"\n[workspace]\n' >Cargo.toml
cat >src/lib.rs <<'END'
#[inline(never)]
pub fn wide() { unsafe { std::arch::asm!("vaddps zmm0, zmm1, zmm2") } }
END
cat >src/main.rs <<'END'
#[unsafe(no_mangle)]
#[inline(never)]
fn add_all(a: &mut [f32; 1024], b: &[f32; 1024]) { a.iter_mut().zip(b).for_each(|(a, b)| *a += b) }
fn main() {
    if std::env::args().count() > 1 { wide::wide(); add_all(&mut [0.0; 1024], std::hint::black_box(&[1.0; 1024])) }
}
END
for profile in dev release; do
  ECSEL_STRICT=0 cargo ecsel run --profile $profile 2>messages
  test "$(grep -c '^ecsel: note: wide is compiled by LLVM: .*AVX-512' messages)" = 1
  fails cargo ecsel build --profile $profile
  grep 'AVX-512.*ECSEL_STRICT' errors
done

printf '[package.metadata.ecsel]\nllvm-opt = true\n' >>Cargo.toml
ECSEL_STRICT=0 cargo ecsel build --release --target-dir elsewhere
objdump -d --disassemble=add_all elsewhere/ecsel/release/wide | grep addps
