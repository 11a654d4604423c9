package enginetest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/events"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// A target is a cluster for Writer.In.
type target struct{ client.WithWatch }

func (c target) GetClient() client.Client    { return c.WithWatch }
func (c target) GetAPIReader() client.Reader { return c.WithWatch }

func simulated(t rapid.TB, seed uint64, namespace string) target {
	cluster, err := sim.New(sim.Options{UIDSeed: seed})
	must(t, err)
	must(t, cluster.Client().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	return target{cluster.Client()}
}

// simulatedWorld is a world on a simulated cluster, with an owner of the given name.
func simulatedWorld(t rapid.TB, seed uint64, owner client.ObjectKey) *world {
	return worldOn(t, simulated(t, seed, owner.Namespace), owner)
}

func worldOn(t rapid.TB, api client.WithWatch, owner client.ObjectKey) *world {
	w := &world{t: t, api: api, cache: api, name: owner.Name + "-app"}
	w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name}}
	must(t, w.api.Create(ctx, w.owner))
	w.Writer = &secretkit.Writer{Client: w.client(), Live: w.live()}
	return w
}

var shopDB = client.ObjectKey{Namespace: "shop", Name: "db"}

func (w *world) ensureIn(there *secretkit.Writer, want secretkit.Secret) secretkit.Result {
	w.t.Helper()
	res, err := there.Ensure(ctx, w.owner, want)
	must(w.t, err)
	w.rereadOwner()
	return res
}

func secretsIn(t rapid.TB, c client.Reader, namespace string) (names []string) {
	var list corev1.SecretList
	must(t, c.List(ctx, &list, client.InNamespace(namespace)))
	for _, s := range list.Items {
		names = append(names, s.Name)
	}
	return names
}

func sweep(t rapid.TB, w *secretkit.Writer) ownership.Report {
	sweeper := w.Sweeper(&corev1.ConfigMap{})
	sweeper.MinAge = -1
	report, err := sweeper.Sweep(ctx)
	must(t, err)
	return report
}

func TestEveryKindOfWriteReachesASecondClusterWithNoOwnerReference(t *testing.T) {
	t.Parallel()
	plane := shared.Get(t)
	namespace := plane.Namespace(t)
	w := simulatedWorld(t, 1, client.ObjectKey{Namespace: namespace, Name: "db"})
	w.editOwner(func(o *corev1.ConfigMap) { o.Labels = pairs{"team": "a"} })
	w.ensure(w.secret("home"))
	edge := w.In(target{plane.Client}, "hub", "edge")
	opts := ownership.Options{Inherit: metadata.Filter{Labels: []string{"team"}}}

	want := w.secret("there")
	want.Ownership = opts
	w.ensureIn(edge, want)
	_, err := edge.EnsureCopy(ctx, w.owner, secretkit.Copy{Name: "copy", From: w.key(), Ownership: opts})
	must(t, err)
	want.Name = "versioned"
	version, err := edge.EnsureVersioned(ctx, w.owner, want, 1)
	must(t, err)
	_, err = edge.EnsureObject(ctx, w.owner, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "edited"}}, opts, nil)
	must(t, err)
	config := corev1ac.ServiceAccount("applied", "")
	_, err = edge.OwnConfig(ctx, w.owner, config, opts)
	must(t, err)
	must(t, edge.Client.Apply(ctx, config, client.FieldOwner("test")))

	copied := &corev1.Secret{}
	for name, obj := range map[string]client.Object{
		w.name: &corev1.Secret{}, "copy": copied, version.Name: &corev1.Secret{}, "edited": &corev1.ServiceAccount{}, "applied": &corev1.ServiceAccount{},
	} {
		must(t, plane.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj))
		same(t, name+": references", nil, obj.GetOwnerReferences())
		same(t, name+": labels", pairs{"team": "a", ownership.Label: string(w.owner.UID)}, obj.GetLabels())
	}
	same(t, "the copy", w.stored().Data, copied.Data)

	stale := w.owner
	w.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"a": "b"} })
	_, err = edge.Ensure(ctx, stale, w.secret("stale"))
	fails(t, secretkit.ErrStale, err)
	_, err = edge.Cleaner().DeleteAll(ctx, w.owner)
	hasReason(t, outcome.ReasonInvalidInput, "is not being deleted", err)
	must(t, w.api.Delete(ctx, w.owner))
	_, err = edge.Ensure(ctx, w.owner, secretkit.Secret{Name: "late"})
	fails(t, ownership.ErrOwnerGone, err)
	_, err = edge.Cleaner().DeleteAll(ctx, w.owner)
	must(t, err)
	same(t, "Secrets there", nil, secretsIn(t, plane.Client, namespace))
	same(t, "Secrets at home", []string{w.name}, secretsIn(t, w.api, namespace))
}

