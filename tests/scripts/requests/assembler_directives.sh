# Assembler directives that request a message, a section or an address-significance entry take effect or are rejected.
write_module() {
  printf 'target triple = "x86_64-linux-gnu"\n@key = unnamed_addr constant i32 7\n' >unit.ll
  printf 'define void @run() unnamed_addr {\n  call void asm sideeffect "%s", ""()\n  ret void\n}\n' "$1" >>unit.ll
}
write_module '.warning \22check the stack\22'
ecsel unit.ll -o unit.o 2>warnings
test "$(grep -c 'warning: .*@run: check the stack' warnings)" = 1

write_module '.cfi_sections .eh_frame'
ecsel unit.ll -o unit.o
for directive in '.cfi_sections .debug_frame' '.print \22text\22'; do
  write_module "$directive"
  fails ecsel unit.ll -o unit.o
  grep "unsupported: .*\`${directive%% *}\`" errors
done
echo 'module asm ".warning \22text\22"' >module.ll
fails ecsel module.ll -o module.o
grep 'unsupported: .*`.warning`' errors

write_module nop
ecsel-cc -faddrsig -c unit.ll
llvm-readobj-22 --addrsig unit.o | lacks 'Sym: key'
write_module '.addrsig_sym key'
ecsel-cc -faddrsig -c unit.ll
llvm-readobj-22 --addrsig unit.o | grep 'Sym: key'
