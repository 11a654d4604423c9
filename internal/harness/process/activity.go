package process

import (
	"time"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// An activity tells progress from polling. An operator may read, and write its
// status, for ever; it is at rest when it has done nothing new for long enough.
type activity struct {
	silent  time.Duration // since anything new
	longest time.Duration // the longest of those since the last change
	// These start again with each change.
	requests map[string]bool
	statuses map[status]bool
	refusals map[state.ID]int
	refused  *trace.Failed // a write that the server keeps refusing
}

type status struct {
	state.Path
	value string
}

// oftenRefused is how many times an invalid write is sent by an operator that retries it.
const oftenRefused = 3

func newActivity() activity {
	return activity{requests: map[string]bool{}, statuses: map[status]bool{}, refusals: map[state.ID]int{}}
}

func (a *activity) wait(d time.Duration) {
	a.silent += d
	a.longest = max(a.longest, a.silent)
}

// request notes one that is served.
func (a *activity) request(key string) {
	if !a.requests[key] {
		a.requests[key], a.silent = true, 0
	}
}

// status notes a write of a status, and reports whether it says anything new. Times,
// counts and messages can differ in each reconcile.
func (a *activity) status(w trace.Write) (news bool) {
	for _, d := range w.Diff {
		s := status{d.Path, d.B}
		if !trace.PlainWord(d.B) || d.B != "" && d.B[0] <= '9' {
			s.value = ""
		}
		if !a.statuses[s] {
			a.statuses[s], a.silent, news = true, 0, true
		}
	}
	return news
}

// refusal notes a write that the server found invalid.
func (a *activity) refusal(f trace.Failed) {
	if a.refusals[f.ID]++; a.refusals[f.ID] >= oftenRefused {
		a.refused = &f
	}
}
