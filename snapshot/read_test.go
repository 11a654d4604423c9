package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/snapshot"
)

func shop() *stub {
	sealed, many := secret("shop", "sealed", "k", marker, "empty", ""), secret("shop", "many", "token", marker)
	sealed.Immutable = ptr.To(true)
	for i := range 30 {
		many.Data[fmt.Sprintf("a%02d", i)] = nil
	}
	live := newStub(sealed, many, secret("shop", "db", "Password", marker, "user", marker), secret("shop", "bare"), secret("bank", "db", "k", "theirs"))
	live.before = func(_ context.Context, key client.ObjectKey) error {
		if key.Name == "down" {
			return apierrors.NewServiceUnavailable("etcd is away")
		}
		return nil
	}
	return live
}

func TestReadRefuses(t *testing.T) {
	const invalid, unmet, failed = outcome.ReasonInvalidInput, outcome.ReasonPreconditionsNotMet, outcome.ReasonFailed
	type refs = []snapshot.Ref
	immutable := snapshot.ReadOptions{Immutable: true}
	for name, c := range map[string]struct {
		refs         refs
		opts         snapshot.ReadOptions
		reason, text string
	}{
		"a key in another case": {refs: refs{{Name: "db", Key: "password"}}, reason: unmet,
			text: `secret shop/db: key "password" is absent; the Secret has ["Password" "user"]`},
		"a near miss among many keys": {refs: refs{{Name: "many", Key: "Token"}}, reason: unmet, text: `has ["token" "a00"`},
		"a Secret without keys":       {refs: refs{{Name: "bare", Key: "k"}}, reason: unmet, text: "has no keys"},
		"a missing Secret":            {refs: refs{{Name: "gone", Key: "k"}}, reason: unmet, text: "secret shop/gone"},
		"a mutable Secret":            {refs: refs{{Name: "db", Key: "user"}}, opts: immutable, reason: unmet, text: "shop/db is mutable"},
		"an optional, mutable Secret": {refs: refs{{Name: "db", Key: "x", Optional: true}}, opts: immutable, reason: unmet, text: "is mutable"},
		"another type":                {refs: refs{{Name: "db", Key: "user", Type: corev1.SecretTypeTLS}}, reason: unmet, text: `type "Opaque", and needs "kubernetes.io/tls"`},
		"a failed read":               {refs: refs{{Name: "down", Key: "k"}}, reason: failed, text: "shop/down: etcd is away"},
		"a failed optional read":      {refs: refs{{Name: "down", Key: "k", Optional: true}}, reason: failed, text: "etcd is away"},
		"a failed read, then a mutable Secret": {refs: refs{{Name: "down", Key: "k"}, {Name: "db", Key: "user"}, {Name: "db", Key: "Password"}}, opts: immutable,
			reason: unmet, text: "secret shop/db is mutable; set immutable: true on it\nreading secret shop/down"},
		"another namespace": {refs: refs{{Namespace: "bank", Name: "db", Key: "k", Optional: true}}, reason: invalid, text: "reference 2 of 2: secret bank/db is outside"},
		"a namespace that Allow refuses": {refs: refs{{Namespace: "bank", Name: "db", Key: "k"}},
			opts: snapshot.ReadOptions{Allow: func(client.ObjectKey) bool { return false }}, reason: invalid, text: "does not permit"},
		"a namespace in the name":   {refs: refs{{Name: "bank/db", Key: "k"}}, reason: invalid, text: `"bank/db" is not a Secret's name`},
		"a malformed namespace":     {refs: refs{{Namespace: "Bank", Name: "db", Key: "k"}}, reason: invalid, text: `"Bank" is not a namespace`},
		"a key with trailing space": {refs: refs{{Name: "db", Key: "user "}}, reason: invalid, text: `"user " cannot be a key`},
		"no name":                   {refs: refs{{Key: "k"}}, reason: invalid, text: "names no Secret"},
		"no key":                    {refs: refs{{Name: "db"}}, reason: invalid, text: "names no key"},
	} {
		t.Run(name, func(t *testing.T) {
			live := shop()
			values, err := snapshot.New(live).Read(t.Context(), referrer("shop", "app"), append(refs{{Name: "sealed", Key: "k"}}, c.refs...), c.opts)
			if values != nil || reasonOf(err) != c.reason || !strings.Contains(err.Error(), c.text) || strings.Contains(err.Error(), marker) {
				t.Fatalf("Read = %v, %s: %v\nwant %s: %s", values, reasonOf(err), err, c.reason, c.text)
			}
			if c.reason == invalid && live.requests() > 0 {
				t.Error("invalid references caused a request")
			}
		})
	}
}

func TestIgnoreNotFoundDoesNotHideAMissingSecret(t *testing.T) {
	r, app := snapshot.New(newStub()), referrer("shop", "app")
	_, read := r.Read(t.Context(), app, []snapshot.Ref{{Name: "gone", Key: "k"}}, snapshot.ReadOptions{})
	_, oneKey := r.Supplied(app, "gone", "k")(t.Context(), nil)
	_, allKeys := r.SuppliedKeys(app, "gone")(t.Context(), nil, nil)
	for call, err := range map[string]error{"Read": read, "Supplied": oneKey, "SuppliedKeys": allKeys} {
		if err := client.IgnoreNotFound(err); reasonOf(err) != outcome.ReasonPreconditionsNotMet {
			t.Errorf("%s: IgnoreNotFound leaves %v", call, err)
		}
	}
}

