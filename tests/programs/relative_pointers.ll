; Initializers that are distances between symbols, aliases into the middle of a global, and packed lanes.
; targets: x86_64

@one = private unnamed_addr constant [4 x i8] c"one\00"
@two = private unnamed_addr constant [4 x i8] c"two\00"
@table = internal constant [3 x i32] [
  i32 trunc (i64 sub (i64 ptrtoint (ptr @one to i64), i64 ptrtoint (ptr @table to i64)) to i32),
  i32 trunc (i64 sub (i64 ptrtoint (ptr getelementptr (i8, ptr @two, i64 1) to i64), i64 ptrtoint (ptr @table to i64)) to i32),
  i32 trunc (i64 sub (i64 ptrtoint (ptr dso_local_equivalent @puts to i64), i64 ptrtoint (ptr @table to i64)) to i32)]
@self = internal constant { i32, i64 } { i32 0,
  i64 sub (i64 ptrtoint (ptr @two to i64), i64 ptrtoint (ptr getelementptr ({ i32, i64 }, ptr @self, i64 0, i32 1) to i64)) }
@0 = global <{ i8, <10 x i3>, i17 }> <{ i8 1, <10 x i3> <i3 1, i3 2, i3 3, i3 4, i3 5, i3 6, i3 7, i3 0, i3 1, i3 2>, i17 -2 }>
@middle = alias i32, getelementptr (i8, ptr @0, i64 1)
@"further on" = internal alias i16, getelementptr (i8, ptr @middle, i64 4)
@format = private constant [7 x i8] c"%x %x\0A\00"

declare i32 @puts(ptr)
declare i32 @printf(ptr, ...)

define ptr @follow(ptr %base, i64 %index) noinline {
  %place = getelementptr i32, ptr %base, i64 %index
  %distance = load volatile i32, ptr %place
  %target = getelementptr i8, ptr %base, i32 %distance
  ret ptr %target
}

define i32 @main() {
  %print = call ptr @follow(ptr @table, i64 2)
  %a = call ptr @follow(ptr @table, i64 0)
  call i32 %print(ptr %a)
  %b = call ptr @follow(ptr @table, i64 1)
  call i32 %print(ptr %b)
  %c = call ptr @follow(ptr getelementptr (i8, ptr @self, i64 8), i64 0)
  call i32 %print(ptr %c)
  %lanes = load volatile i32, ptr @middle, align 1
  %low = load volatile i16, ptr @"further on", align 1
  %wide = zext i16 %low to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %lanes, i32 %wide)
  ret i32 0
}
