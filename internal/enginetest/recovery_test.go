package enginetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/sim"
	"github.com/secretkit/secretkit/snapshot"
)

// supply puts the user's password into their Secret, or deletes that if it is empty.
func (w *world) supply(password string) {
	users := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.owner.Name + "-mine"}}
	must(w.t, client.IgnoreNotFound(w.api.Delete(ctx, users)))
	if password != "" {
		users.StringData = pairs{"password": password}
		must(w.t, w.api.Create(ctx, users))
	}
}

// supplied is for one reconcile.
func (w *world) supplied() secretkit.Secret {
	want := w.staged("")
	want.Data[0].Supplied = snapshot.New(w.api).Supplied(w.owner, w.owner.Name+"-mine", "password")
	return want
}

func accepted(res secretkit.Result) string { return fmt.Sprintf("%s", res.Values("password")) }

// A pod under the first stamp may have restarted with the bad password, so it has to roll too.
func TestUserTakesBackAPublishedPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var pods [2]corev1.PodTemplateSpec
	rolls := func(res secretkit.Result) (changed [2]bool) {
		for i, res := range []secretkit.Result{res, w.follow(w.owner, res)} {
			var err error
			changed[i], err = res.Stamp(ctx, &pods[i], "db")
			must(t, err)
		}
		return changed
	}
	w.supply("old")
	rolls(w.ensure(w.supplied()))
	w.supply("bad")
	w.follow(w.owner, w.advance(w.ensure(w.supplied())))
	w.supply("old")
	res := w.ensure(w.supplied())
	same(t, "the server accepts", "[old bad]", accepted(res))
	same(t, "rollouts for the Secret and its copy", [2]bool{true, true}, rolls(res))
	res = w.finish(w.supplied())
	same(t, "in the end", "[old]", accepted(res))
	same(t, "further rollouts", [2]bool{}, rolls(res))
}

func TestRefusedPasswordIsAbandonedAndItsCorrectionArrives(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.supply("old")
	w.ensure(w.supplied())
	w.supply("refused")
	res, err := w.ensure(w.supplied()).Abandon(ctx, "password")
	must(t, err)
	same(t, "the server accepts", "[old]", accepted(res))
	same(t, "writes of the next reconcile", 0, w.writesOf(func() { res = w.ensure(w.supplied()) }))
	same(t, "it will try again", false, res.RecheckAt.IsZero())
	w.supply("corrected")
	same(t, "in the end", "[corrected]", accepted(w.finish(w.supplied())))
}

func TestOtherKeysGoOnWhileTheUsersSecretIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ensure := func(token string) (secretkit.Result, error) {
		want := w.supplied()
		other := policy.Rotating("other", w.password, policy.Triggers{Token: policy.Text(token)})
		other.Staged = true
		want.Data = append([]policy.Entry{other}, want.Data...)
		return w.Ensure(ctx, w.owner, want)
	}
	w.supply("mine")
	first, err := ensure("1")
	must(t, err)
	w.supply("")
	w.restore()
	for _, stage := range []policy.Stage{policy.Proposed, policy.Published, ""} {
		res, err := ensure("2")
		same(t, "reason", outcome.ReasonPreconditionsNotMet, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
		same(t, "password and stage", fmt.Sprint("[mine]", stage), fmt.Sprint(accepted(res), res.Rotation("other").Stage))
		if stage != "" {
			_, err = res.Advance(ctx, "other")
			must(t, err)
		}
	}
	same(t, "the Secret is taken back", true, metav1.IsControlledBy(w.stored(), w.owner))
	same(t, "the other key is the first", false, string(w.stored().Data["other"]) == string(first.Data["other"]))
}

func TestVersionsGoOnWhileTheUsersSecretIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ensure := func(flag string) (secretkit.Result, error) {
		want := w.secret(flag)
		want.Data[0] = w.supplied().Data[0]
		want.Data[0].Staged = false
		return w.EnsureVersioned(ctx, w.owner, want, 2)
	}
	w.supply("mine")
	_, err := ensure("old")
	must(t, err)
	w.supply("")
	res, err := ensure("new")
	same(t, "reason", outcome.ReasonPreconditionsNotMet, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
	w.name = res.Name
	same(t, "the version", pairs{"password": "mine", "settings": "new mine"}, text(w.stored().Data))
}

