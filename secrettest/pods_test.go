package secrettest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var loginKey = client.ObjectKey{Namespace: "shop", Name: "app"}

// withPods returns the reader of a run in which two pods have started with the password "old".
func withPods() (reader execute.Reader, store func(uid, password string)) {
	reader = execute.Reader{World: &trace.World{}}
	write := func(kind, name, uid string, fields map[string]string) {
		id := state.ID{Kind: kind, Namespace: "shop", Name: name}
		reader.World.Apply(trace.Write{ID: id, UID: uid, Diff: state.Between(state.Object{}, state.Object{ID: id, Fields: fields})})
	}
	store = func(uid, password string) {
		write("Secret", "app", uid, map[string]string{"data.password": password, "data.host": "db"})
	}
	store("first", "old")
	write("Secret", "other", "", map[string]string{"data.token": "other"})
	const ref = "spec.containers[0].env[0].valueFrom.secretKeyRef."
	write("Pod", "web", "", map[string]string{ref + "name": "app", ref + "key": "password", "spec.volumes[0].secret.secretName": "other"})
	write("Pod", "probe", "", map[string]string{ref + "name": "app", ref + "key": "host"})
	return reader, store
}

func TestLoadedHasTheKeysOfOneSecret(t *testing.T) {
	reader, store := withPods()
	store("first", "new")
	want := map[string]map[string][]byte{"web": {"password": []byte("old")}, "probe": {"host": []byte("db")}}
	if diff := cmp.Diff(want, secrettest.Loaded(reader, loginKey)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLogins(t *testing.T) {
	var accepted []string
	// One invariant serves every run.
	logins := secrettest.Logins(loginKey, "password", func(data map[string][]byte) bool { return slices.Contains(accepted, string(data["password"])) })
	for _, tc := range []struct {
		name           string
		known, settled bool // whether the server has accepted the first password, and the operator has settled
		uid, password  string
		accepted       []string
		want           string
	}{
		{"both are accepted", true, true, "first", "new", []string{"old", "new"}, "<nil>"},
		{"revoked early", true, false, "first", "new", []string{"new"}, "pod web has loaded"},
		{"published early", true, false, "first", "new", []string{"old"}, "if it restarted"},
		{"the server has yet to learn the first", false, false, "first", "old", nil, "<nil>"},
		{"the server never learns the first", false, true, "first", "old", nil, "pod web has loaded"},
		{"the Secret was created again", true, true, "second", "new", []string{"new"}, "<nil>"},
	} {
		reader, store := withPods()
		if tc.known {
			accepted = []string{"old"}
			must(t, logins.Check(t.Context(), reader))
		}
		store(tc.uid, tc.password)
		accepted, reader.Settled = tc.accepted, tc.settled
		if got := fmt.Sprint(logins.Check(t.Context(), reader)); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

// The comparison of runs ignores this order, so the rewrites have to show it.
func TestABundleOfGeneratedCAsInMapOrderIsFound(t *testing.T) {
	long(t)
	t.Parallel()
	found, err := secrettest.FindIn(t, subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := keep(ctx, env, app, "trust", func(secret *corev1.Secret) {
			cas := map[string][]byte{}
			for i := range 16 {
				key := fmt.Sprint(i, ".crt")
				once(secret, key, func() string { cert, _, _ := gallery.Issue(nil, ""); return string(cert) })
				cas[key] = secret.Data[key]
			}
			secret.Data[pki.CACert] = nil
			for _, ca := range cas {
				secret.Data[pki.CACert] = append(secret.Data[pki.CACert], ca...)
			}
		})
		return err
	}))
	must(t, err)
	if len(found) != 1 || !strings.HasSuffix(found[0].ID, "data.ca.crt") {
		t.Errorf("want one finding in ca.crt, got:\n%s", found)
	}
}
