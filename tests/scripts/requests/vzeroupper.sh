# The feature -vzeroupper suppresses vzeroupper, and its last mention decides.
cat >input.ll <<'END'
target triple = "x86_64-unknown-linux-gnu"
declare void @callee()
define void @double_and_call(ptr %address) {
  %value = load <8 x float>, ptr %address
  %sum = fadd <8 x float> %value, %value
  store <8 x float> %sum, ptr %address
  call void @callee()
  ret void
}
END
count_vzeroupper() {
  ecsel -O2 -mattr="$1" input.ll -o output.s
  grep -q ymm output.s
  grep -c vzeroupper output.s || true
}
test "$(count_vzeroupper +avx)" -gt 0
test "$(count_vzeroupper +avx,-vzeroupper)" = 0
test "$(count_vzeroupper +avx,-vzeroupper,+vzeroupper)" -gt 0
