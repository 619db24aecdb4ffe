// Inline and module-level assembly: constraints, modifiers, relocations, instructions that stand for several, `asm goto`.
// targets: riscv64
// flags: -march=rv64gc_zba_zbb
#include <stdio.h>

long table[4] = {10, 20, 30, 40};
long third(void), twice(long);
__asm__(".option arch, +m, +c; .text; .globl third, twice; .type third, @function; .p2align 2\n"
        "third: 1: auipc a0, %got_pcrel_hi(table); ld a0, %pcrel_lo(1b)(a0); ld a0, 16(a0) # a comment\n ret\n"
        "twice: .cfi_startproc; addi sp, sp, -16; .cfi_def_cfa_offset 16; sd ra, 8(sp); .cfi_offset ra, -8\n"
        "call .Ldouble; lw a1, .Lone; lla a2, .Lone; lw a2, (a2); mul a0, a0, a1; mul a0, a0, a2; ld ra, 8(sp)\n"
        "c.addi sp, 16; ret; .cfi_endproc\n"
        ".option push; .option norvc; .Ldouble: slli a0, a0, 1; jr ra; .option pop\n"
        ".section .rodata; .align 2; .Lone: .word 1; .text");

static long write_out(const char *text, long length) {
  register long number __asm__("a7") = 64, result __asm__("a0") = 1, count __asm__("a2") = length;
  register const char *bytes __asm__("a1") = text;
  __asm__ volatile("ecall" : "+r"(result) : "r"(number), "r"(bytes), "r"(count) : "memory");
  return result;
}

static int classify(int x) {
  __asm__ goto("beqz %0, %l[zero]; bltz %0, %l[negative]; li t0, 9; bgt %0, t0, %l[large]" ::"r"(x) : "t0" : zero, negative, large);
  return 1;
zero:
  return 0;
negative:
  return -1;
large:
  return 2;
}

int main(int count, char **arguments) {
  write_out("direct\n", 7);
  long a, b, mode;
  int old, cell = 5, dirty;
  double root;
  __asm__("add%i3 %0, %2, %3; li %1, 0x123456789abcdef; sh2add %1, %0, %1; rev8 %1, %1" : "=&r"(a), "=&r"(b) : "r"(7L * count), "rI"(-100));
  __asm__("fsqrt.d %0, %1; fneg.d %0, %0" : "=f"(root) : "f"(count + 8.0));
  __asm__ volatile("amoswap.w.aqrl %0, %z2, %1; fence rw, rw" : "=r"(old), "+A"(cell) : "rJ"(0));
  __asm__ volatile("li s1, -1; li ra, 0; li t1, 0; fmv.d.x fs0, zero; csrr %0, frm" : "=r"(mode)::"s1", "ra", "t1", "fs0");
  // The bits above an `int` are not the compiler's to rely on.
  __asm__("li %0, 0x500000007" : "=r"(dirty));
  printf("%ld %lx %g %d %d %ld %d\n", a, b, root, old, cell, mode, dirty == 7 * count);
  printf("%ld %ld\n", third(), twice(21));
  printf("%d %d %d %d\n", classify(count - 1), classify(-count), classify(count), classify(10 * count));
}
