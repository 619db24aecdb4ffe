# Unlisted names are rejected in text and in bitcode, except where LLVM's code generator gives them no meaning.
write_module() {
  printf '%s\n' "$@" >unit.ll
  llvm-as-22 unit.ll
}
expect_rejection() {
  write_module "${@:2}"
  for input in unit.ll unit.bc; do
    fails ecsel $input
    grep -F -e "$1" errors
  done
}
expect_acceptance() {
  write_module "$@"
  ecsel unit.ll
  ecsel unit.bc
}
expect_rejection '"future-hardening"' 'define void @f() "future-hardening" { ret void }'
expect_rejection '"xray-instruction-threshold"' 'define void @f() "xray-instruction-threshold"="1" { ret void }'
expect_rejection '"no_callee_saved_registers"' 'declare void @g() "no_callee_saved_registers"' \
  'define void @f() { call void @g() ret void }'
expect_rejection '"probe-stack"' 'define void @f() "probe-stack"="check_stack" { ret void }'
expect_rejection 'processor future' 'define void @f() "target-cpu"="future" { ret void }'
for triple in x86_64 aarch64 riscv64; do
  expect_rejection +future "target triple = \"$triple-unknown-linux-gnu\"" \
    'define void @f() "target-features"="+future" { ret void }'
done
expect_rejection '"future-flag"' '!llvm.module.flags = !{!0}' '!0 = !{i32 1, !"future-flag", i32 1}'
expect_rejection '"cf-protection-return"' 'target triple = "riscv64-unknown-linux-gnu"' '!llvm.module.flags = !{!0}' \
  '!0 = !{i32 8, !"cf-protection-return", i32 1}'
expect_rejection '!llvm.future' '!llvm.future = !{!0}' '!0 = !{}'
expect_rejection '!llvm.linker.options' '!llvm.linker.options = !{!0}' '!0 = !{!"key", !"value"}'
expect_rejection '!absolute_symbol' '@g = external global i8, !absolute_symbol !0' '!0 = !{i64 0, i64 256}'
expect_rejection '!exclude' '@g = constant i8 1, section "extra", !exclude !0' '!0 = !{}'
expect_rejection '!pcsections' 'define void @f() !pcsections !0 { ret void }' '!0 = !{!"addresses"}'
expect_rejection '!pcsections' 'define void @f() { ret void, !pcsections !0 }' '!0 = !{!"addresses"}'
fails ecsel -O0 unit.bc
expect_rejection '"patchable-function-entry"' 'define void @f() "patchable-function-entry"="65537" { ret void }'
expect_rejection '`source` of a DIFile' '!llvm.dbg.cu = !{!0}' '!llvm.module.flags = !{!2}' \
  '!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)' \
  '!1 = !DIFile(filename: "unit.c", directory: "/", source: "int x;")' '!2 = !{i32 2, !"Debug Info Version", i32 3}'
expect_rejection 'alwaysinline function `g`' 'define void @f() { call void @g() ret void }' \
  'define available_externally void @g() alwaysinline null_pointer_is_valid { ret void }'
expect_rejection sanitize_memtag '@g = global i128 1, sanitize_memtag'

expect_acceptance 'define void @f(i32 "private" %x) "language.role"="entry" "target-features"="-future" { ret void }'
expect_acceptance 'declare void @unused() "aarch64_pstate_sm_enabled"'
expect_acceptance '@g = global i8 1, !private !0' '!private.list = !{!0}' '!llvm.linker.options = !{}' '!0 = !{}'
expect_acceptance '!llvm.module.flags = !{!0, !1}' '!0 = !{i32 1, !"language.level", i32 1}' \
  '!1 = !{i32 1, !"override-stack-alignment", i32 16}'
