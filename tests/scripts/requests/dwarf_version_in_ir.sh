# A DWARF version other than 4 and 5 is rejected in text and in bitcode, but only if the module has debug info.
echo 'int value;' >unit.c
for version in 2 3; do
  for mode in -S -c; do
    clang-22 -gdwarf-$version $mode -emit-llvm unit.c -o unit.ir
    fails ecsel unit.ir -o unit.o
    grep "\"Dwarf Version\" with the value $version" errors
  done
done
printf '!llvm.module.flags = !{!0}\n!0 = !{i32 7, !"Dwarf Version", i32 3}\n' >flag_only.ll
ecsel flag_only.ll -o flag_only.o
