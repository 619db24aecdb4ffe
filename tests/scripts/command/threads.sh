# The thread count is bounded, and a thread that cannot be created is not needed.
unset MFLAGS CARGO_MAKEFLAGS
seq 3000 | sed 's/.*/define i32 @f&(i32 %x) { ret i32 %x }/' >unit.ll
ecsel -j1 unit.ll -o expected.o
ecsel -j100000 --stats=json unit.ll >statistics
test "$(sed 's/.*"threads":\([0-9]*\).*/\1/' statistics)" -le $((4 * $(nproc)))
cmp unit.o expected.o
for option in -O2 -j4; do
  RUST_MIN_STACK=1000000000000000 ecsel $option unit.ll
  cmp unit.o expected.o
done
echo 'int value;' >value.c
RUST_MIN_STACK=1000000000000000 ecsel-cc -c value.c

# Descriptors in MAKEFLAGS that are not the two ends of one pipe are left alone.
export RAYON_NUM_THREADS=2
echo data >source_list
MAKEFLAGS='-j2 --jobserver-auth=3,4' ecsel unit.ll 3<source_list 4>build_log
test ! -s build_log
MAKEFLAGS='-j2 --jobserver-auth=fifo:source_list' ecsel unit.ll
test "$(cat source_list)" = data
test "$(echo data | { MAKEFLAGS='-j2 --jobserver-auth=0,1' ecsel unit.ll; echo -; cat; } | xargs)" = '- data'
