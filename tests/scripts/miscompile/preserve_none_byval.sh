# On x86-64, preserve_none passes the address of a byval argument in a register, and a copy on the stack if none is free.
cat >shared.h <<'END'
struct record { char bytes[24]; };
#define TWELVE(x) x, x, x, x, x, x, x, x, x, x, x, x
__attribute__((preserve_none)) long read_in_register(long first, struct record record, long last);
__attribute__((preserve_none)) long read_on_stack(TWELVE(long), struct record record, long last);
END
cat >callee.c <<'END'
#include "shared.h"
long read_in_register(long first, struct record record, long last) { return first + record.bytes[23] + last; }
long read_on_stack(TWELVE(long), struct record record, long last) { return record.bytes[23] + last; }
END
cat >caller.c <<'END'
#include "shared.h"
int main(void) {
  struct record record = {.bytes[23] = 20};
  return read_in_register(1, record, 300) != 321 || read_on_stack(TWELVE(1), record, 300) != 320;
}
END
for unit in callee caller; do
  clang-22 -std=c23 -O2 -c $unit.c -o $unit.reference.o
  ecsel-cc -std=c23 -O2 -c $unit.c
done
for objects in 'callee.o caller.o' 'callee.reference.o caller.o' 'callee.o caller.reference.o'; do
  clang-22 $objects -o program
  ./program
done
