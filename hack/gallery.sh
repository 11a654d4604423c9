#!/bin/sh
# Runs every bug of the gallery, its twin and the habits of correct operators on
# 20 seeds, or on as many as the argument says. It prints on how many each bug was
# found, the steps of its longest report, and on how many its twin passed. Progress
# goes to standard error. It fails if a bug is missed on more than one seed in 20,
# or if a correct operator fails. It then runs, once, the other searches that
# make test shortens or leaves out: of the examples, of secretcheck on binaries,
# of the properties that need a real server or parser, and the database demo.
set -eu

seeds=${1:-20}
case $seeds in
'' | 0* | *[!0-9]*)
	echo "usage: $0 [SEEDS], where SEEDS is a whole number from 1" >&2
	exit 2
	;;
esac

cd "$(dirname "$0")/.."
found=$(hack/tools.sh kube)
parsers=$(hack/parsers.sh)
eval "$parsers"
PATH=$found:$PATH
table=$(mktemp)
trap 'rm -f "$table"' EXIT
trap 'exit 130' INT TERM

status=0
go test ./secrettest -v -timeout 2h -run '^Test(Gallery|Habits|OtherForms|OneRunReportsFourBugs|OperatorsOnTheLibrary|TheIgnoreLists)' \
	-gallery.seeds="$seeds" -gallery.table="$table" >&2 || status=$?
go test ./cmd/secretcheck -tags gallery -count 1 -timeout 1h -run JavaScript >&2 || status=$?
go -C examples test ./... -tags gallery -count 1 -timeout 1h -run '^Test(Secret|WrongOrder)' >&2 || status=$?
RAPID_CHECKS=200 go test ./ownership ./secrettest/sim -count 1 -timeout 1h >&2 || status=$?
go -C test/parsers test -count 1 -timeout 1h -run RealParsers -files 2000 >&2 || status=$?
hack/demo.sh database >&2 || status=$?
cat "$table"
exit "$status"
