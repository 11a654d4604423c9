// Package decide gives the library's planners the parts of package policy's decider that are no
// public API: previews, and the whole state of a key. It imports no Kubernetes code.
package decide

import (
	"context"
	"time"
)

// A Request is a policy.Stored, and what to do with it.
type Request struct {
	Data  map[string][]byte
	State State
	Salt  []byte
	// Namespace and Name, if set, take the place of the salt as the seed of the jitter, which is
	// then the same on every run of a test.
	Namespace, Name string
	// Keys is what Decider.Keys has returned for the entries.
	Keys []string

	// Preview is for a dry run or for cached data. No generator is called, and no source of a
	// missing key. If the decision needs such a value, only its verdicts and stages are set.
	Preview bool
	// End, if set, also ends a stage.
	End *StageEnd
	// Orders is keyed by the first key of an entry, in bytewise order.
	Orders map[string]Order
}

// An Order is what others have settled about the rotation of one entry.
type Order struct {
	// Force and Abandon come from a person.
	Force, Abandon bool
	// OnSchedule is true if the stage only waits for a known time, so that it is not stuck.
	OnSchedule bool
}

// An Outcome is the part of a decision that is no public API.
type Outcome struct {
	State State
	// DueAt is like the decision's RecheckAt, without the polls of rotations.
	DueAt time.Time
	// Postponed has the same keys as Request.Orders.
	Postponed map[string]Postponement
}

// A Postponement is a replacement that is asked for or due, and waits for a known time.
type Postponement struct {
	Reason string
	Until  time.Time
	// Paused is true if it waits because a rotation was abandoned, and not for a window.
	Paused bool
}

// A StageEnd asks to end the stage of the entry that declares Key.
type StageEnd struct {
	Key     string
	Abandon bool
	// Driven is true if package rotation asks, which will then watch over the next stage too.
	Driven bool
}

// A Decider holds the functions of package policy. Its parameters are policy.Entry and
// policy.Decision, which this package cannot import.
type Decider[Entry, Decision any] struct {
	// Keys validates the entries, and returns the keys that they declare, without stage keys.
	Keys func([]Entry) ([]string, error)
	// Decide leaves the decision's own State empty.
	Decide func(context.Context, Request, []Entry) (Decision, Outcome, error)
}

var registered any

// Register is called by package policy when it is initialized.
func Register[Entry, Decision any](d Decider[Entry, Decision]) { registered = d }

// Registered returns what package policy has registered.
func Registered[Entry, Decision any]() Decider[Entry, Decision] {
	return registered.(Decider[Entry, Decision])
}
