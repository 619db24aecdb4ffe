// Compresses a made-up log at a fast, the default and a slow level, and checks that it comes back.
#include "zstd.h"
#include <stdio.h>
#include <string.h>

enum { SIZE = 6 << 20 };
static char text[SIZE + 256], packed[SIZE], unpacked[SIZE];

int main(void) {
  static const char *const verbs[] = {"opened", "read from", "wrote to", "waited for", "gave up on", "closed"};
  unsigned long long random = 1;
  for (int len = 0, time = 0; len < SIZE; time += random >> 58) {
    random = random * 6364136223846793005 + 1442695040888963407;
    len += sprintf(text + len, "%09d worker %d %s file %d\n", time, (int)(random >> 20 & 15), verbs[(random >> 30) % 6],
                   (int)((random >> 40) % 3000));
  }
  static const int levels[] = {1, 3, 9};
  for (int i = 0; i < 3; i++) {
    size_t len = ZSTD_compress(packed, SIZE, text, SIZE, levels[i]);
    for (int round = 0; round < 8; round++)
      if (ZSTD_decompress(unpacked, SIZE, packed, len) != SIZE || memcmp(text, unpacked, SIZE)) return 1;
    printf("level %d: %zu bytes\n", levels[i], len);
  }
}
