package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/ssa"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

type field struct{ key, value string }

// A rig holds several ways to keep the same Secret: an owner reference, two
// inherited labels, a password that is made once, and fields that follow a spec.
type rig struct {
	wire
	ctx    context.Context
	cached client.Client
	live   client.Client
	owner  *corev1.ConfigMap
	fields []field
}

func ownerIn(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: map[string]string{"example.com/team": "a", "example.com/tier": "b", "other": "c"},
	}}
}

// fieldsOf leaves one of the keys for the password.
func fieldsOf(keys, size int) (fields []field) {
	for i := 1; i < keys; i++ {
		fields = append(fields, field{fmt.Sprint("key-", i), strings.Repeat("v", size)})
	}
	return fields
}

func newRig(b testing.TB, keys, size int) *rig {
	plane := shared.Get(b)
	r := &rig{ctx: b.Context(), owner: ownerIn(plane.Namespace(b), "db"), fields: fieldsOf(keys, size)}
	must(b, plane.Client.Create(r.ctx, r.owner))
	informers, err := cache.New(plane.Config, cache.Options{})
	must(b, err)
	go func() { _ = informers.Start(r.ctx) }()
	informers.WaitForCacheSync(r.ctx)
	r.cached, err = client.New(r.tap(plane.Config), client.Options{Cache: &client.CacheOptions{Reader: informers}})
	must(b, err)
	r.live, err = client.New(r.tap(plane.Config), client.Options{})
	must(b, err)
	return r
}

// newOwner replaces the rig's owner. Its request is not counted.
func (r *rig) newOwner(b testing.TB, name string) {
	r.owner = ownerIn(r.owner.Namespace, name)
	must(b, shared.Get(b).Client.Create(r.ctx, r.owner))
}

func (r *rig) ensure(name string) error {
	entries := make([]policy.Entry, 0, 1+len(r.fields))
	entries = append(entries, policy.Once("password", policy.Password(26)))
	for _, f := range r.fields {
		entries = append(entries, policy.Always(f.key, policy.Text(f.value)))
	}
	w := secretkit.Writer{Client: r.cached, Live: r.live}
	_, err := w.Ensure(r.ctx, r.owner, secretkit.Secret{
		Name: name, Data: entries,
		Ownership: ownership.Options{Inherit: metadata.Filter{Labels: []string{"example.com/*"}}},
	})
	return err
}

func (r *rig) inherit(obj *metav1.ObjectMeta) {
	for k, v := range r.owner.Labels {
		if strings.HasPrefix(k, "example.com/") {
			metav1.SetMetaDataLabel(obj, k, v)
		}
	}
}

func (r *rig) mutate(s *corev1.Secret) error {
	r.inherit(&s.ObjectMeta)
	if _, ok := s.Data["password"]; !ok {
		s.Data = map[string][]byte{"password": []byte(rand.Text())}
	}
	for _, f := range r.fields {
		s.Data[f.key] = []byte(f.value)
	}
	return controllerutil.SetControllerReference(r.owner, s, r.cached.Scheme())
}

func (r *rig) blank(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.owner.Namespace, Name: name}}
}

func (r *rig) createOrUpdate(name string) error {
	s := r.blank(name)
	_, err := controllerutil.CreateOrUpdate(r.ctx, r.cached, s, func() error { return r.mutate(s) })
	return err
}

func (r *rig) createOrPatch(name string) error {
	s := r.blank(name)
	_, err := controllerutil.CreateOrPatch(r.ctx, r.cached, s, func() error { return r.mutate(s) })
	return err
}

// desired is what the appliers send. They take the password from the cache.
func (r *rig) desired(name string) (*corev1ac.SecretApplyConfiguration, error) {
	s := r.blank(name)
	if err := client.IgnoreNotFound(r.cached.Get(r.ctx, client.ObjectKeyFromObject(s), s)); err != nil {
		return nil, err
	}
	err := r.mutate(s)
	owner := metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("ConfigMap").WithName(r.owner.Name).WithUID(r.owner.UID).
		WithController(true).WithBlockOwnerDeletion(true)
	return corev1ac.Secret(name, s.Namespace).WithLabels(s.Labels).WithData(s.Data).WithOwnerReferences(owner), err
}

