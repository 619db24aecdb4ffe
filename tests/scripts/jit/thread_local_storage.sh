# A thread's variables are valid in every round of key destructors, after a fork, and in exit handlers.
cat >program.c <<'END'
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static __thread long counter = 5;
static __thread _Alignas(8192) char aligned[3];
static pthread_key_t key;
static void print_counter(void) { printf("%ld %ld\n", counter++, (long)aligned % 8192); }
static void flush_counter(void *pointer) {
  printf("%ld ", *(volatile long *)pointer);
  print_counter();
  pthread_setspecific(key, pointer);
}
static void *run_worker(void *value) { counter += (long)value; pthread_setspecific(key, &counter); return 0; }
static void run_workers(void) {
  for (long index = 0; index < 40; index++) {
    pthread_t thread;
    pthread_create(&thread, 0, run_worker, (void *)index);
    pthread_join(thread, 0);
  }
}
int main(void) {
  pthread_key_create(&key, flush_counter);
  atexit(print_counter);
  counter = 100;
  if (fork()) wait(0);
  run_workers();
}
END
compare_with_native c
test "$(tail -n 1 actual)" = '100 0'
