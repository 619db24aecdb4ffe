; A frozen undefined vector has one value at all its uses, and each lane of an undefined mask is true or false.
@format = private constant [7 x i8] c"%d %d\0A\00"
@first = global <4 x i32> zeroinitializer
@second = global <4 x i32> zeroinitializer

declare i32 @printf(ptr, ...)

define <4 x i32> @identity(<4 x i32> %value) noinline {
  store volatile <4 x i32> %value, ptr @second
  ret <4 x i32> %value
}

define i32 @main() {
  %before = call <4 x i32> @identity(<4 x i32> <i32 2, i32 3, i32 4, i32 5>)
  %frozen = freeze <4 x i32> poison
  store volatile <4 x i32> %frozen, ptr @first
  %between = call <4 x i32> @identity(<4 x i32> <i32 6, i32 7, i32 8, i32 9>)
  %stored = load volatile i32, ptr @first
  store volatile <4 x i32> %frozen, ptr @first
  %stored_again = load volatile i32, ptr @first
  %is_stable = icmp eq i32 %stored, %stored_again

  %after = call <4 x i32> @identity(<4 x i32> <i32 6, i32 7, i32 8, i32 9>)
  %mask = sext <4 x i1> undef to <4 x i32>
  store volatile <4 x i32> %mask, ptr @first
  %lane = load volatile i32, ptr @first
  %lane_plus_one = add i32 %lane, 1
  %is_boolean = icmp ult i32 %lane_plus_one, 2

  %stable = zext i1 %is_stable to i32
  %boolean = zext i1 %is_boolean to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %stable, i32 %boolean)
  ret i32 0
}
