# .ident adds a string to .comment, from module-level and from inline assembly.
cat >unit.c <<'END'
__asm__(".ident \"from module\"");
int get_zero(void) { __asm__(".ident \"from function\""); return 0; }
END
for architecture in x86_64 aarch64 riscv64; do
  ecsel-cc --target=$architecture-linux-gnu -c unit.c
  ecsel-cc --target=$architecture-linux-gnu -S unit.c
  clang-22 --target=$architecture-linux-gnu -c unit.s -o assembled.o
  for object in unit.o assembled.o; do
    readelf -p .comment $object >comments
    grep 'from module' comments
    grep 'from function' comments
    grep ecsel comments
  done
done
