// Package state compares the final states of runs without being told which parts are
// random.
//
// A random value does not repeat between runs, but the results of map order, lost updates
// and stale settings do. The package therefore looks at several runs together and masks the
// values that almost none of them share.
package state
