package enginetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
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
