// The constraints, modifiers and directives of inline assembly.
// targets: x86_64
#include <emmintrin.h>
#include <stdint.h>
#include <stdio.h>

#define TEST __attribute__((noinline)) static
__attribute__((visibility("hidden"))) long table[4] = {10, 20, 30, 40};
__attribute__((visibility("hidden"), used)) int callee(int x) { return printf("callee %d %g\n", x, 0.5); }

TEST void registers(long a, long b) {
  long sum, early;
  __asm__("lea (%1,%2,2), %0" : "=r"(sum) : "r"(a), "r"(b));
  __asm__("mov %1, %0; add %2, %0; add %1, %0" : "=&r"(early) : "r"(a), "r"(b) : "cc");
  __asm__("xchg %0, %1" : "+r"(a), "+r"(b));
  unsigned long low, high;
  __asm__("mulq %3" : "=a"(low), "=d"(high) : "%0"(a), "rm"(-1L));
  register long tenth __asm__("r10") = a, twelfth __asm__("r12");
  __asm__("lea 1(%%r10), %%r12" : "=r"(twelfth) : "r"(tenth));
  long copy = twelfth;
  uint16_t half = 0x1234;
  __asm__("xchg %h0, %b0" : "+Q"(half));
  long sizes = -1;
  __asm__("movl $0x10000, %k0; incw %w0; incb %b0; shl %1, %q0" : "+r"(sizes) : "Jc"((char)b));
  printf("%ld %ld %ld %ld %lx %lx %ld %x %lx\n", sum, early, a, b, low, high, copy, half, sizes);
}

TEST long clobbers(long a, long b, long c) {
  long d = a * b, e = b * c;
  double f = a * 0.5;
  __asm__ volatile(".irp r, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15; mov $-1, %%\\r; .endr\n"
                   "pcmpeqd %%xmm0, %%xmm0; pcmpeqd %%xmm1, %%xmm1"
                   ::: "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1");
  return a + b + c + d + e + f;
}

TEST long crowded(long *v) {
  long a, b, c, d;
  __asm__("add %5, %4; add %6, %4; add %7, %4; add %8, %4; add %9, %4; add %10, %4; add %11, %4; add %12, %4\n"
          "add %13, %4; add %14, %4; add %15, %4; mov %4, %0; mov $1, %1; mov $2, %2; mov $3, %3"
          : "=r"(a), "=r"(b), "=r"(c), "=r"(d), "+&r"(v[0])
          : "r"(v[1]), "r"(v[2]), "r"(v[3]), "r"(v[4]), "r"(v[5]), "r"(v[6]), "r"(v[7]), "r"(v[8]), "r"(v[9]), "r"(v[10]), "r"(v[11]));
  return a + b + c + d + v[0];
}

TEST void memory(int *pointer) {
  int local[3] = {1, 2, 3}, value = 5;
  struct { short a, b; } pair = {1, 2};
  __asm__("addl %2, %0; incl %1" : "+m"(local[2]), "+m"(*pointer) : "ri"(7));
  __asm__("lock xaddl %0, %1" : "+r"(value), "+m"(local[1]) :: "memory");
  __asm__("roll $16, %0" : "+r"(pair));
  __asm__("negl %0" : "+rm"(local[0]));
  __asm__ volatile("" : "+m,r"(value) :: "memory");
  long second, self;
  __asm__("mov %H1, %0" : "=r"(second) : "o"(table[1]) : "memory");
  __asm__("mov %%fs:%c1, %0" : "=r"(self) : "i"(0));
  char text[8] = "abcdefg", *to = text;
  long count = 3;
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"('x') : "memory");
  printf("%d %d %d %d %d %d %ld %d %s\n", local[0], local[1], local[2], *pointer, value, pair.a, second,
         self == (long)__builtin_thread_pointer(), text);
}

