package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const (
	ready   = outcome.ReasonReconciled
	waiting = outcome.ReasonPreconditionsNotMet
	marker  = "s3cr3t-marker"
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}}}

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	code := m.Run()
	shared.Stop()
	os.Exit(code)
}

// A rig runs the operator under config/role.yaml, for the Revisions of one
// namespace. It retries after an hour, so only a watch explains a reconcile.
type rig struct {
	*testing.T
	admin       client.Client
	ns, catalog string
	also        string // a second tenant's namespace

	// afterRead sees each read of a source Secret, and can fail it.
	afterRead func(client.ObjectKey) error
	// beforeStatus sees each write of a status, and can fail it.
	beforeStatus func(*Revision) error
}

func newRig(t *testing.T) *rig {
	plane := shared.Get(t)
	return &rig{T: t, admin: plane.Client, ns: plane.Namespace(t), catalog: plane.Namespace(t)}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() (stop func()) {
	r.Helper()
	config := shared.Get(r).AsRole(r, "config/role.yaml")
	options := ctrl.Options{Scheme: newScheme(), Cache: ownership.CacheOptions()}
	options.Cache.DefaultNamespaces = map[string]cache.Config{r.ns: {}}
	if r.also != "" {
		options.Cache.DefaultNamespaces[r.also] = cache.Config{}
	}
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	mgr, err := ctrl.NewManager(config, options)
	r.must(err)
	direct, err := client.NewWithWatch(config, client.Options{Scheme: options.Scheme})
	r.must(err)
	hooked := interceptor.NewClient(direct, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			err := c.Get(ctx, key, obj, opts...)
			if _, ok := obj.(*corev1.Secret); ok && err == nil && r.afterRead != nil {
				return r.afterRead(key)
			}
			return err
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			if err := r.beforeStatus(obj.(*Revision)); err != nil {
				return err
			}
			return c.Status().Update(ctx, obj, opts...)
		},
	})
	reconciler := &Reconciler{
		Client: mgr.GetClient(), Live: hooked, Secrets: secretkit.NewWriter(mgr),
		SharedNamespaces: []string{r.catalog}, RetryAfter: time.Hour,
	}
	if r.beforeStatus != nil {
		reconciler.Client = hooked
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	stop = sync.OnceFunc(func() {
		cancel()
		r.must(<-done)
	})
	r.must(reconciler.SetupWithManager(ctx, mgr))
	go func() { done <- mgr.Start(ctx) }()
	r.Cleanup(stop)
	return stop
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %q}\ndata: {value: %q}\n", name, value)
}

func source(namespace, name, content string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Immutable:  new(true), Data: map[string][]byte{"manifests": []byte(content)},
	}
}

// revision has one phase for each source, under the source's name.
func revision(namespace, name string, sources ...*corev1.Secret) *Revision {
	rev := &Revision{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	for _, s := range sources {
		rev.Spec.Phases = append(rev.Spec.Phases, Phase{Name: s.Name, Sources: []Source{{Namespace: s.Namespace, Name: s.Name, Key: "manifests"}}})
	}
	return rev
}

func (r *rig) create(objects ...client.Object) {
	r.Helper()
	for _, obj := range objects {
		r.must(r.admin.Create(r.Context(), obj.DeepCopyObject().(client.Object)))
	}
}

// replace is the only way to change an immutable Secret.
func (r *rig) replace(s *corev1.Secret, content string) error {
	s = s.DeepCopy()
	s.Data["manifests"] = []byte(content)
	if err := r.admin.Delete(r.Context(), s); err != nil {
		return err
	}
	return r.admin.Create(r.Context(), s)
}

func (r *rig) eventually(check func() error) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			r.Fatal(err)
		}
	}
}

// await returns the Revision once its condition has the reason, and text in its message.
func (r *rig) await(name, reason, text string) (rev *Revision) {
	r.Helper()
	r.eventually(func() error {
		rev = &Revision{}
		r.must(r.admin.Get(r.Context(), client.ObjectKey{Namespace: r.ns, Name: name}, rev))
		c := meta.FindStatusCondition(rev.Status.Conditions, "Ready")
		if c == nil || c.Reason != reason || !strings.Contains(c.Message, text) || c.ObservedGeneration != rev.Generation {
			return fmt.Errorf("revision %s has the condition %v; want %s, with %q", name, c, reason, text)
		}
		return nil
	})
	if strings.Contains(fmt.Sprint(rev.Status), marker) {
		r.Errorf("the status quotes content: %v", rev.Status)
	}
	return rev
}

func (r *rig) awaitGone(name string) {
	r.Helper()
	r.eventually(func() error {
		if err := r.admin.Get(r.Context(), client.ObjectKey{Namespace: r.ns, Name: name}, &Revision{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("revision %s is still there (%w)", name, err)
		}
		return nil
	})
}

// applied returns "name=value" for each ConfigMap, joined by spaces.
func (r *rig) applied() string {
	var list corev1.ConfigMapList
	r.must(r.admin.List(r.Context(), &list, client.InNamespace(r.ns)))
	var all []string
	for _, c := range list.Items {
		all = append(all, c.Name+"="+c.Data["value"])
	}
	return strings.Join(all, " ")
}

func (r *rig) expectApplied(want string) {
	r.Helper()
	if got := r.applied(); got != want {
		r.Errorf("applied %q, want %q", got, want)
	}
}

func (r *rig) expectUntouched(rev *Revision) {
	r.Helper()
	if r.expectApplied(""); len(rev.Status.Baselines) > 0 {
		r.Errorf("recorded %v", rev.Status.Baselines)
	}
}
