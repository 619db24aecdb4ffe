# With a profile, a function that never ran is in .text.unlikely, and one that ran often is in .text.hot.
cat >unit.c <<'END'
int puts(const char *);
void report_failure(void) { puts("failure"); }
volatile int total;
__attribute__((noinline)) void add_to_total(int value) { total += value; }
int main(void) { for (int index = 0; index < 1000; index++) add_to_total(index); return 0; }
END
for kind in profile profile-instr; do
  ecsel-cc -O2 -f$kind-generate unit.c -o program
  LLVM_PROFILE_FILE=run.profraw ./program
  llvm-profdata-22 merge run.profraw -o run.profdata
  ecsel-cc -O2 -f$kind-use=run.profdata -c unit.c
  objdump -t unit.o >symbols
  grep '\.text\.unlikely\..*report_failure' symbols
  grep '\.text\.hot\..*add_to_total' symbols
done
