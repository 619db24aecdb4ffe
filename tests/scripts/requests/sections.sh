# The sections that metadata and attributes request, in objects and through both assemblers.
cat >unit.ll <<'END'
@live_record = private constant i64 7, section "live_records", !associated !{ptr @main}
@dead_record = private constant i64 8, section "dead_records", !associated !{ptr @unused}
@llvm.compiler.used = appending global [2 x ptr] [ptr @live_record, ptr @dead_record], section "llvm.metadata"
define i32 @main() "patchable-function-entry"="2" { ret i32 0 }
define void @unused() "patchable-function-entry"="2" { ret void }
define void @rare() cold { ret void }
define void @frequent() hot { ret void }
define void @first() !section_prefix !{!"function_section_prefix", !"startup"} { ret void }
!llvm.ident = !{!0}
!llvm.commandline = !{!1}
!llvm.dependent-libraries = !{!2}
!0 = !{!"front end 1.0"}
!1 = !{!"cc -O2 unit.c"}
!2 = !{!"m"}
END
check_sections() {
  readelf -SW unit.o >sections
  for name in .text.unlikely.rare .text.hot.frequent .text.startup.first; do grep -F $name sections; done
  test "$(grep -c '__patchable_function_entries PROGBITS.* WAL ' sections)" = 2
  is_ours unit.o
  readelf -p .comment unit.o | grep 'front end 1.0'
  readelf -p .GCC.command.line unit.o | grep 'cc -O2 unit.c'
  llvm-readobj-22 --dependent-libraries unit.o | grep -x '  m'
}
llvm-as-22 unit.ll
for architecture in aarch64 riscv64 x86_64; do
  for input in unit.ll unit.bc; do
    ecsel -mtriple=$architecture-linux-gnu -function-sections $input -o unit.s
    clang-22 --target=$architecture-linux-gnu -c unit.s
    check_sections
    $architecture-linux-gnu-as --fatal-warnings unit.s -o unit.o
    check_sections
    ecsel -mtriple=$architecture-linux-gnu -function-sections $input -o unit.o
    check_sections
  done
done
for linker in bfd lld; do
  clang-22 -fuse-ld=$linker -Wl,--gc-sections unit.o -o program
  readelf -SW program >sections
  grep live_records sections
  lacks dead_records sections
  grep '__patchable_function_entries .* 000008 00 ' sections
done

echo 'int get_answer(void) { return 0; }' >answer.c
printf '#pragma comment(lib, "answer")\nint get_answer(void);\nint main(void) { return get_answer(); }\n' >main.c
ecsel-cc -fno-ident -c answer.c
readelf -SW answer.o | lacks -F .comment
ar rc libanswer.a answer.o
ecsel-cc -O2 -fuse-ld=lld -L. main.c -o program
./program
