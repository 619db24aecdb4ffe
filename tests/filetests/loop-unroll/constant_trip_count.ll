; -O3 --passes=loop-unroll --emit-llvm
; A loop of two iterations is unrolled completely.
declare void @visit(i32)

define void @unroll() {
entry:
  br label %loop
loop:
  %index = phi i32 [ 0, %entry ], [ %index.next, %loop ]
  call void @visit(i32 %index)
  %index.next = add nuw i32 %index, 1
  %done = icmp eq i32 %index.next, 2
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
