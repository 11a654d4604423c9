package policy

import (
	"fmt"
	"slices"
	"time"
)

// Stored is what a store holds now.
type Stored struct {
	// Data is every key, ours and others'. An empty value counts as present.
	Data Data
	// State is the State of the last Decision that was stored, if any.
	State State
	// Salt keys the fingerprints in State. Make it random, and store it once.
	Salt []byte `json:"-"`
}

// Format prints the key names, whatever the verb. Without it, a verb that fmt
// rejects would print Data past its methods.
func (s Stored) Format(f fmt.State, verb rune) { s.Data.Format(f, verb) }

// State is what the next decision needs to know of each key. It holds no value.
// Store it in the same write as the data; its JSON form is stable.
type State map[string]KeyState

// KeyState is the State of one key.
type KeyState struct {
	// Keep says that the key was last declared under None, and so stays when it
	// is no longer declared.
	Keep bool `json:"keep,omitempty"`
	// Generated says that the value cannot be made again.
	Generated bool `json:"generated,omitempty"`
	// Found says that the value was there before its entry, and has not been
	// written since. It is someone else's, and is never removed.
	Found bool `json:"found,omitempty"`
	// Token and Inputs are fingerprints of the Triggers of those names.
	Token  string `json:"token,omitempty"`
	Inputs string `json:"inputs,omitempty"`

	// Fingerprint is that of the value that the fields below describe. They do
	// not count for any other.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Made is when the value was made or first seen, for Triggers.MaxAge.
	Made time.Time `json:"made,omitzero"`
	// Supplied says that the value is the user's own.
	Supplied bool `json:"supplied,omitempty"`
	// StageKey says that this is one, which goes when its entry's key does.
	StageKey bool `json:"stageKey,omitempty"`
}

// Decision is what the store should hold next. Its maps and values may be the
// very ones of Stored.
type Decision struct {
	// Data is every key, ours and others'.
	Data Data
	// State may change while Data does not, as when a token is first recorded.
	// Store it then too.
	State State
	// Verdicts has the declared keys in order, and then removed ones by name.
	// A Previous key or a stage key that stays absent has none.
	Verdicts []Verdict
	// Stages has the stage of each rotation that is under way once Data is stored,
	// by each of its entry's keys.
	Stages map[string]Stage
	// RecheckAt is when the next value comes due, or zero. During a rotation and at
	// its end, it is a few seconds after the entry's When.Now, if that is set.
	RecheckAt time.Time
}

// Format prints the verdicts, whatever the verb.
func (d Decision) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, d.Verdicts) }

// Changed reports whether the data has to be written.
func (d Decision) Changed() bool {
	return slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Action.Writes() })
}

// Verdict says what happens to a key, and why.
type Verdict struct {
	Key    string
	Action Action
	// Reason is empty unless the action writes.
	Reason Reason
}

// Action is what happens to a key.
type Action string

// The actions.
const (
	Created   Action = "Created"
	Replaced  Action = "Replaced"
	Removed   Action = "Removed"
	Kept      Action = "Kept"      // present under None; from a Writer, also a removal that it held back
	Unchanged Action = "Unchanged" // under Replace, and up to date
	Undecided Action = "Undecided" // in a Preview: it may depend on a value not yet made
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
	ReasonDue           Reason = "Due"
	ReasonPartialGroup  Reason = "PartialGroup"
	ReasonUndeclared    Reason = "Undeclared"
	ReasonPublished     Reason = "Published" // the next value becomes the current one
	ReasonAbandoned     Reason = "Abandoned" // the next value becomes the previous one
	ReasonFinished      Reason = "Finished"  // the previous value goes
)
