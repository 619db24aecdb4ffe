/* The C API: an object, an error, and a module that runs.
 *
 *   cargo build --release -p ecsel-c
 *   cc examples/c_api.c -I src/c/include target/release/libecsel_c.a -lm -o c_api && ./c_api */
#include <ecsel.h>
#include <stdio.h>
#include <string.h>

static const char module[] =
    "@offset = external global i32\n"
    "declare i32 @abs(i32)\n"
    "define i32 @distance(i32 %x) {\n"
    "  %origin = load i32, ptr @offset\n"
    "  %difference = sub i32 %x, %origin\n"
    "  %result = call i32 @abs(i32 %difference)\n"
    "  ret i32 %result\n"
    "}\n";

static int fail(char *error) {
  fprintf(stderr, "%s\n", error);
  ecsel_error_free(error);
  return 1;
}

int main(void) {
  char *error;
  ecsel_compiler *compiler = ecsel_compiler_new(&(ecsel_options){.level = 2}, &error);
  if (!compiler) return fail(error);

  ecsel_object *object = ecsel_compile(compiler, module, strlen(module), &error);
  if (!object) return fail(error);
  if (ecsel_object_size(object) > 4) printf("an object in %.3s\n", (const char *)ecsel_object_data(object) + 1);
  ecsel_object_free(object);

  const char *wrong = "define i32 @f() { ret i64 0 }";
  if (!ecsel_compile(compiler, wrong, strlen(wrong), &error)) {
    printf("%s\n", error);
    ecsel_error_free(error);
  }

  static int offset = 50;
  ecsel_jit *jit = ecsel_jit_new(compiler, module, strlen(module), &(ecsel_symbol){"offset", &offset}, 1, &error);
  if (!jit) return fail(error);
  int (*distance)(int) = (int (*)(int))ecsel_jit_find(jit, "distance");
  printf("distance(8) = %d\n", distance(8));
  ecsel_jit_free(jit);
  ecsel_compiler_free(compiler);
}
