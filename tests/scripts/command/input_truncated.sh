# An input that is truncated during the compilation does not crash it.
for name in first second; do
  seq 3000 | sed "s/.*/define i32 @$name&(i32 %x) { ret i32 %x }/" >$name.ll
done
ecsel -j1 --print-after=read first.ll 2>&1 | { read -r; truncate -s 0 first.ll; cat >dump; }
test "${PIPESTATUS[0]}" = 0
nm first.o | grep first3000
ecsel -j1 second.ll &
truncate -s 0 second.ll
wait $! || test $? = 1
