# Each line gives the attributes of a caller and of its callee, and whether the call is inlined.
check_inlining() {
  cat >unit.ll <<END
declare void @consume(ptr)
declare <8 x i32> @produce()
define internal float @callee(float %value) $3 {
  ${4:-call void @consume(ptr null)}
  ret float %value
}
define float @caller(float %value) $2 {
  %result = call float @callee(float %value)
  ret float %result
}
END
  ecsel -O3 --emit-llvm unit.ll -o unit.out.ll
  if [ "$1" = inlined ]; then lacks @callee unit.out.ll; else grep 'call .*@callee' unit.out.ll; fi
}
for attribute in strictfp null_pointer_is_valid '"no-builtins"' '"no-builtin-memcpy"' '"probe-stack"="inline-asm"' \
  '"no-jump-tables"="true"' '"denormal-fp-math"="preserve-sign"'; do
  check_inlining inlined "$attribute" "$attribute"
  check_inlining kept '' "$attribute"
  check_inlining kept '' "alwaysinline $attribute"
done
for attribute in noimplicitfloat noredzone sspstrong '"target-features"="+avx"'; do
  check_inlining inlined "$attribute" ''
  check_inlining kept '' "$attribute"
  check_inlining inlined '' "alwaysinline $attribute"
done
check_inlining inlined '"no-builtins"' '"no-builtin-memcpy"'
check_inlining inlined '' '"no-nans-fp-math"="true"'
check_inlining inlined sspreq ssp
check_inlining kept ssp 'alwaysinline sspreq'
check_inlining inlined strictfp alwaysinline
check_inlining kept strictfp alwaysinline '%third = fdiv float %value, 3.0
  store volatile float %third, ptr null'
check_inlining kept '"target-features"="+avx"' '' 'call <8 x i32> @produce()'
check_inlining kept '"target-features"="+avx"' alwaysinline 'call <8 x i32> @produce()'
check_inlining inlined '"target-features"="+avx2"' '"target-features"="+avx"' 'call <8 x i32> @produce()'

# The copy of a byval argument has the alignment that the callee states.
cat >unit.ll <<'END'
declare void @consume(ptr)
define internal void @callee(ptr byval([64 x i8]) align 64 %copy) {
  call void @consume(ptr %copy)
  ret void
}
define void @caller(ptr %source) {
  call void @callee(ptr byval([64 x i8]) %source)
  ret void
}
END
ecsel -O3 --emit-llvm unit.ll -o - | grep 'alloca .*align 64'
