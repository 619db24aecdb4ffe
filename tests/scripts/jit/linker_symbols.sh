# The symbols that a linker or the static libgcc defines.
cat >program.c <<'END'
#include <stdio.h>
__attribute__((used, section("test_cases"))) static const int first = 1, second = 2;
__attribute__((used, section("others"))) static const int other = 100;
__attribute__((used, retain, section("test_cases"))) static const int retained = 4;
extern const int __start_test_cases[] __attribute__((weak)), __stop_test_cases[], __start_absent[] __attribute__((weak));
extern char __executable_start[], etext[], edata[], end[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
int initialized = 1, zeroed;
__attribute__((target_clones("avx2", "default"))) int add_one(int value) { return value + 1; }
__attribute__((constructor)) static void initialize(void) { puts("constructor"); }
__asm__(".symver old_realpath, realpath@GLIBC_2.2.5");
char *old_realpath(const char *, char *);
int main(void) {
  int sum = 0;
  for (const int *entry = __start_test_cases; entry < __stop_test_cases; entry++) sum += *entry;
  printf("%d %d\n", sum, __start_absent == 0);
  printf("%d %d\n", __executable_start <= (char *)main && (char *)main < etext, __init_array_end - __init_array_start > 0);
  printf("%d %d\n", (char *)&initialized < edata, edata <= (char *)&zeroed && (char *)&zeroed < end);
  printf("%d %d %d\n", add_one(1), !!__builtin_cpu_supports("sse2"), !!__builtin_cpu_supports("gfni"));
  printf("%d\n", old_realpath(".", 0) == 0);
}
END
compare_with_native c
grep '^7 1$' actual
