// targets: x86_64
// A symbol that file-scope assembly defines is visible to the conditions of assembly inside a function.
#include <stdio.h>
__asm__(".set HAS_FEATURE, 1");
int main(void) {
    long defined_value = 1, undefined_value = 1;
    __asm__(".ifdef HAS_FEATURE\naddq $8, %0\n.endif" : "+r"(defined_value));
    __asm__(".ifndef HAS_FEATURE\naddq $8, %0\n.endif" : "+r"(undefined_value));
    printf("%ld %ld\n", defined_value, undefined_value);
    return defined_value != 9 || undefined_value != 1;
}
