// targets: x86_64
// The x87 unit treats an encoding with a non-zero exponent and a clear integer bit as a NaN. llvm.is.fpclass must too.
#include <stdio.h>
#include <string.h>
_Bool test_class(long double, int) __asm__("llvm.is.fpclass.f80");
__attribute__((noinline)) int is_nan(long double value) { return test_class(value, 3); }
__attribute__((noinline)) int is_normal(long double value) { return test_class(value, 0x108); }
int main(void) {
    volatile unsigned short exponents[] = {0x7fff, 0x3fff};
    int failure_count = 0;
    for (int index = 0; index < 2; index++) {
        long double value = 0;
        unsigned long significand = 0x1234567812345678;
        unsigned short exponent = exponents[index];
        memcpy(&value, &significand, 8);
        memcpy((char *)&value + 8, &exponent, 2);
        printf("%d %d\n", is_nan(value), is_normal(value));
        failure_count += !is_nan(value) || is_normal(value);
    }
    return failure_count;
}
