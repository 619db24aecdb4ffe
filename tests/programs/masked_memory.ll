; Masked loads and stores, gathers, scatters, expanding loads and compressing stores access only the enabled lanes.

@numbers = global [8 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8]
@format = private constant [25 x i8] c"%d %d %d %d %d %d %d %d\0A\00"

declare i32 @printf(ptr, ...)
declare <8 x i32> @llvm.masked.load.v8i32.p0(ptr, i32, <8 x i1>, <8 x i32>)
declare <8 x i32> @llvm.masked.gather.v8i32.v8p0(<8 x ptr>, i32, <8 x i1>, <8 x i32>)
declare void @llvm.masked.compressstore.v8i32(<8 x i32>, ptr, <8 x i1>)
declare <8 x i32> @llvm.masked.expandload.v8i32(ptr, <8 x i1>, <8 x i32>)
declare void @llvm.masked.scatter.v8i32.v8p0(<8 x i32>, <8 x ptr>, i32, <8 x i1>)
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

define void @lane_by_lane(i8 %bits) noinline {
  %out = alloca <8 x i32>
  %mask = bitcast i8 %bits to <8 x i1>
  %loaded = call <8 x i32> @llvm.masked.load.v8i32.p0(ptr @numbers, i32 4, <8 x i1> %mask, <8 x i32> splat (i32 -1))
  store <8 x i32> %loaded, ptr %out
  call void @show(ptr %out)
  %reversed = getelementptr i32, ptr @numbers, <8 x i64> <i64 7, i64 6, i64 5, i64 4, i64 3, i64 2, i64 1, i64 0>
  %pointers = select <8 x i1> %mask, <8 x ptr> %reversed, <8 x ptr> zeroinitializer
  %gathered = call <8 x i32> @llvm.masked.gather.v8i32.v8p0(<8 x ptr> %pointers, i32 4, <8 x i1> %mask, <8 x i32> zeroinitializer)
  call void @llvm.masked.compressstore.v8i32(<8 x i32> %gathered, ptr %out, <8 x i1> %mask)
  call void @show(ptr %out)
  %spread = call <8 x i32> @llvm.masked.expandload.v8i32(ptr @numbers, <8 x i1> %mask, <8 x i32> %loaded)
  %more = add <8 x i32> %spread, splat (i32 10)
  call void @llvm.masked.scatter.v8i32.v8p0(<8 x i32> %more, <8 x ptr> %pointers, i32 4, <8 x i1> %mask)
  call void @show(ptr @numbers)
  ret void
}

define i32 @main() {
  call void @lane_by_lane(i8 0)
  call void @lane_by_lane(i8 166)
  call void @lane_by_lane(i8 255)
  ret i32 0
}
