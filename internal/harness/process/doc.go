// Package process drives an operator that is a program of its own, in any
// language. It sees only the program's requests, its output, and whether it sleeps.
//
// So it cannot tell one reconcile from the next. What it gives the rest of the
// harness as a reconcile is a round: the requests up to a short pause, or up to a
// second write to one object. Between rounds the program's writes wait.
package process
