# Assembly in a function sees the definitions of module-level assembly and of earlier statements, or is rejected.
cat > input.c <<'END'
__asm__(".set BASE, 40\n.macro emit_byte value\n.byte \\value\n.endm\n.data\nmodule_label: .byte 0\n.text");
extern const unsigned char bytes[];
int main(void) {
    __asm__(".set counter, BASE");
    __asm__(".set counter, counter + 1");
    __asm__(".pushsection .rodata\nbytes: emit_byte counter\n.ifdef module_label\n.byte 1\n.else\n.byte 2\n.endif\n.popsection");
    __asm__(".pushsection .rodata\n.ifndef bytes\n.err\n.endif\n.popsection");
    return bytes[0] != 41 || bytes[1] != 1;
}
END
for architecture in x86_64 aarch64 riscv64; do
    clang-22 --target=$architecture-linux-gnu -O1 -c -emit-llvm input.c
    ecsel input.bc -o input.o
    clang-22 --target=$architecture-linux-gnu -fuse-ld=lld input.o -o program
    if [ $architecture = x86_64 ]; then ./program; else qemu-$architecture -L /usr/$architecture-linux-gnu program; fi
done

check_rejected() {
    echo "$1" > input.c
    clang-22 -c -emit-llvm input.c
    fails ecsel input.bc -o input.o
    grep -q 'unsupported.*`shared`' errors
}
check_rejected '__asm__(".set shared, 1"); void f(void) { __asm__(".set shared, 2"); }'
check_rejected '__asm__(".macro shared\n.endm"); void f(void) { __asm__(".purgem shared"); }'
check_rejected 'void f(void) { __asm__(".set shared, 1"); } void g(void) { __asm__(".ifdef shared\nnop\n.endif"); }'
check_rejected 'void shared(void) {} void g(void) { __asm__(".ifdef shared\nnop\n.endif"); }'
