# No option is silently lost: it is carried out, or the unit goes to clang with a note.
echo 'int zero; __thread int own; int get(void) { int unused; return zero + own; }' >a.c

ecsel-cc -O2 -ffunction-sections -fdata-sections -Wa,--noexecstack -c a.c
readelf -SW a.o | grep -F .text.get
readelf -SW a.o | grep -F .bss.zero
ecsel-cc -gdwarf-4 -c a.c
llvm-dwarfdump-22 a.o | grep 'version = 0x0004'

for option in -gz -gsplit-dwarf -mtls-dialect=gnu2 -femulated-tls -fno-zero-initialized-in-bss -masm=intel \
  -Wa,-mrelax-relocations=no -mbranches-within-32B-boundaries -fstack-usage -MJa.json; do
  fails ecsel-cc -g -fPIC "$option" -c a.c
  grep ECSEL_STRICT errors
  ECSEL_STRICT=0 ecsel-cc -g -fPIC "$option" -c a.c 2>notes
  test "$(grep -c '^ecsel: note: .* is compiled by clang: unsupported: -' notes)" = 1
  clang-22 -g -fPIC "$option" -c a.c -o expected.o
  test "$(nm a.o)" = "$(nm expected.o)"
done

# So does what ecsel refuses, even from standard input. Its warnings are printed once.
echo 'void wide(void) { int unused; __asm__("vaddps %zmm0, %zmm1, %zmm2"); }' >wide.c
fails env ECSEL_STRICT=0 ecsel-cc --ecsel-strict -c wide.c
test ! -e wide.o
ECSEL_STRICT=0 ecsel-cc -Wall -x c -c - -o wide.o <wide.c 2>notes
grep 'compiled by clang: in @wide: .*AVX-512' notes
test "$(grep -c 'warning: unused' notes)" = 1
objdump -d wide.o | grep zmm2

# A call that must be optimised away is an error if it is not.
echo '__attribute__((error("too big"))) void check(void); void f(int n) { if (n > SIZE) check(); }' >error.c
ecsel-cc -O2 -DSIZE=2147483647 -c error.c
fails env ECSEL_STRICT=0 ecsel-cc -O2 -DSIZE=1 -c error.c
grep 'error: .*too big' errors

# What LLVM's passes add is kept.
needs() {
  ecsel-cc -O2 "$1" -c a.c
  is_ours a.o
  nm a.o | grep "$2"
}
needs -fsanitize=address __asan_init
needs --coverage llvm_gcov_init
needs -fprofile-instr-generate __prof
needs -finstrument-functions __cyg_profile_func_enter
echo 'void add(float *restrict a, float *b) { for (int i = 0; i < 1024; i++) a[i] += b[i]; }' >add.c
ecsel-cc --ecsel-llvm-opt -O2 -S add.c -o - | grep addps

echo 'typedef int M __attribute__((matrix_type(2, 2)));
int main(int count, char **words) { M m; m[0][0] = m[0][1] = m[1][0] = m[1][1] = count; return (m * m)[1][0] != 2; }' >matrix.c
ecsel-cc -O2 -fenable-matrix matrix.c
./a.out
cat >coroutine.cpp <<'END'
#include <coroutine>
struct Task {
  struct promise_type {
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};
Task count(int &n) { n += 1; co_await std::suspend_always{}; n *= 10; }
int main() { int n = 1; count(n).handle.resume(); return n != 20; }
END
for level in -O0 -O2; do
  ecsel-c++ -std=c++20 $level -g coroutine.cpp
  ./a.out
done
