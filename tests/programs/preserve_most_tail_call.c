// targets: x86_64 aarch64
// A call in tail position whose argument registers are callee-saved: the epilogue must not overwrite its arguments.
#include <stdio.h>

long total;

__attribute__((noinline, preserve_most)) void add_to_total(long value) { total += value; }
__attribute__((noinline, preserve_most)) void add_successor(long value) { add_to_total(value + 1); }

__attribute__((noinline)) long add_twice(long value) {
    add_successor(value);
    add_successor(value);
    return value;
}

int main(void) {
    volatile long value = 10;
    long result = add_twice(value);
    printf("%ld %ld\n", result, total);
    return result != 10 || total != 22;
}