var genClusterName = rapid.OneOf(
	rapid.SampledFrom([]string{"a", "A", "a_shop", "a/b", "a%2Fb", "a@b", `"a"`, "arn:aws:eks:eu-west-1:111122223333:cluster/a", strings.Repeat("x", 253)}),
	rapid.StringN(1, 5, -1).Filter(func(s string) bool { return strings.TrimSpace(s) != "" }),
)

func TestHomesNeverTakeOrDeleteEachOthersSecrets(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		// With one seed, the owners even have the same UID, as after a cluster has been cloned.
		edge, seeds := simulated(t, 0, "shop"), rapid.Uint64Range(0, 1)
		must(t, edge.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other"}}))
		type home struct {
			*world
			there *secretkit.Writer
		}
		local := worldOn(t, edge, shopDB)
		homes := []home{{local, local.Writer}}
		for _, name := range rapid.SliceOfNDistinct(genClusterName, 2, 2, rapid.ID).Draw(t, "homes") {
			w := simulatedWorld(t, seeds.Draw(t, "seed"), shopDB)
			homes = append(homes, home{w, w.In(edge, name, "edge")})
		}
		order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "order")
		first, second := homes[order[0]], homes[order[1]]
		want := first.secret("on")
		want.Namespace = rapid.SampledFrom([]string{"shop", "other"}).Draw(t, "namespace")
		want.Ownership = ownership.Options{Adopt: true, Reclaim: true}
		password := first.ensureIn(first.there, want).Data["password"]

		_, err := second.there.Ensure(ctx, second.owner, want)
		fails(t, ownership.ErrOwnedByOther, err)
		_, err = second.there.Cleaner().Prune(ctx, second.owner, ownership.PruneOptions{DeleteGenerated: true})
		must(t, err)
		must(t, second.api.Delete(ctx, second.owner))
		_, err = second.there.Cleaner().DeleteAll(ctx, second.owner)
		must(t, err)
		same(t, "the other home's sweep", map[ownership.Reason]int{ownership.ReasonOtherHome: 1}, sweep(t, second.there).Counts)
		same(t, "its own sweep", nil, sweep(t, first.there).Deleted)
		same(t, "password", password, first.ensureIn(first.there, want).Data["password"])

		if first.world != local {
			must(t, first.api.Delete(ctx, first.owner))
			same(t, "orphans", 1, len(sweep(t, first.there).Deleted))
		}
	})
}

func TestHomesKeepTheirKeysApartInOneSecret(t *testing.T) {
	t.Parallel()
	edge := simulated(t, 0, "shop")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "shared"}}
	must(t, edge.Create(ctx, secret))
	a, b := simulatedWorld(t, 1, shopDB), simulatedWorld(t, 2, shopDB)
	for home, w := range map[string]*world{"a": a, "b": b} {
		_, err := w.In(edge, home, "edge").EnsureKeys(ctx, w.owner, secretkit.Keys{Name: "shared", Data: []policy.Entry{policy.Always(home, policy.Text("x"))}})
		must(t, err)
	}
	_, err := a.In(edge, "a", "edge").RemoveKeys(ctx, a.owner, secretkit.Keys{Name: "shared"})
	must(t, err)
	must(t, edge.Get(ctx, client.ObjectKeyFromObject(secret), secret))
	same(t, "data", pairs{"b": "x"}, text(secret.Data))
}

