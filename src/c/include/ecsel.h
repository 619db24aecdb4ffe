/* ecsel, a fast back end for LLVM IR: compiles a module to an object, or loads it into the process.
 *
 * Link with libecsel_c.so, or with libecsel_c.a and -lm.
 *
 * A function that can fail returns NULL and, unless `error` is NULL, sets *error to a message, which
 * the caller frees with ecsel_error_free. Every function may be called from any thread, and threads may
 * share one compiler. Every _free function accepts NULL. */
#ifndef ECSEL_H
#define ECSEL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ecsel_compiler ecsel_compiler;
typedef struct ecsel_object ecsel_object;
typedef struct ecsel_jit ecsel_jit;

/* Flags for ecsel_options. */
enum {
  ECSEL_ASSEMBLY = 1,          /* Write assembly instead of an ELF object. */
  ECSEL_STATIC = 2,            /* The code need not be position-independent. */
  ECSEL_FUNCTION_SECTIONS = 4, /* A section for each function. */
  ECSEL_DATA_SECTIONS = 8      /* A section for each variable. */
};

/* A field that is zero or NULL has its default. */
typedef struct {
  unsigned level;       /* 0 to 3, as for -O. */
  unsigned flags;
  unsigned threads;     /* Default: one for each core. */
  const char *triple;   /* Default: the module's. */
  const char *cpu;      /* For functions without a target-cpu attribute. */
  const char *features; /* Such as "+avx2,-bmi". */
} ecsel_options;

/* A function or variable that a running module may import. */
typedef struct {
  const char *name;
  const void *address;
} ecsel_symbol;

/* Creates a compiler with its own thread pool. Reuse it: it keeps its buffers. NULL options mean level 2. */
ecsel_compiler *ecsel_compiler_new(const ecsel_options *options, char **error);
void ecsel_compiler_free(ecsel_compiler *compiler);

/* Compiles a module, given as bitcode or as text. */
ecsel_object *ecsel_compile(const ecsel_compiler *compiler, const void *module, size_t size, char **error);
/* The contents of the file, which are valid until the object is freed. */
const unsigned char *ecsel_object_data(const ecsel_object *object);
size_t ecsel_object_size(const ecsel_object *object);
void ecsel_object_free(ecsel_object *object);

/* Compiles a module for this processor, links it into the process and runs its constructors. Its imports
 * come from `symbols`, then from the process and the system's libraries. It may outlive the compiler. */
ecsel_jit *ecsel_jit_new(const ecsel_compiler *compiler, const void *module, size_t size,
                         const ecsel_symbol *symbols, size_t symbol_count, char **error);
/* The address of a function or variable that the module exports, or NULL. */
void *ecsel_jit_find(const ecsel_jit *jit, const char *name);
/* Runs the module's destructors, and frees its code and data. */
void ecsel_jit_free(ecsel_jit *jit);

void ecsel_error_free(char *error);

#ifdef __cplusplus
}
#endif
#endif
