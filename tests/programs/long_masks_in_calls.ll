; A vector of bits that fills several registers is passed and returned without the other bits of the bytes it came from.

@bytes = global [32 x i8] c"\01\02\FE\FF\80\81\7E\7F\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\02\01\02\01\FE\FE\FE\03"

define i32 @bits_of(<32 x i1> %mask) noinline {
  %bits = bitcast <32 x i1> %mask to i32
  ret i32 %bits
}

define <32 x i1> @low_bits(ptr %from) noinline {
  %bytes = load volatile <32 x i8>, ptr %from, align 1
  %mask = trunc <32 x i8> %bytes to <32 x i1>
  ret <32 x i1> %mask
}

define i32 @main() {
  %bytes = load volatile <32 x i8>, ptr @bytes, align 1
  %mask = trunc <32 x i8> %bytes to <32 x i1>
  %passed = call i32 @bits_of(<32 x i1> %mask)
  %result = call <32 x i1> @low_bits(ptr @bytes)
  %returned = bitcast <32 x i1> %result to i32
  %bad_argument = icmp ne i32 %passed, u0x8A0000A9
  %bad_result = icmp ne i32 %returned, u0x8A0000A9
  %bad = or i1 %bad_argument, %bad_result
  %status = zext i1 %bad to i32
  ret i32 %status
}
