package enginetest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

// publish returns the name of the version for a flag.
func (w *world) publish(flag string, keep int, edits ...func(*secretkit.Secret)) string {
	w.t.Helper()
	want := w.secret(flag)
	for _, edit := range edits {
		edit(&want)
	}
	res, err := w.EnsureVersioned(ctx, w.owner, want, keep)
	must(w.t, err)
	must(w.t, res.Confirm(ctx))
	return res.Name
}

func (w *world) hasVersions(names ...string) {
	w.t.Helper()
	same(w.t, "Secrets", slices.Sorted(slices.Values(append(names, w.name))), slices.Sorted(maps.Keys(w.secrets())))
}

func (w *world) editVersion(name string, change func(*corev1.Secret)) {
	head := w.name
	w.name = name
	w.edit(change)
	w.name = head
}

func TestVersionsExpireAfterTheHeadHasLostItsRecord(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.publish("a", 2)
	serving := w.publish("b", 2)
	w.edit(func(s *corev1.Secret) { s.Annotations = nil })
	renamed := w.publish("b", 2)
	w.hasVersions(serving, renamed)
	same(t, "writes once settled", 0, w.writesOf(func() { w.publish("b", 2) }))
	w.hasVersions(renamed, w.publish("c", 2))
}

func TestVersionOfAnOvertakenWriterExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var newest string
	w.around = func(send func() error) error {
		w.beforeNextWrite(func() { newest = w.publish("b", 1) })
		return send()
	}
	_, err := w.EnsureVersioned(ctx, w.owner, w.secret("a"), 1)
	if err != nil {
		fails(t, secretkit.ErrStale, err)
	}
	w.publish("b", 1)
	w.hasVersions(newest)
}

func TestVersionThatIsWantedAgainSurvivesItsDeleter(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, before := range map[string]int64{"before it is released": 3, "before it is deleted": 4} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			first := w.publish("a", 1)
			at := w.writes.Load() + before
			w.around = func(send func() error) error {
				if w.writes.Load() == at {
					w.publish("a", 1)
				}
				return send()
			}
			_, err := w.EnsureVersioned(ctx, w.owner, w.secret("b"), 1)
			fails(t, secretkit.ErrStale, err)
			w.hasVersions(first)
		})
	}
}

func TestDamagedOldVersionIsReportedAndBlocksNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	damaged := w.publish("a", 2)
	w.editVersion(damaged, func(s *corev1.Secret) { s.Annotations["secretkit/record"] = "{" })
	recorder := events.NewFakeRecorder(20)
	w.Recorder = recorder
	w.publish("b", 1)
	w.hasVersions(damaged, w.publish("c", 1))

	close(recorder.Events)
	var warnings []bool
	for event := range recorder.Events {
		if strings.HasPrefix(event, "Warning VersionLeft") {
			warnings = append(warnings, strings.Contains(event, damaged))
		}
	}
	same(t, "warnings that name it", []bool{true}, warnings)
	report, err := (&ownership.Cleaner{Client: w.api, Live: w.api}).Prune(ctx, w.owner, ownership.PruneOptions{Keep: []client.ObjectKey{w.key()}})
	must(t, err)
	same(t, "what Prune reports", map[ownership.Reason]int{ownership.ReasonUnreadableRecord: 1}, report.Counts)
}

func TestVersionGoesWhenItsLastManagerLetsGo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	other := func(s *secretkit.Secret) { s.Ownership.Manager = "other" }
	shared := w.publish("a", 1)
	same(t, "the other manager's version", shared, w.publish("a", 1, other))
	newer := w.publish("b", 1)
	w.hasVersions(shared, newer)
	w.publish("b", 1, other)
	w.hasVersions(newer)
}

func TestVersionsAreReportedWithTheHeadThatPruneSpares(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	version := w.publish("a", 1)
	w.ensure(secretkit.Secret{Name: w.name, Ownership: ownership.Options{Manager: "other"}})
	report, err := (&ownership.Cleaner{Client: w.api, Live: w.api}).Prune(ctx, w.owner, ownership.PruneOptions{DeleteGenerated: true})
	must(t, err)
	same(t, "kept", map[ownership.Reason]int{ownership.ReasonOtherManager: 2}, report.Counts)
	w.hasVersions(version)
}

func TestVersionInUseOutlastsABadChangeAndItsFix(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serving := w.publish("good", 2)
	inUse := func(s *secretkit.Secret) {
		s.InUse = func(_ context.Context, name string) (bool, error) { return name == serving, nil }
	}
	bad := w.publish("bad", 2, inUse)
	fixed := w.publish("fixed", 2, inUse)
	w.hasVersions(serving, bad, fixed)

	want := w.secret("fixed")
	want.InUse = func(context.Context, string) (bool, error) { return false, errNetwork }
	_, err := w.EnsureVersioned(ctx, w.owner, want, 2)
	fails(t, errNetwork, err)
	w.hasVersions(serving, bad, fixed)

	serving = fixed
	w.hasVersions(bad, w.publish("fixed", 2, inUse))
}

func TestCopiesAndDeletedVersionsAreLeftInPeace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	adopting := func(s *secretkit.Secret) { s.Ownership.Adopt = true }
	held := w.publish("a", 1, adopting)
	w.editVersion(held, func(s *corev1.Secret) {
		backup := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: w.name + "-backup", Labels: s.Labels, Annotations: s.Annotations}}
		must(t, w.api.Create(ctx, backup))
		s.Finalizers = []string{"example.com/hold"}
	})
	current := w.publish("b", 1, adopting)
	same(t, "writes once settled", 0, w.writesOf(func() { w.publish("b", 1, adopting) }))
	w.hasVersions(held, held+"-backup", current)
}

func TestANewStatusDoesNotHoldUpARetainedVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "db"}}
	must(t, w.api.Create(ctx, owner))
	newer := owner.DeepCopy()
	newer.Status.ExpectedPods = 1
	must(t, w.api.Status().Update(ctx, newer))
	for _, flag := range []string{"a", "b"} {
		want := w.secret(flag)
		want.Ownership.Retain = true
		_, err := w.EnsureVersioned(ctx, owner, want, 1)
		must(t, err)
	}
	w.owner.UID = owner.UID
	same(t, "the head and its versions", 2, len(w.secrets()))
}
