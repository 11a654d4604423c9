#!/usr/bin/env bash
# Fails if one of the given modules is untidy, if generated files are stale, if
# the API has a break that the changelog does not name, or if an upgrade from a
# release changes what is stored. It changes nothing in the source tree.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
collect_less_often

check_files() {
  local module file
  for module in "$@"; do
    echo "==> go mod tidy -diff in $module"
    go -C "$module" mod tidy -diff
  done
  OUTPUT=$work hack/generate.sh
  (cd "$work" && find . -type f) | while read -r file; do
    diff -u "examples/$file" "$work/$file" || fail "generated files are stale; run make generate"
  done
}

# Each half leaves a core idle, so they run together.
check_files "$@" &
files=$!

echo "==> comparing the API and the stored data with the releases"
status=0
go -C test/release test -tags api -vet off -count 1 -v -run '^Test(API|Upgrade)' || status=$?
wait "$files" || status=$?
exit "$status"
