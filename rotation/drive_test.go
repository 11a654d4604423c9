package rotation_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

func TestNoLoginFailsInAnyOrderOfEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.triggers.MaxAge = 30 * day
		w.reconcile(open)
		stored := func() string { return string(w.secret().Data["password"]) }
		loaded, tokenExpires := stored(), map[string]time.Time{} // A token lasts an hour.
		reloaded := rotation.GateFunc(func(context.Context) (string, error) {
			if loaded != stored() {
				return "the client has not reloaded", nil
			}
			return "", nil
		})
		reconcile := func(*rapid.T) {
			if _, err := w.try(reloaded, rotation.After(time.Hour)); !errors.Is(err, rotation.ErrStalled) && !errors.Is(err, w.refusal) {
				must(t, err)
			}
		}
		reload := func(*rapid.T) {
			tokenExpires[loaded] = w.now.Add(time.Hour)
			loaded = stored()
		}
		t.Repeat(map[string]func(*rapid.T){
			"reconcile":           reconcile,
			"reconcile again":     reconcile,
			"die after Ensure":    func(*rapid.T) { w.ensure(); w.restart() },
			"request":             func(*rapid.T) { w.token++ },
			"reload":              reload,
			"the server is down":  func(*rapid.T) { w.refusal = errors.New("connection refused") },
			"the server is there": func(*rapid.T) { w.refusal = nil },
			"wait": func(t *rapid.T) {
				w.now = w.now.Add(rapid.SampledFrom([]time.Duration{time.Minute, 59 * time.Minute, 31 * day}).Draw(t, "time"))
			},
			"": func(t *rapid.T) {
				inUse := []string{loaded, stored()}
				for value, expires := range tokenExpires {
					if expires.After(w.now) {
						inUse = append(inUse, value)
					}
				}
				if slices.ContainsFunc(inUse, func(v string) bool { return !slices.Contains(w.accepted, v) }) {
					t.Fatalf("%q are in use, and the server accepts %q", inUse, w.accepted)
				}
			},
		})
		w.refusal, w.triggers.MaxAge = nil, 0
		for range 12 { // enough for the rotation in progress, and one that was requested behind it
			reconcile(t)
			reload(t)
			w.now = w.now.Add(time.Hour)
		}
		same(t, "what the server accepts at rest", []string{stored()}, w.accepted)
	})
}

func TestEachCallEndsAtMostOneStage(t *testing.T) {
	w := newWorld(t)
	w.reconcile(open)
	w.token++
	var got []string
	for range 3 {
		status := w.reconcile(open)
		got = append(got, fmt.Sprint(w.accepted, " ", status.Stage, " ", status.Reason, " ", !status.RecheckAt.IsZero()))
	}
	same(t, "steps", []string{"[value-1 value-2] Published TokenChanged true", "[value-2 value-1]   true", "[value-2]   false"}, got)
	same(t, "the annotation at rest", "", w.secret().Annotations["secretkit/rotations"])
}

func TestAcceptNeverGetsStaleValues(t *testing.T) {
	w := newWorld(t)
	atRest := w.ensure()
	w.token++
	proposed := w.ensure()
	w.reconcile(open)
	for _, old := range []secretkit.Result{atRest, proposed} {
		w.accepted = nil
		status, err := rotation.Drive(ctx, old, "password", w.plan(open))
		if recorded := (rotation.Status{Key: "password"}); !errors.Is(err, secretkit.ErrStale) || w.accepted != nil || status.Record(&recorded) {
			t.Errorf("the error is %v, the server got %q, and the status is %v", err, w.accepted, status)
		}
	}
}

func TestGroupIsAcceptedInPairs(t *testing.T) {
	w := newWorld(t)
	login := policy.Entry{Update: policy.Replace, Staged: true, Group: policy.Group{
		Keys: []string{"username", "password"},
		Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return policy.Data{"username": fmt.Append(nil, "role-", w.token), "password": fmt.Append(nil, "word-", w.token)}, nil
		},
	}}
	var got []string
	for _, w.token = range []int{1, 2, 2} {
		login.When.Token = policy.Text(fmt.Sprint(w.token))
		_, err := rotation.Drive(ctx, w.ensureSecret("app", policy.Always("host", policy.Text("db")), login), "username", rotation.Plan{
			Accept: func(_ context.Context, values []policy.Data) error {
				got = append(got, fmt.Sprintf("%s", []map[string][]byte{values[0], values[len(values)-1]}))
				return nil
			},
			Revoke: []rotation.Gate{open},
		})
		must(t, err)
	}
	one, two := "map[password:word-1 username:role-1]", "map[password:word-2 username:role-2]"
	same(t, "values", []string{"[" + one + " " + one + "]", "[" + one + " " + two + "]", "[" + two + " " + one + "]"}, got)
}

