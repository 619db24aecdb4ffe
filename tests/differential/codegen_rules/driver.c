/* Calls each function of `table` on many inputs, and prints a hash of its outputs. */
#include <stdio.h>

/* One variable of a pattern, with a 32-byte vector for each kind of lane. `instance.rs` knows this layout. */
struct variable {
  unsigned long integers[4];
  float floats[8];
  double doubles[4];
};

extern const struct {
  void (*function)(const struct variable *inputs, unsigned long *output);
  long has_byte_operands;
} table[];

/* Their products are exact, so fusing does not show. There is no negative zero, whose minimum is unspecified. */
static const float FLOATS[] = {0, 1, -1, 0.5, 1.5, 2.5, -2.5, 3.75, -7.25, 12, __builtin_inff(), -__builtin_inff(), __builtin_nanf("")};
enum { FLOAT_COUNT = sizeof FLOATS / sizeof *FLOATS, EDGE_COUNT = 33 };

int main(void) {
  unsigned long edges[EDGE_COUNT] = {0, 1, 2, 3, 7, 100, 0x0123456789abcdef, 0xfedcba9876543210, 0x5555555555555555};
  for (int bit = 7, count = 9; bit < 64; bit = 2 * bit + 1)
    for (long distance = -1; distance <= 1; distance++) {
      edges[count++] = (1ul << bit) + distance;
      edges[count++] = -(2ul << bit) + distance - 1;
    }
  static struct variable edge_values[EDGE_COUNT];
  for (int index = 0; index < EDGE_COUNT; index++)
    for (int lane = 0; lane < 8; lane++) {
      edge_values[index].floats[lane] = FLOATS[(index + 5 * lane) % FLOAT_COUNT];
      if (lane < 4) edge_values[index].doubles[lane] = edge_values[index].floats[lane];
      if (lane < 4) edge_values[index].integers[lane] = edges[(index + 7 * lane) % EDGE_COUNT];
    }
  for (int number = 0; table[number].function; number++) {
    unsigned long hash = 0, output[4] = {0};
    struct variable inputs[3];
    for (int first = 0; first < EDGE_COUNT; first++)
      for (int second = 0; second < EDGE_COUNT; second++) {
        inputs[0] = edge_values[first];
        inputs[1] = edge_values[second];
        inputs[2] = edge_values[(first + 3 * second) % EDGE_COUNT];
        table[number].function(inputs, output);
        for (int word = 0; word < 4; word++) hash = (hash ^ hash >> 29 ^ output[word]) * 0x9e3779b97f4a7c15;
      }
    for (int pair = 0; table[number].has_byte_operands && pair < 1 << 16; pair++) {
      inputs[0].integers[0] = pair & 255;
      inputs[1].integers[0] = pair >> 8;
      table[number].function(inputs, output);
      hash = (hash ^ hash >> 29 ^ output[0]) * 0x9e3779b97f4a7c15;
    }
    printf("%lx\n", hash);
  }
}
