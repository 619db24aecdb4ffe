# With AVX a preserve_all function preserves whole ymm registers.
cat > callee.c <<'END'
double total;
__attribute__((preserve_all)) void increment_total(void) { total += 1; }
END
cat > main.c <<'END'
#include <stdio.h>
typedef int int8 __attribute__((vector_size(32)));
__attribute__((preserve_all)) void increment_total(void);
volatile int8 source = {1, 2, 3, 4, 5, 6, 7, 8}, copy;
int main(void) {
  int8 value = source;
  increment_total();
  copy = value;
  printf("lane 7 is %d\n", copy[7]);
  return copy[7] != 8;
}
END
ecsel-cc -O2 -mavx2 -mno-vzeroupper -c callee.c
clang-22 -O2 -mavx2 -mno-vzeroupper main.c callee.o -o program
./program

# So does one that calls a function which clears their upper halves.
cat > callee.c <<'END'
void clear_upper_halves(void);
__attribute__((preserve_all)) void increment_total(void) { clear_upper_halves(); }
END
echo 'void clear_upper_halves(void) { __asm__("vzeroupper"); }' > clear.c
ecsel-cc -O2 -mavx2 -c callee.c
clang-22 -O2 -mavx2 -mno-vzeroupper main.c callee.o clear.c -o program
./program
