; -O3 --passes=sink --emit-llvm
; The multiplication moves to the only block that uses it.
define i32 @sink(i32 %x, i1 %condition) {
entry:
  %square = mul i32 %x, %x
  br i1 %condition, label %then, label %exit
then:
  ret i32 %square
exit:
  ret i32 0
}
