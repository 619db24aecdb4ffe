; -O2 --print-after=build-dag
; Equal loads are shared until a store comes between, and the store waits for both loads before it.
define i32 @chains(ptr %p, ptr %q) {
  %a = load i32, ptr %p
  %b = load i32, ptr %q
  %again = load i32, ptr %p
  %sum = add i32 %a, %b
  store i32 %sum, ptr %q
  %later = load i32, ptr %p
  %result = xor i32 %again, %later
  ret i32 %result
}
