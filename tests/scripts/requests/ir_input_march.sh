# For an IR input whose functions name no processor, -mavx2 and -march apply, as with clang.
cat > callee.ll <<'END'
target triple = "x86_64-pc-linux-gnu"
define float @get_last_lane(<8 x float> %vector) {
  %lane = extractelement <8 x float> %vector, i32 7
  ret float %lane
}
END
cat > main.c <<'END'
#include <stdio.h>
typedef float float8 __attribute__((vector_size(32)));
float get_last_lane(float8);
int main(void) {
  float lane = get_last_lane((float8){1, 2, 3, 4, 5, 6, 7, 8});
  printf("lane 7 is %g\n", lane);
  return lane != 8;
}
END
ecsel-cc -O2 -mavx2 main.c callee.ll -o program
./program

# A function's own features replace those of the command.
sed 's/) {$/) "target-features"="+sse2" {/' callee.ll >own_features.ll
ecsel-cc -O2 -mavx2 -S own_features.ll
lacks ymm own_features.s
fails ecsel-cc -mcmodel=large -c callee.ll
grep -e -mcmodel=large errors
