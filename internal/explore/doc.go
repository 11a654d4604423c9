// Package explore is a test: it runs two writers on the simulated cluster, in every order and
// with every fault up to a bound, and holds each run to the table in docs/guarantees.md.
//
// It uses only the exported API of the first release, so a copy of it can judge that too.
// Run make explore for the large bound.
package explore
