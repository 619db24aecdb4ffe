# Constructors get the arguments, and `pthread_exit` and an uncaught exception leave `main` as they do natively.
ulimit -c 0
cat >program.cpp <<'END'
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
struct Guard { const char *name; ~Guard() { puts(name); fflush(stdout); } } global{"global"};
static pthread_t main_thread;
__attribute__((constructor)) static void print_arguments(int argc, char **argv) {
  printf("%d %s %s %d\n", argc, argv[1], program_invocation_short_name, errno);
  fflush(stdout);
}
__attribute__((destructor)) static void print_exit() { puts("destructor"); }
static void *run_worker(void *) { pthread_join(main_thread, 0); puts("worker"); return 0; }
int main(int, char **argv) {
  Guard guard{"local"};
  if (argv[1][0] == 't') throw 7;
  pthread_t thread;
  main_thread = pthread_self();
  pthread_create(&thread, 0, run_worker, 0);
  pthread_exit(0);
}
END
compare_with_native cpp exit
grep worker actual
compare_with_native cpp throw
grep 'terminate called' actual