func TestSlowReplicaDoesNotBringBackAnEarlierPassword(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for _, staged := range []bool{false, true} {
		w := newWorld(t)
		want := func() secretkit.Secret {
			s := w.supplied()
			s.Data[0].Staged = staged
			return s
		}
		w.supply("earlier")
		slow := want()
		w.ensure(slow)
		w.supply("newest")
		w.finish(want())
		_, err := w.Ensure(ctx, w.owner, slow)
		fails(t, secretkit.ErrStale, err)
		same(t, "stored", pairs{"password": "newest", "settings": "uri newest"}, text(w.stored().Data))
	}
}

func TestThousandStagedKeysRotateOrAreRefusedFromTheStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prefix           string
		size             int
		refused, grouped bool
	}{
		"short names":  {"password-of-user", 32, false, false},
		"long names":   {strings.Repeat("k", 60), 32, true, false},
		"large values": {"key", 1000, true, false},
		"one group":    {"password-of-user", 32, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := sim.New(sim.Options{})
			must(t, err)
			owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
			must(t, cluster.Client().Create(ctx, owner))
			w, start := secretkit.Writer{Client: cluster.Client(), Live: cluster.Client()}, time.Now()
			ensure := func(now time.Time) (secretkit.Result, error) {
				want, when := secretkit.Secret{Name: "db"}, policy.Triggers{MaxAge: time.Hour, Now: now}
				group := policy.Data{}
				var keys []string
				for i := range 1000 {
					keys = append(keys, fmt.Sprintf("%s-%03d", c.prefix, i))
					group[keys[i]] = []byte("value")
					want.Data = append(want.Data, policy.Entry{Key: keys[i], Update: policy.Replace, Generate: policy.Bytes(c.size), Staged: true, When: when})
				}
				if c.grouped {
					generate := func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return group, nil }
					want.Data = []policy.Entry{{Update: policy.Replace, Staged: true, When: when, Group: policy.Group{Keys: keys, Generate: generate}}}
				}
				return w.Ensure(ctx, owner, want)
			}
			_, err = ensure(start)
			if c.refused {
				if err == nil || !strings.Contains(err.Error(), "spread the keys over several Secrets") {
					t.Fatalf("got the error %v", err)
				}
				return
			}
			must(t, err)
			res, err := ensure(start.Add(time.Hour))
			must(t, err)
			same(t, "keys that rotate at a time", 100, len(res.Change.Stages))
			for range 2 {
				res, err = res.Advance(ctx, c.prefix+"-000")
				must(t, err)
			}
			res, err = ensure(start.Add(time.Hour))
			must(t, err)
			same(t, "the stage of the first key that waited", policy.Proposed, res.Rotation(c.prefix+"-100").Stage)
		})
	}
}

func TestAnnotationsHoldNoFingerprintOfASuppliedPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.supply("hunter2")
	w.ensure(w.supplied())
	before := w.stored().Annotations
	w.supply("letmein")
	w.finish(w.supplied())
	same(t, "annotations", withoutEvidence(before), withoutEvidence(w.stored().Annotations))
}

func TestImmutableSecretInPlaceOfTheMainOneGetsAdviceThatHelps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.secret("old")
	want.Immutable = true
	w.ensure(want)
	_, err := w.EnsureVersioned(ctx, w.owner, w.secret("new"), 2)
	fails(t, secretkit.ErrImmutable, err)
	if text := err.Error(); strings.Contains(text, "EnsureVersioned") || strings.Contains(text, "Recreate") || !strings.Contains(text, "copy it to a mutable one") {
		t.Errorf("got the error %v", err)
	}
}

// Two Secrets with the same annotations and values get different names for their next version.
func TestVersionsNameDoesNotFollowFromTheAnnotationsAndAGuess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", policy.Text("hunter2"))}, Ownership: ownership.Options{Adopt: true}}
	names := map[string]bool{}
	for range 2 {
		w.plant(nil, func(s *corev1.Secret) {
			s.Annotations = pairs{"secretkit/record": `{"v":1,"salt":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}`}
		})
		res, err := w.EnsureVersioned(ctx, w.owner, want, 2)
		must(t, err)
		names[res.Name] = true
		w.deleteSecret()
	}
	same(t, "names", 2, len(names))
}
