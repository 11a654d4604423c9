// Package process drives an operator that is a separate binary, in any language. It
// sees only the binary's requests, its output, and whether it is sleeping.
//
// It therefore cannot tell where one reconcile ends and the next starts. Instead it
// reports each round to the harness as a reconcile. A round is the requests up to a
// short pause, or up to a second write to the same object. Between rounds, the
// binary's writes are blocked.
package process
