// Package soak runs the examples as real processes under faults, and checks all
// that etcd stored. The runs need the build tag soak, and Linux: use make soak.
package soak
