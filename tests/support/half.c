// The conversions of `half`, which GCC 12 does not have for RISC-V.
#include <math.h>

typedef union { _Float16 value; unsigned short bits; } Half;

float __extendhfsf2(_Float16 value) {
  int bits = (Half){value}.bits, exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31 ? (fraction ? NAN : INFINITY) : ldexpf(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

long double __extendhftf2(_Float16 value) { return __extendhfsf2(value); }

_Float16 __trunctfhf2(long double value) {
  long double size = fabsl(value);
  int bits = isnan(value) ? 0x7e00 : 0x7c00;
  if (size < 65536) {
    int exponent = size < 0x1p-14L ? -14 : ilogbl(size);
    bits = ((exponent + 14) << 10) + (int)rintl(ldexpl(size, 10 - exponent));
  }
  return (Half){.bits = bits | !!signbit(value) << 15}.value;
}

_Float16 __truncdfhf2(double value) { return __trunctfhf2(value); }
_Float16 __truncsfhf2(float value) { return __trunctfhf2(value); }
