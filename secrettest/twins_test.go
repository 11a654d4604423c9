package secrettest_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// claiming keeps a password under a name, and leaves it to controller-runtime to refuse a second App.
func claiming(name func(*gallery.App) string) script {
	return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: name(app)}}
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
			if secret.Data == nil {
				secret.Data = map[string][]byte{"password": []byte(rand.Text())}
			}
			return controllerutil.SetControllerReference(app, secret, gallery.Scheme)
		})
		return err
	}
}

func nameOfHost(app *gallery.App) string { return strings.ReplaceAll(app.Spec.Host, ".", "-") }

func TestTwoOwnersWithOneSecret(t *testing.T) {
	long(t)
	for name, tc := range map[string]struct {
		run  script
		want []string
	}{
		"the second fails for ever": {claiming(func(*gallery.App) string { return "auth" }), []string{"hands-off:Secret/auth:shared"}},
		"the second is refused by the server": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			owner := metav1ac.OwnerReference().WithAPIVersion("gallery.example.com/v1").WithKind("App").WithName(app.Name).WithUID(app.UID).WithController(true)
			secret := corev1ac.Secret("auth", app.Namespace).WithOwnerReferences(owner).WithData(map[string][]byte{"user": []byte("app")})
			return env.Client.Apply(ctx, secret, client.FieldOwner(app.Name))
		}, []string{"hands-off:Secret/auth:shared"}},
		"the name leaves out the namespace": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "operator", Name: app.Name}}
			_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
				secret.StringData = map[string]string{"namespace": app.Namespace}
				return nil
			})
			return err
		}, []string{"hands-off:Secret/<owner>:shared"}},
		"both name it, and overwrite it in turn": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "for-" + app.Spec.Labels["team"]}}
			_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
				secret.StringData = map[string]string{"user": app.Name}
				return nil
			})
			return err
		}, []string{"hands-off:Secret/for-payments:shared"}},
		"the second is refused on purpose":        {keepPassword, nil},
		"both name it, and the second is refused": {claiming(nameOfHost), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, tc.run, func(t *testing.T, s subject) {
				// Without the other mishaps, a small budget reaches every schedule with a twin.
				s.Schedules = 8
				s.Never = []secrettest.Action{secrettest.TakeName, secrettest.DeleteOutput, secrettest.DeleteNamespace, secrettest.AddKeys}
				s.Skip = []secrettest.Rule{secrettest.Deterministic, secrettest.HistoryFree, secrettest.CrashSafe} // They ask for the most runs.
				got := slices.DeleteFunc(idsOf(findUntil(t, s, 1, secrettest.HandsOff)), func(id string) bool { return !strings.HasSuffix(id, ":shared") })
				if !slices.Equal(got, tc.want) {
					t.Errorf("found %q, want %q", got, tc.want)
				}
			})
		})
	}
}

// A renewing reconciler replaces its token every ten minutes, and so also while a twin lives.
type renewing struct{ secrettest.Env }

func (r renewing) Reconcile(ctx context.Context, app *gallery.App) (reconcile.Result, error) {
	var due time.Time
	_, err := keep(ctx, r.Env, app, app.Name+"-token", func(secret *corev1.Secret) {
		if due, _ = time.Parse(time.RFC3339, secret.Annotations["due"]); !time.Now().Before(due) {
			due, secret.Data["token"] = time.Now().Add(10*time.Minute), []byte(rand.Text())
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "due", due.Format(time.RFC3339))
		}
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: time.Until(due)}, nil
}

func TestARenewalBesideATwinIsNoCollision(t *testing.T) {
	long(t)
	t.Parallel()
	expect(t, subject{Scheme: gallery.Scheme, Manifests: manifests, Schedules: 30, Setup: func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Owns(&corev1.Secret{}).
			Complete(reconcile.AsReconciler(mgr.GetClient(), renewing{secrettest.EnvOf(mgr)}))
	}}, "")
}

func TestTheSecretOfAResourceThatWasThereBeforeIsNoOrphan(t *testing.T) {
	long(t)
	s := operatorOf(claiming(func(app *gallery.App) string { return app.Name + "-auth" }))
	s.Objects = []client.Object{&gallery.App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "neighbour"}}}
	s.Never = []secrettest.Action{secrettest.Restore}
	expect(t, s, "")
}
