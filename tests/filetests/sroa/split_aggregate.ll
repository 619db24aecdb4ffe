; -O3 --passes=sroa --emit-llvm
; The aggregate is split into two scalars and promoted. The escaping alloca stays.
declare void @escape(ptr)

define i32 @split(i32 %x, i1 %condition) {
entry:
  %pair = alloca { i32, i32 }
  %escaping = alloca i32
  %second = getelementptr i8, ptr %pair, i64 4
  store i32 0, ptr %second
  br i1 %condition, label %then, label %join
then:
  store i32 %x, ptr %second
  br label %join
join:
  call void @escape(ptr %escaping)
  %result = load i32, ptr %second
  ret i32 %result
}
