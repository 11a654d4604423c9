// Package explore contains only tests. They run two writers against simulated clusters,
// in every order and with every fault up to a bound, and check each run against the
// guarantees in docs/reference/guarantees.md.
//
// The tests use only the exported API. Run "make explore" for the large bound.
package explore
