# A signal that ends the driver leaves no child process and no temporary file. A FIFO blocks the child.
ulimit -c 0
mkdir temporary
export TMPDIR=$PWD/temporary
echo 'int main(void) { return 0; }' >first.c
mkfifo blocked.c blocked.o
# Prints the id of the child of process $1 whose command line matches $2, once there is one.
wait_for_child() {
  while true; do
    for child in $(cat /proc/$1/task/$1/children); do
      if grep -qa -- "$2" /proc/$child/cmdline; then echo $child; return; fi
    done
    kill -0 $1 || return 1
    sleep 0.02
  done
}
wait_for_exit() { while grep -q '^State:.[^Z]' /proc/$1/status; do sleep 0.02; done; }

for signal in INT TERM HUP QUIT USR1; do
  env --default-signal ecsel-cc -O2 first.c blocked.c &
  child=$(wait_for_child $! 'main-file-name.blocked')
  test -n "$(find temporary -name 'first*.o')"
  kill -$signal $!
  status=0
  wait $! || status=$?
  test "$(kill -l $status)" = $signal -a ! -e /proc/$child -a -z "$(ls -A temporary)"
done

for signal in TERM KILL; do
  ecsel-cc -O2 -c first.c -o blocked.o &
  child=$(wait_for_child $! 'filetype=obj')
  kill -$signal $!
  fails wait $!
  wait_for_exit $child
  test -z "$(ls -A temporary)"
done

# An ignored signal stays ignored.
env --ignore-signal=HUP ecsel-cc -O2 -c first.c -o blocked.o &
wait_for_child $! 'filetype=obj'
kill -HUP $!
cat blocked.o >first.o
wait $!
