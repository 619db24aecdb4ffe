# lld --icf=safe folds equal functions only if their addresses are not significant.
cat >unit.ll <<'END'
define i32 @first() unnamed_addr { ret i32 1 }
define i32 @second() unnamed_addr { ret i32 1 }
define i32 @third() { ret i32 2 }
define i32 @fourth() { ret i32 2 }
define i32 @main() { ret i32 0 }
END
count_addresses() { nm program | grep -E " ($1)$" | cut -d' ' -f1 | sort -u | wc -l; }
ecsel-cc -ffunction-sections -faddrsig -c unit.ll
ecsel-cc -ffunction-sections -faddrsig -S unit.ll
for input in unit.o unit.s; do
  clang-22 -fuse-ld=lld -Wl,--icf=safe $input -o program
  test "$(count_addresses 'first|second')" = 1
  test "$(count_addresses 'third|fourth')" = 2
done
ecsel-cc -fno-addrsig -c unit.ll
readelf -SW unit.o | lacks addrsig
# By default only objects have the table, so that GNU as accepts the assembly.
ecsel-cc -c unit.ll
readelf -SW unit.o | grep addrsig
ecsel-cc -S unit.ll
as unit.s -o unit.o
