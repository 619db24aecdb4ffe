; When CSE merges an instruction that has a flag such as `nsw`, `exact` or `disjoint` with one that lacks it, the flag is dropped.

; In each function the flagged value is chosen only where its promise holds, so poison is never observed.

define i64 @add_nsw_then_compare(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %flagged = add nsw i32 %x, 1
  %plain = add i32 %x, 1
  %c = icmp sgt i32 %plain, %x
  %v = zext i1 %c to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @add_nsw_then_widen(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %flagged = add nsw i32 %x, 5
  %plain = add i32 %x, 5
  %w = sext i32 %plain to i64
  %v = add i64 %w, %b
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @sub_nsw_then_sign(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %flagged = sub nsw i32 %x, %y
  %plain = sub i32 %x, %y
  %c = icmp sgt i32 %plain, 0
  %v = select i1 %c, i64 7, i64 9
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @sub_nuw_then_widen(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %safe = icmp uge i32 %x, %y
  %flagged = sub nuw i32 %x, %y
  %plain = sub i32 %x, %y
  %c = icmp ule i32 %plain, %x
  %w = zext i32 %plain to i64
  %v = select i1 %c, i64 %w, i64 -3
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @shl_nuw_then_back(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %flagged = shl nuw i32 %x, 4
  %plain = shl i32 %x, 4
  %s = lshr i32 %plain, 4
  %v = zext i32 %s to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @exact_then_back(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %low = and i32 %x, 3
  %safe = icmp eq i32 %low, 0
  %flagged = sdiv exact i32 %x, 4
  %plain = sdiv i32 %x, 4
  %s = mul i32 %plain, 4
  %v = sext i32 %s to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @disjoint_then_add(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %common = and i32 %x, %y
  %safe = icmp eq i32 %common, 0
  %flagged = or disjoint i32 %x, %y
  %plain = or i32 %x, %y
  %s = add i32 %plain, 40
  %v = zext i32 %s to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @nneg_then_convert(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %h = trunc i32 %x to i16
  %flagged = zext nneg i16 %h to i32
  %plain = zext i16 %h to i32
  %f = sitofp i32 %plain to double
  %v = bitcast double %f to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

define i64 @samesign_then_select(i64 %a, i64 %b) noinline {
  %x = trunc i64 %a to i32
  %y = trunc i64 %b to i32
  %both = or i32 %x, %y
  %safe = icmp ult i32 %both, 256
  %fc = icmp samesign ult i32 %x, %y
  %flagged = zext i1 %fc to i32
  %plain = icmp ult i32 %x, %y
  %s = select i1 %plain, i32 %x, i32 %y
  %v = zext i32 %s to i64
  %g = select i1 %safe, i32 %flagged, i32 0
  %gz = zext i32 %g to i64
  %r = call i64 @mix(i64 %gz, i64 %v)
  ret i64 %r
}

; ---- driver: exits 0 only when every digest matches ----
@inputs0 = internal global [6 x i64] [i64 0, i64 1, i64 6, i64 -1, i64 u0x000000007FFFFFFF, i64 u0x0000000080000000]
@name.add_nsw_then_compare = private constant [21 x i8] c"add_nsw_then_compare\00"
@name.add_nsw_then_widen = private constant [19 x i8] c"add_nsw_then_widen\00"
@name.sub_nsw_then_sign = private constant [18 x i8] c"sub_nsw_then_sign\00"
@name.sub_nuw_then_widen = private constant [19 x i8] c"sub_nuw_then_widen\00"
@name.shl_nuw_then_back = private constant [18 x i8] c"shl_nuw_then_back\00"
@name.exact_then_back = private constant [16 x i8] c"exact_then_back\00"
@name.disjoint_then_add = private constant [18 x i8] c"disjoint_then_add\00"
@name.nneg_then_convert = private constant [18 x i8] c"nneg_then_convert\00"
@name.samesign_then_select = private constant [21 x i8] c"samesign_then_select\00"
@fmt.name = private constant [4 x i8] c"%s:\00"
@fmt.value = private constant [6 x i8] c" %llx\00"
@fmt.end = private constant [8 x i8] c"\0A%s %s\0A\00"
@word.ok = private constant [3 x i8] c"ok\00"
@word.bad = private constant [6 x i8] c"WRONG\00"
@failed = internal global i32 0

declare i32 @printf(ptr, ...)

define internal i64 @mix(i64 %h, i64 %v) noinline {
  %x = xor i64 %h, %v
  %m = mul i64 %x, 1099511628211
  %s = lshr i64 %m, 29
  %r = xor i64 %m, %s
  ret i64 %r
}

; Calls fn on every pair of inputs (volatile loads), prints each result, and
; compares their digest with the one worked out beforehand.
define internal void @sweep(ptr %name, ptr %fn, ptr %xs, i64 %nx, ptr %ys, i64 %ny, i64 %want) noinline {
entry:
  call i32 (ptr, ...) @printf(ptr @fmt.name, ptr %name)
  br label %row
row:
  %i = phi i64 [ 0, %entry ], [ %i1, %next ]
  %h0 = phi i64 [ 0, %entry ], [ %h1, %next ]
  br label %col
col:
  %j = phi i64 [ 0, %row ], [ %j1, %col ]
  %h = phi i64 [ %h0, %row ], [ %h1, %col ]
  %px = getelementptr i64, ptr %xs, i64 %i
  %py = getelementptr i64, ptr %ys, i64 %j
  %x = load volatile i64, ptr %px
  %y = load volatile i64, ptr %py
  %r = call i64 %fn(i64 %x, i64 %y)
  call i32 (ptr, ...) @printf(ptr @fmt.value, i64 %r)
  %h1 = call i64 @mix(i64 %h, i64 %r)
  %j1 = add i64 %j, 1
  %morej = icmp ult i64 %j1, %ny
  br i1 %morej, label %col, label %next
next:
  %i1 = add i64 %i, 1
  %morei = icmp ult i64 %i1, %nx
  br i1 %morei, label %row, label %done
done:
  %good = icmp eq i64 %h1, %want
  %word = select i1 %good, ptr @word.ok, ptr @word.bad
  call i32 (ptr, ...) @printf(ptr @fmt.end, ptr %name, ptr %word)
  %bad = select i1 %good, i32 0, i32 1
  %old = load i32, ptr @failed
  %new = or i32 %old, %bad
  store i32 %new, ptr @failed
  ret void
}

define i32 @main() {
  call void @sweep(ptr @name.add_nsw_then_compare, ptr @add_nsw_then_compare, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0xF981E5F94540D3CC)
  call void @sweep(ptr @name.add_nsw_then_widen, ptr @add_nsw_then_widen, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x726F2C1BFAFB87FA)
  call void @sweep(ptr @name.sub_nsw_then_sign, ptr @sub_nsw_then_sign, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x1A8ADCC8B993910C)
  call void @sweep(ptr @name.sub_nuw_then_widen, ptr @sub_nuw_then_widen, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x12544AD37E1411FA)
  call void @sweep(ptr @name.shl_nuw_then_back, ptr @shl_nuw_then_back, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x1F7BF0472A84F42B)
  call void @sweep(ptr @name.exact_then_back, ptr @exact_then_back, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x4DCDB1DFFC078ABF)
  call void @sweep(ptr @name.disjoint_then_add, ptr @disjoint_then_add, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x98FF579EBDD73E4C)
  call void @sweep(ptr @name.nneg_then_convert, ptr @nneg_then_convert, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x85B7CC167B185938)
  call void @sweep(ptr @name.samesign_then_select, ptr @samesign_then_select, ptr @inputs0, i64 6, ptr @inputs0, i64 6, i64 u0x2C79223CDF8F79F3)
  %status = load i32, ptr @failed
  ret i32 %status
}
