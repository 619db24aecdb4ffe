// The calls that are added on entry and exit after inlining.
// flags: -finstrument-functions-after-inlining
#include <stdio.h>

#define PLAIN __attribute__((no_instrument_function, used))
static int depth, deepest, calls;
static void *last;

PLAIN void __cyg_profile_func_enter(void *function, void *site) {
  last = function;
  calls++;
  if (++depth > deepest) deepest = depth;
}
PLAIN void __cyg_profile_func_exit(void *function, void *site) { depth--; }

__attribute__((noinline)) double half(double x, long a, long b) { return x / 2 + a - b; }
__attribute__((noinline)) double quarter(double x) { return half(half(x, 1, 2), 3, 4); }

PLAIN int main(int count, char **words) {
  double (*volatile function)(double) = quarter;
  printf("%g\n", function(8 * count));
  printf("%d %d %d %d\n", depth, deepest, calls, last == half);
}
