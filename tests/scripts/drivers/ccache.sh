# ccache hits while nothing changes, and misses after any change to ecsel, clang or a setting.
export CCACHE_DIR=$PWD/cache CCACHE_COMPILERCHECK='%compiler% --version'
mkdir bin
cp "$commands/ecsel" "$commands/ecsel-cc" bin
echo 'int one(void) { return 1; }' >a.c
count() { ccache --print-stats | awk "/^$1\t/ { print \$2 }"; }
compile() {
  ccache --zero-stats
  rm -f a.o
  ccache bin/ecsel-cc -O2 "${@:2}" -c a.c
  test "$(count "$1")" = 1
  is_ours a.o
}
compile cache_miss
compile direct_cache_hit
ECSEL_LLVM_OPT=1 compile cache_miss
ECSEL_STRICT=0 compile cache_miss
ECSEL_CLANG=clang-19 compile cache_miss
compile cache_miss --ecsel-llvm-opt
compile direct_cache_hit
echo >>bin/ecsel
compile cache_miss
