; -O0 --print-after=build-dag
; The first load is the value that was stored. A store through a pointer may change the local, so the second is real.
define i32 @locals(i32 %x, ptr %p) {
  %a = alloca i32
  %b = alloca i32
  store i32 %x, ptr %a
  store i32 1, ptr %b
  %first = load i32, ptr %a
  store i32 %first, ptr %p
  %second = load i32, ptr %a
  ret i32 %second
}
