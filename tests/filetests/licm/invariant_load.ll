; -O3 --passes=licm --emit-llvm
; The load of `%factor` is hoisted. The load of `%sum` is not, since the loop stores to it.
define void @hoist(ptr noalias %factor, ptr noalias %sum, i32 %count) {
entry:
  br label %loop
loop:
  %index = phi i32 [ 0, %entry ], [ %index.next, %loop ]
  %scale = load i32, ptr %factor
  %old = load i32, ptr %sum
  %new = mul i32 %old, %scale
  store i32 %new, ptr %sum
  %index.next = add i32 %index, 1
  %done = icmp eq i32 %index.next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
