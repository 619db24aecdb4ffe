break shapes::Polygon<short, 3, char, bool>::area
run
backtrace
print *this
print id
print Sides
next
print result
up
set print object on
print shape
print Shape::made
print shapes::Shape::corners
print original.*member
ptype shapes::Shape
ptype triangle
whatis triangle.side
break pass
continue
next
finish
