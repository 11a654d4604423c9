package rotation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/secrettest/controlplane"
	"github.com/secretkit/secretkit/secrettest/sim"
)

var shared controlplane.Shared

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	defer shared.Stop()
	m.Run()
}

const day = 24 * time.Hour

var (
	ctx = context.Background()
	// monday is noon on one.
	monday = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t rapid.TB, what string, want, got T) {
	t.Helper()
	if d := gocmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func says(t rapid.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

// A world is an operator with one staged password, whose values count up from "value-1".
type world struct {
	t        rapid.TB
	api      client.WithWatch
	owner    *corev1.ConfigMap
	writer   *secretkit.Writer
	recorder *events.FakeRecorder

	now      time.Time
	triggers policy.Triggers
	token    int
	made     int
	others   []policy.Entry

	accepted []string // by the server
	refusal  error    // of the server
	writes   int
}

// newWorld is for what does not depend on the API server.
func newWorld(t rapid.TB) *world {
	cluster, err := sim.New(sim.Options{})
	must(t, err)
	return worldIn(t, cluster.Client(), "shop")
}

func newRealWorld(t *testing.T) *world {
	t.Parallel()
	plane := shared.Get(t)
	return worldIn(t, plane.Client, plane.Namespace(t))
}

func worldIn(t rapid.TB, api client.WithWatch, namespace string) *world {
	w := &world{t: t, api: api, now: monday, recorder: events.NewFakeRecorder(1000)}
	w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"}}
	must(t, api.Create(ctx, w.owner))
	w.restart()
	return w
}

// restart forgets all that the operator has in memory.
func (w *world) restart() {
	counted := interceptor.NewClient(w.api, interceptor.Funcs{
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			w.writes++
			return c.Update(ctx, obj, opts...)
		},
	})
	w.writer = &secretkit.Writer{Client: counted, Live: w.api, Recorder: w.recorder}
}

func (w *world) ensureSecret(name string, entries ...policy.Entry) secretkit.Result {
	w.t.Helper()
	must(w.t, w.api.Get(ctx, client.ObjectKeyFromObject(w.owner), w.owner))
	res, err := w.writer.Ensure(ctx, w.owner, secretkit.Secret{Name: name, Data: entries})
	must(w.t, errors.Join(err, w.api.Get(ctx, client.ObjectKeyFromObject(w.owner), w.owner)))
	return res
}

func (w *world) ensure() secretkit.Result {
	w.t.Helper()
	when := w.triggers
	when.Token, when.Now = policy.Text(fmt.Sprint(w.token)), w.now
	password := policy.Rotating("password", func(context.Context, policy.Data) ([]byte, error) {
		w.made++
		return fmt.Append(nil, "value-", w.made), nil
	}, when)
	password.Staged = true
	return w.ensureSecret("app", append([]policy.Entry{password}, w.others...)...)
}

func (w *world) accept(_ context.Context, values []policy.Data) error {
	if w.refusal != nil {
		return w.refusal
	}
	w.accepted = nil
	for _, v := range values {
		w.accepted = append(w.accepted, string(v["password"]))
	}
	return nil
}

// plan has the world's server and clock.
func (w *world) plan(revoke ...rotation.Gate) rotation.Plan {
	return rotation.Plan{Accept: w.accept, Revoke: revoke, Now: w.now}
}

// try is one reconcile.
func (w *world) try(revoke ...rotation.Gate) (rotation.Status, error) {
	w.t.Helper()
	return rotation.Drive(ctx, w.ensure(), "password", w.plan(revoke...))
}

func (w *world) reconcile(revoke ...rotation.Gate) rotation.Status {
	w.t.Helper()
	status, err := w.try(revoke...)
	must(w.t, err)
	return status
}

// request stores the first value if need be, and asks for another.
func (w *world) request() {
	w.t.Helper()
	w.ensure()
	w.token++
}

// publish takes a new rotation to the stage Published.
func (w *world) publish() rotation.Status {
	w.t.Helper()
	w.request()
	status := w.reconcile(closed)
	same(w.t, "the stage", policy.Published, status.Stage)
	return status
}

func (w *world) secret(name ...string) *corev1.Secret {
	w.t.Helper()
	s := &corev1.Secret{}
	must(w.t, w.api.Get(ctx, client.ObjectKey{Namespace: w.owner.Namespace, Name: cmp.Or(append(name, "app")...)}, s))
	return s
}

func (w *world) annotate(key, value string) {
	w.t.Helper()
	s := w.secret()
	s.Annotations["secretkit/"+key] = value
	must(w.t, w.api.Update(ctx, s))
}

// warnings returns the Warning events since the last call.
func (w *world) warnings() (all []string) {
	for len(w.recorder.Events) > 0 {
		if event, ok := strings.CutPrefix(<-w.recorder.Events, "Warning "); ok {
			all = append(all, event)
		}
	}
	return all
}

func gate(why string) rotation.GateFunc {
	return func(context.Context) (string, error) { return why, nil }
}

var open, closed = gate(""), gate("client web has not reloaded")

func window(t rapid.TB, schedule string, length time.Duration, zone string) rotation.Window {
	t.Helper()
	w, err := rotation.NewWindow(schedule, length, zone)
	must(t, err)
	return w
}
