// flags: -D_FORTIFY_SOURCE=3
// An overflow of an object whose size is only known at run time must abort, wherever the C library fortifies.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sigjmp_buf aborted;
static volatile size_t room = 8;
char *volatile escaped;

static void on_abort(int signal) { siglongjmp(aborted, signal); }

__attribute__((noinline)) static void fill_heap(size_t length) {
    char *buffer = malloc(room);
    memset(buffer + 2, 'x', length);
    escaped = buffer;
}

__attribute__((noinline)) static void fill_stack(size_t length) {
    char buffer[6];
    memcpy(buffer, "0123456789", length);
    printf("%.6s\n", buffer);
}

static int aborts(void (*fill)(size_t), size_t length) {
    if (sigsetjmp(aborted, 1))
        return 1;
    fill(length);
    return 0;
}

int main(void) {
    signal(SIGABRT, on_abort);
    if (aborts(fill_heap, room - 2) || aborts(fill_stack, room - 2))
        return 1;
#if __USE_FORTIFY_LEVEL == 3
    if (!aborts(fill_heap, room - 1) || !aborts(fill_stack, room - 1))
        return 2;
#endif
    return 0;
}
