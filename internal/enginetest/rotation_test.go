package enginetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

var stages = []policy.Stage{policy.Proposed, policy.Published}

// staged declares a staged password, and a URI that holds the current one.
func (w *world) staged(token string) secretkit.Secret {
	want := w.secret("uri")
	want.Data[0] = policy.Rotating("password", w.password, policy.Triggers{Token: policy.Text(token)})
	want.Data[0].Staged = true
	return want
}

func (w *world) advance(res secretkit.Result) secretkit.Result {
	w.t.Helper()
	res, err := res.Advance(ctx, "password")
	must(w.t, err)
	return res
}

// reach takes the rotation for the token "2" to a stage.
func (w *world) reach(stage policy.Stage) secretkit.Result {
	w.t.Helper()
	w.ensure(w.staged("1"))
	res := w.ensure(w.staged("2"))
	if stage == policy.Published {
		res = w.advance(res)
	}
	same(w.t, "stage", stage, res.Rotation("password").Stage)
	return res
}

func (w *world) finish(want secretkit.Secret) secretkit.Result {
	w.t.Helper()
	for range 10 {
		res := w.ensure(want)
		if res.Rotation("password").Stage == "" {
			return res
		}
		w.advance(res)
	}
	w.t.Fatal("it keeps rotating")
	return secretkit.Result{}
}

func TestRotationTakesThreeWritesAndRollsClientsOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var clients corev1.PodTemplateSpec
	var rolls []bool
	stamp := func(res secretkit.Result) secretkit.Result {
		changed, err := res.Stamp(ctx, &clients, "db")
		must(t, err)
		rolls = append(rolls, changed)
		return res
	}
	rest := stamp(w.ensure(w.staged("1")))
	old := rest.Data["password"]
	var proposed, published, finished secretkit.Result
	same(t, "writes", 3, w.writesOf(func() {
		proposed = stamp(w.ensure(w.staged("2")))
		published = stamp(w.advance(proposed))
		finished = stamp(w.advance(published))
	}))
	next := published.Data["password"]

	same(t, "rollouts", []bool{true, false, true, false}, rolls)
	same(t, "Data while Proposed", rest.Data, proposed.Data)
	same(t, "Digest while Proposed", rest.Digest(), proposed.Digest())
	same(t, "Proposed", secretkit.Rotation{Stage: policy.Proposed, Next: policy.Data{"password": next}}, proposed.Rotation("password"))
	same(t, "Published", secretkit.Rotation{Stage: policy.Published, Previous: policy.Data{"password": old}}, published.Rotation("password"))
	same(t, "at rest", secretkit.Rotation{}, finished.Rotation("password"))
	same(t, "Values", [][][]byte{{old}, {old, next}, {next, old}, {next}},
		[][][]byte{rest.Values("password"), proposed.Values("password"), published.Values("password"), finished.Values("password")})
	same(t, "stored", pairs{"password": string(next), "settings": "uri " + string(next)}, text(w.stored().Data))
	for _, res := range []secretkit.Result{proposed, published, finished} {
		if wait := time.Until(res.RecheckAt); res.RecheckAt.IsZero() || wait > time.Minute {
			t.Errorf("after %q it is rechecked in %s", res.Change, wait)
		}
		if printed := fmt.Sprintf("%d", res.Rotation("password")); strings.ContainsAny(printed, "0123456789") {
			t.Errorf("a value is printed: %s", printed)
		}
	}

	before, err := proposed.Stamp(ctx, &corev1.PodTemplateSpec{}, "server", "password.next")
	fails(t, secretkit.ErrStale, err)
	same(t, "a stamp from an old stage", false, before)
}

func TestStagedEntryAtRestCostsNoRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := func(token string) secretkit.Secret {
		s := w.staged(token)
		s.Data[0].When.MaxAge, s.Data[0].When.Now = time.Hour, time.Now()
		return s
	}
	for _, token := range []string{"1", "2"} {
		w.finish(want(token))
		w.cache = frozenAt(w.stored())
		before := w.reads.Load() + w.writes.Load()
		res := w.ensure(want(token))
		same(t, "requests", before, w.reads.Load()+w.writes.Load())
		if wait := time.Until(res.RecheckAt); wait < 30*time.Minute || wait > time.Hour {
			t.Errorf("it is rechecked in %s", wait)
		}
		w.cache = w.api
	}
}

