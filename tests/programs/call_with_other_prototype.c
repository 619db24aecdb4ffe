// A symbol with two prototypes: the ABI attributes of its declaration do not apply to a call of another type.
#include <stdio.h>

struct large { long fields[4]; };

extern long send_record(struct large record) __asm__("send_message");
extern long send_pointer(const long *pointer, long increment) __asm__("send_message");

int main(void) {
    volatile int use_record = 0;
    struct large record = {{40, 0, 0, 0}};
    long result = use_record ? send_record(record) : send_pointer(record.fields, 2);
    printf("%ld\n", result);
    return result != 42;
}
