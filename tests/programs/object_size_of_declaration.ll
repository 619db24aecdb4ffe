; llvm.objectsize of a variable that another module defines, in a function with debug info. The
; declared type says nothing of the definition's size, so the upper bound must be "unknown" (-1).

@format = private constant [5 x i8] c"%ld\0A\00"
@buffer = external global [0 x i8]

declare i32 @printf(ptr, ...)
declare i64 @llvm.objectsize.i64.p0(ptr, i1, i1, i1)

define i32 @main() !dbg !3 {
  %size = call i64 @llvm.objectsize.i64.p0(ptr @buffer, i1 false, i1 true, i1 false), !dbg !5
  call i32 (ptr, ...) @printf(ptr @format, i64 %size), !dbg !5
  %is_too_small = icmp ult i64 %size, 64, !dbg !5
  %status = zext i1 %is_too_small to i32, !dbg !5
  ret i32 %status, !dbg !5
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "object_size_of_declaration.c", directory: ".")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", scope: !1, file: !1, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{})
!5 = !DILocation(line: 2, scope: !3)
