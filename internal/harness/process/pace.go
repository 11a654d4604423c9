package process

import (
	"sync"
	"time"

	"github.com/secretkit/secretkit/internal/harness/state"
)

const (
	// tick is how often a process is looked at.
	tick = 25 * time.Millisecond
	// lull ends a round. It is longer than the 100 ms for which controller-runtime
	// sleeps while an informer starts.
	lull = 200 * time.Millisecond
	// leastPatience covers the first six retries of a work queue.
	leastPatience = 300 * time.Millisecond
	// Time in which a process is busy counts only as one part in busyShare. So a slow
	// machine makes the wait longer, and a process that never sleeps does not make it endless.
	busyShare = 20
)

// A change is one of the operator's. The zero value stands for none since it was last at rest.
type change struct {
	state.ID
	created bool
}

// A Pace is what the runs of one check have learned of the operator's pauses. It
// keeps them by the change that they follow: a work queue's backoff can grow to
// many seconds in one place, and say nothing of any other. It is safe for concurrent use.
type Pace struct {
	// Settle is the least silence that a careful run takes for rest.
	Settle time.Duration

	mu      sync.Mutex
	pauses  map[change]time.Duration
	longest time.Duration
	next    map[state.ID]state.ID // the object that it first created after another
}

// learn notes that the operator went on after a pause. A pause of 0 may also mean that it did not.
func (p *Pace) learn(after change, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses == nil {
		p.pauses = map[change]time.Duration{}
	}
	p.pauses[after], p.longest = max(p.pauses[after], pause), max(p.longest, pause)
}

// learnOrder notes the objects that the operator creates for the samples.
func (p *Pace) learnOrder(created []state.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next = map[state.ID]state.ID{}
	for i := 1; i < len(created); i++ {
		p.next[created[i-1]] = created[i]
	}
}

// hasty returns the silence that the search takes for rest. It allows for a
// backoff, which doubles.
func (p *Pace) hasty(after change, exists func(state.ID) bool) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	pause, known := p.pauses[after]
	if !known {
		pause = min(p.longest, p.Settle/2)
	}
	if next, ok := p.next[after.ID]; ok && after.created && !exists(next) { // It is only halfway.
		pause = max(pause, p.Settle)
	}
	return max(leastPatience, 2*pause+lull/2)
}
