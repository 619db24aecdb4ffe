; Counts the primes below a million with the sieve of Eratosthenes.
target triple = "x86_64-pc-linux-gnu"

@composite = internal global [1000000 x i8] zeroinitializer
@format = private unnamed_addr constant [33 x i8] c"There are %ld primes below %ld.\0A\00"

declare i32 @printf(ptr, ...)

define internal i64 @count_primes(i64 %limit) {
entry:
  br label %candidate

candidate:
  %n = phi i64 [ 2, %entry ], [ %n.next, %next ]
  %count = phi i64 [ 0, %entry ], [ %count.next, %next ]
  %place = getelementptr inbounds i8, ptr @composite, i64 %n
  %mark = load i8, ptr %place
  %is_prime = icmp eq i8 %mark, 0
  %square = mul nuw i64 %n, %n
  %has_multiples = icmp ult i64 %square, %limit
  %strikes = and i1 %is_prime, %has_multiples
  br i1 %strikes, label %strike, label %next

strike:
  %multiple = phi i64 [ %square, %candidate ], [ %multiple.next, %strike ]
  %target = getelementptr inbounds i8, ptr @composite, i64 %multiple
  store i8 1, ptr %target
  %multiple.next = add nuw i64 %multiple, %n
  %more_multiples = icmp ult i64 %multiple.next, %limit
  br i1 %more_multiples, label %strike, label %next

next:
  %found = zext i1 %is_prime to i64
  %count.next = add nuw i64 %count, %found
  %n.next = add nuw i64 %n, 1
  %more = icmp ult i64 %n.next, %limit
  br i1 %more, label %candidate, label %done

done:
  ret i64 %count.next
}

define i32 @main() {
  %count = call i64 @count_primes(i64 1000000)
  call i32 (ptr, ...) @printf(ptr @format, i64 %count, i64 1000000)
  ret i32 0
}
