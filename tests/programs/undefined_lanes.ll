; An undefined lane of one bit is zero or one, and spoils no other, whatever the registers held before.

define i32 @one_lane(i64, i64, i64, i64, i64, i64) noinline {
  %bit = extractelement <4 x i1> undef, i32 1
  %wide = zext i1 %bit to i32
  %rest = lshr i32 %wide, 1
  ret i32 %rest
}

define <8 x i1> @spread(i8 %bits, i64, i64, i64, i64, i64, i64) noinline {
  %lanes = bitcast i8 %bits to <8 x i1>
  %mixed = shufflevector <8 x i1> %lanes, <8 x i1> undef, <8 x i32> <i32 8, i32 2, i32 8, i32 8, i32 2, i32 8, i32 2, i32 8>
  ret <8 x i1> %mixed
}

@zero = global i8 0

define i32 @main() {
  %rest = call i32 @one_lane(i64 -1, i64 -1, i64 -1, i64 -1, i64 -1, i64 -1)
  %zero = load volatile i8, ptr @zero
  %mixed = call <8 x i1> @spread(i8 %zero, i64 -1, i64 -1, i64 -1, i64 -1, i64 -1, i64 -1)
  %bit = extractelement <8 x i1> %mixed, i32 1
  %bad_rest = icmp ne i32 %rest, 0
  %bad = or i1 %bad_rest, %bit
  %status = zext i1 %bad to i32
  ret i32 %status
}
