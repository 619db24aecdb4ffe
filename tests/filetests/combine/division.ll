; -O2 --print-after=combine
define i32 @division(i32 %x) {
  %q = udiv i32 %x, 10
  ret i32 %q
}

define i64 @extending_load(ptr %p) {
  %narrow = load i16, ptr %p
  %wide = sext i16 %narrow to i64
  ret i64 %wide
}

define void @merged_stores(ptr %p) {
  %next = getelementptr i8, ptr %p, i64 2
  store i16 1, ptr %p
  store i16 2, ptr %next
  ret void
}
