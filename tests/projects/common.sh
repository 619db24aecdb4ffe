# Shared by the scripts beside it. ECSEL_BIN names a directory with the commands, in place of a release build.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
[ -n "${ECSEL_BIN:-}" ] || cargo build --release --manifest-path "$root/Cargo.toml"
export PATH="${ECSEL_BIN:-$root/target/release}:$PATH" ECSEL_STRICT=1
# Outside the workspace, which would claim the crates.
work=${XDG_CACHE_HOME:-$HOME/.cache}/ecsel-projects/$(basename "$0")
mkdir -p "$work"
cd "$work"

# Puts the source of a published crate, given as NAME@VERSION, in a directory of that name.
fetch() {
  [ ! -d "$1" ] || return 0
  rm -rf fetch
  cargo new --quiet --vcs none fetch
  (cd fetch && cargo add --quiet "${1%@*}@=${1#*@}" && cargo vendor --quiet --versioned-dirs >/dev/null)
  mv "fetch/vendor/${1%@*}-${1#*@}" "$1"
}
