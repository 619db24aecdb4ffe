// targets: x86_64
// flags: -Wno-psabi
/* A call that returns a 32-byte vector in xmm0:xmm1 must not be inlined into an AVX function,
   which would read the result from ymm0. */
#include <stdio.h>

typedef int vector8 __attribute__((vector_size(32)));

__attribute__((noinline)) vector8 make_sequence(int first) {
    return (vector8){0, 1, 2, 3, 4, 5, 6, 7} + first;
}

static int get_last_lane(int first) { return make_sequence(first)[7]; }

__attribute__((noinline, target("avx2"))) int get_last_lane_avx2(int first) { return get_last_lane(first); }

int main(void) {
    volatile int first = 10;
    int lane = __builtin_cpu_supports("avx2") ? get_last_lane_avx2(first) : get_last_lane(first);
    printf("%d\n", lane);
    return lane != 17;
}