func TestEachClusterLosesAndPrunesItsOwnCredential(t *testing.T) {
	t.Parallel()
	fresh := worlds(t) // The real server validates the keys of the owner's annotations.
	rapid.Check(t, func(t *rapid.T) {
		w := fresh(t)
		writers := []*secretkit.Writer{w.Writer}
		for _, name := range rapid.SliceOfNDistinct(genClusterName, 2, 2, rapid.ID).Draw(t, "targets") {
			writers = append(writers, w.In(simulated(t, 0, w.owner.Namespace), "hub", name))
		}
		for _, there := range writers {
			w.ensureIn(there, w.secret("on"))
			must(t, there.Client.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}}))
		}
		pruned := rapid.IntRange(0, 2).Draw(t, "pruned")
		_, err := writers[pruned].Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{})
		must(t, err)
		w.rereadOwner()
		for i, there := range writers {
			if _, err := there.Ensure(ctx, w.owner, w.secret("on")); i == pruned {
				must(t, err)
			} else {
				fails(t, secretkit.ErrCredentialLost, err)
			}
		}
	})
}

func TestWhatIsStoredForASecondClusterStaysTheSame(t *testing.T) {
	t.Parallel()
	w, edge := simulatedWorld(t, 0, shopDB), simulated(t, 0, "shop")
	w.ensureIn(w.In(edge, "eu/hub", "edge-1"), w.secret("on"))
	w.ensureIn(w.In(edge, "eu/hub", "eu/edge"), w.secret("on"))
	scopes := pairs{}
	for key, mark := range w.owner.Annotations {
		scopes[key] = mark[24:32]
	}
	same(t, "the owner's annotations", pairs{
		"secretkit/issued.edge-1_shop_db-app":                       "5576eb2f",
		"secretkit/issued.shop_db-c6dfca2e8dc8f49e149dab40fd12a4d4": "37ab5ab7",
	}, scopes)
	secret := &corev1.Secret{}
	must(t, edge.Get(ctx, w.key(), secret))
	if record := secret.Annotations["secretkit/record"]; !strings.Contains(record, `"owner":{"kind":"ConfigMap@eu%2Fhub","namespace":"shop","name":"db",`) {
		t.Errorf("got the record %s", record)
	}
}

func TestOnlyTheHomeSchemeNeedsTheOwnersKind(t *testing.T) {
	t.Parallel()
	w, scheme := newWorld(t), runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{}, &corev1.SecretList{})
	edge := w.In(target{fake.NewClientBuilder().WithScheme(scheme).Build()}, "hub", "edge")
	w.ensureIn(edge, w.secret("on"))
	same(t, "sweep", map[ownership.Reason]int{ownership.ReasonOwnerExists: 1}, sweep(t, edge).Counts)
}

func TestOwnersStayAtHomeHoweverTheWriterIsPassedOn(t *testing.T) {
	t.Parallel()
	w, there := simulatedWorld(t, 1, shopDB), simulated(t, 2, "shop")
	edge := w.In(there, "hub", "edge")
	for name, writer := range map[string]*secretkit.Writer{
		"from-another-target": w.In(simulated(t, 3, "shop"), "hub", "other").In(there, "hub", "edge"),
		"wrapped-client":      {Client: client.WithFieldOwner(edge.Client, "operator"), Live: edge.Live},
		"other-reader":        {Client: edge.Client, Live: there},
	} {
		w.ensureIn(writer, secretkit.Secret{Name: name})
		same(t, name, false, w.ensureIn(edge, secretkit.Secret{Name: name}).Change.Ownership)
	}
	same(t, "Secrets there", 3, len(secretsIn(t, there, "shop")))
}

