package process

import (
	"sync/atomic"
	"time"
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

// A Pace is what the runs of one check have learned of the operator's pauses.
// It is safe for concurrent use.
type Pace struct {
	// Settle is the least silence that a careful run takes for rest.
	Settle time.Duration

	pause atomic.Int64
}

// Pause returns the longest silence after which the operator has made a change.
func (p *Pace) Pause() time.Duration { return time.Duration(p.pause.Load()) }

func (p *Pace) learn(pause time.Duration) {
	for known := p.pause.Load(); int64(pause) > known && !p.pause.CompareAndSwap(known, int64(pause)); {
		known = p.pause.Load()
	}
}

// Hasty returns the silence that the search takes for rest. It allows for a
// backoff, which doubles.
func (p *Pace) Hasty() time.Duration { return max(leastPatience, 2*p.Pause()+lull/2) }

// Careful returns the silence that a replay takes for rest.
func (p *Pace) Careful() time.Duration { return max(p.Settle, 2*p.Hasty()) }
