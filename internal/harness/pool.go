package harness

import "sync"

// A pool overlaps the runs of a binary, which spends most of its time sleeping.
//
// The search and each replay have their own goroutine, but only the one that holds turn
// executes. It releases turn while it waits for a run. The goroutines can therefore share
// state without any other lock.
type pool struct {
	slots chan struct{}
	queue chan struct{} // lets one non-urgent run at a time wait for a slot; a mutex would stop simulated time
	turn  sync.Mutex
	all   sync.WaitGroup // the runs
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

// spawn calls code in a new goroutine of group, which holds turn.
func (p *pool) spawn(group *sync.WaitGroup, code func()) {
	group.Go(func() {
		p.turn.Lock()
		defer p.turn.Unlock()
		code()
	})
}

func (p *pool) yield(wait func()) {
	p.turn.Unlock()
	defer p.turn.Lock()
	wait()
}
