#!/usr/bin/env bash
# Tests the library with the examples' dependencies, which are the newest, and
# with the race detector.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
cd "$root"

# As in a user's build: their newer requirements win over the library's.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp examples/go.mod "$work"
sort -u go.sum examples/go.sum >"$work/go.sum"
library=$(go list -m)
go mod edit -module "$library" -droprequire "$library" -dropreplace "$library" "$work/go.mod"
export GOFLAGS="${GOFLAGS:-$(go env GOFLAGS)} -mod=mod -modfile=$work/go.mod"

echo "==> $(go env GOVERSION) with $(go list -m sigs.k8s.io/controller-runtime)"
collect_less_often

# make test has run these in full, so properties draw few cases here. The slowest
# packages come first, three at a time, since they wait for their servers.
# ./secrettest drives internal/harness, but for what a process needs.
export RAPID_CHECKS=${RAPID_CHECKS:-25}
go test -race -short -vet off -count 1 -timeout 30m -p 3 \
  ./secrettest ./secrettest/sim ./ownership ./snapshot . \
  ./digest ./metadata ./outcome ./pki ./policy ./render ./internal/memo ./internal/redact \
  ./internal/harness ./cmd/secretcheck
