# `--target` needs nothing more, though clang turns on options of its own for each target.
cat >main.c <<'END'
_Thread_local int answer = 42;
int main(void) { return answer - 42; }
END
for target in aarch64 riscv64; do
    ecsel-cc --target=$target-linux-gnu -O2 -fPIC -c main.c 2>messages
    test ! -s messages
    is_ours main.o
    ecsel-cc --target=$target-linux-gnu main.o -o main
    qemu-$target -L /usr/$target-linux-gnu main
done
fails ecsel-cc --target=riscv64-linux-gnu -mtls-dialect=desc -c main.c
grep -F -e -mtls-dialect errors