func TestUnsafePlanIsRefusedAtOnce(t *testing.T) {
	w := newWorld(t)
	w.request()
	res, nights := w.ensure(), window(t, "0 2 * * *", time.Hour, "")
	gates := func(all ...rotation.Gate) []rotation.Gate { return all }
	for text, plan := range map[string]rotation.Plan{
		"no Revoke gate":         {Accept: w.accept},
		"waits for the clients":  {Accept: w.accept, Revoke: gates(nights, &nights, rotation.Window{})},
		"neither Accept":         {Revoke: gates(open)},
		"waits for the servers":  {Publish: gates(nights), Revoke: gates(open)},
		"nil gate":               w.plan(open, nil),
		"nil GateFunc":           w.plan(rotation.GateFunc(nil)),
		"negative":               w.plan(rotation.After(-time.Hour)),
		"with its unit":          {Accept: w.accept, Revoke: gates(open), StallAfter: 30},
		"pass a Deployment":      w.plan(rotation.RolledOut(res, &corev1.Pod{}, "db")),
		"with its name":          w.plan(rotation.RolledOut(res, &appsv1.Deployment{}, "db")),
		"among the declared key": w.plan(rotation.RolledOut(res, &appsv1.Deployment{}, "db", "pasword")),
	} {
		w.writes = 0
		_, err := rotation.Drive(ctx, res, "password", plan)
		says(t, err, text)
		same(t, "the reason", outcome.ReasonInvalidInput, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
		if w.writes > 0 || w.accepted != nil {
			t.Errorf("%s: there were %d writes, and the server got %q", text, w.writes, w.accepted)
		}
	}
	_, err := rotation.Drive(ctx, res, "pasword", w.plan(open))
	says(t, err, "not that of a Staged entry")
	_, err = rotation.Drive(ctx, secretkit.Result{}, "password", w.plan(open))
	says(t, err, "the Result is empty")
}

func TestServerThatRefusesHoldsTheRotationAndLeaksNothing(t *testing.T) {
	w := newWorld(t)
	w.request()
	w.refusal = outcome.PreconditionsNotMet(errors.New("bad rule >value-2"))
	for _, stalled := range []bool{false, true} {
		status, err := w.try(open)
		same(t, "the stage", policy.Proposed, status.Stage)
		same(t, "stalled", stalled, errors.Is(err, rotation.ErrStalled))
		same(t, "the reason", outcome.ReasonPreconditionsNotMet, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
		w.now = w.now.Add(2 * time.Hour)
		if text := fmt.Sprint(err, status, w.warnings()); strings.Contains(text, "value-") || !errors.Is(err, w.refusal) {
			t.Fatal(text)
		}
	}
	w.refusal = nil
	w.reconcile(open)
	if status := w.reconcile(gate("web has value-1")); strings.Contains(status.WaitingFor, "value-") {
		t.Error(status.WaitingFor)
	}
}

func TestLostRaceHidesNoFailure(t *testing.T) {
	w := newWorld(t)
	w.publish()
	failure := errors.New("connection reset")
	_, err := w.try(rotation.GateFunc(func(context.Context) (string, error) {
		w.annotate("rotations", "")
		return "", failure
	}))
	if !errors.Is(err, failure) || errors.Is(err, secretkit.ErrStale) {
		t.Errorf("the error is %v", err)
	}
}

func TestAfterCountsFromWhenTheEarlierGatesOpened(t *testing.T) {
	w := newWorld(t)
	w.publish()
	wait := func(first rotation.Gate, d time.Duration) rotation.Status {
		w.now = w.now.Add(d)
		w.restart()
		return w.reconcile(first, rotation.After(2*day), rotation.After(day))
	}
	wait(closed, 0)
	same(t, "the first timer", w.now.Add(30*time.Minute+2*day), wait(open, 30*time.Minute).RecheckAt)
	wait(closed, day)
	same(t, "once the gate has closed again", w.now.Add(time.Minute+2*day), wait(open, time.Minute).RecheckAt)
	same(t, "the second timer", w.now.Add(3*day), wait(open, 2*day).RecheckAt)
	w.writes = 0
	same(t, "just before", policy.Published, wait(open, day-time.Second).Stage)
	same(t, "writes while it waits", 0, w.writes)
	same(t, "at the time", "", wait(open, time.Second).Stage)
	same(t, "warnings", nil, w.warnings())
}

func TestTimerFromAClockThatWasAheadStartsAgain(t *testing.T) {
	w := newWorld(t)
	w.publish()
	w.now = monday.Add(365 * day)
	w.reconcile(rotation.After(time.Hour))
	w.now = monday
	same(t, "RecheckAt", monday.Add(time.Hour), w.reconcile(rotation.After(time.Hour)).RecheckAt)
}

func TestProposalFromAClockThatWasAheadRefusesNoGate(t *testing.T) {
	w := newWorld(t)
	w.publish()
	began := regexp.MustCompile(`"began":"[^"]+"`)
	w.annotate("rotations", began.ReplaceAllString(w.secret().Annotations["secretkit/rotations"], `"began":"2999-01-01T00:00:00Z"`))
	res := w.ensure()
	same(t, "the stage", "", w.reconcile(rotation.RolledOut(res, w.stampWeb(res), "db")).Stage)
}

func TestWaitBacksOffAndThenStalls(t *testing.T) {
	w := newWorld(t)
	name := w.publish().Name
	w.writes = 0
	var recorded rotation.Status
	var calls, statusWrites int
	var err error
	for ; err == nil; calls++ {
		var status rotation.Status
		status, err = w.try(closed)
		if status.Record(&recorded) {
			statusWrites++
		}
		if err == nil {
			w.now = status.RecheckAt
		}
	}
	same(t, "calls, writes and status writes", []int{26, 1, 1}, []int{calls, w.writes, statusWrites})
	same(t, "when it stalls", monday.Add(time.Hour), w.now)
	same(t, "the error", "secret shop/app: rotation "+name+" has stalled in the stage Published, waiting since 2030-01-07T12:00:00Z: client web has not reloaded; "+
		"to end the stage regardless, run: kubectl annotate --overwrite -n shop secret app secretkit/force="+name+"/Published", err.Error())
	end := outcome.Of(ctx, errors.Join(nil, err), outcome.Options{})
	same(t, "outcome", "RotationStalled False 5m0s <nil>", fmt.Sprint(end.Condition.Reason, " ", end.Condition.Status, " ", end.Result.RequeueAfter, " ", end.Err))

	w.now = w.now.Add(5 * time.Minute)
	_, again := w.try(closed)
	same(t, "the error later", err.Error(), again.Error())
	same(t, "warnings", []string{"RotationStalled " + err.Error()}, w.warnings())
	same(t, "the stage once the gate opens", "", w.reconcile(open).Stage)
}

func TestTimerThatKeepsRestartingIsAStall(t *testing.T) {
	w := newWorld(t)
	w.publish()
	for restarts := range 4 {
		_, err := w.try(open, rotation.After(day))
		same(t, "stalled", restarts == 3, errors.Is(err, rotation.ErrStalled))
		w.now = w.now.Add(12 * time.Hour)
		_, _ = w.try(closed, rotation.After(day))
	}
}

func TestErrorsInBetweenHideNoStall(t *testing.T) {
	w := newWorld(t)
	w.publish()
	var err error
	for _, w.refusal = range []error{nil, nil, errors.New("connection reset"), nil} {
		_, err = w.try(rotation.After(time.Minute), closed)
		w.now = w.now.Add(40 * time.Minute)
	}
	same(t, "stalled", true, errors.Is(err, rotation.ErrStalled))
}

func TestOtherEntriesAreStillRecheckedInTime(t *testing.T) {
	w := newWorld(t)
	w.others = []policy.Entry{policy.Rotating("key", policy.Hex(8), policy.Triggers{MaxAge: time.Hour, NoJitter: true, Now: monday})}
	w.publish()
	same(t, "RecheckAt", monday.Add(time.Hour), w.reconcile(rotation.After(day)).RecheckAt)
}

func TestStageThatNobodyDrivesIsReported(t *testing.T) {
	w := newWorld(t)
	w.request()
	w.ensure()
	w.now = w.now.Add(59 * time.Minute)
	w.ensure()
	same(t, "warnings", nil, w.warnings())
	w.now = w.now.Add(2 * time.Minute)
	w.ensure()
	w.ensure()
	if got := w.warnings(); len(got) != 1 || !strings.Contains(got[0], "has been Proposed since 2030-01-07T12:00:00Z") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestRotationWithNoAnnotationIsTakenOver(t *testing.T) {
	for _, annotation := range []string{"", "damaged", `{"password":{"name":"x","stage":"Proposed","wait":{"timers":["2020-01-01T00:00:00Z"]}}}`} {
		w := newWorld(t)
		w.publish()
		w.annotate("rotations", annotation)
		status := w.reconcile(rotation.After(time.Hour))
		if status.Name == "" || status.Stage != policy.Published || !status.RecheckAt.Equal(monday.Add(time.Hour)) {
			t.Errorf("after %q the status is %v", annotation, status)
		}
	}
}

func TestCorrectionDoesNotTakeTurnsDuringAKnownWait(t *testing.T) {
	w := newWorld(t)
	supply := func(value string) rotation.Status {
		entry := policy.Entry{Key: "password", Update: policy.Replace, Staged: true, Value: policy.Text(value), When: policy.Triggers{Now: w.now}}
		status, err := rotation.Drive(ctx, w.ensureSecret("app", entry), "password", w.plan(rotation.After(day)))
		must(t, err)
		return status
	}
	supply("first")
	mistake := supply("mistake").Name
	for range 24 {
		if status := supply("corrected"); string(w.secret().Data["password"]) != "first" || status.Name == mistake {
			t.Fatalf("at %s it has not gone back, or is still called %s", w.now, status.Name)
		}
		w.now = w.now.Add(time.Hour)
	}
	same(t, "the stage", "", supply("corrected").Stage)
}
