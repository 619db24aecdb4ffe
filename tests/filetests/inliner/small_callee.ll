; -O3 --passes=inliner --emit-llvm
; The small callee is inlined, and the `noinline` one is not.
define internal i32 @increment(i32 %x) {
  %result = add i32 %x, 1
  ret i32 %result
}

define i32 @opaque(i32 %x) noinline {
  ret i32 %x
}

define i32 @caller(i32 %x) {
  %a = call i32 @increment(i32 %x)
  %b = call i32 @opaque(i32 %a)
  ret i32 %b
}
