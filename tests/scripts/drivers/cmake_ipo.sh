# CMake finds an archiver for interprocedural optimisation, although it takes `ecsel-` for a toolchain prefix.
echo 'int get_value(void) { return 1; }' >library.c
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(example C)
add_library(example STATIC library.c)
END
cmake -B build -DCMAKE_C_COMPILER=ecsel-cc -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
cmake --build build
nm -s build/libexample.a | grep 'get_value in'
