; phi(%narrow, undef) must not become %narrow, which is poison on the edge that gives undef.

@format = private constant [4 x i8] c"%d\0A\00"
@input = global i32 1000
@output = global i8 0

declare i32 @printf(ptr, ...)

define i32 @get_high_bits(i32 %value) noinline {
entry:
  %narrow = trunc nuw i32 %value to i8
  %fits = icmp ult i32 %value, 256
  br i1 %fits, label %small, label %join

small:
  store volatile i8 %narrow, ptr @output
  br label %join

join:
  %byte = phi i8 [ %narrow, %small ], [ undef, %entry ]
  %extended = zext i8 %byte to i32
  %high_bits = lshr i32 %extended, 8
  ret i32 %high_bits
}

define i32 @main() {
  %value = load volatile i32, ptr @input
  %high_bits = call i32 @get_high_bits(i32 %value)
  call i32 (ptr, ...) @printf(ptr @format, i32 %high_bits)
  ret i32 %high_bits
}
