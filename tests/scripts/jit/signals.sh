# A program starts with the signal state and the single thread of a native one.
ulimit -c 0
cat >program.c <<'END'
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void print_signal_state(void) {
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, 0, &action);
    printf("%d", action.sa_handler == SIG_DFL ? 0 : action.sa_handler == SIG_IGN ? 1 : 2);
  }
  stack_t stack;
  sigaltstack(0, &stack);
  printf(" %d\n", stack.ss_flags);
}
int main(int argc, char **argv) {
  sigset_t signals;
  int received;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, 0);
  kill(getpid(), SIGTERM);
  usleep(50000);
  sigwait(&signals, &received);
  printf("%d\n", received);
  fflush(stdout);
  if (argc > 1) raise(argv[1][0] == 's' ? SIGSEGV : SIGBUS);
}
END
for argument in segv bus; do
  compare_with_native c $argument
  grep '^status' actual
done
(trap '' PIPE; compare_with_native c)
compare_with_native c
printf 'all:\n\t+@ecsel --run program.bc >actual\n\t+@native/program.bc >expected\n' >Makefile
make -j4
diff expected actual
