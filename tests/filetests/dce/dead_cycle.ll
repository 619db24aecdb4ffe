; -O3 --passes=dce --emit-llvm
; The cycle of `%unused` is dead, and the induction variable is not.
define void @cycle(i32 %count) {
entry:
  br label %loop
loop:
  %index = phi i32 [ 0, %entry ], [ %index.next, %loop ]
  %unused = phi i32 [ 1, %entry ], [ %unused.next, %loop ]
  %unused.next = mul i32 %unused, 3
  %index.next = add i32 %index, 1
  %done = icmp eq i32 %index.next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
