// Package parsers holds the tests that feed rendered files to the programs that
// will read them. It is a module of its own, so that no parser becomes a
// dependency of the library.
//
//	exports=$(hack/parsers.sh) && eval "$exports"
//	export PATH=$(hack/tools.sh valkey):$PATH
//	cd test/parsers && go test -v ./...
//
// RAPID_SEED chooses the cases. A missing program skips its tests, or fails them
// if CI is true.
package parsers
