// Package logintest rotates a login on real PostgreSQL, through a Writer and rotation.Drive on a
// real API server, while clients log in without pause.
//
//	exports=$(hack/parsers.sh) && eval "$exports"
//	export PATH=$(hack/tools.sh apiserver):$PATH
//	go test -v ./internal/logintest
//
// RAPID_SEED chooses the interruptions. A missing program skips the test, or fails it if CI is true.
package logintest
