package secrettest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var enqueueSample = handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: "shop", Name: "db"}}}
})

// managing returns an operator whose controller has the watches that add gives it.
func managing(run script, add func(manager.Manager, *builder.Builder) error) subject {
	return subject{Scheme: gallery.Scheme, Manifests: manifests, Setup: func(mgr manager.Manager) error {
		b := builder.ControllerManagedBy(mgr).For(&gallery.App{})
		return errors.Join(add(mgr, b), b.Complete(reconcile.AsReconciler(mgr.GetClient(), scripted{secrettest.EnvOf(mgr), run})))
	}}
}

func wantIDs(t *testing.T, found []secrettest.Finding, want ...string) {
	t.Helper()
	if !slices.Equal(idsOf(found), want) {
		t.Errorf("want %q, found %s", want, found)
	}
}

func TestAWatchHasToBeOpenedAgain(t *testing.T) {
	t.Parallel()
	watchOnce := func(mgr manager.Manager, b *builder.Builder) error {
		events := make(chan event.GenericEvent, 10)
		b.WatchesRawSource(source.Channel(events, enqueueSample))
		return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			watch, err := kubernetes.NewForConfigOrDie(mgr.GetConfig()).CoreV1().Secrets("shop").Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + gallery.SourceName})
			if err != nil {
				return err
			}
			for range watch.ResultChan() {
				events <- event.GenericEvent{Object: &corev1.Secret{}}
			}
			return nil
		}))
	}
	next := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: gallery.SourceName}, Data: map[string][]byte{"password": []byte("Next4711pw")},
	}
	var s subject
	s = managing(fromSource(func(source map[string][]byte, secret *corev1.Secret) { secret.Data["password"] = source["password"] })(&s), watchOnce)
	withSource(&s)
	wantIDs(t, findIn(t, s, schedule.Step{Op: schedule.Notice, Sources: []*corev1.Secret{next}}))
	wantIDs(t, findIn(t, s, schedule.Step{Op: schedule.Notice, Sources: []*corev1.Secret{next}, Count: 1}), "notices:Secret/database")
}

func TestANewNamespaceHasToBeNoticed(t *testing.T) {
	t.Parallel()
	copyToAll := func(ctx context.Context, env secrettest.Env, _ *gallery.App) error {
		var namespaces corev1.NamespaceList
		err := env.Client.List(ctx, &namespaces)
		for _, namespace := range namespaces.Items {
			pull := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "pull"}}
			err = errors.Join(err, client.IgnoreAlreadyExists(env.Client.Create(ctx, pull)))
		}
		return err
	}
	for watches, want := range map[bool][]string{true: nil, false: {"notices:Namespace"}} {
		s := managing(copyToAll, func(_ manager.Manager, b *builder.Builder) error {
			if watches {
				b.Watches(&corev1.Namespace{}, enqueueSample)
			}
			return nil
		})
		s.Objects = []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bank"}}}
		wantIDs(t, findIn(t, s, schedule.Step{Op: schedule.AddNamespaces}), want...)
	}
}

func TestTheLibraryUnderARoleThatCannotListIsOnlyANote(t *testing.T) {
	t.Parallel()
	s := managing(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		writer := &secretkit.Writer{Client: env.Client, Live: env.Live}
		_, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name, Data: []policy.Entry{policy.Always("host", policy.Text(app.Spec.Host))}})
		return err
	}, func(manager.Manager, *builder.Builder) error { return nil })
	s.Manifests = append(slices.Clip(s.Manifests), "testdata/roles/base.yaml")
	wantIDs(t, findIn(t, s))
	s.Strict = true
	wantIDs(t, findIn(t, s), "permitted:{secrets:list,secrets:watch}")
}
