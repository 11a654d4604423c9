package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/outcome"
)

func packed(text string) string {
	var b bytes.Buffer
	z, _ := gzip.NewWriterLevel(&b, gzip.BestCompression)
	_, _ = z.Write([]byte(text))
	_ = z.Close()
	return b.String()
}

func TestSampleBecomesReady(t *testing.T) {
	r := newRig(t)
	r.start()
	shared.Get(t).Create(t, r.ns, "config/sample.yaml")
	r.await("shop-v1", ready, "")
	r.expectApplied("shop-pages= shop-settings=")
}

func TestDeploymentIsAccepted(t *testing.T) {
	deploy.Do(func() { shared.Get(t).Create(t, "", "config/deploy.yaml") })
	r := newRig(t)
	r.must(r.admin.Get(t.Context(), client.ObjectKey{Namespace: "bundle-system", Name: "bundle-operator"}, &corev1.ServiceAccount{}))
}

var deploy sync.Once // its names are fixed, and -count shares one server

func TestReplacedSourceBlocksUntilItsContentIsRestored(t *testing.T) {
	for _, owner := range []string{"the revision", "another object", "nobody"} {
		t.Run("owned by "+owner, func(t *testing.T) {
			r := newRig(t)
			r.start()
			s := source(r.ns, "settings", configMap("a", "first"))
			rev, other := revision(r.ns, "rev", s), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "other"}}
			r.must(errors.Join(r.admin.Create(t.Context(), rev), r.admin.Create(t.Context(), other)))
			if by := map[string]client.Object{"the revision": rev, "another object": other}[owner]; by != nil {
				r.must(controllerutil.SetControllerReference(by, s, r.admin.Scheme()))
			}
			r.create(s)
			first := r.await("rev", ready, "")

			r.must(r.replace(s, configMap("a", marker)))
			r.await("rev", waiting, `changed ["settings"]`)
			r.expectApplied("a=first")

			r.must(r.replace(s, configMap("a", "first")))
			if last := r.await("rev", ready, ""); last.Generation != 1 || !slices.Equal(last.Status.Baselines, first.Status.Baselines) {
				t.Errorf("generation %d, baselines %v; want 1 and %v", last.Generation, last.Status.Baselines, first.Status.Baselines)
			}
		})
	}
}

func TestSourceSharedFromAnotherNamespaceBlocksEachRevision(t *testing.T) {
	r := newRig(t)
	second := *r
	second.ns = shared.Get(t).Namespace(t)
	s := source(r.catalog, "settings", configMap("a", "first"))
	r.create(s, revision(r.ns, "rev", s), revision(second.ns, "rev", s))
	r.also = second.ns
	r.start()
	both := func(reason, text string) {
		t.Helper()
		for _, tenant := range []*rig{r, &second} {
			tenant.await("rev", reason, text)
			tenant.expectApplied("a=first")
		}
	}
	both(ready, "")
	r.must(r.replace(s, configMap("a", marker)))
	both(waiting, "changed")
	// The same objects, spelled and packed in another way.
	r.must(r.replace(s, packed(`{"data": {"value": "first"}, "metadata": {"name": "a"}, "kind": "ConfigMap", "apiVersion": "v1"}`)))
	both(ready, "")
}

func TestBaselineConfirmsNoGuess(t *testing.T) {
	r := newRig(t)
	guesser := *r
	guesser.ns = shared.Get(t).Namespace(t)
	r.also = guesser.ns
	r.start()
	for _, ns := range []string{r.ns, guesser.ns} {
		s := source(ns, "settings", configMap("a", "hunter2"))
		r.create(s, revision(ns, "rev", s))
	}
	if theirs := r.await("rev", ready, "").Status.Baselines; slices.Equal(theirs, guesser.await("rev", ready, "").Status.Baselines) {
		t.Errorf("the same content gives the same baselines, %v", theirs)
	}
}

func TestDeletedDigestKeyBlocksUntilItIsRestored(t *testing.T) {
	r := newRig(t)
	r.start()
	s, key := source(r.ns, "settings", configMap("a", "first")), &corev1.Secret{}
	r.create(s, revision(r.ns, "rev", s))
	r.await("rev", ready, "")
	r.must(r.admin.Get(t.Context(), client.ObjectKey{Namespace: r.ns, Name: "rev-digest"}, key))

	r.must(r.admin.Delete(t.Context(), key))
	r.await("rev", outcome.ReasonCredentialLost, "rev-digest")

	key.UID, key.ResourceVersion = "", ""
	r.create(key)
	r.await("rev", ready, "")
}

func TestMutableSourceRecoversOnceImmutable(t *testing.T) {
	r := newRig(t)
	r.start()
	s := source(r.ns, "settings", configMap("a", "first"))
	s.Immutable = nil
	r.create(s, revision(r.ns, "rev", s))
	r.expectUntouched(r.await("rev", waiting, "is mutable"))
	s.Immutable = new(true)
	r.must(r.admin.Update(t.Context(), s))
	r.await("rev", ready, "")
	r.expectApplied("a=first")
}

