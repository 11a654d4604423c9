#!/usr/bin/env bash
# Runs the benchmarks, and prints the table of docs/reference/measurements.md.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
found=$("$root/hack/tools.sh" apiserver)
export PATH="$found:$PATH" CI=true
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# bench FOLDER PATTERN FLAG...
bench() {
  go -C "$root/$1" test -run '^$' -timeout 30m -bench "${@:2}" | tee -a "$log" >&2
}

# Rounds, and not -count, so that the two sides of a ratio take turns.
for _ in 1 2 3 4 5; do
  bench test/bench 'Idle|Write|Digest|Python' -benchtime 400ms
done
bench test/bench Credentials -benchtime 400ms
bench test/bench Resync -benchtime 1s
bench test/bench Copies -benchtime 1s
bench test/bench Sweep -benchtime 3s
bench snapshot Mapping -count 5 -benchtime 400ms
bench snapshot FirstList -benchtime 1x

echo
go -C "$root/test/bench" run . <"$log"
