// A load that is hoisted past its guard must not keep the alignment that only the guard proves.
#include <stdint.h>
#include <stdio.h>

typedef int vector4 __attribute__((vector_size(16), may_alias));
typedef int unaligned_vector4 __attribute__((vector_size(16), may_alias, aligned(4)));

struct packet { int header; int payload[4]; } __attribute__((aligned(16)));
struct packet packet = {0, {1, 2, 3, 4}};

static vector4 load_aligned(const void *address) { return *(const vector4 *)address; }
static vector4 load_unaligned(const void *address) { return *(const unaligned_vector4 *)address; }

__attribute__((noinline)) int sum_payload(int row_count, const int *is_aligned, vector4 bias) {
    vector4 total = {0, 0, 0, 0};
    for (int row = 0; row < row_count; row++) {
        if (is_aligned[row])
            total ^= load_aligned(packet.payload) + bias;
        else
            total += load_unaligned(&packet) + row;
    }
    return total[0] + total[3];
}

int main(void) {
    volatile uintptr_t address = (uintptr_t)packet.payload;
    volatile int row_count = 3;
    int is_aligned[3];
    for (int row = 0; row < 3; row++) is_aligned[row] = address % 16 == 0;
    int total = sum_payload(row_count, is_aligned, (vector4){0, 0, 0, 0} + row_count);
    printf("%d\n", total);
    return total != 15;
}
