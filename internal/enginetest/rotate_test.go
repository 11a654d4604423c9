package enginetest

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

func TestEachTokenRotatesAtMostOnceAndTheLastLands(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		// Each value starts with the token that it was made for.
		reconcile := func(owner *corev1.ConfigMap) error {
			token := owner.Annotations["rotate"]
			_, err := w.Ensure(ctx, owner, secretkit.Secret{Name: w.name, Data: []policy.Entry{{
				Update: policy.Replace, When: policy.Triggers{Token: policy.Text(token)},
				Group: policy.Group{Keys: []string{"crt", "key"}, Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
					v, err := w.password(ctx, nil)
					v = append([]byte(token+":"), v...)
					return policy.Data{"crt": v, "key": v}, err
				}},
			}}})
			return err
		}
		must(t, reconcile(w.owner))
		owners, secrets := []*corev1.ConfigMap{w.owner}, []*corev1.Secret{w.stored()}
		requested := false // a token has changed since the last rotation
		step := func(owner *corev1.ConfigMap) {
			if err := reconcile(owner); !errors.Is(err, secretkit.ErrStale) && !errors.Is(err, errNetwork) {
				must(t, err)
			}
			last, now := secrets[len(secrets)-1], w.stored()
			same(t, "one generation", now.Data["crt"], now.Data["key"])
			if !bytes.Equal(last.Data["crt"], now.Data["crt"]) {
				same(t, "rotated on request", true, requested)
				requested = false
			}
			secrets = append(secrets, now)
		}
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			if token := rapid.StringMatching(`[123]?`).Draw(t, "new token"); token != "" && token != w.owner.Annotations["rotate"] {
				w.editOwner(func(o *corev1.ConfigMap) { o.Annotations = pairs{"rotate": token} })
				owners, requested = append(owners, w.owner), true
			}
			switch w.around = nil; rapid.StringMatching(`none|crash|lost reply`).Draw(t, "fault") {
			case "crash":
				w.around = func(func() error) error { return errNetwork }
			case "lost reply":
				w.loseNextReply()
			}
			w.cache = frozenAt(secrets[rapid.IntRange(0, len(secrets)-1).Draw(t, "cached Secret")])
			step(owners[rapid.IntRange(0, len(owners)-1).Draw(t, "cached owner")])
		}
		w.around, w.cache = nil, w.api
		step(w.owner)
		token, _, _ := bytes.Cut(w.stored().Data["crt"], []byte(":"))
		same(t, "the token that the value was made for", w.owner.Annotations["rotate"], string(token))
	})
}

func TestDerivedValueSurvivesAdoptionAndRestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(pairs{"password": "hunter2", "hash": "from older code"})
	ensure := func(password string) pairs {
		hash := policy.Rotating("hash", w.password, policy.Triggers{Inputs: policy.ValuesOf("password")})
		hash.Previous = "previous-hash"
		want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", policy.Text(password)), hash}}
		want.Ownership.Adopt = true
		return text(w.ensure(want).Data)
	}
	adopted := ensure("hunter2")
	w.restore()
	same(t, "after a restore", adopted, ensure("hunter2"))
	same(t, "hashes computed", 0, w.made.Load())

	w.restore()
	changed := ensure("hunter3")
	same(t, "previous hash", "from older code", changed["previous-hash"])
	same(t, "once more", changed, ensure("hunter3"))
	same(t, "hashes computed", 1, w.made.Load())
}

func TestResultSaysWhenToLookAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lease := func(key string, now, seconds int64) policy.Entry {
		return policy.Rotating(key, policy.Generator(policy.Text(strconv.FormatInt(now+seconds, 10))), policy.Triggers{
			Now: time.Unix(now, 0),
			Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
				end, err := strconv.ParseInt(string(current[key]), 10, 64)
				return time.Unix(end, 0), err
			},
		})
	}
	for _, c := range []struct{ now, recheck, writes int64 }{{0, 60, 1}, {59, 60, 1}, {60, 100, 2}} {
		res := w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{lease("long", c.now, 100), lease("short", c.now, 60)}})
		same(t, "RecheckAt and writes", []int64{c.recheck, c.writes}, []int64{res.RecheckAt.Unix(), w.writes.Load()})
	}
}
