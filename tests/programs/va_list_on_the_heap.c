// LLVM marks the call of `sum` as `tail`, although the list leads into the caller's frame.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) long sum(va_list *list, int count) {
    volatile long filler[40];
    for (int i = 0; i < 40; i++) filler[i] = -1;
    long total = 0;
    while (count--) total += va_arg(*list, long);
    return total;
}

__attribute__((noinline)) long add(int count, ...) {
    va_list *list = malloc(sizeof *list);
    va_start(*list, count);
    long total = sum(list, count);
    va_end(*list);
    return total;
}

int main(void) { printf("%ld\n", add(3, 1L, 20L, 300L)); }
