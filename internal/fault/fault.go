// Package fault gives the library's errors a class, which package outcome
// turns into a condition and a retry. It imports no Kubernetes code, so that
// policy and render can use it.
package fault

import (
	"errors"
	"fmt"
)

// Class groups errors by what has to happen before a retry can succeed. Its value is used
// as the reason of the status condition.
type Class string

// The classes. Package outcome documents the retry for each.
const (
	Failed           Class = "Failed"
	Invalid          Class = "InvalidInput"
	Preconditions    Class = "PreconditionsNotMet"
	NotOwned         Class = "NotOwned"
	Immutable        Class = "Immutable"
	CredentialLost   Class = "CredentialLost"
	UnreadableRecord Class = "UnreadableRecord"
	Stalled          Class = "RotationStalled"
	Unreachable      Class = "ClusterUnreachable"
	OwnerGone        Class = "OwnerGone"
	Stale            Class = "Stale"
)

// These errors arise in several packages. The public packages export the first three.
var (
	ErrOwnerGone   = OwnerGone.Errorf("the owner is gone or is being deleted")
	ErrStale       = Stale.Errorf("changed since it was read")
	ErrUnreachable = Unreachable.Errorf("cannot be reached")
	// ErrLostRace starts a write again from its read. It never reaches a user.
	ErrLostRace = errors.New("another writer came first")
)

// Classed is an error that has a class.
type Classed interface {
	error
	FaultClass() Class
}

type classed struct {
	error
	class Class
}

func (e *classed) FaultClass() Class { return e.class }
func (e *classed) Unwrap() error     { return e.error }

// Errorf is fmt.Errorf for an error of class c.
func (c Class) Errorf(format string, args ...any) error {
	return c.Wrap(fmt.Errorf(format, args...))
}

// Wrap gives err the class c without changing its text. It returns nil if err is nil.
func (c Class) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &classed{err, c}
}

// ClassOf returns the first class in err's tree, outermost first.
func ClassOf(err error) (Class, bool) {
	var c Classed
	if errors.As(err, &c) {
		return c.FaultClass(), true
	}
	return "", false
}
