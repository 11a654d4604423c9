package enginetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// A crowd is one owner with many versioned Secrets.
type crowd struct {
	testing.TB
	api    client.WithWatch
	writer *secretkit.Writer
	owner  *corev1.ConfigMap
	size   int
	listed int // objects, from the cache or not
}

func newCrowd(t testing.TB, size int) *crowd {
	cluster, err := sim.New(sim.Options{})
	must(t, err)
	c := &crowd{TB: t, api: cluster.Client(), size: size, owner: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}}
	must(t, c.api.Create(ctx, c.owner))
	counted := interceptor.NewClient(c.api, interceptor.Funcs{
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			err := api.List(ctx, list, opts...)
			c.listed += meta.LenList(list)
			return err
		},
	})
	c.writer = &secretkit.Writer{Client: counted, Live: counted}
	return c
}

// reconcile returns the names of the current versions.
func (c *crowd) reconcile(value string) (names []string) {
	for i := range c.size {
		want := secretkit.Secret{Name: fmt.Sprint("user-", i), Data: []policy.Entry{policy.Always("key", policy.Text(value))}}
		res, err := c.writer.EnsureVersioned(ctx, c.owner, want, 1)
		must(c, err)
		names = append(names, res.Name)
	}
	return names
}

func (c *crowd) listedWhenIdle(value string) int {
	before := c.listed
	c.reconcile(value)
	return c.listed - before
}

func TestIdleReconcileListsEachObjectOnce(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10, 100} {
		c := newCrowd(t, size)
		old := c.reconcile("old")
		same(t, "Secrets listed", 2*size, c.listedWhenIdle("old"))

		for _, name := range old {
			must(t, c.api.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "app", Image: "app"}}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: name}},
			}}))
		}
		c.reconcile("new")
		same(t, "Secrets and pods listed while each old version is in use", 4*size, c.listedWhenIdle("new"))
	}
}

func TestIdleReconcileExpiresEachUnlistedVersion(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, 3)
	c.reconcile("old")
	var before, after corev1.SecretList
	must(t, c.api.List(ctx, &before))
	current := c.reconcile("new")
	c.reconcile("new")
	for _, s := range before.Items {
		if s.Immutable != nil { // A restore brings back what had expired.
			s.UID, s.ResourceVersion = "", ""
			must(t, c.api.Create(ctx, &s))
		}
	}
	c.reconcile("new")
	must(t, c.api.List(ctx, &after))
	var versions []string
	for _, s := range after.Items {
		if s.Immutable != nil {
			versions = append(versions, s.Name)
		}
	}
	same(t, "versions", current, slices.Sorted(slices.Values(versions)))
}

func TestVersionsThatStayDoNotFillTheRecord(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, 1)
	working := c.writer.Live
	c.writer.Live = getter(func(key client.ObjectKey, obj client.Object) error { return c.api.Get(ctx, key, obj) })
	for i := range 110 {
		c.reconcile(fmt.Sprint(i))
	}
	count := func() (secrets, recorded int) {
		var list corev1.SecretList
		head := &corev1.Secret{}
		must(t, c.api.List(ctx, &list))
		must(t, c.api.Get(ctx, client.ObjectKey{Namespace: "default", Name: "user-0"}, head))
		return len(list.Items), strings.Count(head.Annotations["secretkit/record"], `"user-0-`)
	}
	secrets, recorded := count()
	same(t, "Secrets, and versions in the record", []int{111, 101}, []int{secrets, recorded})
	c.writer.Live = working
	c.reconcile("109")
	secrets, recorded = count()
	same(t, "once their use is known", []int{2, 1}, []int{secrets, recorded})
}

func BenchmarkIdleVersionedSecrets(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCrowd(b, size)
			c.reconcile("value")
			b.ReportAllocs()
			for b.Loop() {
				c.reconcile("value")
			}
		})
	}
}
