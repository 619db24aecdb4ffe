; -O3 --passes=gvn --emit-llvm
; The second addition is redundant, and the load is forwarded from both predecessors.
define i32 @redundant(ptr %p, i32 %x, i32 %y, i1 %condition) {
entry:
  %a = add nsw i32 %x, %y
  br i1 %condition, label %left, label %right
left:
  store i32 %a, ptr %p
  br label %join
right:
  store i32 %y, ptr %p
  br label %join
join:
  %b = add i32 %x, %y
  %loaded = load i32, ptr %p
  %result = xor i32 %b, %loaded
  ret i32 %result
}
