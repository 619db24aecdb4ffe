; -O3 --passes=if-convert --emit-llvm
; The addition is speculated, and the phi becomes a select.
define i32 @convert(i32 %x, i1 %condition) {
entry:
  br i1 %condition, label %then, label %join
then:
  %incremented = add i32 %x, 1
  br label %join
join:
  %result = phi i32 [ %incremented, %then ], [ %x, %entry ]
  ret i32 %result
}
