// Memory behind `gs`, where address zero is an ordinary one, through copies that the optimiser takes apart.
// targets: x86_64
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARCH_SET_GS 0x1001

struct record {
    long first, second;
    int third[2];
};
static struct record records[3] = {{1, 2, {3, 4}}, {5, 6, {7, 8}}};

__attribute__((noinline)) static long sum(struct record __seg_gs *from) {
    struct record copy = *from;
    return copy.first * 1000 + copy.second * 100 + copy.third[0] * 10 + copy.third[1];
}

__attribute__((noinline)) static void fill(struct record __seg_gs *to, long seed) {
    struct record copy = {seed, seed + 1, {seed + 2, seed + 3}};
    *to = copy;
}

int main(int argc, char **argv) {
    syscall(SYS_arch_prctl, ARCH_SET_GS, records);
    struct record __seg_gs *start = 0;
    fill(start + argc + 1, argc + 1);
    printf("%ld %ld %ld\n", sum(start), sum(start + argc), sum(start + 2));
    printf("%ld %d\n", start->first + start->second, start[argc].third[1]);
}
