# --passes selects only passes of the optimiser, and rejects the others by name.
echo 'define void @f() { ret void }' >input.ll
ecsel -O3 --passes=sroa,loops input.ll
fails ecsel -O3 --passes=combine input.ll
grep '`combine` is not a pass of the optimiser' errors
fails ecsel -O2 --passes=sroa input.ll
grep '`sroa`' errors
