; -O3 --passes=instcombine --emit-llvm
; Constants are reassociated, and a multiplication by a power of two becomes a shift.
define i32 @identities(i32 %x) {
  %a = add i32 %x, 3
  %b = add i32 %a, 4
  %c = mul i32 %b, 8
  %d = xor i32 %c, 0
  ret i32 %d
}
