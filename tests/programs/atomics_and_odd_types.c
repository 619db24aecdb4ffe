// Atomics of every width under contention, and the scalar types that no register holds.
// flags: -Wno-atomic-alignment -Xclang -fexperimental-max-bitint-width=256
// x86_64 flags: -mcx16
#ifndef __x86_64__
#define __float128 long double
#endif
#include <complex.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#define EACH(X) X(signed char, c) X(unsigned short, s) X(int, i) X(unsigned long, l)
#define DECLARE(type, name) static type name##_sum, name##_most, name##_bits, name##_nand;
EACH(DECLARE)
static _Atomic double real;
static __int128 wide;
static struct { long words[3]; } _Atomic large;

static void *work(void *start) {
  for (long n = (long)start; n < 40000; n += 4) {
#define UPDATE(type, name) \
    __atomic_fetch_sub(&name##_sum, n, __ATOMIC_RELAXED); \
    __atomic_fetch_max(&name##_most, (type)(n * 37), __ATOMIC_ACQ_REL); \
    (void)(volatile type){__atomic_xor_fetch(&name##_bits, n * n, __ATOMIC_SEQ_CST)}; \
    __atomic_fetch_nand(&name##_nand, -1, __ATOMIC_RELEASE);
    EACH(UPDATE)
    real += n;
    __atomic_fetch_add(&wide, (__int128)n << 50, __ATOMIC_SEQ_CST);
    large = large;
  }
  return 0;
}

int main(int count, char **words) {
  pthread_t threads[4];
  for (long n = 0; n < 4; n++) pthread_create(&threads[n], 0, work, (void *)n);
  for (long n = 0; n < 4; n++) pthread_join(threads[n], 0);
#define SHOW(type, name) printf("%ld %ld %ld %ld\n", (long)name##_sum, (long)name##_most, (long)name##_bits, (long)name##_nand);
  EACH(SHOW)
  printf("%.0f %lx\n", real, (long)(__atomic_load_n(&wide, __ATOMIC_ACQUIRE) >> 40));

  unsigned _BitInt(256) power = count + 2;
  for (int n = 0; n < 7; n++) power = power * power + 1;
  _BitInt(37) odd = -12345678901 * count;
  printf("%lu %lu %ld %g\n", (unsigned long)(power / 1000003 >> 100), (unsigned long)(power % 1000003), (long)(odd / 77 * 5), (double)power);
  _Float16 half = count / 3.0f;
  __float128 quad = count / (__float128)3;
  long double extended = count / 3.0L;
  double complex root = csqrt(-4.0 * count) / (1 + I);
  printf("%a %a %a %Lg %g %g\n", (double)(_Float16)(half * half), (double)(quad - (double)quad), (double)(extended * extended), floorl(extended * 100), creal(root), cimag(root));
}
