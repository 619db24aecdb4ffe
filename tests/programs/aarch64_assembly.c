// Inline and module-level assembly: constraints, modifiers, relocations, flag outputs and `asm goto`.
// targets: aarch64
// flags: -march=armv8.2-a+crc
#include <stdint.h>
#include <stdio.h>

long table[4] = {10, 20, 30, 40};
long third(void), twice(long);
__asm__(".text; .globl third, twice; .type third, %function; .p2align 2\n"
        "third: adrp x0, :got:table; ldr x0, [x0, :got_lo12:table]; ldr x0, [x0, #16] // a comment\n ret\n"
        "twice: .cfi_startproc; stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8\n"
        "bl 1f; adrp x1, .Lone; ldr w1, [x1, :lo12:.Lone]; madd x0, x0, x1, xzr; ldp fp, lr, [sp], 16; ret\n"
        "1: lsl x0, x0, #1; ret; .cfi_endproc; .section .rodata; .align 2; .Lone: .word 1; .text");

static long write_out(const char *text, long length) {
  register long number __asm__("x8") = 64, result __asm__("x0") = 1, count __asm__("x2") = length;
  register const char *bytes __asm__("x1") = text;
  __asm__ volatile("svc #0" : "+r"(result) : "r"(number), "r"(bytes), "r"(count) : "memory");
  return result;
}

static int classify(int x) {
  __asm__ goto("cbz %w0, %l[zero]; tbnz %w0, #31, %l[negative]; cmp %w0, #9; b.hi %l[large]" ::"r"(x) : "cc" : zero, negative, large);
  return 1;
zero:
  return 0;
negative:
  return -1;
large:
  return 2;
}

static int exchange(int *place, int value) {
  int old, failed;
  __asm__ volatile("1: ldaxr %w0, %2; stlxr %w1, %w3, %2; cbnz %w1, 1b" : "=&r"(old), "=&r"(failed), "+Q"(*place) : "r"(value));
  return old;
}

int main(int count, char **arguments) {
  write_out("direct\n", 7);
  long a, b;
  int below, cell = 5;
  double root;
  float __attribute__((vector_size(16))) lanes = {1, 2, 3, 4};
  __asm__("add %0, %2, %3; eor %1, %0, %4; ror %1, %1, #4; cmp %0, %1; cinc %0, %0, ne" : "=&r"(a), "=&r"(b) : "r"(7L * count), "I"(4096), "L"(0xff00L) : "cc");
  __asm__("cmp %w1, %w2" : "=@cclo"(below) : "r"(count), "rZ"(0));
  __asm__("fsqrt %d0, %d1" : "=w"(root) : "w"(count + 8.0));
  __asm__("mov v16.16b, %0.16b; fmla %0.4s, v16.4s, v16.s[1]; ext %0.16b, %0.16b, %0.16b, #4" : "+w"(lanes)::"v16");
  __asm__ volatile("mov x19, #-1; mov x30, #0; mov x16, #0; movi d8, #0; dmb ish; yield" ::: "x19", "x30", "x16", "d8");
  __asm__("crc32cx %w0, %w0, %x1; bic %w0, %w0, #0xf" : "+r"(cell) : "r"(a));
  printf("%ld %lx %d %g %g %x\n", a, b, below, root, lanes[0], cell);
  int old = exchange(&cell, 9);
  printf("%x %d %ld %ld\n", old, cell, third(), twice(21));
  printf("%d %d %d %d\n", classify(count - 1), classify(-count), classify(count), classify(10 * count));
}
