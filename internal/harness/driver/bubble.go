package driver

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	// A run normally takes milliseconds. One that takes longer is looked at once a second.
	lookEvery = time.Second
	// It is given up when none of its goroutines could run for this many looks in a row,
	networkLooks, lockLooks = 3, 8
	// or at the latest after this many.
	mostLooks = 120
)

// InBubble calls run in a testing/synctest bubble, where time.Now follows the
// schedule and a backoff costs nothing.
func InBubble(t *testing.T, run func() error) error {
	done := make(chan error, 1)
	var bubble atomic.Pointer[string]
	go func() {
		err := errors.New("the test failed inside a function of the Subject")
		var finished bool
		defer func() {
			// A bubble panics when all its goroutines are blocked. After the
			// schedule, those are only ones that the operator left behind.
			if p := recover(); p != nil && !finished {
				err = fmt.Errorf("the reconciler blocks for ever: %v", p)
			}
			done <- err
		}()
		synctest.Test(t, func(*testing.T) {
			id := currentBubble()
			bubble.Store(&id)
			err = Try(run)
			finished = true
		})
	}()
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var blocked int
	for range mostLooks {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
		}
		running, network := look(bubble.Load())
		if blocked++; running {
			blocked = 0
		}
		switch {
		case blocked >= networkLooks && network:
			return errors.New("the operator waits on the network. Simulated time cannot pass meanwhile: " +
				"give it a fake in place of the outside service, or set Subject.RealTime")
		case blocked >= lockLooks:
			return errors.New("the operator waits for a mutex whose holder sleeps, or for a channel that was made outside Subject.New " +
				"and Subject.Setup. Simulated time cannot pass meanwhile: set Subject.RealTime")
		}
	}
	return fmt.Errorf("one schedule has run for %v; if the operator uses the network or other processes, set Subject.RealTime", mostLooks*lookEvery)
}

// The header of a stack trace is the only place that names a goroutine's bubble.
var goroutineHeader = regexp.MustCompile(`(?m)^goroutine \d+ \[([^\],]*)[^\]]*synctest bubble (\d+)`)

// currentBubble returns "" outside any bubble.
func currentBubble() string {
	var stack [128]byte
	if m := goroutineHeader.FindSubmatch(stack[:runtime.Stack(stack[:], false)]); m != nil {
		return string(m[2])
	}
	return ""
}

// look reports whether any goroutine of a bubble can run, and whether one waits
// on the network, perhaps through a connection that was opened outside.
func look(bubble *string) (running, network bool) {
	var dump strings.Builder
	if bubble == nil || *bubble == "" || pprof.Lookup("goroutine").WriteTo(&dump, 2) != nil {
		return true, false
	}
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		m := goroutineHeader.FindStringSubmatch(stack)
		if m == nil || m[2] != *bubble || strings.Contains(m[1], "durable") {
			continue
		}
		switch state := m[1]; {
		case state == "IO wait", state == "select" && (strings.Contains(stack, "\nnet.") || strings.Contains(stack, "\nnet/http.")):
			network = true
		case state != "select" && !strings.HasPrefix(state, "chan ") && !strings.HasPrefix(state, "sync."):
			running = true
		}
	}
	return running, network
}
