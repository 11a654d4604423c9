//go:build soak && linux

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var (
	owners   = flag.Int("owners", 1000, "how many owners there are")
	duration = flag.Duration("duration", 5*time.Minute, "how long the faults last")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t *testing.T, limit time.Duration, done func() bool) bool {
	return wait.PollUntilContextTimeout(t.Context(), time.Second, limit, false, func(context.Context) (bool, error) { return done(), nil }) == nil
}

// A cluster is a control plane with both examples' CRDs, under watch.
type cluster struct {
	*controlplane.ControlPlane
	*etcdWatch
	t *testing.T
}

func newCluster(t *testing.T) *cluster {
	log.SetLogger(logr.Discard())
	shared := &controlplane.Shared{Options: controlplane.Options{GarbageCollector: true, CRDs: []string{
		filepath.Join(examples, "settings/config/crd.yaml"), filepath.Join(examples, "shadow/config/crd.yaml"),
	}}}
	t.Cleanup(shared.Stop)
	plane := shared.Get(t)
	must(t, plane.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "database"},
		StringData: map[string]string{"host": "db", "username": "app", "password": "change-me"},
	}))
	return &cluster{plane, watchEtcd(t, plane.Env.ControlPlane.Etcd.URL.String()), t}
}

func owner(example string, i int) *unstructured.Unstructured {
	spec := map[string]any{"username": "first"}
	if example == "settings" {
		spec = map[string]any{"image": "example.com/app:1", "databaseSecret": "database", "redirectToObjectStorage": true}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": example + ".example.com/v1", "kind": "App", "spec": spec,
		"metadata": map[string]any{"namespace": "default", "name": fmt.Sprint(example, "-", i)},
	}}
}

func (c *cluster) populate(example string, from, to int) {
	for i := from; i < to; i++ {
		must(c.t, c.Client.Create(c.t.Context(), owner(example, i)))
	}
}

// disturb does one thing that users do to an owner.
func (c *cluster) disturb(example string, i int) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Second)
	defer cancel()
	patch := func(format string, args ...any) error {
		return c.Client.Patch(ctx, owner(example, i), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
	}
	switch dice := rand.IntN(10); {
	case dice < 1:
		return c.Client.Delete(ctx, owner(example, i))
	case dice < 3:
		// Any finalizer is removed by hand, and the name is taken again at once.
		err := errors.Join(c.Client.Delete(ctx, owner(example, i)), client.IgnoreNotFound(patch(`{"metadata":{"finalizers":null}}`)))
		return errors.Join(client.IgnoreNotFound(err), c.Client.Create(ctx, owner(example, i)))
	case dice < 4:
		return c.Client.Create(ctx, owner(example, i))
	case example == "shadow":
		return patch(`{"spec":{"username":"user-%d"}}`, rand.IntN(100))
	case dice < 7:
		return patch(`{"spec":{"inheritedMetadata":{"labels":{"team":"team-%d"}}}}`, rand.IntN(100))
	default:
		return patch(`{"spec":{"redirectToObjectStorage":%t}}`, rand.IntN(2) == 0)
	}
}

// settle waits until each operator has gone through all of its owners, and
// nothing is left to do.
func (c *cluster) settle(limit time.Duration, operators ...*operator) bool {
	return within(c.t, limit, func() bool {
		for _, o := range operators {
			if !o.idle(c.count(o.name == "shadow")) {
				return false
			}
		}
		return c.settled()
	})
}

func (c *cluster) count(shadow bool) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.owners {
		if (a.Spec.Username != "") == shadow {
			n++
		}
	}
	return n
}

// restartWrites kills each leader, and counts the writes until the next one has
// gone through all of its owners.
func (c *cluster) restartWrites(limit time.Duration, operators ...*operator) (writes int64, settled bool) {
	for _, o := range operators {
		writes -= o.writes.Load()
		if !within(c.t, time.Minute, o.killLeader) {
			c.t.Fatalf("%s has no leader", o.name)
		}
	}
	settled = c.settle(limit, operators...)
	for _, o := range operators {
		writes += o.writes.Load()
	}
	return writes, settled
}
