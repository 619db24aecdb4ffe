; A phi that only a debug record uses must not take the incoming values of the next phi.
define i32 @f(i1 %c, i32 %x, i32 %y) !dbg !4 {
entry:
  br i1 %c, label %then, label %merge
then:
  br label %merge
merge:
  %unused = phi i32 [%x, %entry], [7, %then]
  %result = phi i32 [%y, %entry], [9, %then]
    #dbg_value(i32 %unused, !7, !DIExpression(), !9)
  ret i32 %result, !dbg !9
}

define i32 @main() {
  %taken = call i32 @f(i1 true, i32 1, i32 2)
  %skipped = call i32 @f(i1 false, i32 1, i32 2)
  %taken_error = xor i32 %taken, 9
  %skipped_error = xor i32 %skipped, 2
  %error = or i32 %taken_error, %skipped_error
  %is_wrong = icmp ne i32 %error, 0
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "a.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!4 = distinct !DISubprogram(name: "f", scope: !1, file: !1, line: 1, type: !5, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DISubroutineType(types: !{})
!7 = !DILocalVariable(name: "u", scope: !4, file: !1, line: 1, type: !8)
!8 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!9 = !DILocation(line: 2, scope: !4)
