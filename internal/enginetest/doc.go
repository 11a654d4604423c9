// Package enginetest tests packages write, child, stamp and rollout through the root package's
// calls. The tests are in one package so that they share one real API server.
package enginetest
