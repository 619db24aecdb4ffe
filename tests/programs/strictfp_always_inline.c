/* A strictfp function with always_inline and a caller without strictfp: the constrained operations
   must not be merged across a change of the rounding mode. */
#include <fenv.h>
#include <stdio.h>

static inline __attribute__((always_inline)) double get_interval_width(double numerator, double denominator) {
#pragma STDC FENV_ACCESS ON
    fesetround(FE_UPWARD);
    double upper = numerator / denominator;
    fesetround(FE_DOWNWARD);
    double lower = numerator / denominator;
    fesetround(FE_TONEAREST);
    return upper - lower;
}

int main(void) {
    volatile double numerator = 1, denominator = 3;
    double width = get_interval_width(numerator, denominator);
    printf("%a\n", width);
    return width != 0x1p-54;
}
