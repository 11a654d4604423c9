package outcome_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

func TestEachErrorGetsItsConditionAndRetry(t *testing.T) {
	_, badPolicy := policy.ParseUpdate("sometimes")
	_, badSetting := render.Python([]render.Setting{{Key: "a b"}})
	for _, c := range []struct {
		err  error
		want string // status, reason, requeue, error, debug log
	}{
		{nil, "True Reconciled 0s none false"},
		{errors.New("timeout"), "False Failed 0s backoff false"},
		{badPolicy, "False InvalidInput 0s terminal false"},
		{badSetting, "False InvalidInput 0s terminal false"},
		{outcome.InvalidInput(errors.New("mine")), "False InvalidInput 0s terminal false"},
		{outcome.PreconditionsNotMet(badSetting), "False PreconditionsNotMet 10s none true"},
		{policy.ErrPartialGroup, "False PreconditionsNotMet 10s none true"},
		{ownership.ErrUnowned, "False NotOwned 10s none true"},
		{ownership.ErrOwnedByOther, "False NotOwned 10s none true"},
		{metadata.ErrUnreadableRecord, "False UnreadableRecord 10s none true"},
		{secretkit.ErrImmutable, "False Immutable 10s none true"},
		{secretkit.ErrCredentialLost, "False CredentialLost 10s none false"},
		{secretkit.ErrStale, "Unknown Stale 1s none true"},
		{apierrors.NewConflict(schema.GroupResource{}, "db", errors.New("moved")), "Unknown Stale 1s none true"},
		{apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict, Field: ".spec.replicas"}}, "conflict"), "False Failed 0s backoff false"},
		{errors.Join(secretkit.ErrStale, secretkit.ErrCredentialLost), "False CredentialLost 1s none false"},
		{errors.Join(badPolicy, errors.Join(ownership.ErrOwnerGone, secretkit.ErrStale)), "False InvalidInput 1s none true"},
		{errors.Join(ownership.ErrOwnerGone, secretkit.ErrStale), "Unknown Stale 1s none true"},
		{ownership.ErrOwnerGone, "Unknown OwnerGone 0s none true"},
		{errors.Join(badPolicy, errors.New("timeout"), ownership.ErrOwnerGone), "False Failed 0s backoff false"},
		{utilerrors.NewAggregate([]error{badPolicy, ownership.ErrUnowned}), "False NotOwned 10s none true"},
		{outcome.PreconditionsNotMet(errors.Join(errors.New("timeout"))), "False PreconditionsNotMet 10s none true"},
		{fmt.Errorf("%w: %w", errors.New("cause"), ownership.ErrUnowned), "False NotOwned 10s none true"},
	} {
		if c.err != nil {
			c.err = fmt.Errorf("wrapped: %w", c.err)
		}
		debug := false
		logger := funcr.New(func(_, line string) { debug = strings.Contains(line, `"level"=1`) }, funcr.Options{Verbosity: 1})
		o := outcome.Of(logr.NewContext(t.Context(), logger), c.err, outcome.Options{})
		returned := "none"
		if errors.Is(o.Err, reconcile.TerminalError(nil)) {
			returned = "terminal"
		} else if o.Err != nil {
			returned = "backoff"
		}
		if got := fmt.Sprint(o.Condition.Status, " ", o.Condition.Reason, " ", o.Result.RequeueAfter, " ", returned, " ", debug); got != c.want {
			t.Errorf("%v: got %q, want %q", c.err, got, c.want)
		}
		var conditions []metav1.Condition
		if got, want := o.Record(&conditions, 1), !strings.HasPrefix(c.want, "Unknown"); got != want || (len(conditions) == 1) != want {
			t.Errorf("%v: recorded %v", c.err, conditions)
		}
	}
}

func TestAnyMessageGivesAValidConditionOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))+"€", rapid.SampledFrom([]int{1, 20_000}).Draw(t, "times"))
		o := outcome.Of(t.Context(), outcome.PreconditionsNotMet(errors.New(text)), outcome.Options{Type: "Synced", RetryAfter: time.Hour})
		var conditions []metav1.Condition
		if !o.Record(&conditions, 2) || o.Record(&conditions, 2) || !o.Record(&conditions, 3) {
			t.Fatal("want a change for a new condition and a new generation alone")
		}
		if errs := validation.ValidateConditions(conditions, nil); len(errs) > 0 || conditions[0].Type != "Synced" || o.Result.RequeueAfter != time.Hour {
			t.Fatalf("got %v, type %s, %v", errs, conditions[0].Type, o.Result)
		}
	})
}

func TestRequeueByTakesTheEarliestTime(t *testing.T) {
	now := time.Now()
	in := func(waits ...time.Duration) []time.Time {
		times := []time.Time{{}}
		for _, wait := range waits {
			times = append(times, now.Add(wait))
		}
		return times
	}
	mine := errors.New("mine")
	for name, c := range map[string]struct {
		err   error
		times []time.Time
		want  string // the requeue, and whether there is an error
	}{
		"nothing is due":          {nil, in(), "0s false"},
		"two values":              {nil, in(time.Hour, time.Minute), "1m0s false"},
		"a time that has passed":  {nil, in(-time.Hour), "1s false"},
		"sooner than a retry":     {outcome.PreconditionsNotMet(mine), in(5 * time.Second), "5s false"},
		"later than a retry":      {outcome.PreconditionsNotMet(mine), in(time.Hour), "10s false"},
		"bad input":               {outcome.InvalidInput(mine), in(time.Hour), "1h0m0s false"},
		"bad input, nothing due":  {outcome.InvalidInput(mine), in(), "0s true"},
		"a failure":               {mine, in(time.Hour), "0s true"},
		"an owner that has to go": {ownership.ErrOwnerGone, in(time.Hour), "0s false"},
	} {
		o := outcome.Of(t.Context(), c.err, outcome.Options{}).RequeueBy(now, c.times...)
		if got := fmt.Sprint(o.Result.RequeueAfter, o.Err != nil); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestLostCredentialIsLoggedAsAnError(t *testing.T) {
	var logged string
	logger := funcr.New(func(_, line string) { logged = line }, funcr.Options{})
	outcome.Of(logr.NewContext(t.Context(), logger), secretkit.ErrCredentialLost, outcome.Options{})
	if !strings.Contains(logged, `"error"="was issued and is no longer stored"`) {
		t.Errorf("got the log line %q", logged)
	}
}
