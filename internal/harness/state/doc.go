// Package state compares what runs of a reconciler leave behind, without being
// told which parts are random.
//
// It runs on one observation: a random value never comes back, while the
// outcomes of map order, lost updates and stale settings do. So it looks at
// several runs together, and masks what hardly any of them share.
package state
