; targets: x86_64
; Constant folding under "denormal-fp-math"="preserve-sign,preserve-sign": an operation must treat a
; denormal input as zero, as the processor does once main has set DAZ and FTZ in MXCSR.
target triple = "x86_64-unknown-linux-gnu"

@format = private constant [7 x i8] c"%d %x\0A\00"
@flushing_mxcsr = global i32 40896

declare i32 @printf(ptr, ...)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal i1 @is_zero(float %value) #0 {
  %result = fcmp oeq float %value, 0.0
  ret i1 %result
}

define internal float @scale_value(float %value) #0 {
  %result = fmul float %value, 0x4630000000000000
  ret float %result
}

define i32 @check_least_denormal() noinline #0 {
  %is_zero = call i1 @is_zero(float 0x36A0000000000000)
  %zero_flag = zext i1 %is_zero to i32
  %product = call float @scale_value(float 0x36A0000000000000)
  %product_bits = bitcast float %product to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %zero_flag, i32 %product_bits)
  %is_flushed = icmp eq i32 %product_bits, 0
  %is_right = and i1 %is_zero, %is_flushed
  %status = select i1 %is_right, i32 0, i32 1
  ret i32 %status
}

define i32 @main() {
  call void @llvm.x86.sse.ldmxcsr(ptr @flushing_mxcsr)
  %status = call i32 @check_least_denormal()
  ret i32 %status
}

attributes #0 = { "denormal-fp-math"="preserve-sign,preserve-sign" }
