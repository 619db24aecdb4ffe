; -O3 --passes=dce --emit-llvm
; An operand that is still unknown gives the conservative result.
define i64 @unknown(ptr %p, i32 %x) {
  %is_constant = call i1 @llvm.is.constant.i32(i32 %x)
  %size = call i64 @llvm.objectsize.i64.p0(ptr %p, i1 false, i1 true, i1 false)
  %result = select i1 %is_constant, i64 0, i64 %size
  ret i64 %result
}
