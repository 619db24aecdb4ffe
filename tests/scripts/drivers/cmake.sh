# CMake identifies the drivers, finds the standard libraries through them, and follows their dependency files.
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(probe C CXX)
include(CheckSymbolExists)
check_symbol_exists(printf stdio.h HAS_PRINTF)
check_symbol_exists(no_such_function stdio.h HAS_NONSENSE)
if(NOT HAS_PRINTF OR HAS_NONSENSE OR NOT "stdc++" IN_LIST CMAKE_CXX_IMPLICIT_LINK_LIBRARIES OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "a probe went wrong")
endif()
add_library(value SHARED value.c)
add_executable(program main.cpp)
target_link_libraries(program value)
END
echo '#define VALUE 1' >value.h
printf '#include "value.h"\nint value(void) { return VALUE; }\n' >value.c
echo 'extern "C" int value(); int main() { return *new int(value()); }' >main.cpp
CC=ecsel-cc CXX=ecsel-c++ cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo | grep 'CXX compiler identification is Clang'
cmake --build build -j2
is_ours build/CMakeFiles/program.dir/main.cpp.o
fails build/program
echo '#define VALUE 0' >value.h
cmake --build build
build/program
