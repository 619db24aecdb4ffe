# A product behind llvm.arithmetic.fence is not contracted with the sum that uses it.
cat >input.ll <<'END'
define double @add_fenced_product(double %left, double %right, double %addend) {
  %product = fmul fast double %left, %right
  %fenced = call fast double @llvm.arithmetic.fence.f64(double %product)
  %sum = fadd fast double %fenced, %addend
  ret double %sum
}
END
for target in x86_64 aarch64 riscv64; do
  attributes=
  [ $target != x86_64 ] || attributes='"target-features"="+fma"'
  { echo "target triple = \"$target-unknown-linux-gnu\""; sed "s/) {/) $attributes {/" input.ll; } >target.ll
  for level in -O2 -O3; do
    ecsel $level target.ll -o output.s
    grep mul output.s
    lacks fmadd output.s
  done
done
