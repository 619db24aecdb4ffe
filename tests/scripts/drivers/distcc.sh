# A worker on the loopback interface compiles with ecsel-cc, which is on its list of compilers.
echo "$commands/ecsel-cc" >compilers
port=$((20000 + $$ % 10000))
# As root the worker would become a user who may not be able to read the commands, and it refuses to stay root.
worker=()
if [ "$(id -u)" = 0 ]; then
  copy=$(mktemp -d)
  chmod 777 "$copy"
  cp "$commands/ecsel" "$commands/ecsel-cc" "$copy"
  echo "$copy/ecsel-cc" >"$copy/compilers"
  worker=(env "DISTCC_CMDLIST=$copy/compilers")
fi
DISTCC_CMDLIST=$PWD/compilers "${worker[@]}" distccd --daemon --no-detach --log-stderr --log-level info --jobs 1 \
  --listen 127.0.0.1 --allow 127.0.0.1 --port $port 2>worker.log &
trap 'kill $!; rm -rf "${copy:-}"' EXIT
for _ in $(seq 100); do
  grep -q 'listening on' worker.log && break
  sleep 0.1
done

printf '#include <stdio.h>\nint main(void) { puts("remote"); }\n' >a.c
DISTCC_DIR=$PWD DISTCC_HOSTS=127.0.0.1:$port DISTCC_FALLBACK=0 distcc ecsel-cc -O2 -g -c a.c -o a.o
is_ours a.o
ecsel-cc a.o
test "$(./a.out)" = remote
grep 'COMPILE_OK.*ecsel-cc a.c' worker.log
