# Response files, pipes as inputs, and outputs that are inputs or symlinks.
echo 'const char text[] = TEXT; int main(void) { return sizeof text != 140001; }' >unit.c
printf -- '-DTEXT=\\"%s\\"\n' "$(head -c 140000 /dev/zero | tr '\0' x)" >long.rsp
ecsel-cc @long.rsp -c unit.c
ecsel-cc @long.rsp -E unit.c >unit.i
yes -- '-Wl,--defsym,a_long_symbol_name=1' | head -n 5000 >link.rsp
ecsel-cc @long.rsp @link.rsp -- unit.c
./a.out

echo 'int value;' >value.c
echo '@inner.rsp' >outer.rsp
echo "-MJ 'the unit.json'" >inner.rsp
ECSEL_STRICT=0 ecsel-cc @outer.rsp -c value.c
test -s 'the unit.json'
echo --ecsel-strict >>inner.rsp
ECSEL_STRICT=0 fails ecsel-cc @outer.rsp -c value.c
ecsel-cc @<(echo -DVALUE=other -E) -Dvalue=VALUE value.c | grep 'int other'

# A unit that falls back is compiled from the text that was read.
source='void wide(void) { __asm__("vaddps %zmm0, %zmm1, %zmm2"); }'
: >empty.c
for level in -O0 -O2; do
  echo "$source" | ECSEL_STRICT=0 ecsel-cc $level -mavx512f -x c - -c -o stdin.o
  ECSEL_STRICT=0 ecsel-cc $level -mavx512f -x c <(echo "$source") -c -o pipe.o 2>messages
  grep 'is compiled by clang' messages
  ECSEL_STRICT=0 ecsel-cc $level -mavx512f -include <(echo "$source") empty.c -c -o header.o
  for object in stdin.o pipe.o header.o; do nm $object | grep 'T wide'; done
done
echo 'void broken(void) { __asm__("no_such_instruction"); }' >assembly.c
ECSEL_STRICT=0 fails ecsel-cc -c assembly.c
grep '^assembly.c:1:' errors

echo 'int broken(void) { return missing; }' >broken.c
ln -s value.c alias.c
for arguments in '-c value.c -o value.c' '-c value.c -o alias.c' 'value.c -o value.c' '-c broken.c -o broken.c'; do
  fails ecsel-cc $arguments
  grep 'the same file as the input' errors
done
test "$(cat value.c)" = 'int value;' -a -s broken.c
ln -s value.o symlink.o
fails ecsel-cc -c broken.c -o symlink.o
test -L symlink.o
