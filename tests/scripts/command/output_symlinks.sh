# An output is written through symlinks, which survive.
printf 'define void @first() {\n  ret void\n}\n' >first.ll
printf 'define void @second() {\n  ret void\n}\n' >second.ll
mkdir store links
ln -s ../store/output.o links/dangling.o
ln -s links/dangling.o output.o
ecsel first.ll -o output.o
test -L output.o -a -L links/dangling.o -a -s store/output.o
ln -s loop.o loop.o
fails ecsel first.ll -o loop.o
test -L loop.o

# A symlink to a descriptor continues at the offset of that descriptor.
ln -s /proc/self/fd/1 stdout_link
{
  echo header
  ecsel first.ll -filetype=asm -o stdout_link
  ecsel second.ll -filetype=asm -o stdout_link
  echo trailer
} >log
test -L stdout_link
test "$(grep -E '^(header|first:|second:|trailer)' log | xargs)" = 'header first: second: trailer'