func TestCacheNeverShowsARotation(t *testing.T) {
	t.Parallel()
	for _, stage := range stages {
		w := newWorld(t)
		w.reach(stage)
		cached := w.stored()
		want := w.finish(w.staged("2")).Data
		w.cache = frozenAt(cached)
		res := w.ensure(w.staged("2"))
		same(t, "the stage", "", res.Rotation("password").Stage)
		same(t, "data", want, res.Data)
	}
}

func TestConfirmSeesARotationThatTheCacheHides(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rest := w.ensure(w.staged("1"))
	w.ensure(w.staged("2"))
	fails(t, secretkit.ErrStale, rest.Confirm(ctx))
}

func TestEndOfAStageIsRefusedOnceAnythingHasMoved(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(*world, secretkit.Result){
		"a second call": func(w *world, res secretkit.Result) { w.advance(res) },
		"a lost reply": func(w *world, res secretkit.Result) {
			w.loseNextReply()
			_, err := res.Advance(ctx, "password")
			fails(w.t, errNetwork, err)
		},
		"a replica that comes first": func(w *world, res secretkit.Result) { w.beforeNextWrite(func() { w.advance(res) }) },
		"a later rotation in the same stage": func(w *world, res secretkit.Result) {
			w.finish(w.staged("2"))
			if next := w.ensure(w.staged("3")); res.Rotation("password").Stage == policy.Published {
				w.advance(next)
			}
		},
		"an edit of the owner": func(w *world, _ secretkit.Result) {
			w.owner.Data = pairs{"edited": "in place"}
			must(w.t, w.api.Update(ctx, w.owner))
		},
		"a deleted Secret": func(w *world, _ secretkit.Result) { must(w.t, w.api.Delete(ctx, w.stored())) },
	} {
		for _, stage := range stages {
			t.Run(name+" while "+string(stage), func(t *testing.T) {
				w := newWorld(t)
				res := w.reach(stage)
				act(w, res)
				_, err := res.Advance(ctx, "password")
				fails(t, secretkit.ErrStale, err)
			})
		}
	}
}

func TestEndOfAStageSitsOutAnotherActorsLabel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	res := w.reach(policy.Proposed)
	w.beforeNextWrite(func() { w.edit(func(s *corev1.Secret) { s.Labels["theirs"] = "kept" }) })
	same(t, "stage", policy.Published, w.advance(res).Rotation("password").Stage)
	same(t, "their label", "kept", w.stored().Labels["theirs"])
}

func TestOldCopyOfTheOwnerProposesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := func(value string) secretkit.Secret {
		return secretkit.Secret{Name: w.name, Data: []policy.Entry{{Key: "password", Update: policy.Replace, Value: policy.Text(value), Staged: true}}}
	}
	old := w.owner
	w.editOwner(func(c *corev1.ConfigMap) { c.Data = pairs{"value": "new"} })
	w.ensure(want("new"))
	_, err := w.Ensure(ctx, old, want("old"))
	fails(t, secretkit.ErrStale, err)
	_, err = w.DryRun(ctx, old, want("old"))
	fails(t, secretkit.ErrStale, err)
}

func TestBackupInAnyStageRestoresAndFinishes(t *testing.T) {
	t.Parallel()
	for _, stage := range stages {
		for _, keepsAnnotations := range []bool{true, false} {
			w := newWorld(t)
			before := w.reach(stage)
			if !keepsAnnotations {
				w.edit(func(s *corev1.Secret) { s.Annotations = nil })
			}
			w.restore()
			want := w.staged("2")
			want.Ownership.Adopt = !keepsAnnotations
			same(t, "the rotation after the restore", before.Rotation("password"), w.ensure(want).Rotation("password"))
			res := w.finish(want)
			same(t, "values made, and keys stored", [2]int{2, 2}, [2]int{int(w.made.Load()), len(w.stored().Data)})
			if !strings.HasPrefix(string(res.Data["password"]), "password-2-") {
				t.Error("the new password was not published")
			}
		}
	}
}

func TestAbandonKeepsTheCurrentValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	proposed := w.reach(policy.Proposed)
	res, err := proposed.Abandon(ctx, "password")
	must(t, err)
	same(t, "rotation", secretkit.Rotation{}, res.Rotation("password"))
	_, err = res.Abandon(ctx, "password")
	same(t, "a second Abandon", outcome.ReasonInvalidInput, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
	same(t, "data", proposed.Data, w.finish(w.staged("2")).Data)
}

func TestStagedIsRefusedWhereItCannotWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	immutable, long := w.staged("1"), w.staged("1")
	immutable.Immutable, long.Data[0].Key = true, strings.Repeat("k", 245)
	errs := map[string]error{}
	_, errs["do not set Immutable"] = w.Ensure(ctx, w.owner, immutable)
	_, errs["at most 244 characters"] = w.Ensure(ctx, w.owner, long)
	_, errs["use Ensure"] = w.EnsureVersioned(ctx, w.owner, w.staged("1"), 2)
	same(t, "writes", 0, w.writes.Load())
	rest := w.ensure(w.staged("1"))
	_, errs["no rotation of it is under way"] = rest.Advance(ctx, "password")
	_, errs["is not that of a Staged entry"] = rest.Advance(ctx, "settings")
	_, errs["the Result is empty"] = secretkit.Result{}.Abandon(ctx, "password")
	for cause, err := range errs {
		if c := outcome.Of(ctx, err, outcome.Options{}).Condition; c.Reason != outcome.ReasonInvalidInput || !strings.Contains(c.Message, cause) {
			t.Errorf("got %s %q, want InvalidInput with %q", c.Reason, c.Message, cause)
		}
	}
}

func TestStagesAreObserved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.staged("1"))
	registry, recorder := prometheus.NewPedanticRegistry(), events.NewFakeRecorder(10)
	var err error
	w.Metrics, err = secretkit.NewMetrics(registry)
	must(t, err)
	w.Recorder = recorder

	const proposal = "updated: key password.next Created (TokenChanged); rotation of password is Proposed"
	dry, err := w.DryRun(ctx, w.owner, w.staged("2"))
	must(t, err)
	same(t, "a dry run", "updated: key password.next Created (TokenChanged); key settings Undecided; rotation of password is Proposed", dry.String())
	w.ensure(w.staged("2"))
	dry, err = w.DryRun(ctx, w.owner, w.staged("3"))
	must(t, err)
	same(t, "a dry run meanwhile", "unchanged: rotation of password is Proposed", dry.String())
	w.finish(w.staged("2"))

	for _, want := range []string{
		proposal,
		"key password Replaced (Published); key password.next Removed (Published); key password.previous Created (Published); key settings Replaced (SourceChanged); rotation of password is Published",
		"key password.previous Removed (Finished)",
	} {
		if got := <-recorder.Events; !strings.HasSuffix(got, want) {
			t.Errorf("got the event %q, want %q", got, want)
		}
	}
	same(t, "metrics", map[string]float64{
		"writes_total updated": 3, "rotations_total TokenChanged": 1, "conflicts_total": 0, "keys_kept_total": 0, "swept_secrets_total": 0,
		"rotation_stages_total Proposed": 1, "rotation_stages_total Published": 1, "rotation_stages_total Finished": 1,
	}, gather(t, registry))
}

func TestStagedKeysInAnothersSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(pairs{"theirs": "kept"})
	keys := func(token string) secretkit.Keys {
		want := w.staged(token).Data[:1]
		want[0].When.MaxAge, want[0].When.Now = time.Hour, time.Now()
		return secretkit.Keys{Name: w.name, Data: want}
	}
	_, err := w.EnsureKeys(ctx, w.owner, keys("1"))
	must(t, err)
	res, err := w.EnsureKeys(ctx, w.owner, keys("2"))
	must(t, err)
	same(t, "stage", policy.Published, w.advance(res).Rotation("password").Stage)
	_, err = w.RemoveKeys(ctx, w.owner, keys("2"))
	must(t, err)
	same(t, "data", pairs{"theirs": "kept"}, text(w.stored().Data))
	same(t, "annotations", nil, w.stored().Annotations)
}

