# The attribute `warning` follows clang's warning options, and -flto is reported at the link.
cat >unit.c <<'END'
__attribute__((warning("use read_checked"))) void read_unchecked(void);
void run_task(int count) { if (count > LIMIT) read_unchecked(); }
END
for options in -O0 -O2 '-Werror -Wno-error=attribute-warning'; do
  ecsel-cc -DLIMIT=1 $options -c unit.c 2>warnings
  grep 'warning: unit.c: in @run_task: .*read_unchecked.*use read_checked' warnings
done
for options in -Werror -Werror=attribute-warning; do
  fails ecsel-cc -DLIMIT=1 $options -c unit.c
  grep 'error: .*use read_checked' errors
  test ! -e unit.o
done
for options in '-DLIMIT=1 -w' '-DLIMIT=1 -Wno-attribute-warning' '-DLIMIT=2147483647 -O2'; do
  ecsel-cc -Werror $options -c unit.c 2>warnings
  test ! -s warnings
done

echo 'int main(void) { return 0; }' >main.c
ecsel-cc -O2 -flto -c main.c 2>notes
ecsel-cc main.o 2>>notes
test ! -s notes
for arguments in main.c main.o '-fuse-ld=lld main.o'; do
  ecsel-cc -O2 -flto $arguments 2>notes
  test "$(grep -c 'note: -flto is ignored' notes)" = 1
done