TEST void constants(void) {
  long a, b, c;
  __asm__("mov %3, %0; lea %c4(%0), %0; add $%n4, %1; mov %a5, %2" : "=r"(a), "=r"(b), "=r"(c) : "n"(1L << 40), "i"(12), "i"(&table[3]), "1"(0L));
  __asm__ volatile("{movl $5, %%edi|mov edi, 6}; mov %%rsp, %%rbx; sub $128, %%rsp; and $-16, %%rsp; call %P0; mov %%rbx, %%rsp"
                   :: "i"(callee) : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
  printf("%lx %ld %ld\n", a, b, c);
}

TEST void flags(unsigned a, unsigned b) {
  _Bool below;
  int equal;
  long not_less;
  __asm__("cmp %4, %3" : "=@ccb"(below), "=@ccz"(equal), "=@ccnl"(not_less) : "r"(a), "r"(b));
  printf("%d %d %ld\n", below, equal, not_less);
}

TEST void floats(double x, float y, long double z) {
  __m128i lanes = _mm_set_epi32(1, 2, 3, 4);
  long bits;
  __asm__("sqrtsd %0, %0; addss %1, %1; pshufd $27, %2, %2" : "+x"(x), "+x"(y), "+x"(lanes));
  __asm__("mov %1, %0" : "=r"(bits) : "r"(x));
  long double root, sine, cosine, angle, sum;
  double single;
  __asm__("fsqrt" : "=t"(root) : "0"(z));
  __asm__("fsincos" : "=t"(cosine), "=u"(sine) : "0"(z));
  __asm__("fpatan" : "=t"(angle) : "0"(z), "u"(root) : "st(1)");
  __asm__("fadd %2, %0" : "=&t"(sum) : "0"(z), "f"(root));
  __asm__("fchs" : "=t"(single) : "0"(x));
  for (int i = 0; i < 10; i++) __asm__ volatile("fistpq %0" : "=m"(table[0]) : "t"(z) : "st");
  printf("%g %g %d %lx %Lg %Lg %Lg %Lg %Lg %g %ld\n", x, y, _mm_cvtsi128_si32(lanes), bits, root, sine, cosine, angle, sum, single, table[0]);
}

TEST int jumps(int x) {
  int doubled, extra = x * 3;
  __asm__ goto("lea (%1,%1), %0; cmp $1, %1; jb %l[small]; je %l[one]" : "=&r"(doubled) : "r"(x) : "cc" : small, one);
  return doubled + extra;
small:
  extra = 50;
one:
#if __clang_major__ < 17
  doubled = 2 * x; // Outputs do not reach the labels.
#endif
  return doubled + extra + 100;
}

static inline __attribute__((always_inline)) int labels(int count) {
  int sum = 0;
  __asm__("jmp 2f; .p2align 5; 1: add %1, %0; .skip 130, 0x90; 2: dec %1; jns 1b; jmp done%=; ud2; done%=:" : "+r"(sum), "+r"(count));
  return sum;
}

struct site { int distance, tag; };
extern struct site __start_sites[], __stop_sites[];
TEST void sections(void) {
  const char *text, *here;
  __asm__(".pushsection .rodata; 1: .asciz \"pushed\"; .popsection; lea 1b(%%rip), %0" : "=r"(text));
  __asm__ volatile("1: lea 1b(%%rip), %0; .section sites, \"aR\"; .balign 4; .long 1b - ., 77; .previous" : "=r"(here));
  printf("%s %d %d %d\n", text, (int)(__stop_sites - __start_sites), __start_sites->tag, (char *)__start_sites + __start_sites->distance == here);
}

__attribute__((naked)) static int naked(int a, int b) { __asm__("lea (%rdi,%rsi), %eax; ret"); }

int main(void) {
  int number = 40;
  long values[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  registers(3, 4);
  printf("%ld %ld\n", clobbers(2, 3, 4), crowded(values));
  memory(&number);
  constants();
  flags(1, 2), flags(2, 2), flags(-1, 2);
  floats(9, 1.5f, 16);
  printf("%d %d %d %d %d %d\n", jumps(0), jumps(1), jumps(2), labels(5), labels(number), naked(1, 2));
  sections();
}