func TestMissingSecretIsWaitedOutAndFailedReadBacksOff(t *testing.T) {
	r := snapshot.New(shop())
	_, err := r.Read(t.Context(), referrer("shop", "app"), []snapshot.Ref{{Name: "down", Key: "k"}, {Name: "gone", Key: "k"}}, snapshot.ReadOptions{})
	if end := outcome.Of(t.Context(), err, outcome.Options{}); end.Err != nil || end.Result.RequeueAfter != 10*time.Second {
		t.Errorf("missing: %+v", end)
	}
	_, err = r.Read(t.Context(), referrer("shop", "app"), []snapshot.Ref{{Name: "down", Key: "k"}}, snapshot.ReadOptions{})
	if end := outcome.Of(t.Context(), err, outcome.Options{}); !apierrors.IsServiceUnavailable(end.Err) || !end.Result.IsZero() {
		t.Errorf("failed: %+v", end)
	}
}

func TestReadKeepsOrderAndTellsAbsentFromEmpty(t *testing.T) {
	refs := []snapshot.Ref{
		{Namespace: "bank", Name: "db", Key: "k"},
		snapshot.FromSelector(corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "gone"}, Key: "k", Optional: ptr.To(true)}),
		{Name: "db", Key: "k", Optional: true},
		{Name: "sealed", Key: "empty", Type: corev1.SecretTypeOpaque},
	}
	values, err := snapshot.New(shop()).Read(t.Context(), referrer("shop", "app"), refs, snapshot.ReadOptions{
		Allow: func(key client.ObjectKey) bool { return key.Namespace == "bank" },
	})
	must(t, err)
	values[0].Bytes()[0] = '!'
	var got [][]byte
	for _, v := range values {
		got = append(got, v.Bytes())
	}
	if d := cmp.Diff([][]byte{[]byte("theirs"), nil, nil, {}}, got); d != "" || values[2].Found() || !values[3].Found() {
		t.Errorf("%v (-want +got):\n%s", values, d)
	}
	if refs[1].Namespace != "" {
		t.Error("Read changed the caller's references")
	}
}

func TestClusterScopedReferrerNeedsPermissionForEveryReference(t *testing.T) {
	read := func(namespace string, allow func(client.ObjectKey) bool) error {
		_, err := snapshot.New(shop()).Read(t.Context(), &corev1.Node{}, []snapshot.Ref{{Namespace: namespace, Name: "db", Key: "k"}}, snapshot.ReadOptions{Allow: allow})
		return err
	}
	all := func(client.ObjectKey) bool { return true }
	must(t, read("bank", all))
	if reasonOf(read("bank", nil)) != outcome.ReasonInvalidInput || reasonOf(read("", all)) != outcome.ReasonInvalidInput {
		t.Error("a reference without permission, or without a namespace, was not refused")
	}
}

func TestConcurrencyIsBounded(t *testing.T) {
	for option, want := range map[int]int{0: 8, -1: 8, 3: 3} {
		synctest.Test(t, func(t *testing.T) {
			live, release := gated()
			var refs []snapshot.Ref
			for i := range 20 {
				refs = append(refs, snapshot.Ref{Name: fmt.Sprint("s", i), Key: "k", Optional: true})
			}
			done := make(chan error)
			go func() {
				_, err := snapshot.New(live).Read(t.Context(), referrer("shop", "app"), refs, snapshot.ReadOptions{Concurrency: option})
				done <- err
			}()
			synctest.Wait()
			if n := live.requests(); n != want {
				t.Errorf("Concurrency %d: %d requests in flight, want %d", option, n, want)
			}
			close(release)
			must(t, <-done)
		})
	}
}

func TestErrorsDoNotDependOnTheOrderOfReplies(t *testing.T) {
	names := []string{"db", "bare", "gone", "down", "sealed"}
	rapid.Check(t, func(rt *rapid.T) {
		var refs []snapshot.Ref
		for _, name := range rapid.SliceOf(rapid.SampledFrom(names)).Draw(rt, "names") {
			refs = append(refs, snapshot.Ref{Name: name, Key: "k"})
		}
		delays := map[string]time.Duration{}
		for i, name := range rapid.Permutation(names).Draw(rt, "replies") {
			delays[name] = time.Duration(i) * time.Second
		}
		_, want := snapshot.New(shop()).Read(t.Context(), referrer("shop", "app"), refs, snapshot.ReadOptions{Concurrency: 1})
		var got error
		synctest.Test(t, func(t *testing.T) {
			live := shop()
			fail := live.before
			live.before = func(ctx context.Context, key client.ObjectKey) error {
				time.Sleep(delays[key.Name])
				return fail(ctx, key)
			}
			_, got = snapshot.New(live).Read(t.Context(), referrer("shop", "app"), refs, snapshot.ReadOptions{})
		})
		if fmt.Sprint(got) != fmt.Sprint(want) {
			rt.Fatalf("got:\n%v\nwant:\n%v", got, want)
		}
	})
}

func TestCancelledReadMakesNoRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	live := shop()
	_, err := snapshot.New(live).Read(ctx, referrer("shop", "app"), []snapshot.Ref{{Name: "db", Key: "k", Optional: true}}, snapshot.ReadOptions{})
	if !errors.Is(err, context.Canceled) || live.requests() > 0 {
		t.Errorf("error %v after %d requests", err, live.requests())
	}
}
