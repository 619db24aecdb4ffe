; Front ends pass copies and fetch unnamed arguments by themselves on some targets, but IR may ask for either on any.

@format = private constant [14 x i8] c"%ld %ld %.1f\0A\00"
declare i32 @printf(ptr, ...)
declare void @llvm.va_start.p0(ptr)

define i64 @spoil(i64 %first, ptr byval([5 x i64]) align 8 %small, ptr byval([900 x i64]) align 16 %large, i32 %last) noinline {
  %a = getelementptr i64, ptr %small, i64 4
  %b = getelementptr i64, ptr %large, i64 899
  %x = load volatile i64, ptr %a
  %y = load volatile i64, ptr %b
  store volatile i64 0, ptr %a
  store volatile i64 0, ptr %b
  %wide = sext i32 %last to i64
  %copies = add i64 %x, %y
  %others = mul i64 %first, %wide
  %sum = add i64 %copies, %others
  ret i64 %sum
}

define double @sum(i32 %count, ...) noinline {
entry:
  %list = alloca [4 x i64]
  call void @llvm.va_start.p0(ptr %list)
  br label %loop
loop:
  %left = phi i32 [ %count, %entry ], [ %fewer, %loop ]
  %total = phi double [ 0.0, %entry ], [ %next, %loop ]
  %factor = va_arg ptr %list, i32
  %value = va_arg ptr %list, double
  %float = sitofp i32 %factor to double
  %product = fmul double %float, %value
  %next = fadd double %total, %product
  %fewer = sub i32 %left, 1
  %done = icmp eq i32 %fewer, 0
  br i1 %done, label %exit, label %loop
exit:
  ret double %next
}

define i32 @main() {
  %small = alloca [5 x i64], align 8
  %large = alloca [900 x i64], align 16
  %a = getelementptr i64, ptr %small, i64 4
  %b = getelementptr i64, ptr %large, i64 899
  store i64 100, ptr %a
  store i64 2000, ptr %b
  %result = call i64 @spoil(i64 3, ptr byval([5 x i64]) align 8 %small, ptr byval([900 x i64]) align 16 %large, i32 -7)
  %x = load volatile i64, ptr %a
  %y = load volatile i64, ptr %b
  %kept = add i64 %x, %y
  %sum = call double (i32, ...) @sum(i32 10, i32 1, double 1.5, i32 2, double 2.5, i32 3, double 3.5, i32 4, double 4.5, i32 5, double 5.5, i32 6, double 6.5, i32 7, double 7.5, i32 8, double 8.5, i32 9, double 9.5, i32 10, double 10.5)
  call i32 (ptr, ...) @printf(ptr @format, i64 %result, i64 %kept, double %sum)
  ret i32 0
}
