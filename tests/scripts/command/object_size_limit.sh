# The error names the variable at which the initialised data exceeds the limit. Zero-filled variables do not count.
for index in 1 2 3 4 5 6 7 8; do
  echo "@table$index = global { i8, [1000000000 x i8] } { i8 1, [1000000000 x i8] zeroinitializer }"
done >input.ll
for type in obj asm; do
  fails ecsel -filetype=$type input.ll
  grep '@table3.*2 GiB' errors
done
sed 's/{ i8 1, .*/zeroinitializer/' input.ll | ecsel - -o zero.o
