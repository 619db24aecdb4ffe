; -O3 --passes=dse --emit-llvm
; The first store is dead. The second is not, since the call may read it.
declare void @observe()

define void @overwrite(ptr %p) {
  store i32 1, ptr %p
  store i32 2, ptr %p
  call void @observe()
  store i32 3, ptr %p
  ret void
}
