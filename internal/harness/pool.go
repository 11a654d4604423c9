package harness

import (
	"sync"
	"time"
)

// A pool overlaps the runs of a process, which mostly sleeps. The search and the
// replays each have a goroutine, but only one of them goes on at a time: it gives
// up its turn while it waits for a run. So they share their state with no other lock.
type pool struct {
	slots chan struct{}
	line  chan struct{} // lets one run that is not urgent wait for a slot at a time
	turn  sync.Mutex
	all   sync.WaitGroup
}

// newPool returns one in which it is the caller's turn.
func newPool(jobs int) *pool {
	p := &pool{slots: make(chan struct{}, jobs), line: make(chan struct{}, 1)}
	p.turn.Lock()
	return p
}

// start runs work once there is a free slot, and returns what waits for its end.
func (p *pool) start(urgent bool, work func()) (wait func()) {
	done := make(chan struct{})
	p.all.Go(func() {
		defer close(done)
		if urgent {
			p.slots <- struct{}{}
		} else {
			p.line <- struct{}{}
			p.slots <- struct{}{}
			<-p.line
		}
		defer func() { <-p.slots }()
		work()
	})
	return func() { p.yield(func() { <-done }) }
}

// spawn calls code in a turn of its own, and returns what waits for its end.
func (p *pool) spawn(code func()) (wait func()) {
	done := make(chan struct{})
	p.all.Go(func() {
		defer close(done)
		p.turn.Lock()
		defer p.turn.Unlock()
		code()
	})
	return func() { p.yield(func() { <-done }) }
}

func (p *pool) yield(wait func()) {
	p.turn.Unlock()
	defer p.turn.Lock()
	wait()
}

// A stagger starts the runs of one schedule in different seconds. What an operator
// derives from the time would otherwise look fixed.
type stagger struct {
	mu   sync.Mutex
	last time.Time
}

// next returns how long a run has to wait.
func (s *stagger) next() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := max(0, time.Until(s.last.Add(time.Second)))
	s.last = time.Now().Add(wait)
	return wait
}
