# No output replaces an input, under any name of that input.
printf 'define void @f() {\n  ret void\n}\n' >input.ll
echo input.ll >arguments
cp input.ll original.ll
ln -s input.ll symlink.o
ln input.ll hard_link.o
for output in input.ll ./input.ll symlink.o hard_link.o; do
  fails ecsel input.ll -o $output
  grep 'the same file as an input' errors
done
fails ecsel - -o input.ll <input.ll
fails ecsel input.ll -o - >>input.ll
fails ecsel input.ll --trace=input.ll
fails ecsel input.ll --stats=json >>input.ll
fails ecsel @arguments -o arguments
cmp input.ll original.ll

# A batch chooses another name.
mkdir modules
llvm-as-22 input.ll -o modules/unit.bc
cp modules/unit.bc modules/unit.o
ecsel --out-dir modules modules
cmp modules/unit.bc modules/unit.o
nm modules/unit.2.o modules/unit.o.o
cp modules/unit.bc input.o
llvm-ar-22 qc --thin thin.a input.o
ecsel --out-dir . input.ll thin.a
cmp modules/unit.bc input.o
nm input.2.o
