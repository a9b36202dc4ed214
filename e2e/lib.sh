# shellcheck shell=bash
# What the scripts in this folder share.

set -euo pipefail
ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
TOOLS=$ROOT/.tools
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
export ROOT TOOLS TARGET PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# wait_for SECONDS COMMAND...: repeats COMMAND until it succeeds; past the deadline, fails with its last output.
wait_for() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "timed out waiting for \`$*\`${output:+: $output}"
    sleep 0.2
  done
}

# build BINARY PROFILE: prints the path of the result.
build() {
  has cargo || die "cargo is missing: install Rust from rustup.rs"
  (cd "$ROOT" && cargo build --workspace --bin "$1" --profile "$2") >&2 || exit
  echo "$TARGET/${2/#dev/debug}/$1"
}