func TestEveryCallReportsABadArgumentOfIn(t *testing.T) {
	t.Parallel()
	w, there := simulatedWorld(t, 1, shopDB), simulated(t, 2, "shop")
	for text, edge := range map[string]*secretkit.Writer{
		`home of Writer.In is ""`:           w.In(there, "", "edge"),
		`name of Writer.In is " "`:          w.In(there, "hub", " "),
		`name of Writer.In is "\xff"`:       w.In(there, "hub", "\xff"),
		"up to 253 bytes":                   w.In(there, "hub", strings.Repeat("x", 254)),
		"cluster edge: field Client is nil": w.In((*target)(nil), "hub", "edge"),
		"cluster none: field Client is nil": w.In(nil, "hub", "none"),
		"field Live is nil":                 (&secretkit.Writer{Client: w.api}).In(there, "hub", "edge"),
	} {
		for _, err := range callsOf(w, edge) {
			hasReason(t, outcome.ReasonInvalidInput, text, err)
		}
	}
	same(t, "Secrets there", nil, secretsIn(t, there, "shop"))
}

// callsOf returns the errors of calls that each have to ask the cluster.
func callsOf(w *world, edge *secretkit.Writer) map[string]error {
	errs, gone := map[string]error{}, w.owner.DeepCopy()
	gone.Name = "gone"
	_, errs["Ensure"] = edge.Ensure(ctx, w.owner, w.secret("changed"))
	_, errs["DryRun"] = edge.DryRun(ctx, w.owner, w.secret("changed"))
	_, errs["EnsureKeys"] = edge.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
	_, errs["RemoveKeys"] = edge.RemoveKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
	_, errs["EnsureCopy"] = edge.EnsureCopy(ctx, w.owner, secretkit.Copy{Name: "copy", From: w.key()})
	_, errs["EnsureCopies"] = edge.EnsureCopies(ctx, w.owner, secretkit.Copy{Name: "copy", From: w.key()}, []string{"a", "b"})
	_, errs["EnsureObject"] = edge.EnsureObject(ctx, w.owner, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, ownership.Options{}, nil)
	_, errs["OwnConfig"] = edge.OwnConfig(ctx, w.owner, corev1ac.ServiceAccount("a", ""), ownership.Options{})
	_, errs["UsedByPods"] = edge.UsedByPods("shop")(ctx, w.name)
	_, errs["Prune"] = edge.Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{})
	_, errs["DeleteAll"] = edge.Cleaner().DeleteAll(ctx, gone)
	_, errs["Sweep"] = edge.Sweeper(gone).Sweep(ctx)
	return errs
}

func TestEventsAndMetricsNameTheCluster(t *testing.T) {
	t.Parallel()
	w, registry, recorder := simulatedWorld(t, 1, shopDB), prometheus.NewPedanticRegistry(), events.NewFakeRecorder(5)
	var err error
	w.Metrics, err = secretkit.NewMetrics(registry)
	must(t, err)
	w.Recorder = recorder
	for _, writer := range []*secretkit.Writer{w.In(simulated(t, 2, "shop"), "hub", "edge"), w.Writer} {
		w.ensureIn(writer, secretkit.Secret{Name: "ca", Data: []policy.Entry{pki.CA{CommonName: "ca"}.Entry()}})
		writer.Sweeper().OnSweep(sweep(t, writer), nil)
	}
	if event := <-recorder.Events; !strings.HasPrefix(event, "Normal SecretCreated Secret shop/ca in cluster edge created") {
		t.Errorf("got the event %q", event)
	}
	gauges := gather(t, registry)
	maps.DeleteFunc(gauges, func(name string, _ float64) bool { return strings.Contains(name, "_total") })
	same(t, "gauges", fmt.Sprint([]string{
		"certificate_expiration_timestamp_seconds ca.crt ca shop", "certificate_expiration_timestamp_seconds ca.crt edge ca shop",
		"sweep_kept_secrets GarbageCollected", "sweep_kept_secrets OwnerExists edge",
	}), fmt.Sprint(slices.Sorted(maps.Keys(gauges))))
}
