// `__builtin_longjmp` restores no callee-saved register, so the function that it returns to must save them all.
// targets: x86_64
#include <stdio.h>

static void *buffer[5];

__attribute__((noinline)) static void dive(long depth, long a, long b) {
  if (depth == 0) __builtin_longjmp(buffer, 1);
  dive(depth - 1, b, a + b);
  printf("%ld %ld\n", a, b);
}

__attribute__((noinline)) static long guarded(long x) {
  long square = x * x;
  if (__builtin_setjmp(buffer)) return square + x;
  dive(x, 1, 1);
  return -1;
}

int main(int count, char **words) {
  for (long i = count; i < 5 * count; i++) printf("%ld %ld\n", i, guarded(i));
}
