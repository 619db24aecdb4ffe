# Sizes, offsets and alignments in the stack are exact up to the limit on a frame, and rejected beyond it.
write_call() {
    echo "declare void @callee($1)
define void @caller(ptr %value) { call void @callee($2) ret void }" > input.ll
}
large='ptr byval([1500000000 x i8])'
huge='ptr byval([5000000000 x i8])'
write_call "$large" "$large %value"
ecsel input.ll -o output.s
grep -q 1500000000 output.s
for architecture in x86_64 aarch64 riscv64; do
    triple=-mtriple=$architecture-linux-gnu
    write_call "$large" "$large %value"
    ecsel $triple input.ll -o output.o
    write_call "$large, $large, $large" "$large %value, $large %value, $large %value"
    fails ecsel $triple input.ll -o output.o
    grep -q 'stack frame' errors
    write_call "$huge" "$huge %value"
    fails ecsel $triple input.ll -o output.o
    grep -q 'stack frame' errors
    echo 'define void @f() { %a = alloca i8, align 4294967296 store volatile i8 0, ptr %a ret void }' > input.ll
    fails ecsel $triple input.ll -o output.o
    grep -q 'stack frame' errors
done

# On AArch64 the members of an array are packed on the stack, however many they are.
echo 'define float @f([300 x float] %array) { %last = extractvalue [300 x float] %array, 299 ret float %last }' > input.ll
ecsel -mtriple=aarch64-linux-gnu input.ll -o output.s
grep -q '#1196\]' output.s
