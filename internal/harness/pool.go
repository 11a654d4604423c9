package harness

import (
	"sync"
	"time"
)

// A pool overlaps the runs of a binary, which spends most of its time sleeping.
//
// The search and each replay have their own goroutine, but only the one that holds turn
// executes. It releases turn while it waits for a run. The goroutines can therefore share
// state without any other lock.
type pool struct {
	slots chan struct{}
	queue chan struct{} // lets only one non-urgent run at a time wait for a slot
	turn  sync.Mutex
	all   sync.WaitGroup
}

// newPool returns a pool whose turn the caller holds.
func newPool(jobs int) *pool {
	p := &pool{slots: make(chan struct{}, jobs), queue: make(chan struct{}, 1)}
	p.turn.Lock()
	return p
}

// start runs work when a slot is free. It returns a function that waits for work to finish.
func (p *pool) start(urgent bool, work func()) (wait func()) {
	done := make(chan struct{})
	p.all.Go(func() {
		defer close(done)
		if urgent {
			p.slots <- struct{}{}
		} else {
			p.queue <- struct{}{}
			p.slots <- struct{}{}
			<-p.queue
		}
		defer func() { <-p.slots }()
		work()
	})
	return func() { p.yield(func() { <-done }) }
}

// spawn calls code in a new goroutine that holds turn. It returns a function that waits for
// code to finish.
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

// A stagger starts the runs of one schedule in different seconds. Otherwise a value that
// the operator derives from the time would look constant.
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
