# With LSE2 a 128-bit atomic load does not write, so it works on read-only memory.
cat > input.c <<'END'
static const __int128 value = (__int128)7 << 64 | 5;
const __int128 *volatile address = &value;
int main(void) {
    return __atomic_load_n(address, __ATOMIC_RELAXED) != value || __atomic_load_n(address, __ATOMIC_ACQUIRE) != value
        || __atomic_load_n(address, __ATOMIC_SEQ_CST) != value;
}
END
for level in -O0 -O2; do
    clang-22 --target=aarch64-linux-gnu -march=armv8.4-a $level -c -emit-llvm input.c
    ecsel $level --verify input.bc -o input.o
    clang-22 --target=aarch64-linux-gnu -fuse-ld=lld input.o -o program
    qemu-aarch64 -L /usr/aarch64-linux-gnu program
done
