// Package decide gives the library's planners the parts of package policy's decider that are no
// public API: previews, and the whole state of a key. It imports no Kubernetes code.
package decide

import "context"

// A Request is a policy.Stored, and what to do with it.
type Request struct {
	Data  map[string][]byte
	State State
	Salt  []byte
	// Keys is what Decider.Keys has returned for the entries.
	Keys []string

	// Preview is for a dry run or for cached data. No generator is called, and no source of a
	// missing key. If the decision needs such a value, only its verdicts and stages are set.
	Preview bool
	// End, if set, also ends a stage.
	End *StageEnd
}

// A StageEnd asks to end the stage of the entry that declares Key.
type StageEnd struct {
	Key     string
	Abandon bool
}

// A Decider holds the functions of package policy. Its parameters are policy.Entry and
// policy.Decision, which this package cannot import.
type Decider[Entry, Decision any] struct {
	// Keys validates the entries, and returns the keys that they declare, without stage keys.
	Keys func([]Entry) ([]string, error)
	// Decide returns the next state beside the decision, whose own State is empty.
	Decide func(context.Context, Request, []Entry) (Decision, State, error)
}

var registered any

// Register is called by package policy when it is initialized.
func Register[Entry, Decision any](d Decider[Entry, Decision]) { registered = d }

// Registered returns what package policy has registered.
func Registered[Entry, Decision any]() Decider[Entry, Decision] {
	return registered.(Decider[Entry, Decision])
}
