package enginetest

import (
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func TestEachWriteIsAnEventOnTheOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	clientset, err := kubernetes.NewForConfig(shared.Get(t).Config)
	must(t, err)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: clientset.EventsV1()})
	must(t, broadcaster.StartRecordingToSinkWithContext(t.Context()))
	defer broadcaster.Shutdown()
	w.Recorder = broadcaster.NewRecorder(w.api.Scheme(), "test")

	w.ensure(w.secret("on"))
	w.ensure(w.secret("on"))
	want := w.secret("off")
	w.ensure(want)
	for i := range 100 { // too many for one note
		want.Data = append(want.Data, policy.Always(fmt.Sprint("key-", i), policy.Text("")))
	}
	w.ensure(want)

	var list eventsv1.EventList
	eventually(t, "there are three events", func() bool {
		must(t, w.api.List(ctx, &list, client.InNamespace(w.owner.Namespace)))
		return len(list.Items) >= 3
	})
	got := map[string]bool{}
	for _, e := range list.Items {
		note, _, _ := strings.Cut(strings.TrimPrefix(e.Note, "Secret "+w.key().String()), ";")
		got[e.Reason+note] = e.Regarding.UID == w.owner.UID
	}
	same(t, "events", map[string]bool{
		"SecretCreated created: key password Created (Absent)":         true,
		"SecretUpdated updated: key settings Replaced (SourceChanged)": true,
		"SecretUpdated updated: key key-0 Created (Absent)":            true,
	}, got)
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	registry := prometheus.NewPedanticRegistry()
	var err error
	w.Metrics, err = secretkit.NewMetrics(registry)
	must(t, err)
	ensure := func(token string) {
		want := w.secret("on")
		want.Data = append(want.Data, policy.Rotating("key", w.password, policy.Triggers{Token: policy.Text(token)}))
		w.ensure(want)
	}
	ensure("1")
	ensure("1")
	w.beforeNextWrite(func() { w.edit(func(s *corev1.Secret) { s.Labels["a"] = "b" }) })
	ensure("2")
	w.Metrics.ObserveSweep(ownership.Report{Counts: map[ownership.Reason]int{ownership.ReasonTooYoung: 2}}, errNetwork)
	w.Metrics.ObserveSweep(ownership.Report{Deleted: make([]client.ObjectKey, 2), Counts: map[ownership.Reason]int{ownership.ReasonRetained: 3}}, nil)

	same(t, "metrics", map[string]float64{
		"writes_total created": 1, "writes_total updated": 1, "conflicts_total": 1, "keys_kept_total": 1, "rotations_total TokenChanged": 1,
		"sweeps_total complete": 1, "sweeps_total incomplete": 1, "swept_secrets_total": 2, "sweep_kept_secrets Retained": 3,
	}, gather(t, registry))
}

func gather(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	must(t, err)
	got := map[string]float64{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			name := strings.TrimPrefix(f.GetName(), "secretkit_")
			for _, l := range m.GetLabel() {
				name += " " + l.GetValue()
			}
			got[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return got
}

func TestGaugesOutlastFailuresAndEndWithTheSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	now := time.Now().Add(-2 * time.Hour).Truncate(time.Second)
	ca := func(token string) secretkit.Secret {
		return secretkit.Secret{Name: w.name, Data: []policy.Entry{pki.CA{CommonName: "ca", Lifetime: 100 * time.Hour, Token: policy.Text(token), Now: now}.Entry()}}
	}
	w.ensure(ca("1"))
	w.ensure(ca("2"))
	w.edit(func(s *corev1.Secret) { s.Data["theirs.crt"] = s.Data[pki.CACert] })

	// The operator restarts with a mistake, and a cache that leaves the Secret out.
	registry := prometheus.NewPedanticRegistry()
	var err error
	w.Metrics, err = secretkit.NewMetrics(registry)
	must(t, err)
	w.cache = getter(func(client.ObjectKey, client.Object) error { return errNetwork })
	if _, err := w.Ensure(ctx, w.owner, secretkit.Secret{Name: w.name, Data: []policy.Entry{{}}}); err == nil {
		t.Fatal("the mistake passes")
	}
	gauges := func() map[string]float64 {
		all := gather(t, registry)
		maps.DeleteFunc(all, func(name string, _ float64) bool { return strings.HasSuffix(name, "_total") })
		for name := range all {
			if strings.HasPrefix(name, "rotation_stage_duration") {
				all[name] = math.Round(all[name] / 3600)
			}
		}
		return all
	}
	labels := " ca.crt " + w.name + " " + w.owner.Namespace
	want := map[string]float64{
		"certificate_expiration_timestamp_seconds" + labels:                float64(now.Add(100 * time.Hour).Unix()),
		"rotation_stage_duration_seconds" + labels + " Proposed":           2,
		"rotation_stage_deadline_timestamp_seconds" + labels + " Proposed": float64(now.Add(time.Hour).Unix()),
	}
	same(t, "gauges", want, gauges())

	page, err := os.ReadFile("../../docs/guide/observing.md")
	must(t, err)
	for _, m := range regexp.MustCompile(`expr: .*secretkit_(\w+)`).FindAllStringSubmatch(string(page), -1) {
		if !strings.Contains(fmt.Sprint(want), m[1]+" ") {
			t.Errorf("an alert rule uses %s", m[1])
		}
	}

	must(t, w.api.Delete(ctx, w.stored()))
	same(t, "gauges once it is gone", nil, gauges())
}

func TestFleetOfSecretsIsSpreadAlikeOnEveryRun(t *testing.T) {
	t.Parallel()
	w, now := newWorld(t), time.Now()
	due := func(i int) time.Time {
		entry := policy.Rotating("key", w.password, policy.Triggers{MaxAge: 30 * 24 * time.Hour, Now: now})
		return w.ensure(secretkit.Secret{Name: fmt.Sprint(w.name, i), Data: []policy.Entry{entry}}).RecheckAt
	}
	first := due(0)
	if first.Equal(due(1)) && first.Equal(due(2)) {
		t.Error("three Secrets are due together")
	}
	must(t, w.api.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name + "0"}}))
	same(t, "when a Secret of the same name is due", first, due(0))
}
