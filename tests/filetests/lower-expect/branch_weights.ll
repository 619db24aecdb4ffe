; -O3 --passes=lower-expect --emit-llvm
; `llvm.expect` becomes branch weights.
define i32 @unlikely(i1 %condition) {
entry:
  %expected = call i1 @llvm.expect.i1(i1 %condition, i1 false)
  br i1 %expected, label %cold, label %hot
cold:
  ret i32 1
hot:
  ret i32 0
}
