# Arrays and structs of i128, <1 x half> and a result of three halves are where llc expects them.
cat >input.ll <<'END'
define i128 @get_wide_element([9 x i64] %padding, [2 x i128] %array) {
  %element = extractvalue [2 x i128] %array, 0
  ret i128 %element
}
define i128 @get_wide_member([9 x i64] %padding, { i128, i128 } %pair) {
  %member = extractvalue { i128, i128 } %pair, 0
  ret i128 %member
}
; On x86-64 the low half is in the last register, and the high half on the stack.
define i128 @get_split_member([4 x i64] %padding, { i64, [1 x i128] } %nested) {
  %member = extractvalue { i64, [1 x i128] } %nested, 1, 0
  ret i128 %member
}
define i64 @get_word_after_halves([8 x double] %floats, [8 x i64] %words, <1 x half> %a, <1 x half> %b, i64 %word) {
  ret i64 %word
}
define [3 x half] @build_halves(half %last) {
  %array = insertvalue [3 x half] zeroinitializer, half %last, 2
  ret [3 x half] %array
}
END
cat >main.ll <<'END'
declare i128 @get_wide_element([9 x i64], [2 x i128])
declare i128 @get_wide_member([9 x i64], { i128, i128 })
declare i128 @get_split_member([4 x i64], { i64, [1 x i128] })
declare i64 @get_word_after_halves([8 x double], [8 x i64], <1 x half>, <1 x half>, i64)
declare [3 x half] @build_halves(half)
define i32 @main() {
  %wide = call i128 @get_wide_element([9 x i64] zeroinitializer, [2 x i128] [i128 55340232221128654853, i128 7])
  %member = call i128 @get_wide_member([9 x i64] zeroinitializer, { i128, i128 } { i128 55340232221128654854, i128 7 })
  %split = call i128 @get_split_member([4 x i64] zeroinitializer,
                                       { i64, [1 x i128] } { i64 9, [1 x i128] [i128 55340232221128654855] })
  %word = call i64 @get_word_after_halves([8 x double] zeroinitializer, [8 x i64] zeroinitializer,
                                          <1 x half> zeroinitializer, <1 x half> zeroinitializer, i64 42)
  %halves = call [3 x half] @build_halves(half 0xH4200)
  %last = extractvalue [3 x half] %halves, 2
  %last_bits = bitcast half %last to i16
  %is_element_wrong = icmp ne i128 %wide, 55340232221128654853
  %is_member_wrong = icmp ne i128 %member, 55340232221128654854
  %is_split_wrong = icmp ne i128 %split, 55340232221128654855
  %is_struct_wrong = or i1 %is_member_wrong, %is_split_wrong
  %is_wide_wrong = or i1 %is_element_wrong, %is_struct_wrong
  %is_word_wrong = icmp ne i64 %word, 42
  %is_last_wrong = icmp ne i16 %last_bits, 16896
  %is_argument_wrong = or i1 %is_wide_wrong, %is_word_wrong
  %is_wrong = or i1 %is_argument_wrong, %is_last_wrong
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
END
for target in x86_64 aarch64; do
  { echo "target triple = \"$target-unknown-linux-gnu\""; cat input.ll; } >target.ll
  ecsel -O2 target.ll -o callee.o
  clang-22 --target=$target-linux-gnu -w -static -fuse-ld=lld main.ll callee.o -o program
  qemu-$target ./program
done
