# -fno-plt, -ftrap-function and -ffp-contract=fast, on every target.
cat >unit.c <<'END'
extern _Thread_local int counter;
void run_task(void);
void copy_bytes(char *to, char *from, unsigned long size) { __builtin_memcpy(to, from, size); counter++; run_task(); }
END
echo 'double multiply_add(double a, double b, double c) { double product = a * b; return product + c; }' >fused.c
echo 'void raise_trap(void) { __builtin_trap(); }' >trap.c
# Clang has no -fno-plt for RISC-V.
for target in x86_64-linux-gnu aarch64-linux-gnu; do
  ecsel-cc --target=$target -O2 -fPIC -fno-plt -c unit.c
  readelf -rW unit.o >relocations
  grep 'GOT.*memcpy' relocations
  grep 'GOT.*run_task' relocations
  lacks -E 'PLT|CALL26|JUMP26' relocations
done
for target in 'x86_64-linux-gnu -mfma' aarch64-linux-gnu riscv64-linux-gnu; do
  ecsel-cc --target=$target -O2 -ffp-contract=fast -S fused.c -o - | grep fmadd
  ecsel-cc --target=$target -O2 -ffp-contract=off -S fused.c -o - | lacks fmadd
  ecsel-cc --target=$target -O2 -ftrap-function=handle_trap -c trap.c
  nm trap.o | grep 'U handle_trap'
done

# The linker relaxes the thread-local access, and the handler receives the kind of check.
cat >main.c <<'END'
#include <stdlib.h>
_Thread_local int counter = 2147483646;
void copy_bytes(char *, char *, unsigned long);
void run_task(void) {}
void handle_trap(unsigned char check_kind) { exit(check_kind); }
int main(void) { char to, from = 0; copy_bytes(&to, &from, 1); return counter + 1; }
END
ecsel-cc -O2 -fPIC -fno-plt -c unit.c
ecsel-cc -O2 -fPIC -fno-plt -S unit.c
for input in unit.o unit.s; do
  ecsel-cc -O2 -fsanitize=signed-integer-overflow -fsanitize-trap=all -ftrap-function=handle_trap main.c $input
  ./a.out
done
