// Package plan decides what a Secret should hold. A [Planner] takes the Secret as it was read, and
// returns its next version and what that needs of the owner. It makes no request; package write
// does.
//
// The same planner handles a cached read, a live read and a dry run, so a new Secret and an
// upgraded one take the same path. A planner copies whatever it changes, so it can read the
// cache's own object.
package plan

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// A Planner decides on one Secret. With an error, only the plan's Needs are set.
type Planner func(context.Context, Input) (Plan, error)

// Input is all that a planner knows of the cluster.
type Input struct {
	Owner  own.Owner
	Stored Secret
	// NotFound is set if the Secret does not exist. Stored then has only its name.
	NotFound error
	// Preview is true if the plan will not be written. No generator runs.
	Preview bool
	// End, if set, also ends a stage of a rotation.
	End *decide.StageEnd

	// LiveOwner is the object that has the owner's name, and Copy the Secret that has the name of
	// the copy. They are read only if a planner asks for them.
	LiveOwner Answer[metav1.PartialObjectMetadata]
	Copy      Answer[Secret]

	recreates bool // the next version takes the place of a Secret that is, or will be, deleted
}

// An Answer is the result of a live read.
type Answer[T any] struct {
	Given  bool
	Object *T // nil if there is none
}

// A planner returns one of these to be called again with an [Answer], provided that its Needs hold.
// It asks before it calls a generator.
var (
	ErrAskOwner = errors.New("the plan depends on the live owner")
	ErrAskCopy  = errors.New("the plan depends on the Secret's copy")
)

// The root package exports these.
var (
	ErrImmutable      = fault.Immutable.Errorf("cannot be changed in place")
	ErrCredentialLost = fault.CredentialLost.Errorf("was issued and is no longer stored")
)

// A Plan is what a planner has decided.
type Plan struct {
	// Next is the version to store, or nil if the Secret needs no write.
	Next *Secret
	// Needs has to hold before Next is written, and before the planner's error is believed.
	Needs own.Need
	// Confirm lists the checks that the new values do not come from a stale read. They have to
	// pass before Next is written.
	Confirm []func(context.Context) error

	Change    Change
	Clashes   []metadata.Clash
	RecheckAt time.Time
	Schedule  Schedule
	// Stalls are to be reported, and fail nothing.
	Stalls []error
	// Held is the error of the entries that failed, and keep their stored values. The others
	// are still written.
	Held error
	// Blocked is the reason why the data cannot be updated. The metadata still is.
	Blocked error
}

// A Schedule holds the known times of a decision; see [decide.Outcome].
type Schedule struct {
	DueAt     time.Time
	Postponed map[string]decide.Postponement
}

// A Secret is a version of a Secret, with what the library records on it parsed. It may belong to
// the cache, and must not be modified.
type Secret struct {
	*corev1.Secret
	Record  record.Record
	Origins map[string]record.Origin
}

// Parse reads the record and the origins of s.
func Parse(s *corev1.Secret) (Secret, error) {
	rec, err := record.Read(s)
	return Secret{s, rec, record.Origins(s)}, err
}

// AsStored returns the Secret that the API server has returned for a write of s. It parses the
// annotations only if admission has changed them.
func (s *Secret) AsStored(stored *corev1.Secret) (Secret, error) {
	if record.SameText(s.Annotations, stored.Annotations) {
		return Secret{stored, s.Record, s.Origins}, nil
	}
	return Parse(stored)
}

func (s *Secret) object() own.Object { return own.ObjectOf(s.Secret, s.Record) }

func (s *Secret) has(key string) bool {
	_, stored := s.Data[key]
	return stored
}

func (s *Secret) isImmutable() bool { return s.Immutable != nil && *s.Immutable }

// isFrozen reports whether the stored data cannot be changed.
func (in *Input) isFrozen() bool { return in.Stored.isImmutable() && !in.recreates }
