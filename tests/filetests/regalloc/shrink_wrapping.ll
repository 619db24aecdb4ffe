; -O2 --print-after=layout
declare i64 @work(i64)
declare void @fail() cold noreturn

; The early return saves no register, the value that outlives the call is in a callee-saved one, and the cold block is last.
define i64 @early_return(i64 %x) {
entry:
  %trivial = icmp eq i64 %x, 0
  br i1 %trivial, label %exit, label %slow
slow:
  %y = call i64 @work(i64 %x)
  %wrong = icmp slt i64 %y, 0
  br i1 %wrong, label %failure, label %sum
failure:
  call void @fail()
  unreachable
sum:
  %z = add i64 %x, %y
  br label %exit
exit:
  %result = phi i64 [ 1, %entry ], [ %z, %sum ]
  ret i64 %result
}
