// Interrupts frames of many shapes at random. Wherever that happens, the unwinder must find the way back to `main`.
// targets: aarch64 riscv64
// flags: -fstack-clash-protection -fasynchronous-unwind-tables
// aarch64 flags: -mbranch-protection=pac-ret
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unwind.h>

static volatile long samples, lost, sink;
static void *volatile outer_return;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
  *(int *)found = (void *)_Unwind_GetIP(context) == outer_return;
  return *(int *)found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void sample(int signal) {
  int found = 0;
  if (outer_return) _Unwind_Backtrace(visit, &found), samples++, lost += !found;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 40}, 0);
}

#define FUNCTION __attribute__((noinline)) long
FUNCTION leaf(long x) { return sink = x; }
FUNCTION touch(volatile char *bytes) { return bytes[0] = 1; }
FUNCTION many_saved(long x) {
  long a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c);
  double e = leaf(d) * 0.5;
  return leaf(d) + a * b + c * d + e;
}
FUNCTION several_exits(long x) {
  if (x == 0) return 0;
  long a = leaf(x);
  if (x == 1) return leaf(a);
  for (int i = 0; i < x; i++) a += leaf(i);
  return x == 2 ? a : leaf(a) * x;
}
FUNCTION dynamic(long x) { char bytes[5000 * x + 1]; return touch(bytes) + leaf(x) + x; }
FUNCTION pages(long x) { char bytes[10000]; return touch(bytes) + x; }
FUNCTION many_pages(long x) { char bytes[50000]; return touch(bytes) + x; }

FUNCTION outer(void) {
  outer_return = __builtin_return_address(0);
  for (long x = 0; samples < 1500; x = (x + 1) % 4) sink = many_saved(x) + several_exits(x) + dynamic(x) + pages(x) + many_pages(x);
  outer_return = 0;
  return lost;
}

int main(void) {
  signal(SIGALRM, sample);
  raise(SIGALRM);
  printf("lost %ld\n", outer());
}
