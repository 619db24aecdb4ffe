// Every 64-bit integer is exact as a long double, so its conversion raises no exception.
// targets: x86_64
#include <fenv.h>
#include <stdio.h>
#pragma STDC FENV_ACCESS ON

int main(void) {
    static volatile unsigned long values[] = {0, 1, 0x7fffffffffffffff, 0x8000000000000401, -1ul};
    for (int index = 0; index < 5; index++) {
        fesetround(FE_DOWNWARD);
        feclearexcept(FE_ALL_EXCEPT);
        volatile long double converted = values[index];
        int exceptions = fetestexcept(FE_ALL_EXCEPT);
        fesetround(FE_TONEAREST);
        printf("%.0Lf %d\n", converted, exceptions);
    }
}
