// The stack pointer as a variable, frame and return addresses, and slots that are far from every register.
// flags: -fno-omit-frame-pointer -Wno-frame-address
#include <stdio.h>

#ifdef __x86_64__
register char *stack __asm__("rsp");
#else
register char *stack __asm__("sp");
#endif

#define FUNCTION __attribute__((noinline, disable_tail_calls))
FUNCTION void *own_return(void) { return __builtin_return_address(0); }
FUNCTION int sees_caller(void *frame, void *place) { return __builtin_frame_address(1) == frame && __builtin_return_address(1) == place; }
FUNCTION void fill(volatile long *words, long count) { words[0] = 1, words[count - 1] = count; }

#define FAR(name, count, extra)                                                                                        \
  FUNCTION long name(long a, long b, long c, long d, long e, long f, long g, long h, long i, double x) {               \
    volatile long before = a, words[count], after = i, more[extra];                                                    \
    fill(words, count), fill(more, extra);                                                                             \
    return before + words[0] + words[count - 1] + after + h + (long)x + more[0];                                       \
  }
FAR(pages, 700, 1) FAR(many_pages, 9001, 1) FAR(dynamic_pages, 9001, b) FAR(megabytes, 500001, 1)

int main(int count, char **arguments) {
  char *frame = __builtin_frame_address(0), *inside = own_return();
  printf("%d %d %d\n", stack <= frame && stack > frame - 4096, inside > (char *)main && inside < (char *)main + 999, sees_caller(frame, __builtin_return_address(0)));
  long (*functions[])(long, long, long, long, long, long, long, long, long, double) = {pages, many_pages, dynamic_pages, megabytes};
  for (int i = 0; i < 4; i++) printf("%ld\n", functions[i](count, 2, 3, 4, 5, 6, 7, 80, 900, 5e6));
}
