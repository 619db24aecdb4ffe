; -O2 -mtriple=aarch64-linux-gnu --print-after=select
define void @copy(ptr %to, ptr %from) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %to, %entry ], [ %p.next, %loop ]
  %q = phi ptr [ %from, %entry ], [ %q.next, %loop ]
  %q.next = getelementptr i8, ptr %q, i64 8
  %word = load i64, ptr %q.next
  store i64 %word, ptr %p
  %p.next = getelementptr i8, ptr %p, i64 8
  %done = icmp eq i64 %word, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
