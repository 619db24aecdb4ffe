; -O3 --passes=instcombine --emit-llvm
; The sum is rounded to `float`, and the integer is rounded once. A NaN and an out-of-range conversion are not folded.
declare void @use(...)

define void @fold() {
  %sum = fadd float 16777216.0, 1.0
  %rounded = uitofp i64 -9223371487098961919 to float
  %negative_zero = call double @llvm.ceil.f64(double -0.5)
  %minimum = fptosi double -128.75 to i8
  %zero = fptoui double -0.75 to i8
  %out_of_range = fptosi double 128.0 to i8
  %one_bit = fptosi double 0.5 to i1
  %nan = fdiv double 0.0, 0.0
  call void (...) @use(float %sum, float %rounded, double %negative_zero, i8 %minimum, i8 %zero, i8 %out_of_range, i1 %one_bit, double %nan)
  ret void
}
