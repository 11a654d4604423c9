package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// A database has one login for each App. It fails the test if a running pod is locked out.
type database struct {
	t      *testing.T
	mu     sync.Mutex
	logins map[string]*login
}

type login struct {
	passwords []string // every one that it has ever been given
	accepted  []string
	// history has each change of accepted, with the passwords numbered: "1", "1+2", "2+1", "2".
	history []string
	pods    map[string]string // the password of each
}

func (d *database) with(app string, do func(*login)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logins[app] == nil {
		d.logins[app] = &login{pods: map[string]string{}}
	}
	l := d.logins[app]
	do(l)
	for pod, password := range l.pods {
		if !slices.Contains(l.accepted, password) {
			d.t.Errorf("pod %s is locked out, after the database accepted %v", pod, l.history)
			delete(l.pods, pod)
		}
	}
}

func (d *database) accept(app string, values []policy.Data) {
	d.with(app, func(l *login) {
		var numbers []string
		l.accepted = nil
		for _, data := range values {
			password := string(data["password"])
			if !slices.Contains(l.passwords, password) {
				l.passwords = append(l.passwords, password)
			}
			l.accepted = append(l.accepted, password)
			numbers = append(numbers, fmt.Sprint(slices.Index(l.passwords, password)+1))
		}
		l.history = slices.Compact(append(l.history, strings.Join(numbers, "+")))
	})
}

func (d *database) history(app string) (history string) {
	d.with(app, func(l *login) { history = strings.Join(l.history, ", ") })
	return history
}

// number returns 1 for an App's first password, 2 for its second, and 0 for an unknown one.
func (d *database) number(app string, password []byte) (n int) {
	d.with(app, func(l *login) { n = slices.Index(l.passwords, string(password)) + 1 })
	return n
}

// sweeps adds up the reports of one cluster's sweeper, across restarts of the operator.
type sweeps struct {
	mu    sync.Mutex
	total sweepTotal
}

type sweepTotal struct {
	deleted []string
	// These count the sweeps that saw a living owner, that failed, and that could not read an owner.
	spared, failed, ownerUnread int
}

func (s *sweeps) add(report ownership.Report, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range report.Deleted {
		s.total.deleted = append(s.total.deleted, key.Name)
	}
	s.total.spared += min(1, report.Counts[ownership.ReasonOwnerExists])
	s.total.ownerUnread += min(1, report.Counts[ownership.ReasonOwnerReadFailed])
	if err != nil {
		s.total.failed++
	}
}

func (s *sweeps) sum() sweepTotal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}
