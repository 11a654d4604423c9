#!/usr/bin/env bash
# Builds an example and the demo in a temporary folder, and runs the demo on a real
# API server, or on the simulated cluster if none can be installed. However it ends,
# no process or file stays. To keep the binaries for the next run, name a folder in DEMO_BIN.
#
#   hack/demo.sh [EXAMPLE [FLAG...]], where each FLAG is for examples/demo
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
example=${1:-settings}
cd "$root/examples"

# An example has a demo if the folder demo has a file of its name.
known=
for config in */config; do
  [ ! -f "demo/${config%/*}.go" ] || known+=" ${config%/*}"
done
if [[ "$known " != *" $example "* ]]; then
  echo "no demo for \"$example\"; EXAMPLE is one of:$known" >&2
  exit 2
fi
groups=(apiserver)
packages=(./demo "./$example")
case $example in
settings) packages+=(./plain) ;;
push) groups+=(vault) ;;
database) groups=(kube valkey) packages+=(./plain) ;;
esac
found=$(CI='' "$root/hack/tools.sh" "${groups[@]}")
export PATH="$found:$PATH"

# Only the API server can be simulated.
case $example in
push) have vault || fail "The push demo needs a real Vault. Without it, try: make demo" ;;
database)
  have kube-controller-manager && { have valkey-server || have redis-server; } ||
    fail "The database demo needs kube-controller-manager and a real Valkey. Without them, try: make demo"
  ;;
esac
simulated=false
have kube-apiserver || simulated=true

child=
work=$(mktemp -d "${TMPDIR:-/tmp}/secretkit-demo.XXXXXX")
bin=${DEMO_BIN:-$work/bin}

# run COMMAND... gives the command a process group, which finish can end whole.
# A trap would have to wait for a command in the foreground.
run() {
  set -m
  "$@" </dev/null &
  child=$!
  set +m
  wait "$child"
  child=
}

finish() {
  trap '' INT TERM HUP
  if [ -n "$child" ] && kill -TERM -- "-$child" 2>/dev/null; then
    wait "$child" 2>/dev/null || true
    for _ in {1..50}; do
      kill -0 -- "-$child" 2>/dev/null || break
      sleep 0.1
    done
  fi
  rm -rf "$work"
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# build turns the go command's list of compiled packages into a count.
build() {
  local line count=0
  GOTMPDIR=$work TMPDIR=$work go build -v -ldflags='-s -w' -o "$bin/" "${packages[@]}" 2>&1 |
    while IFS= read -r line; do
      if [[ ! $line =~ ^[[:alnum:]._/-]+$ ]]; then
        echo "$line"
      elif ((++count % 25 == 0)); then
        echo "    compiled $count packages"
      fi
    done
}

echo "==> building ${packages[*]}; a first build compiles some 800 packages, and takes a few minutes"
run build
# envtest notes its ports in the user's cache folder.
run env TMPDIR="$work" XDG_CACHE_HOME="$work" "$bin/demo" -bin "$bin" -simulated="$simulated" "${@:2}" "$example"
