#!/usr/bin/env bash
# Runs the race detector on the packages that have goroutines, with the
# examples' dependencies, which are the newest.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
newest=$(newest_flags "$work")
export GOFLAGS="${GOFLAGS:-$(go env GOFLAGS)} $newest"

echo "==> $(go env GOVERSION) with $(go list -m sigs.k8s.io/controller-runtime)"
collect_less_often

# make test has run these in full, so properties draw few cases here.
export RAPID_CHECKS=${RAPID_CHECKS:-5}
race() { go test -race -short -vet off -count 1 -timeout 30m "$@"; }

# Nearly every test of these has goroutines.
race ./snapshot ./internal/memo -skip 'ForeignSecrets|Bomb' &
whole=$!

# Most tests of these make one call at a time. The pattern picks those with racing
# writers, an informer, a manager, a running sweeper, or secretcheck's overlapping runs.
concurrent='Racing|Concurrent|Bubbles|OneReconcileIsEnough|Cache|Manager[^s]|BusyManagers|Predicate|Ambient|Logger'
concurrent+='|Silent|Probe|Unreachable|OnlyTheLeader|Sweeper|ServedCluster|FindingsAreReported|CorrectControllers/several'
status=0
race ./internal/enginetest ./ownership ./secrettest ./secrettest/sim ./cmd/secretcheck -run "$concurrent" || status=$?
race ./webhookcert -run 'LostContact|PausedReplica' || status=$?
wait "$whole" || status=$?
exit "$status"
