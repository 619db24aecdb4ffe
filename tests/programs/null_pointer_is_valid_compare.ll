; In a function with null_pointer_is_valid, neither dereferenceable nor an inbounds getelementptr of
; a non-null base implies a non-null pointer. The program assumes an object at address 0, as that
; attribute permits, and never accesses it.

@format = private constant [7 x i8] c"%d %d\0A\00"
@object_address = global ptr null
@member_address = global ptr inttoptr (i64 16 to ptr)

declare i32 @printf(ptr, ...)

define i32 @is_reference_null(ptr dereferenceable(4) %reference) noinline null_pointer_is_valid {
  %is_null = icmp eq ptr %reference, null
  %result = zext i1 %is_null to i32
  ret i32 %result
}

define i32 @is_container_null(ptr nonnull %member) noinline null_pointer_is_valid {
  %container = getelementptr inbounds i8, ptr %member, i64 -16
  %is_null = icmp eq ptr %container, null
  %result = zext i1 %is_null to i32
  ret i32 %result
}

define i32 @main() null_pointer_is_valid {
  %object = load volatile ptr, ptr @object_address
  %member = load volatile ptr, ptr @member_address
  %first = call i32 @is_reference_null(ptr %object)
  %second = call i32 @is_container_null(ptr %member)
  call i32 (ptr, ...) @printf(ptr @format, i32 %first, i32 %second)
  %both = and i32 %first, %second
  %status = xor i32 %both, 1
  ret i32 %status
}
