// Every variable that is in scope at a call of `stop` has been initialised.
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

enum color { RED, GREEN = 5, BLUE = -2 };
struct point { int x, y; };
struct big { long words[5]; };
typedef struct node {
  struct node *next;
  unsigned low : 3;
  int high : 9;
  union { float real; uint32_t bits; };
  enum color color;
} node;

volatile int sink;
int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
static const char *greeting = "hello";
__thread int per_thread = 77;

__attribute__((noinline)) void stop(void) { sink++; }
__attribute__((noinline)) void touch(void *pointer) { sink += pointer != greeting; }

static inline int scaled(int value, int factor) {
  int product = value * factor;
  stop();
  return product + value;
}

__attribute__((noinline)) int loops(int count, double weight) {
  static int calls = 40;
  int total = 0;
  calls++;
  for (int index = 0; index < count; index++) {
    int square = index * index;
    if (index & 1)
      continue;
    total += scaled(square, count);
    stop();
  }
  sink = weight * total;
  stop();
  return total + count;
}

__attribute__((noinline)) long by_value(struct big big, struct point point, bool flag, signed char small, ...) {
  int64_t wide = (int64_t)point.x << 40;
  __int128 huge = (__int128)wide * wide;
  stop();
  return big.words[4] + wide + flag + small + (long)(huge >> 70);
}

__attribute__((noinline)) int on_the_stack(int length) {
  int varying[length];
  _Alignas(64) int aligned[2] = {length, 8};
  node last = {0, 5, -100, {1.5f}, BLUE};
  int shadow = 1;
  for (int at = 0; at < length; at++)
    varying[at] = 10 * at;
  touch(varying), touch(aligned), touch(&last);
  {
    int shadow = length + 1;
    stop();
    sink = shadow;
  }
  last.high = 3;
  stop();
  return shadow + last.high;
}

// The argument is dead at the second stop, and its register has another use.
__attribute__((noinline)) int forgets(int argument) {
  int last = 0, unused = __builtin_constant_p(argument) ? 1 : 2;
  sink = argument;
  for (int round = 0; round < sink % 4 + 2; round++) {
    if (round == 1)
      last = round;
    stop();
  }
  stop();
  return last;
}

// Its first statement is only a jump.
__attribute__((noinline)) void spin(void) {
  while (1)
    if (++sink > 9)
      break;
}

int main(void) {
  spin();
  sink = 5;
  int first = 0;
  first = loops(sink, 0.25);
  sink = by_value((struct big){{1, 2, 3, 4, sink}}, (struct point){first, -1}, sink > 0, -sink);
  sink = 3;
  sink = on_the_stack(sink);
  sink = forgets(sink + 1000) + per_thread + table[1][sink & 1];
  return 0;
}
