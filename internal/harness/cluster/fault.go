package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// An Attempt is one reconcile, or one pass of the background job. Calls outside
// any attempt are recorded, and no fault strikes them.
type Attempt struct {
	Fault schedule.Fault
	// Cancel is called when the fault is a crash.
	Cancel func()
	// Survey asks for Made.
	Survey bool
	// TakeName is called before the create that the fault strikes.
	TakeName func(id state.ID, data map[string][]byte)
	// EditSource is called after the read that the fault strikes.
	EditSource func(state.ID)

	// The results, once End has returned.
	Calls   schedule.Calls
	Made    []schedule.Call // the reads and writes, in order
	Crashed bool
	Torn    bool // it read two versions of a source

	versions map[state.ID]string
}

func (a *Attempt) strikes(kind schedule.FaultKind) bool {
	return a.Fault == schedule.Fault{Kind: kind, N: a.Calls.Of(kind)}
}

// Begin starts an attempt.
func (c *Cluster) Begin(a *Attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a.versions = map[state.ID]string{}
	c.attempt = a
}

// End ends the attempt.
func (c *Cluster) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempt = nil
}

// Revive lets calls through again after a crash. A panic cannot stop a process
// from another goroutine, so a crash makes every later call fail instead, which
// leaves the same cluster.
func (c *Cluster) Revive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dead = false
}

func errInjected() *apierrors.StatusError {
	return apierrors.NewServiceUnavailable("fault injected by secrettest")
}

func errLostReply() *apierrors.StatusError {
	return apierrors.NewTimeoutError("reply dropped by secrettest", 0)
}

func (c *Cluster) touch(kind string) {
	c.record.Count(func(s *trace.Stats) {
		s.Reads++
		s.TouchedSecret = s.TouchedSecret || kind == "Secret"
	})
}

// admitRead returns the error of a read that is to fail.
func (c *Cluster) admitRead(what string, id state.ID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dead {
		return errInjected()
	}
	if a := c.attempt; a != nil {
		a.note(false, what, id, c.objects[id])
		if a.Calls.Reads++; a.strikes(schedule.FailRead) {
			c.record.Add(trace.Struck{Fault: schedule.FailRead, Call: what})
			c.record.Note("its " + what + " FAILS")
			return errInjected()
		}
	}
	c.touch(id.Kind)
	return nil
}

// sawSecret notes the version of a source that was read, and may then have it edited.
func (c *Cluster) sawSecret(secret *corev1.Secret) {
	id := SecretID(secret)
	c.record.Count(func(s *trace.Stats) {
		if s.Read == nil {
			s.Read = map[state.ID]bool{}
		}
		s.Read[id] = true
	})
	c.mu.Lock()
	a := c.attempt
	if a == nil || !c.claimed[id] {
		c.mu.Unlock()
		return
	}
	version := fmt.Sprint(secret.Data)
	if earlier, ok := a.versions[id]; ok && earlier != version {
		a.Torn = true
	}
	a.versions[id] = version
	a.Calls.SourceReads++
	strikes := a.strikes(schedule.RaceSource)
	c.mu.Unlock()
	if strikes {
		a.EditSource(id)
	}
}

// A write is one call of the operator that may change an object.
type write struct {
	verb   string
	ref    ref // with no name for a generated one, and for a delete of many
	dryRun bool
	// data returns what a Secret is to hold, as far as the call tells.
	data func() map[string][]byte
	// send makes the call, and returns the object's name. If the reply is lost,
	// it must leave the caller's object alone.
	send func(lost bool) (name string, err error)
}

func (w write) String() string {
	if w.dryRun {
		return "dry-run " + w.verb + " of " + w.ref.id().String()
	}
	return w.verb + " of " + w.ref.id().String()
}

// admitWrite says whether a write is to be sent, and whether its reply is then lost.
func (c *Cluster) admitWrite(what string, id state.ID) (send, lost bool) {
	c.record.Count(func(s *trace.Stats) {
		s.Writes++
		s.TouchedSecret = s.TouchedSecret || id.Kind == "Secret" || id.Kind == state.Outside
	})
	a := c.attempt
	if c.dead || a == nil {
		return !c.dead, false
	}
	a.note(true, what, id, c.objects[id])
	if a.Calls.Writes++; a.strikes(schedule.FailWrite) {
		c.record.Add(trace.Struck{Fault: schedule.FailWrite, Call: what, ID: id})
		c.record.Note("its " + what + " FAILS")
		return false, false
	}
	if a.strikes(schedule.Crash) {
		c.dead, a.Crashed = true, true
	}
	return true, c.dead || a.strikes(schedule.LoseReply)
}

func (c *Cluster) loseReply(a *Attempt, what string) error {
	if a.Fault.Kind == schedule.Crash {
		c.record.Note("CRASHES after its " + what)
		a.Cancel()
	} else {
		c.record.Note("the reply to its " + what + " is LOST")
	}
	return errLostReply()
}

func (c *Cluster) write(w write) error {
	secret := w.ref.id().Kind == "Secret"
	if secret && w.verb == "create" && !w.dryRun {
		c.beforeSecretCreate(w)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	failed := func(reason, message string) {
		f := trace.Failed{ID: w.ref.id(), Reason: reason, Message: message}
		if secret {
			f.Data = w.data()
		}
		c.record.Add(f)
	}
	send, lost := c.admitWrite(w.String(), w.ref.id())
	if !send {
		failed("", "")
		return errInjected()
	}
	if err := c.admit(w.ref); err != nil {
		return err
	}
	name, err := w.send(lost)
	switch {
	case err != nil:
		reason := string(apierrors.ReasonForError(err))
		failed(reason, err.Error())
		c.record.Note(fmt.Sprintf("its %s is refused (%s)", w, reason))
	case w.dryRun:
		failed("", "")
		c.record.Note("makes a " + w.String())
	default:
		refs := []ref{c.named(w.ref, name)}
		if refs[0].key.Name == "" {
			refs = c.refs()
		}
		if len(c.observe(trace.Write{ByOperator: true, Verb: w.verb}, refs...)) > 0 && c.AfterWrite != nil {
			c.AfterWrite(c.backend.cache())
		}
	}
	if lost {
		return c.loseReply(c.attempt, w.String())
	}
	return err
}

func (c *Cluster) beforeSecretCreate(w write) {
	c.mu.Lock()
	a := c.attempt
	if a == nil || c.dead {
		c.mu.Unlock()
		return
	}
	a.Calls.SecretCreates++
	strikes := a.strikes(schedule.TakeName)
	c.mu.Unlock()
	if strikes {
		a.TakeName(w.ref.id(), w.data())
	}
}

// ReadOutside runs one read of an outside store, or fails without running it.
func (c *Cluster) ReadOutside(read func() error) error {
	if err := c.admitRead("read of the outside store", state.ID{Kind: state.Outside}); err != nil {
		return err
	}
	return read()
}

// WriteOutside runs one write to an outside store, fails without running it, or
// runs it and loses the reply.
func (c *Cluster) WriteOutside(write func() error) error {
	const what = "write to the outside store"
	c.mu.Lock()
	a := c.attempt
	send, lost := c.admitWrite(what, state.ID{Kind: state.Outside})
	c.mu.Unlock()
	if !send {
		return errInjected()
	}
	c.record.Add(trace.Sent{})
	err := write() // The author's code may block, so the lock is not held.
	if c.AfterWrite != nil {
		c.Inspect(c.AfterWrite)
	}
	if lost {
		return c.loseReply(a, what)
	}
	return err
}
