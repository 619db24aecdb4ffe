; targets: x86_64
; A 128-bit atomic load from read-only memory. With AVX an aligned vector load is atomic, whereas
; cmpxchg16b writes to its operand and faults. The program needs a processor with AVX.
target triple = "x86_64-unknown-linux-gnu"

@format = private constant [9 x i8] c"%ld %ld\0A\00"
@value = constant i128 129127208515966861317, align 16
@value_address = global ptr @value

declare i32 @printf(ptr, ...)

define i32 @main() "target-features"="+avx,+cx16" {
  %address = load volatile ptr, ptr @value_address
  %loaded = load atomic i128, ptr %address acquire, align 16
  %low = trunc i128 %loaded to i64
  %shifted = lshr i128 %loaded, 64
  %high = trunc i128 %shifted to i64
  call i32 (ptr, ...) @printf(ptr @format, i64 %low, i64 %high)
  %is_wrong = icmp ne i128 %loaded, 129127208515966861317
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
