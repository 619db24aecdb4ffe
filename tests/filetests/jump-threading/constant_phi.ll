; -O3 --passes=jump-threading --emit-llvm
; Each predecessor of `%join` determines its branch.
declare void @first()
declare void @second()
declare void @third()

define void @thread(i1 %condition) {
entry:
  br i1 %condition, label %then, label %join
then:
  call void @first()
  br label %join
join:
  %flag = phi i1 [ true, %then ], [ false, %entry ]
  br i1 %flag, label %yes, label %no
yes:
  call void @second()
  ret void
no:
  call void @third()
  ret void
}