func TestSourceReplacedMidReconcileAppliesTheVerifiedBytes(t *testing.T) {
	r := newRig(t)
	s := source(r.ns, "settings", configMap("a", "verified"))
	swap := sync.OnceValue(func() error { return r.replace(s, configMap("a", marker)) })
	// The first reconcile annotates the Revision, so the second is the one that stores a baseline.
	var second atomic.Bool
	r.beforeStatus = func(*Revision) error { second.Store(true); return nil }
	r.afterRead = func(client.ObjectKey) error {
		if !second.Load() {
			return nil
		}
		return swap()
	}
	r.create(s, revision(r.ns, "rev", s))
	r.start()
	r.await("rev", waiting, `changed ["settings"]`)
	r.expectApplied("a=verified")
}

func TestFiftyReferencesToThreeSecretsMakeThreeRequests(t *testing.T) {
	r := newRig(t)
	var reads atomic.Int64
	r.afterRead = func(client.ObjectKey) error { reads.Add(1); return nil }
	secrets := []*corev1.Secret{source(r.ns, "a", ""), source(r.ns, "b", ""), source(r.catalog, "a", "")}
	rev := revision(r.ns, "rev")
	rev.Spec.Phases = []Phase{{Name: "even"}, {Name: "odd"}}
	for i := range 50 {
		s, key, phase := secrets[i%3], fmt.Sprint("c", i), &rev.Spec.Phases[i%2]
		s.Data[key] = []byte(configMap(key, "v"))
		phase.Sources = append(phase.Sources, Source{Namespace: s.Namespace, Name: s.Name, Key: key})
	}
	r.create(secrets[0], secrets[1], secrets[2], rev)
	// Count in the first reconcile, which has read everything when it tries to write the status.
	first := sync.OnceValue(reads.Load)
	r.beforeStatus = func(*Revision) error { first(); return nil }
	r.start()
	r.await("rev", ready, "")
	if n, objects := first(), strings.Count(r.applied(), "=v"); n != 3 || objects != 50 {
		t.Errorf("%d requests for %d objects, want 3 for 50", n, objects)
	}
}

func TestMissingOrFailingReadAppliesAndRecordsNothing(t *testing.T) {
	r := newRig(t)
	var failing atomic.Bool
	failing.Store(true)
	r.afterRead = func(key client.ObjectKey) error {
		if key.Name == "late" && failing.Load() {
			return apierrors.NewServiceUnavailable("etcd is away")
		}
		return nil
	}
	r.start()
	early, late := source(r.ns, "early", configMap("a", "1")), source(r.ns, "late", configMap("b", "2"))
	r.create(early, revision(r.ns, "rev", early, late))
	r.expectUntouched(r.await("rev", waiting, "not found"))
	r.create(late)
	r.expectUntouched(r.await("rev", outcome.ReasonFailed, "etcd is away"))
	failing.Store(false)
	r.await("rev", ready, "")
	r.expectApplied("a=1 b=2")
}

func TestNothingIsAppliedUntilTheBaselineIsStored(t *testing.T) {
	r := newRig(t)
	r.beforeStatus = func(rev *Revision) error {
		if len(rev.Status.Baselines) > 0 {
			return apierrors.NewServiceUnavailable("etcd is away")
		}
		return nil
	}
	r.start()
	s := source(r.ns, "settings", configMap("a", "first"))
	r.create(s, revision(r.ns, "rev", s))
	r.expectUntouched(r.await("rev", outcome.ReasonFailed, "recording the baselines"))
}

