; The rarer intrinsics that LLVM's vectorisers and idiom passes make, for every mask of eight lanes.

@format = private constant [20 x i8] c"%ld %d %x %d %x %x\0A\00"

declare i32 @printf(ptr, ...)
declare i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1>, i1)
declare i32 @llvm.experimental.vector.extract.last.active.v8i32(<8 x i32>, <8 x i1>, i32)
declare <8 x i1> @llvm.get.active.lane.mask.v8i1.i32(i32, i32)
declare <4 x i32> @llvm.vector.partial.reduce.add.v4i32.v8i32(<4 x i32>, <8 x i32>)
declare i32 @llvm.vector.reduce.add.v4i32(<4 x i32>)
declare i32 @llvm.clmul.i32(i32, i32)
declare ptr @llvm.stacksave.p0()

define void @show(i8 %bits) noinline {
  %mask = bitcast i8 %bits to <8 x i1>
  %number = zext i8 %bits to i32
  %first = call i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1> %mask, i1 false)
  %last = call i32 @llvm.experimental.vector.extract.last.active.v8i32(
    <8 x i32> <i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17>, <8 x i1> %mask, i32 -1)
  %active = call <8 x i1> @llvm.get.active.lane.mask.v8i1.i32(i32 %number, i32 130)
  %packed = bitcast <8 x i1> %active to i8
  %inside = zext i8 %packed to i32
  %ones = zext <8 x i1> %mask to <8 x i32>
  %partial = call <4 x i32> @llvm.vector.partial.reduce.add.v4i32.v8i32(<4 x i32> splat (i32 100), <8 x i32> %ones)
  %total = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %partial)
  %product = call i32 @llvm.clmul.i32(i32 %number, i32 305419896)
  %top = call ptr @llvm.stacksave.p0()
  %stack = ptrtoint ptr %top to i64
  %misalignment = trunc i64 %stack to i3
  %low = zext i3 %misalignment to i32
  call i32 (ptr, ...) @printf(ptr @format, i64 %first, i32 %last, i32 %inside, i32 %total, i32 %product, i32 %low)
  ret void
}

define i32 @main() {
entry:
  br label %loop

loop:
  %bits = phi i8 [ 0, %entry ], [ %next, %loop ]
  call void @show(i8 %bits)
  %next = add i8 %bits, 1
  %done = icmp eq i8 %next, 0
  br i1 %done, label %exit, label %loop

exit:
  ret i32 0
}

