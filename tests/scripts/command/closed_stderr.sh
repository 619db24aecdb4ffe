# A message that cannot be written changes neither the outputs nor the exit status.
yes invalid | head -n 100 >bad.ll
printf 'define void @f() {\n  ret void\n}\n' >good.ll
mkfifo pipe
exec 3<>pipe 4>pipe 3<&-
set +x
status=0
ecsel -j1 --time-passes --out-dir objects bad.ll good.ll 2>&4 || status=$?
test $status = 1 -a -s objects/good.o
ecsel --print-after=all good.ll 2>&4
echo 'int f(void) { return 1; }' >unit.c
ECSEL_STRICT=0 ecsel-cc -fstack-usage -c unit.c 2>&4
ecsel good.ll -o closed.o <&- >&- 2>&-
cmp good.o closed.o
