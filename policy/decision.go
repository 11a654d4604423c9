package policy

import (
	"fmt"
	"slices"
	"time"
)

// Stored is the current content of a store.
type Stored struct {
	// Data holds every stored key, including those of other writers. A key with an empty
	// value counts as present.
	Data Data
	// State is the State of the last Decision that was stored, if any.
	State State
	// Salt is the key for the fingerprints (keyed hashes) in State. Generate it randomly
	// once, and store it.
	Salt []byte `json:"-"`
}

// Format implements [fmt.Formatter]. For every verb it prints the key names. Without it, an
// invalid verb would make fmt print the values in Data.
func (s Stored) Format(f fmt.State, verb rune) { s.Data.Format(f, verb) }

// Decision is what the store should hold next. It may share maps and values with the
// [Stored] that it was computed from.
type Decision struct {
	// Data holds every key to store, including those of other writers.
	Data Data
	// State can change even if Data does not, for example when a token is first recorded.
	// Store it in that case too.
	State State
	// Verdicts lists the declared keys in order, followed by the removed keys sorted by
	// name. A Previous key or a stage key that remains absent has no verdict.
	Verdicts []Verdict
	// Stages maps each key of an entry that is being rotated to the stage that the rotation
	// is in once Data is stored.
	Stages map[string]Stage
	// RecheckAt is when the next value is due for replacement, or zero if none will be.
	// During a rotation and at its end, it is a few seconds away.
	RecheckAt time.Time
}

// Format implements [fmt.Formatter]. For every verb it prints the verdicts.
func (d Decision) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, d.Verdicts) }

// Changed reports whether the data has to be written.
func (d Decision) Changed() bool {
	return slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Action.Writes() })
}

// Verdict reports what happens to a key, and why.
type Verdict struct {
	Key    string
	Action Action
	// Reason is empty unless [Action.Writes] is true.
	Reason Reason
}

// Action is what happens to a key.
type Action string

// The actions.
const (
	Created   Action = "Created"
	Replaced  Action = "Replaced"
	Removed   Action = "Removed"
	Kept      Action = "Kept"      // exists under None, its entry failed, or a secretkit.Writer skipped its removal
	Unchanged Action = "Unchanged" // is up to date under Replace
	Undecided Action = "Undecided" // may depend on a value that a dry run did not generate
)

// Writes reports whether the action is known to change the stored data.
func (a Action) Writes() bool { return a == Created || a == Replaced || a == Removed }

// Reason is why a key is written.
type Reason string

// The reasons.
const (
	ReasonAbsent        Reason = "Absent"
	ReasonSourceChanged Reason = "SourceChanged"
	ReasonTokenChanged  Reason = "TokenChanged"
	ReasonInputsChanged Reason = "InputsChanged"
	ReasonDue           Reason = "Due" // the value has reached its MaxAge or its renewal time
	ReasonPartialGroup  Reason = "PartialGroup"
	ReasonUndeclared    Reason = "Undeclared"
	ReasonPublished     Reason = "Published" // the next value becomes the current one
	ReasonAbandoned     Reason = "Abandoned" // the next value is removed
	ReasonReverted      Reason = "Reverted"  // the previous value becomes the current one again
	ReasonFinished      Reason = "Finished"  // the previous value is removed
)

// These reasons are for the certificates of package pki.
const (
	ReasonCAChanged    Reason = "CAChanged"    // a leaf or a bundle follows its CA
	ReasonHostsChanged Reason = "HostsChanged" // a leaf is declared with other hosts
	ReasonSpecChanged  Reason = "SpecChanged"  // it is declared with another subject, kind of key, usage or lifetime
	ReasonUnusable     Reason = "Unusable"     // a certificate is damaged, lacks its key or is not valid yet
)
