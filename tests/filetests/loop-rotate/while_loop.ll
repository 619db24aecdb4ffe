; -O3 --passes=loop-rotate,sroa --emit-llvm
; The exit test moves to the latch, with a copy as the guard.
declare void @visit(i32)

define void @rotate(i32 %count) {
entry:
  br label %header
header:
  %index = phi i32 [ 0, %entry ], [ %index.next, %body ]
  %in_range = icmp slt i32 %index, %count
  br i1 %in_range, label %body, label %exit
body:
  call void @visit(i32 %index)
  %index.next = add nsw i32 %index, 1
  br label %header
exit:
  ret void
}
