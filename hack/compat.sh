#!/usr/bin/env bash
# Tests the library at one end of the range that it supports.
#
#   hack/compat.sh oldest   go.mod's dependencies, with go.mod's Go
#   hack/compat.sh race     the examples' dependencies, with the Go on PATH and the race detector
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
cd "$root"

# The latest patch release of go.mod's Go.
OLDEST_GO=1.25.10

case ${1:-} in
oldest)
  if bin=$(conda "go-nocgo=$OLDEST_GO"); then
    unset GOROOT
    export PATH="$bin:$PATH" GOTOOLCHAIN=local CGO_ENABLED=0
  else
    export GOTOOLCHAIN=go$OLDEST_GO
  fi
  race=false
  patterns=(./...)
  ;;
race)
  # As in a user's build: their newer requirements win over the library's.
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cp examples/go.mod "$work"
  sort -u go.sum examples/go.sum >"$work/go.sum"
  library=$(go list -m)
  go mod edit -module "$library" -droprequire "$library" -dropreplace "$library" "$work/go.mod"
  export GOFLAGS="${GOFLAGS:-$(go env GOFLAGS)} -mod=mod -modfile=$work/go.mod"
  race=true
  patterns=(. ./internal/... ./digest ./metadata ./outcome ./ownership ./snapshot ./secrettest/sim)
  ;;
*) fail "usage: $0 oldest|race" ;;
esac

echo "==> $(go env GOVERSION) with $(go list -m sigs.k8s.io/controller-runtime)"
collect_less_often

# make test has run these tests in full, so properties draw fewer cases here,
# and the harness runs only its short tests.
export RAPID_CHECKS=${RAPID_CHECKS:-10}
flags=("-race=$race" -vet off -count 1 -timeout 30m)
packages=$(go list "${patterns[@]}" | grep -v '/secrettest$')
# shellcheck disable=SC2086
go test "${flags[@]}" $packages
go test "${flags[@]}" -short ./secrettest
