# AVX-512 and RISC-V's V pass vectors in registers that ecsel does not use. That is rejected where another module can see it.
check_target() {
    options=$1 type=$2 feature=$3
    local_definition="define internal $type @f($type %v) noinline { ret $type %v }"
    call_through() { echo "define void @g(ptr %p) { %v = load $type, ptr %p %r = call $type $1($type %v) store $type %r, ptr %p ret void }"; }
    for module in "define $type @f($type %v) { ret $type %v }" \
        "define void @f({ i32, $type } %v) { ret void }" \
        "declare $type @f($type) $(call_through @f)" \
        "$(call_through %p)" \
        "$local_definition define ptr @g() { ret ptr @f }" \
        "$local_definition @table = global [1 x ptr] [ptr @f]"; do
        echo "$module" | sed 's/ \(define\|@table\) /\n\1 /' > input.ll
        fails ecsel $options input.ll -o output.o
        grep -q "unsupported.*+$feature" errors
    done
    printf '%s\n' "$local_definition" "$(call_through @f)" > input.ll
    ecsel $options input.ll -o output.o
}
check_target -mattr=+avx512f '<8 x double>' avx512f
check_target -mcpu=x86-64-v4 '<64 x i1>' avx512f
check_target '-mtriple=riscv64-linux-gnu -mattr=+v' '<4 x i32>' v

echo 'define <8 x float> @f(<8 x float> %v, <16 x i1> %mask) { ret <8 x float> %v }' > input.ll
ecsel -mattr=+avx512f input.ll -o output.o
