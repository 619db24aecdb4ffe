; targets: x86_64
; The low half of a 32-byte register is stored in a phi's 16-byte slot, which has neighbours.
define i64 @f(i1 %c, i64 %x, <8 x i32> %wide) noinline "target-features"="+avx2" {
entry:
  %low = shufflevector <8 x i32> %wide, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  br i1 %c, label %other, label %join
other:
  br label %join
join:
  %before = phi i64 [ %x, %entry ], [ 1, %other ]
  %vector = phi <4 x i32> [ %low, %entry ], [ zeroinitializer, %other ]
  %after = phi i64 [ 100, %entry ], [ 2, %other ]
  %lane = extractelement <4 x i32> %vector, i32 3
  %word = zext i32 %lane to i64
  %sum = add i64 %before, %after
  %total = add i64 %sum, %word
  ret i64 %total
}

define i32 @main() "target-features"="+avx2" {
  %total = call i64 @f(i1 false, i64 20, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>)
  %is_wrong = icmp ne i64 %total, 123
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
