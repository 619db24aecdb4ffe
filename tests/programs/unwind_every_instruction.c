// Single-steps through frames of many shapes. At every instruction the unwinder must find the caller, and the values
// that the caller keeps in callee-saved registers.
// flags: -fstack-clash-protection
// targets: x86_64
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unwind.h>

// Sets the callee-saved registers to their DWARF numbers, and calls a function with the trap flag set.
long traced(long (*)(long), long);
extern char traced_return[], traced_end[];
__asm__(".text; .globl traced, traced_return, traced_end; traced: .cfi_startproc\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rax; push %\\r; .endr; .cfi_undefined %rip\n"
        "mov $3, %ebx; mov $6, %ebp; .irp n, 12, 13, 14, 15; mov $\\n, %r\\n; .endr\n"
        "mov %rdi, %rax; mov %rsi, %rdi; pushfq; orq $0x100, (%rsp); popfq; call *%rax\n"
        "traced_return: pushfq; andq $~0x100, (%rsp); popfq\n"
        ".irp r, rcx, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr; ret; traced_end: .cfi_endproc");

static volatile long steps, lost, sink;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
  if ((char *)_Unwind_GetIP(context) != traced_return) return _URC_NO_REASON;
  static const int saved[] = {3, 6, 12, 13, 14, 15};
  *(int *)found = 1;
  for (int i = 0; i < 6; i++) *(int *)found &= _Unwind_GetGR(context, saved[i]) == (unsigned)saved[i];
  return _URC_END_OF_STACK;
}

static void step(int signal, siginfo_t *info, void *context) {
  char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  if (at >= (char *)traced && at <= traced_end) return;
  int found = 0;
  _Unwind_Backtrace(visit, &found);
  steps++;
  if (!found && lost++ < 5) printf("lost %ld bytes from the handler\n", at - (char *)step);
}

#define FUNCTION __attribute__((noinline)) long
FUNCTION leaf(long x) { return sink += x; }
FUNCTION touch(volatile char *bytes) { return bytes[0] = 1; }
FUNCTION many_saved(long x) {
  long a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e), g = leaf(f);
  return leaf(g) + a * b + c * d + e * f + g;
}
FUNCTION several_exits(long x) {
  if (x == 0) return 0;
  long a = leaf(x);
  if (x == 1) return leaf(a);
  for (int i = 0; i < x; i++) a += leaf(i);
  return x == 2 ? a : leaf(a) * x;
}
FUNCTION dynamic(long x) { char bytes[5000 * x + 1]; return touch(bytes) + leaf(x) + x; }
FUNCTION aligned(long x) { _Alignas(128) char bytes[128]; return touch(bytes) + x; }
FUNCTION pages(long x) { char bytes[10000]; return touch(bytes) + x; }
FUNCTION many_pages(long x) { char bytes[50000]; return touch(bytes) + x; }

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, 0);
  long (*functions[])(long) = {leaf, many_saved, several_exits, dynamic, aligned, pages, many_pages};
  for (int i = 0; i < 7; i++)
    for (int x = 0; x < 4; x++) sink = 0, traced(functions[i], x);
  printf("stepped %d, lost %ld\n", steps > 300, lost);
}
