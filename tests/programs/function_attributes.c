// What attributes and flags ask of a function: protectors, hooks, frame pointers, tail calls, and returning twice.
// flags: -fstack-protector-strong -fno-omit-frame-pointer
// x86_64 flags: -fcf-protection=full -mno-red-zone
// aarch64 flags: -mbranch-protection=standard
#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEST __attribute__((noinline)) static
static volatile int zero;

TEST void *callers_frame(void) { return *(void **)__builtin_frame_address(0); }
TEST int frames_are_linked(void) { return callers_frame() == __builtin_frame_address(0); }

TEST long odd(long n, long a, long b, long c, long d, long e, long f, long g);
TEST long even(long n, long a, long b, long c, long d, long e, long f, long g) {
  if (n == 0) return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
  __attribute__((musttail)) return odd(n - 1, g, a, b, c, d, e, f + 1);
}
TEST long odd(long n, long a, long b, long c, long d, long e, long f, long g) {
  __attribute__((musttail)) return even(n - 1, a, b, c, d, e, g, f);
}

static jmp_buf buffer;
TEST void leap(int value) { longjmp(buffer, value); }
TEST int twice(int start) {
  volatile int rounds = 0;
  int kept = start * 3 + zero;
  if (setjmp(buffer) < 3) leap(++rounds);
  return kept + rounds;
}

struct pair { double real; long whole; };
struct large { long words[5]; };
TEST double sum(int count, ...) {
  va_list list, again;
  va_start(list, count);
  va_copy(again, list);
  double total = va_arg(again, int);
  while (count--) {
    total += va_arg(list, int) + va_arg(list, double) + va_arg(list, long double);
    total += va_arg(list, struct pair).whole + va_arg(list, struct large).words[4];
  }
  return total;
}

#ifdef __x86_64__
__attribute__((noinline, ms_abi)) static double windows_sum(int count, ...) {
  __builtin_ms_va_list list;
  __builtin_ms_va_start(list, count);
  double total = 0;
  while (count--) total += __builtin_va_arg(list, double);
  return total;
}
#else
#define windows_sum(...) 0.0
#endif

TEST void rounding(double one, double three) {
#pragma STDC FENV_ACCESS ON
  fesetround(FE_UPWARD);
  double up = one / three;
  fesetround(FE_DOWNWARD);
  double down = one / three;
  fesetround(FE_TONEAREST);
  feclearexcept(FE_ALL_EXCEPT);
  double unused = one / (three - three);
  printf("%a %a %d\n", up, down, fetestexcept(FE_DIVBYZERO) != 0);
}

__attribute__((used)) void __stack_chk_fail(void) {
  puts("smashed");
  exit(0);
}
TEST void fill(char *bytes, int count) {
  while (count--) ((volatile char *)bytes)[count] = 'x';
}
TEST void overflow(int count) {
  char bytes[16];
  fill(bytes, count);
}

int main(void) {
  printf("%d %ld %d\n", frames_are_linked(), even(2000000 + zero, 1, 2, 3, 4, 5, 6, 7), twice(5));
#define GROUP(n) n, n + 0.5, n + 0.25L, (struct pair){1, n}, (struct large){{[4] = n}}
  printf("%g %g\n", sum(5, GROUP(1), GROUP(2), GROUP(3), GROUP(4), GROUP(5)), windows_sum(5, 1.0, 2.0, 3.0, 4.0, 5.5));
  rounding(1 + zero, 3 + zero);
  overflow(16 + zero);
  puts("intact");
  overflow(40 + zero);
  return 1;
}
