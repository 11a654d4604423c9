package main

import (
	"context"
	"errors"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

// A Store holds a set of keys at each path. Implement it to push to another service. Its
// errors appear in conditions and logs, so they must not contain secret values.
//
// +kubebuilder:object:generate=false
type Store interface {
	// Read returns every key at path, and an opaque version. It may return an empty result
	// with a nil error only if the service itself reports that there are no keys.
	Read(ctx context.Context, path string) (data policy.Data, version string, err error)

	// Write atomically replaces the content of path with data, if path is still at the version
	// that Read returned. Otherwise it returns ErrConflict. After any other error, the write
	// may or may not have been stored.
	Write(ctx context.Context, path string, data policy.Data, version string) error
}

var (
	// ErrConflict means that another writer changed the path first. Package outcome retries
	// after a second, and leaves the condition unchanged.
	ErrConflict = secretkit.ErrStale
	// ErrDeleted means that the content at a path was deleted, but the store still has its
	// history. The path does not count as empty, because someone may want to restore it.
	ErrDeleted = errors.New("its latest version is deleted")
)
