# Calls and traps with nomerge are not merged, and calls with noduplicate or convergent are not duplicated.
write_twice() {
    cat > input.ll <<END
declare void @plain()
declare void @distinct() nomerge
define void @f(i1 %first, i1 %second, ptr %p) {
  br i1 %first, label %a, label %next
a:
  $1
next:
  store volatile i32 0, ptr %p
  br i1 %second, label %b, label %exit
b:
  $1
exit:
  ret void
}
END
}
count_matches() { ecsel -O2 -mtriple=$architecture-linux-gnu input.ll -o output.s && grep -cE "$1" output.s; }
traps='^\s*(ud2|ud1|brk|unimp)'
for architecture in x86_64 aarch64 riscv64; do
    write_twice 'call void @plain() unreachable'
    test "$(count_matches plain)" = 1
    for call in 'call void @plain() nomerge unreachable' 'tail call void @plain() nomerge ret void' 'call void @distinct() unreachable'; do
        write_twice "$call"
        test "$(count_matches 'plain|distinct')" = 2
    done
    for trap in '@llvm.trap()' '@llvm.ubsantrap(i8 3)'; do
        write_twice "call void $trap nomerge unreachable"
        test "$(count_matches "$traps")" = 2
    done
    for attribute in noduplicate convergent; do
        cat > input.ll <<END
declare void @barrier() $attribute
define void @f(i1 %condition, ptr %p) $attribute {
  br i1 %condition, label %a, label %b
a:
  store volatile i32 1, ptr %p
  br label %exit
b:
  store volatile i16 2, ptr %p
  br label %exit
exit:
  tail call void @barrier()
  ret void
}
END
        test "$(count_matches barrier)" = 1
    done
done