func TestFirstBaselineSurvivesTheFinalizerPatchAndARestart(t *testing.T) {
	r := newRig(t)
	s := source(r.ns, "settings", configMap("a", "first"))
	r.create(s, revision(r.ns, "rev", s))
	stop := r.start()
	first := r.await("rev", ready, "")
	if len(first.Status.Baselines) != 1 || !slices.Contains(first.Finalizers, finalizer) {
		t.Fatalf("baselines %v, finalizers %v", first.Status.Baselines, first.Finalizers)
	}
	stop()

	r.must(r.replace(s, configMap("a", marker)))
	r.must(r.admin.Patch(t.Context(), first.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	r.start()
	last := r.await("rev", waiting, "changed")
	if !slices.Equal(last.Status.Baselines, first.Status.Baselines) || !slices.Contains(last.Finalizers, finalizer) {
		t.Errorf("baselines %v, finalizers %v; want %v and the finalizer back", last.Status.Baselines, last.Finalizers, first.Status.Baselines)
	}
	r.expectApplied("a=first")
}

func TestBadContentBlocksTheWholeRevisionAndIsNotQuoted(t *testing.T) {
	r := newRig(t)
	r.start()
	const head = "apiVersion: v1\nkind: ConfigMap\n"
	whole, good := packed(configMap("b", marker)), source(r.ns, "good", configMap("a", "1"))
	r.create(good)
	for name, c := range map[string]struct{ content, want string }{
		"gibibyte":        {strings.Repeat(packed(strings.Repeat("\x00", 32<<20)), 32), "past the limit"},
		"truncated-gzip":  {whole[:len(whole)-12], "truncated gzip"},
		"bad-json":        {`{"kind": ` + marker + `}`, "bad JSON"},
		"role-binding":    {"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: " + marker + "}", "allowed kind"},
		"other-namespace": {head + "metadata: {name: b, namespace: " + r.catalog + "}", "namespace other than"},
		"path-as-name":    {configMap("../"+marker, "1"), "no valid metadata.name"},
		"numeric-label":   {head + "metadata: {name: b, labels: {version: 2}}", "not a string"},
		"duplicate":       {configMap("a", marker), "same object as"},
		"too-many":        {strings.Repeat(configMap("b", "1")+"---\n", maxObjects), "past 200 objects"},
		"invalid-key":     {head + "metadata: {name: b}\ndata: {'" + marker + " x': y1}", "(Invalid)"},
		"unknown-field":   {head + "metadata: {name: b}\n" + marker + ": x", "(BadRequest)"},
	} {
		bad := source(r.ns, name, c.content)
		r.create(bad, revision(r.ns, name, good, bad))
		r.expectUntouched(r.await(name, waiting, c.want))
	}
}

func TestRepeatedSourceCountsTowardsTheSizeLimit(t *testing.T) {
	r := newRig(t)
	r.start()
	s := source(r.ns, "blank", packed("[]"+strings.Repeat(" ", maxBytes/2)))
	rev := revision(r.ns, "rev", s)
	rev.Spec.Phases[0].Sources = slices.Repeat(rev.Spec.Phases[0].Sources, 2)
	r.create(s, rev)
	r.await("rev", waiting, "takes the sources past")
}

func TestAnotherTenantsSecretIsNeverRead(t *testing.T) {
	r := newRig(t)
	r.afterRead = func(key client.ObjectKey) error { t.Errorf("read %s", key); return nil }
	r.start()
	s := source(shared.Get(t).Namespace(t), "theirs", configMap("a", marker))
	r.create(s, revision(r.ns, "rev", s))
	r.expectUntouched(r.await("rev", outcome.ReasonInvalidInput, "does not permit"))
}

func TestExistingObjectIsNotTakenOver(t *testing.T) {
	r := newRig(t)
	r.start()
	s := source(r.ns, "settings", configMap("a", "1")+"---\n"+configMap("b", marker))
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "b"}, Data: map[string]string{"value": "theirs"}}
	r.create(theirs, s, revision(r.ns, "rev", s))
	r.await("rev", waiting, "is not this Revision's")
	r.expectApplied("b=theirs")
}

func TestManifestSetsNoOwnerOrFinalizerAndDriftIsRepaired(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	s := source(r.ns, "settings", `{"apiVersion": "v1", "kind": "ConfigMap", "data": {"value": "first"}, "metadata": {"name": "a",
		"finalizers": ["example.com/hold"], "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"}]}}`)
	r.create(s, revision(r.ns, "rev", s))
	rev := r.await("rev", ready, "")
	stop()

	c := &corev1.ConfigMap{}
	r.must(r.admin.Get(t.Context(), client.ObjectKey{Namespace: r.ns, Name: "a"}, c))
	if len(c.Finalizers) > 0 || len(c.OwnerReferences) != 1 || !metav1.IsControlledBy(c, rev) {
		t.Errorf("finalizers %v, owners %v", c.Finalizers, c.OwnerReferences)
	}
	c.Data = map[string]string{"value": "drifted", "theirs": "kept"}
	r.must(r.admin.Update(t.Context(), c))
	r.start()
	r.eventually(func() error {
		r.must(r.admin.Get(t.Context(), client.ObjectKeyFromObject(c), c))
		if c.Data["value"] != "first" || c.Data["theirs"] != "kept" {
			return fmt.Errorf("data = %v", c.Data)
		}
		return nil
	})
}

// This server has no garbage collector, so only the finalizer removes anything.
func TestDeletionRemovesOnlyItsOwnObjectsAndNeedsNoSource(t *testing.T) {
	r := newRig(t)
	r.start()
	s, kept := source(r.ns, "settings", configMap("a", "1")), source(r.ns, "kept", configMap("orphan", "2"))
	r.create(s, kept, revision(r.ns, "rev", s), revision(r.ns, "orphaning", kept))
	rev, orphaning := r.await("rev", ready, ""), r.await("orphaning", ready, "")
	r.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "copy", Labels: map[string]string{revisionLabel: string(rev.UID)}}})

	r.must(errors.Join(r.admin.Delete(t.Context(), s), r.admin.Delete(t.Context(), rev),
		r.admin.Delete(t.Context(), orphaning, client.PropagationPolicy(metav1.DeletePropagationOrphan))))
	r.awaitGone("rev")
	r.eventually(func() error {
		r.must(r.admin.Get(t.Context(), client.ObjectKeyFromObject(orphaning), orphaning))
		if slices.Contains(orphaning.Finalizers, finalizer) {
			return errors.New("the finalizer is still there")
		}
		return nil
	})
	r.expectApplied("copy= orphan=2")
}
