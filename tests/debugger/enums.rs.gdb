break enums::measure
run
backtrace 2
info args
next
next
print size
continue
print shape
next
info locals
print enums::LIMITS
ptype enums::Shape
delete
break enums::total
continue
step
backtrace 4
print value
finish