func TestUsersPasswordTakesThePlaceOfTheGeneratedOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	users := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name + "-mine"}}
	want := func(name, manager string) secretkit.Secret {
		s := w.staged("")
		s.Data[0].Supplied = snapshot.New(w.api).Supplied(w.owner, name, "pw")
		s.Ownership.Manager = manager
		return s
	}
	refuses := func(cause string) {
		t.Helper()
		_, err := w.Ensure(ctx, w.owner, want(users.Name, ""))
		if c := outcome.Of(ctx, err, outcome.Options{}).Condition; c.Reason != outcome.ReasonPreconditionsNotMet || !strings.Contains(c.Message, users.Name) || !strings.Contains(c.Message, cause) {
			t.Fatalf("got %s %q, want PreconditionsNotMet with the name and %q", c.Reason, c.Message, cause)
		}
	}
	put := func(data pairs) {
		users.Data, users.StringData = nil, data
		must(t, w.api.Update(ctx, users))
	}
	refuses("not found")
	must(t, w.api.Create(ctx, users))
	refuses("is absent")
	put(pairs{"pw": "\n"})
	refuses("is empty")
	same(t, "writes and generated values", 0, w.writes.Load()+w.made.Load())

	w.ensure(want("", ""))
	put(pairs{"pw": "\uFEFFmine\r\n"})
	same(t, "the proposal", pairs{"password": "mine"}, text(w.ensure(want(users.Name, "")).Rotation("password").Next))
	same(t, "the user's value", "mine", string(w.finish(want(users.Name, "")).Data["password"]))

	w.restore()
	back := w.ensure(want("", "renamed"))
	same(t, "a switch back, after a restore and under another manager", policy.Proposed, back.Rotation("password").Stage)
	if got := w.finish(want("", "renamed")).Data["password"]; !strings.HasPrefix(string(got), "password-2-") {
		t.Error("the user's password has stayed")
	}
}

func TestAgeSurvivesARestoreAndNotAnEdit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	start := time.Now()
	at := func(hours time.Duration) secretkit.Result {
		return w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{
			policy.Rotating("password", w.password, policy.Triggers{MaxAge: 10 * time.Hour, NoJitter: true, Now: start.Add(hours * time.Hour)}),
		}})
	}
	at(0)
	w.restore()
	same(t, "after a restore", start.Add(10*time.Hour), at(5).RecheckAt)
	w.edit(func(s *corev1.Secret) { s.Data["password"] = []byte("by hand") })
	same(t, "after an edit", start.Add(21*time.Hour), at(11).RecheckAt)
	w.edit(func(s *corev1.Secret) { s.Annotations["secretkit/origins"] = "damaged" })
	same(t, "after damage", start.Add(22*time.Hour), at(12).RecheckAt)
	same(t, "values made so far", 1, w.made.Load())
	same(t, "when it is due", "updated: key password Replaced (Due)", at(22).Change.String())
}

func TestGroupRotatesAsOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := func(token string) secretkit.Secret {
		s := w.staged(token)
		s.Data[0].Key, s.Data[0].Generate = "", nil
		s.Data[0].Group = policy.Group{Keys: []string{"user", "password"}, Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
			password, err := w.password(ctx, nil)
			return policy.Data{"user": []byte("role-" + token), "password": password}, err
		}}
		return s
	}
	w.ensure(want("1"))
	res := w.ensure(want("2"))
	same(t, "by either key", res.Rotation("user"), res.Rotation("password"))
	same(t, "users", [][]byte{[]byte("role-1"), []byte("role-2")}, res.Values("user"))
	res, err := res.Advance(ctx, "user")
	must(t, err)
	same(t, "stages", map[string]policy.Stage{"user": policy.Published, "password": policy.Published}, res.Change.Stages)
}

func TestStoredValuesStandWhenTheUsersSecretIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := func(source policy.Source) secretkit.Secret {
		s := w.staged("")
		s.Data[0].Supplied = source
		return s
	}
	gone := want(snapshot.New(w.api).Supplied(w.owner, "gone", "password"))
	ensure := func() secretkit.Result {
		t.Helper()
		var res secretkit.Result
		var err error
		same(t, "writes", 0, w.writesOf(func() { res, err = w.Ensure(ctx, w.owner, gone) }))
		same(t, "reason", outcome.ReasonPreconditionsNotMet, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
		return res
	}
	same(t, "with nothing stored", true, ensure().Data == nil)
	w.ensure(want(nil))
	w.ensure(want(policy.Text("mine")))
	w.advance(ensure())
	w.advance(ensure())
	res := ensure()
	must(t, res.Confirm(ctx))
	same(t, "what the server is to accept", [][]byte{[]byte("mine")}, res.Values("password"))
}
