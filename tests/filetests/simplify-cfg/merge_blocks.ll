; -O3 --passes=simplify-cfg --emit-llvm
; The chain of blocks is merged, and the empty block is removed.
declare void @call()

define i32 @merge(i32 %x, i1 %condition) {
entry:
  br label %next
next:
  br i1 %condition, label %empty, label %other
other:
  call void @call()
  br label %exit
empty:
  br label %exit
exit:
  %result = phi i32 [ 0, %other ], [ %x, %empty ]
  ret i32 %result
}
