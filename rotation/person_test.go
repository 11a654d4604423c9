package rotation_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// held is a reconcile whose gates are all closed.
func (w *world) held() rotation.Status {
	w.t.Helper()
	plan := w.plan(closed)
	plan.Publish = plan.Revoke
	status, err := rotation.Drive(ctx, w.ensure(), "password", plan)
	must(w.t, err)
	return status
}

func TestForceActsOnOneRotation(t *testing.T) {
	w := newWorld(t)
	w.triggers.Window = window(t, "0 2 * * SUN", time.Hour, "")
	w.request()
	first := w.held()
	w.annotate("force", "other-1, "+first.Name+"\n")

	w.refusal = errors.New("connection refused")
	status, _ := w.try(open)
	same(t, "while the server is down", policy.Proposed, status.Stage)
	w.refusal = nil
	same(t, "stages", []policy.Stage{policy.Published, ""}, []policy.Stage{w.held().Stage, w.held().Stage})
	if changes := w.secret().Annotations["secretkit/changes"]; !strings.Contains(changes, `"reason":"TokenChanged","step":"Finished","forced":true`) {
		t.Error(changes)
	}

	w.token++ // The clock stands still, and the annotation is forgotten.
	if next := w.held(); next.Name == first.Name || next.Stage != "" || w.made != 2 {
		t.Errorf("the next rotation is %v", next)
	}
}

func TestForceCanNameOneStage(t *testing.T) {
	w := newWorld(t)
	w.triggers.Window = window(t, "0 2 * * SUN", time.Hour, "")
	w.request()
	name := w.held().Name
	for _, step := range [][2]string{{"Published", ""}, {"Pending", "Proposed"}, {"proposed", "Published"}, {"Published", ""}} {
		w.annotate("force", name+"/"+step[0])
		w.held()
		same(t, "the stage after forcing "+step[0], step[1], string(w.held().Stage))
	}
	same(t, "what the server accepts", []string{"value-2"}, w.accepted)
}

func TestAbandonedRotationSaysSoAndPauses(t *testing.T) {
	w := newWorld(t)
	w.triggers.MaxAge = 30 * day
	w.held()
	w.now = w.now.Add(30 * day)
	name, shown := w.held().Name, w.ensure()
	w.token++ // It waits behind the rotation.
	w.annotate("abandon", name)
	if _, err := rotation.Drive(ctx, shown, "password", w.plan(open)); !errors.Is(err, secretkit.ErrStale) {
		t.Fatalf("a reconcile from before the annotation gives %v", err)
	}

	abandonedAt := w.now
	for _, later := range []time.Duration{0, time.Hour, day - time.Second} {
		w.now = abandonedAt.Add(later)
		status := w.held()
		same(t, "what the server accepts", []string{"value-1"}, w.accepted)
		same(t, "AbandonedAt", abandonedAt, status.AbandonedAt.Time)
		if later == 0 {
			same(t, "RecheckAt", w.now.Add(5*time.Second), status.RecheckAt)
		} else {
			same(t, "RecheckAt", abandonedAt.Add(day), status.RecheckAt)
			same(t, "WaitingFor", "the last rotation was abandoned, and no other starts by itself before 2030-02-07T12:00:00Z", status.WaitingFor)
		}
	}
	w.token++
	w.held()
	if status := w.held(); status.Stage != policy.Proposed || status.AbandonedAt != nil {
		t.Errorf("a new request gives %v", status)
	}
}

func TestRotationCanBeAbandonedBeforeItsWindow(t *testing.T) {
	w := newWorld(t)
	w.triggers.Window = window(t, "0 2 * * SUN", time.Hour, "")
	w.request()
	pending := w.held()
	w.annotate("abandon", pending.Name)
	w.held()
	w.now = pending.RecheckAt
	if status := w.held(); status.Name != "" || status.WaitingFor != "" || status.AbandonedAt == nil || w.made != 1 {
		t.Errorf("in the window, the status is %v", status)
	}
	w.token++
	same(t, "the stage after a new request", policy.Proposed, w.held().Stage)
}

func TestPublishedRotationThatIsAbandonedKeepsBothValues(t *testing.T) {
	w := newWorld(t)
	name := w.publish().Name
	w.annotate("abandon", name)
	w.annotate("force", name)
	status, err := w.try(open)
	says(t, err, "cannot be abandoned")
	same(t, "the stage", policy.Published, status.Stage)
	_, err = w.ensure().Advance(ctx, "password")
	says(t, err, "cannot be abandoned")
	w.annotate("abandon", "")
	same(t, "the stage without the annotation", "", w.reconcile(open).Stage)
}
