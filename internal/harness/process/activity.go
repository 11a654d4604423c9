package process

import (
	"time"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// An activity distinguishes progress from polling. An operator may keep reading
// objects and writing its status forever, so it counts as idle once it has done
// nothing new for long enough.
type activity struct {
	silent  time.Duration // the time since the operator did anything new
	longest time.Duration // the longest such time since the last change
	// These fields are reset after each change.
	requests map[string]bool
	statuses map[status]bool
	refusals map[state.ID]int
	refused  *trace.Failed // a write that the server keeps rejecting
}

type status struct {
	state.Path
	value string
}

// minRefusals is how often a write must be rejected as invalid to count as retried.
const minRefusals = 3

func newActivity() activity {
	return activity{requests: map[string]bool{}, statuses: map[status]bool{}, refusals: map[state.ID]int{}}
}

func (a *activity) wait(d time.Duration) {
	a.silent += d
	a.longest = max(a.longest, a.silent)
}

// request records a served request.
func (a *activity) request(key string) {
	if !a.requests[key] {
		a.requests[key] = true
		a.silent = 0
	}
}

// status records a status write, and reports whether it contains anything new. It
// ignores the values of times, counts and messages, which can differ in each
// reconcile.
func (a *activity) status(w trace.Write) (news bool) {
	for _, d := range w.Diff {
		s := status{d.Path, d.B}
		if !guess.PlainWord(d.B) || d.B != "" && d.B[0] <= '9' {
			s.value = ""
		}
		if !a.statuses[s] {
			a.statuses[s] = true
			a.silent = 0
			news = true
		}
	}
	return news
}

// refusal records a write that the server rejected as invalid.
func (a *activity) refusal(f trace.Failed) {
	a.refusals[f.ID]++
	if a.refusals[f.ID] >= minRefusals {
		a.refused = &f
	}
}
