break spin
run
next
break loops
continue
next
next
print total
next
next
next
step
backtrace
finish
next
next
next
next
next
next
print calls
print table
print *greeting@5
print per_thread
ptype node
ptype by_value
print (enum color)-2
