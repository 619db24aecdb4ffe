# _FORTIFY_SOURCE aborts a 20-byte write to a 16-byte object, however the pointer reaches it, and allows a 16-byte one.
cat >input.c <<'END'
#define _GNU_SOURCE
#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static inline void fill_buffer(char *buffer, size_t size) { memset(buffer, 'x', size); }
static char global_buffer[16];
volatile size_t sixteen = 16;
int main(int argument_count, char **arguments) {
    size_t size = atoi(arguments[2]);
    char small_buffer[16], large_buffer[32], *buffer;
    const char *variant = arguments[1];
    if (!strcmp(variant, "inlined_parameter")) fill_buffer(buffer = small_buffer, size);
    else if (!strcmp(variant, "calloc")) fill_buffer(buffer = calloc(4, 4), size);
    else if (!strcmp(variant, "realloc")) fill_buffer(buffer = realloc(NULL, sixteen), size);
    else if (!strcmp(variant, "alloca")) fill_buffer(buffer = alloca(sixteen), size);
    else if (!strcmp(variant, "select")) memset(buffer = argument_count > 2 ? small_buffer : large_buffer, 'x', size);
    else if (!strcmp(variant, "phi")) fill_buffer(buffer = argument_count > 3 ? global_buffer : malloc(sixteen), size);
    else if (!strcmp(variant, "offset")) fill_buffer(buffer = large_buffer + sixteen, size);
    else if (!strcmp(variant, "strdup")) fill_buffer(buffer = strdup("fifteen letters"), size);
    else if (!strcmp(variant, "strndup")) fill_buffer(buffer = strndup("more than fifteen letters", 15), size);
    else if (!strcmp(variant, "memcpy")) fill_buffer(buffer = memcpy(small_buffer, variant, 4), size);
    else if (!strcmp(variant, "mempcpy")) fill_buffer(buffer = mempcpy(large_buffer, global_buffer, 16), size);
    else if (!strcmp(variant, "stpcpy")) fill_buffer(buffer = stpcpy(large_buffer, "sixteen letters."), size);
    else if (!strcmp(variant, "loop")) {
        for (buffer = large_buffer; buffer < large_buffer + sixteen; buffer++) *buffer = getpid();
        fill_buffer(buffer, size);
    } else fill_buffer(buffer = argument_count > 2 ? small_buffer : global_buffer, size);
    _exit(write(1, buffer, 0));
}
END
check_variants() {
  ecsel-cc -O2 -D_FORTIFY_SOURCE="$1" input.c -o program
  shift
  for variant; do
    ./program "$variant" 16
    fails ./program "$variant" 20
    grep -q 'buffer overflow' errors
  done
}
check_variants 3 inlined_parameter calloc realloc alloca select phi offset loop equal_sizes
check_variants 2 inlined_parameter calloc equal_sizes strdup strndup memcpy mempcpy stpcpy
