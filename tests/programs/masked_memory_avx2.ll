; targets: x86_64
; With AVX2, a masked load or store is one instruction, and accesses only the enabled lanes.

@numbers = global [8 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8]
@format = private constant [25 x i8] c"%d %d %d %d %d %d %d %d\0A\00"

declare i32 @printf(ptr, ...)
declare <8 x i32> @llvm.masked.load.v8i32.p0(ptr, i32, <8 x i1>, <8 x i32>)
declare void @llvm.masked.store.v8i32.p0(<8 x i32>, ptr, i32, <8 x i1>)

define void @show(ptr %lanes) noinline {
  %v = load <8 x i32>, ptr %lanes, align 4
  %a = extractelement <8 x i32> %v, i32 0
  %b = extractelement <8 x i32> %v, i32 1
  %c = extractelement <8 x i32> %v, i32 2
  %d = extractelement <8 x i32> %v, i32 3
  %e = extractelement <8 x i32> %v, i32 4
  %f = extractelement <8 x i32> %v, i32 5
  %g = extractelement <8 x i32> %v, i32 6
  %h = extractelement <8 x i32> %v, i32 7
  call i32 (ptr, ...) @printf(ptr @format, i32 %a, i32 %b, i32 %c, i32 %d, i32 %e, i32 %f, i32 %g, i32 %h)
  ret void
}

define void @in_one_instruction(i8 %bits) noinline "target-features"="+avx2" {
  %mask = bitcast i8 %bits to <8 x i1>
  %loaded = call <8 x i32> @llvm.masked.load.v8i32.p0(ptr @numbers, i32 4, <8 x i1> %mask, <8 x i32> splat (i32 -1))
  %turned = shufflevector <8 x i32> %loaded, <8 x i32> poison, <8 x i32> <i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 0>
  call void @llvm.masked.store.v8i32.p0(<8 x i32> %turned, ptr @numbers, i32 4, <8 x i1> %mask)
  call void @show(ptr @numbers)
  ret void
}

define i32 @main() {
  call void @in_one_instruction(i8 59)
  ret i32 0
}
