# The forms of clang's command line that builds use.
echo 'int twice(int);' >twice.h
printf '#include "twice.h"\nint twice(int x) { return 2 * x; }\n' >twice.c
printf '#include "twice.h"\nint main(void) { return twice(VALUE) != 42; }\n' >'the main.c'

for level in -O0 -O1 -O2 -Os; do
  ecsel-cc $level -DVALUE=21 -MD -c 'the main.c' twice.c
  is_ours 'the main.o'
  is_ours twice.o
  grep '^twice.o: twice.c twice.h' twice.d
  ecsel-cc 'the main.o' twice.o
  ./a.out
done

# Compiling and linking at once, from a response file, with an assembly file and a library. Nothing is left behind.
mkdir temporary
ecsel-cc -O2 -S twice.c
grep '^twice:' twice.s
echo '-O2 -DVALUE=21 "the main.c"' >arguments
TMPDIR=$PWD/temporary ecsel-cc @arguments twice.s -o program
./program
rmdir temporary
ecsel-cc -O2 -shared -fPIC twice.c -o libtwice.so
ecsel-cc @arguments ./libtwice.so -o program
./program

# Standard input and output, and what is not code generation.
ecsel-cc -x c -O2 -c - -o piped.o <twice.c
is_ours piped.o
ecsel-cc -x c -S - -o - <twice.c | grep '^twice:'
ecsel-cc -E twice.c | grep 'int twice(int);'
ecsel-cc -S -emit-llvm -flto twice.c -o - | grep '^define'
test "$(ecsel-cc -dumpversion)" = "$(clang-22 -dumpversion)"
ecsel-cc --version | head -1 | grep 'clang version'
ecsel-cc --version | grep '^Back end: ecsel'
ecsel-c++ --help | grep Examples
ecsel-cc -save-temps -O2 -c twice.c
is_ours twice.o
ecsel-cc --target=x86_64-unknown-linux-gnu -fno-pic -c twice.c
is_ours twice.o

# With -flto the objects are machine code, which GNU ld links without a plug-in.
ecsel-cc -O2 -flto -DVALUE=21 -c 'the main.c' twice.c
gcc 'the main.o' twice.o
./a.out

# An error is clang's, removes the old object, and does not keep other files from being compiled.
echo 'int broken(void) { return missing; }' >broken.c
touch broken.o
rm twice.o
fails ecsel-cc -c broken.c twice.c
grep "undeclared identifier 'missing'" errors
test ! -e broken.o -a -e twice.o
fails ecsel-cc --no-such-option twice.c
grep 'unknown argument' errors
fails env ECSEL_CLANG=no-such-clang ecsel-cc twice.c
grep ECSEL_CLANG errors

echo '#include <cstdio>
int main() { try { throw 7; } catch (int seven) { std::printf("%d\n", seven); } }' >throw.cpp
for driver in ecsel-c++ ecsel-cxx; do
  $driver -O2 throw.cpp
  test "$(./a.out)" = 7
done

for shell in bash zsh fish; do
  ecsel --completions $shell >completions.$shell
  grep -q cargo-ecsel completions.$shell
  grep -qF ecsel-c++ completions.$shell
done
. ./completions.bash
_ecsel_cc ecsel-cc -fno-omit-frame-p
test "${COMPREPLY[0]}" = -fno-omit-frame-pointer
