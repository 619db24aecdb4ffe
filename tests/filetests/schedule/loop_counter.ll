; -O2 --print-after=peephole
; The pointer steps after its last use, and the decrement's flags decide the branch.
define void @clear(ptr %start, i64 %count) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %start, %entry ], [ %next, %loop ]
  %left = phi i64 [ %count, %entry ], [ %fewer, %loop ]
  %next = getelementptr i8, ptr %p, i64 8
  store i64 %left, ptr %p
  %fewer = add i64 %left, -1
  %done = icmp eq i64 %fewer, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
