; -O3 --passes=memcpy-opt --emit-llvm
; The second copy reads from the source of the first.
define void @copy_twice(ptr noalias %source, ptr noalias %middle, ptr noalias %destination) {
  call void @llvm.memcpy(ptr %middle, ptr %source, i64 100, i1 false)
  call void @llvm.memcpy(ptr %destination, ptr %middle, i64 100, i1 false)
  ret void
}
