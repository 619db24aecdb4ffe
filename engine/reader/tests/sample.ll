; A little of every construct that the readers know.
source_filename = "sample"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
module asm ".globl marker"

%outer = type { i8, %"inner \22}", [3 x i16] }
%"inner \22}" = type <{ i8, i64 }>
$group = comdat any

@object = dso_local global %outer { i8 1, %"inner \22}" <{ i8 -2, i64 81985529216486895 }>, [3 x i16] [i16 1, i16 2, i16 3] }, section "data", align 32
@text = private unnamed_addr constant [4 x i8] c"a}\0A\00"
@numbers = internal constant { half, bfloat, float, double, x86_fp80, fp128, i128, i77, <3 x i7> } { half 1.5, bfloat 0xR3F80, float 0x7FF4000000000000, double -2.5e-3, x86_fp80 0xK4000C90FDAA22168C235, fp128 0xL00000000000000014000000000000000, i128 -170141183460469231731687303715884105727, i77 -3, <3 x i7> <i7 1, i7 poison, i7 -1> }
@relative = hidden constant i32 trunc (i64 sub (i64 ptrtoint (ptr dso_local_equivalent @callee to i64), i64 ptrtoint (ptr getelementptr (%outer, ptr @object, i64 0, i32 2, i64 1) to i64)) to i32), comdat($group)
@table = constant [1 x ptr] [ptr blockaddress(@jumps, %first)]
@local = external thread_local(initialexec) global i32
@other = weak alias i8, getelementptr (i8, ptr @object, i64 1)

declare i32 @personality(...)
declare fastcc signext i8 @callee(ptr byval(%outer) align 8, i1 zeroext) memory(argmem: read) nounwind
declare i32 @printf(ptr, ...)

define ptr @addresses() {
  ret ptr blockaddress(@jumps, %second)
}

define i32 @jumps(ptr %to, i32 %n) {
entry: ; a comment with a brace }
  switch i32 %n, label %indirect [ i32 -1, label %first
                                   i32 7, label %first ], !prof !0
indirect:
  indirectbr ptr %to, [label %first, label %second]
first:
  %merged = phi i32 [ 1, %entry ], [ 1, %entry ], [ %n, %indirect ], [ %later, %second ]
  ret i32 %merged
second:
  %later = add nuw nsw i32 %n, 100000000
  br label %first
}

define void @operations(ptr noalias noundef %p, <4 x float> %v, i64 %i, i128 %wide) #0 personality ptr @personality !dbg !4 {
  %slot = alloca %outer, align 16
  %field = getelementptr inbounds [5 x %outer], ptr %p, i64 %i, i64 2, i32 2, i64 %i, !dbg !6
  %old = atomicrmw volatile umax ptr %field, i16 3 syncscope("singlethread") acq_rel, align 2
  %pair = cmpxchg weak ptr %p, i64 %i, i64 0 seq_cst acquire, align 8
  %nested = insertvalue { i8, { i64, i1 } } undef, i64 %i, 1, 0
  %loaded = load atomic ptr, ptr %p unordered, align 8
  fence release
  %sum = fadd nnan contract <4 x float> %v, splat (float 1.0)
  %mixed = shufflevector <4 x float> %sum, <4 x float> poison, <2 x i32> <i32 3, i32 poison>
  %reversed = call <4 x float> @llvm.vector.reverse.v4f32(<4 x float> %v)
  %less = fcmp olt <4 x float> %v, %reversed
  call void @llvm.masked.store.v4f32.p0(<4 x float> %v, ptr align 4 %p, <4 x i1> %less)
  %zeros = call i128 @llvm.ctlz.i128(i128 %wide, i1 true)
  call void @llvm.memcpy.p0.p0.i64(ptr align 16 %slot, ptr %p, i64 16, i1 false)
  %byte = tail call fastcc signext i8 @callee(ptr byval(%outer) align 8 %slot, i1 zeroext true)
  %result = call i32 asm sideeffect inteldialect "mov $0, 1", "=r,~{memory}"()
  %count = invoke i32 (ptr, ...) @printf(ptr @text, double 1.0, i8 %byte) to label %done unwind label %pad
done:
  ret void
pad:
  %exception = landingpad { ptr, i32 } cleanup catch ptr null filter [1 x ptr] [ptr @object]
  resume { ptr, i32 } %exception
}

declare <4 x float> @llvm.vector.reverse.v4f32(<4 x float>)
declare void @llvm.masked.store.v4f32.p0(<4 x float>, ptr, <4 x i1>)
declare i128 @llvm.ctlz.i128(i128, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

attributes #0 = { noinline uwtable alignstack=32 "frame-pointer"="all" }

!llvm.module.flags = !{!1}
!llvm.dbg.cu = !{!2}
!0 = !{!"branch_weights", i32 1, i32 2, i32 3}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, producer: "sample", emissionKind: FullDebug)
!3 = !DIFile(filename: "sample.c", directory: "/source")
!4 = distinct !DISubprogram(name: "operations", file: !3, line: 10, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !2)
!5 = distinct !DILexicalBlock(scope: !4, file: !DIFile(filename: "header.h", directory: "/source"), line: 11)
!6 = !DILocation(line: 12, column: 3, scope: !5)
