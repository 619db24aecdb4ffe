# The options of ordinary builds cause no fallback, with each installed version of clang.
cat >unit.c <<'END'
_Thread_local int counter;
void fill_buffer(char *);
double run_task(double value) { char buffer[32]; fill_buffer(buffer); return value * counter++; }
END
hardening='-g -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=3 -fno-omit-frame-pointer -fasynchronous-unwind-tables
  -ffile-prefix-map=/a=/b -grecord-gcc-switches -ftrivial-auto-var-init=zero -fno-strict-overflow -fno-plt -pipe
  -fno-delete-null-pointer-checks -fvisibility=hidden -fPIC -pthread -MD -Wall -fexceptions'
for ECSEL_CLANG in clang-16 clang-19 clang-22; do
  ecsel-cc $hardening -fcf-protection -fstack-clash-protection -march=native -c unit.c
  ecsel-cc $hardening --target=aarch64-linux-gnu -mbranch-protection=standard -mcpu=neoverse-v2 -c unit.c
  ecsel-cc $hardening --target=riscv64-linux-gnu -march=rv64gc_zba_zbb -c unit.c
  for options in -Ofast -fsanitize=address,fuzzer-no-link -fsanitize=thread --coverage -fprofile-generate -fopenmp \
    '-fprofile-instr-generate -fcoverage-mapping' -flto=thin '-Os -ffreestanding' -pg -frounding-math; do
    ecsel-cc $options -c unit.c
  done
done
