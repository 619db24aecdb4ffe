; -O0 --print-after=legalize
define i128 @glued_carry(i128 %a, i128 %b) {
  %sum = add i128 %a, %b
  ret i128 %sum
}

define i24 @odd_width(ptr %p) {
  %value = load i24, ptr %p
  %half = lshr i24 %value, 1
  ret i24 %half
}