func (r *rig) serverSideApply(name string) error {
	want, err := r.desired(name)
	if err != nil {
		return err
	}
	return r.cached.Apply(r.ctx, want, client.FieldOwner("bench"))
}

func (r *rig) flux(name string) error {
	want, err := r.desired(name)
	if err != nil {
		return err
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(want)
	if err != nil {
		return err
	}
	manager := ssa.NewResourceManager(r.cached, nil, ssa.Owner{Field: "bench", Group: "example.com"})
	_, err = manager.Apply(r.ctx, &unstructured.Unstructured{Object: object}, ssa.DefaultApplyOptions())
	return err
}

type way struct {
	name string
	keep func(name string) error
}

func (r *rig) ways() []way {
	return []way{{"Ensure", r.ensure}, {"CreateOrUpdate", r.createOrUpdate}, {"CreateOrPatch", r.createOrPatch}, {"Apply", r.serverSideApply}, {"Flux", r.flux}}
}

// readOwner gets the annotation that Ensure has put on the owner, as an operator's cache would.
func (r *rig) readOwner(b testing.TB) {
	must(b, r.live.Get(r.ctx, client.ObjectKeyFromObject(r.owner), r.owner))
}

// settled writes the Secret, and returns it once the cache has it.
func (r *rig) settled(b testing.TB, w way) *corev1.Secret {
	stored, cached := r.blank(strings.ToLower(w.name)), &corev1.Secret{}
	key := client.ObjectKeyFromObject(stored)
	must(b, w.keep(key.Name))
	r.readOwner(b)
	must(b, r.live.Get(r.ctx, key, stored))
	must(b, wait.PollUntilContextTimeout(r.ctx, time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return r.cached.Get(ctx, key, cached) == nil && cached.ResourceVersion == stored.ResourceVersion, nil
	}))
	return stored
}

func TestEveryWayDoesTheSameWork(t *testing.T) {
	r := newRig(t, 3, 16)
	want := r.blank("want")
	must(t, r.mutate(want))
	for _, w := range r.ways() {
		first := r.settled(t, w)
		got := r.settled(t, w)
		want.Data["password"] = first.Data["password"]
		delete(got.Labels, ownership.Label)
		if got.ResourceVersion != first.ResourceVersion || len(got.Data["password"]) != 26 || !metav1.IsControlledBy(got, r.owner) ||
			!maps.Equal(got.Labels, want.Labels) || !maps.EqualFunc(got.Data, want.Data, bytes.Equal) {
			t.Errorf("%s stores another Secret, or changes it the second time", w.name)
		}
	}
}

func TestEnsureMakesTheDocumentedRequests(t *testing.T) {
	r := newRig(t, 3, 16)
	name := r.settled(t, r.ways()[0]).Name
	expect := func(what, name string, reads, writes int64) {
		r.reset()
		must(t, r.ensure(name))
		if r.reads.Load() != reads || r.writes.Load() != writes {
			t.Errorf("%s: %d reads and %d writes, want %d and %d", what, r.reads.Load(), r.writes.Load(), reads, writes)
		}
	}
	expect("nothing to do", name, 0, 0)
	r.fields[0].value = "changed"
	expect("a change", name, 2, 1)
	r.newOwner(t, "another")
	expect("a create", "another", 3, 2)
}

func BenchmarkIdle(b *testing.B) {
	for _, shape := range [][2]int{{3, 16}, {20, 1024}} {
		r := newRig(b, shape[0], shape[1])
		for _, w := range r.ways() {
			name := r.settled(b, w).Name
			b.Run(fmt.Sprintf("%dx%d/%s", shape[0], shape[1], w.name), func(b *testing.B) {
				r.loop(b, func() error { return w.keep(name) })
			})
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	r, n := newRig(b, 3, 16), 0
	name := r.settled(b, r.ways()[0]).Name
	b.Run("change", func(b *testing.B) {
		r.loop(b, func() error { n++; r.fields[0].value = strconv.Itoa(n); return r.ensure(name) })
	})
	b.Run("create", func(b *testing.B) {
		r.loop(b, func() error {
			n++
			b.StopTimer()
			r.newOwner(b, strconv.Itoa(n)) // One owner would grow by an annotation each time.
			b.StartTimer()
			return r.ensure(name + strconv.Itoa(n))
		})
	})
}
