// Both compilers build this file, and each calls the other's functions: with values of every class, once there are
// registers left, once there are none, and as unnamed arguments.
// flags: -w
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef PEER
#define MINE(name) gcc_##name
#define THEIRS(name) our_##name
#else
#define MINE(name) our_##name
#define THEIRS(name) gcc_##name
#endif

typedef struct { char a, b, c; } Bytes;
typedef struct { long a, b; } Longs;
typedef struct { float a, b, c; } Floats;
typedef struct { double a, b, c, d; } Doubles;
typedef struct { float a; int b; } Mixed;
typedef struct { double a, b; } Pair;
typedef struct { long a[9]; } Large;
typedef struct { __int128 a; } Aligned;
typedef int Vector __attribute__((vector_size(16)));
typedef float Short __attribute__((vector_size(8)));
typedef long double Quad;
typedef unsigned char Byte;

#define SCALARS(X) X(long) X(int) X(unsigned) X(double) X(Quad)
#define NARROW(X) X(Byte) X(short) X(_Bool) X(float)
#define OTHERS(X) X(Bytes) X(Longs) X(Floats) X(Doubles) X(Mixed) X(Pair) X(Large) X(Aligned) X(Vector) X(Short)
#define CROWD long a, long b, long c, long d, long e, long f, long g, double p, double q, double r, double s, double t, \
              double u, double v
#define CROWDED 1L, 2L, 3L, 4L, 5L, 6L, 7L, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0

#define DEFINE(T)                                                                                                      \
  T THEIRS(first_##T)(int, T), THEIRS(last_##T)(CROWD, T, T, int, T);                                                  \
  T MINE(first_##T)(int n, T x) { return x; }                                                                          \
  T MINE(last_##T)(CROWD, T x, T y, int n, T z) { return n + g + v == 14 ? x : n == 1 ? y : z; }
#define DEFINE_VARIADIC(T)                                                                                             \
  T THEIRS(unnamed_##T)(int, ...);                                                                                     \
  T MINE(unnamed_##T)(int n, ...) {                                                                                    \
    va_list list, copy;                                                                                                \
    va_start(list, n);                                                                                                 \
    while (n--) va_arg(list, T), va_arg(list, int);                                                                    \
    va_copy(copy, list);                                                                                               \
    return va_arg(copy, T);                                                                                            \
  }
SCALARS(DEFINE) NARROW(DEFINE) OTHERS(DEFINE) SCALARS(DEFINE_VARIADIC) OTHERS(DEFINE_VARIADIC)

static int checks, failures;
static void note(int holds, const char *what) {
  checks++;
  if (!holds) failures++, printf("wrong: %s\n", what);
}

#define BY_VALUE(T, call, expected) note(call == expected, #call)
#define BY_BYTES(T, call, expected) { T got = call; note(!memcmp(&got, &expected, sizeof got), #call); }
#define NAMED(T, SAME)                                                                                                 \
  SAME(T, THEIRS(first_##T)(0, x[0]), x[0]);                                                                           \
  for (int n = 0; n < 3; n++) SAME(T, THEIRS(last_##T)(CROWDED, x[0], x[1], n, x[2]), x[n]);
#define UNNAMED(T, SAME)                                                                                               \
  for (int n = 0; n < 9; n++)                                                                                          \
    SAME(T, THEIRS(unnamed_##T)(n, x[0], 0, x[1], 0, x[2], 0, x[0], 0, x[1], 0, x[2], 0, x[0], 0, x[1], 0, x[2]), x[n % 3]);
#define CHECK_NARROW(T) { T x[3] = {(T)-3, 0, (T)77.5}; NAMED(T, BY_VALUE) }
#define CHECK_SCALAR(T) { T x[3] = {(T)-3, (T)1e9, (T)77.5}; NAMED(T, BY_VALUE) UNNAMED(T, BY_VALUE) }
#define CHECK_OTHER(T)                                                                                                 \
  {                                                                                                                    \
    T x[3];                                                                                                            \
    for (unsigned i = 0; i < sizeof x; i++) ((char *)x)[i] = 0x80 + i * 7 % 61;                                        \
    NAMED(T, BY_BYTES) UNNAMED(T, BY_BYTES)                                                                            \
  }

void THEIRS(check)(void);
void MINE(check)(void) {
  SCALARS(CHECK_SCALAR) NARROW(CHECK_NARROW) OTHERS(CHECK_OTHER)
  printf("%d calls, %d wrong\n", checks, failures);
}

#ifndef PEER
int main(void) { our_check(), gcc_check(); }
#endif
