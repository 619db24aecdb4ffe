; -O2 --print-after=layout
; The two stores and what follows them are merged, but not the conditional moves, whose comparisons differ.
define void @equal_tails(i64 %a, i64 %b, ptr %p, i1 %way) optsize {
entry:
  br i1 %way, label %left, label %right
left:
  %below = icmp ult i64 %a, 5
  %x = select i1 %below, i64 %b, i64 %a
  store volatile i64 %x, ptr %p
  store volatile i64 0, ptr %p
  br label %exit
right:
  %under = icmp ult i64 %a, 9
  %y = select i1 %under, i64 %b, i64 %a
  store volatile i64 %y, ptr %p
  store volatile i64 0, ptr %p
  br label %exit
exit:
  ret void
}
