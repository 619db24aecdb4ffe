; -O3 --passes=tail-calls --emit-llvm
; Only the call that cannot access an alloca is marked `tail`.
declare void @callee(ptr)

define void @forward(ptr %p) {
  call void @callee(ptr %p)
  ret void
}

define void @pass_local() {
  %local = alloca i32
  call void @callee(ptr %local)
  ret void
}
