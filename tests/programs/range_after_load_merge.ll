; Without !noundef, a value outside a !range or !nonnull is only poison, so a later load of the same
; location must not inherit the metadata.

@format = private constant [7 x i8] c"%d %d\0A\00"
@byte = global i8 7
@pointer = global ptr null
@uses_narrow_type = global i1 false

declare i32 @printf(ptr, ...)

define i32 @test_byte(ptr %address, i1 %is_boolean) noinline {
  %as_boolean = load i8, ptr %address, !range !0
  %as_byte = load i8, ptr %address
  %is_true = icmp eq i8 %as_boolean, 1
  %is_seven = icmp eq i8 %as_byte, 7
  %selected = select i1 %is_boolean, i1 %is_true, i1 %is_seven
  %result = zext i1 %selected to i32
  ret i32 %result
}

define i32 @test_pointer(ptr %address, i1 %is_reference) noinline {
  %as_reference = load ptr, ptr %address, !nonnull !1
  %as_pointer = load ptr, ptr %address
  %is_self = icmp eq ptr %as_reference, %address
  %is_null = icmp eq ptr %as_pointer, null
  %selected = select i1 %is_reference, i1 %is_self, i1 %is_null
  %result = zext i1 %selected to i32
  ret i32 %result
}

define i32 @main() {
  %flag = load volatile i1, ptr @uses_narrow_type
  %first = call i32 @test_byte(ptr @byte, i1 %flag)
  %second = call i32 @test_pointer(ptr @pointer, i1 %flag)
  call i32 (ptr, ...) @printf(ptr @format, i32 %first, i32 %second)
  %both = and i32 %first, %second
  %status = xor i32 %both, 1
  ret i32 %status
}

!0 = !{i8 0, i8 2}
!1 = !{}
