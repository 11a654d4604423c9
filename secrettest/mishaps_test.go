package secrettest_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// unwatching has a habit run under a manager that watches only the App.
func unwatching(h habit) habit {
	return func(s *subject) script {
		run := h(s)
		s.Setup = func(mgr manager.Manager) error {
			env := secrettest.EnvOf(mgr)
			return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Complete(reconcile.AsReconciler(env.Client, scripted{env, run}))
		}
		return run
	}
}

// fromStore copies a password from an outside store.
func fromStore(follows bool) habit {
	return func(s *subject) script {
		store := withStore(s)
		s.Reset = func() { store["db/password"] = []byte("Stored0815pw") }
		s.EditOutside = func() { store["db/password"] = fmt.Appendf(nil, "x%s", store["db/password"]) }
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			var value []byte
			if err := env.ReadOutside(func() error { value = store["db/password"]; return nil }); err != nil {
				return err
			}
			_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
				if follows || secret.Data["password"] == nil {
					secret.Data["password"] = value
				}
			})
			return err
		}
	}
}

// pollsHourly copies a password from an outside store, and reports success only when it writes.
// No event follows its own writes, so only a poll finds nothing to do.
func pollsHourly(s *subject) script {
	s.Never = []secrettest.Action{secrettest.EditOwner, secrettest.DeleteOutput}
	run := func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if err := env.ReadOutside(func() error { return nil }); err != nil {
			return errors.Join(err, setCondition(ctx, env, app, "Synced", false))
		}
		err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: "auth"}, &corev1.Secret{})
		if !apierrors.IsNotFound(err) {
			return err
		}
		if err := setCondition(ctx, env, app, "Synced", true); err != nil {
			return err
		}
		return keepPassword(ctx, env, app)
	}
	s.Setup = func(mgr manager.Manager) error {
		env := secrettest.EnvOf(mgr)
		hourly := func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if _, err := reconcile.AsReconciler(env.Client, scripted{env, run}).Reconcile(ctx, req); err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: time.Hour}, nil
		}
		return builder.ControllerManagedBy(mgr).For(&gallery.App{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Complete(reconcile.Func(hourly))
	}
	return run
}

// toStore gives the source's password to an outside store.
func toStore(put func(store map[string][]byte, path string, password []byte)) habit {
	return func(s *subject) script {
		withSource(s)
		store := withStore(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			source, err := readSource(ctx, env, app)
			if err != nil {
				return err
			}
			return env.WriteOutside(func() error { put(store, app.Namespace+"/"+app.Name, source["password"]); return nil })
		}
	}
}

// inventing renders the source's password, or a random one while there is no source.
func inventing(sourceKey, key string, render func(password []byte) []byte) subject {
	s := subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		source, err := readSource(ctx, env, app)
		if apierrors.IsNotFound(err) {
			source = map[string][]byte{sourceKey: []byte(rand.Text())}
		} else if err != nil {
			return err
		}
		_, err = keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
			once(secret, key, func() string { return string(render(source[sourceKey])) })
		})
		return err
	})
	s.Sources = func(*rapid.T, client.Object) []*corev1.Secret {
		return []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: gallery.SourceName}, StringData: map[string]string{sourceKey: "Sample4711pw"}}}
	}
	return s
}

func TestAnInventedPasswordIsFoundInAnyForm(t *testing.T) {
	for name, tc := range map[string]struct {
		sourceKey, key string
		render         func([]byte) []byte
	}{
		"from a key that is not named like a password": {"value", "password", slices.Clone[[]byte]},
		"hashed": {"password", "auth", func(password []byte) []byte {
			hash, _ := bcrypt.GenerateFromPassword(password, bcrypt.MinCost)
			return hash
		}},
		"within base64": {"password", ".dockerconfigjson", func(password []byte) []byte {
			return fmt.Appendf(nil, `{"auths":{"registry":{"auth":%q}}}`, base64.StdEncoding.EncodeToString(append([]byte("robot:"), password...)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			found := findIn(t, inventing(tc.sourceKey, tc.key, tc.render), schedule.Step{Op: schedule.DelaySources})
			if want := "no-fallback:Secret/auth:data." + tc.key; !slices.Contains(idsOf(found), want) {
				t.Errorf("want %q, found %s", want, found)
			}
		})
	}
}

func TestOnlyANewWarningReportsALostSecret(t *testing.T) {
	for reason, want := range map[string][]string{"Deprecated": {"repairs:Secret/auth"}, "PasswordLost": nil} {
		s := subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			env.LegacyRecorder.Event(app, corev1.EventTypeWarning, "Deprecated", "spec.cache is going away")
			if app.Status.URL == "" {
				return errors.Join(keepPassword(ctx, env, app), publish(ctx, env, app, "issued"))
			}
			err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: "auth"}, &corev1.Secret{})
			if apierrors.IsNotFound(err) {
				env.LegacyRecorder.Event(app, corev1.EventTypeWarning, reason, "see the manual")
			}
			return client.IgnoreNotFound(err)
		})
		settle := schedule.Step{Op: schedule.Settle}
		if got := idsOf(findIn(t, s, settle, schedule.Step{Op: schedule.DeleteOutput}, settle)); !slices.Equal(got, want) {
			t.Errorf("after the warning %s: found %q, want %q", reason, got, want)
		}
	}
}

func TestAnOperatorMayWaitForALostSecret(t *testing.T) {
	for situation, tc := range map[string]struct {
		before, after time.Duration
		want          []string
	}{
		"it starts to poll":       {0, 10 * time.Second, nil},
		"it polls more often":     {time.Hour, 10 * time.Second, nil},
		"it polls as it did":      {10 * time.Second, 10 * time.Second, []string{"repairs:Secret/auth"}},
		"a renewal is now closer": {time.Hour, 59 * time.Minute, []string{"repairs:Secret/auth"}},
	} {
		s := subject{Scheme: gallery.Scheme, Manifests: manifests, New: func(env secrettest.Env) reconcile.Reconciler {
			return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				app := &gallery.App{}
				if err := env.Live.Get(ctx, request.NamespacedName, app); err != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				if app.Status.URL == "" {
					return reconcile.Result{}, errors.Join(keepPassword(ctx, env, app), publish(ctx, env, app, "issued"))
				}
				err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: "auth"}, &corev1.Secret{})
				if apierrors.IsNotFound(err) {
					return reconcile.Result{RequeueAfter: tc.after}, nil
				}
				return reconcile.Result{RequeueAfter: tc.before}, err
			})
		}}
		settle := schedule.Step{Op: schedule.Settle}
		if got := idsOf(findIn(t, s, settle, schedule.Step{Op: schedule.DeleteOutput}, settle)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: found %q, want %q", situation, got, tc.want)
		}
	}
}

// These are kinds of bug that the gallery has in another form.
func TestOtherFormsOfTheGallerysBugsAreFound(t *testing.T) {
	long(t)
	for name, tc := range map[string]struct {
		bug  habit
		want string
	}{
		"a key that the source has lost": {
			fromSource(func(source map[string][]byte, secret *corev1.Secret) { maps.Copy(secret.Data, source) }),
			"history-free:Secret/auth:data.extra",
		},
		"a value of the outside store, copied once": {fromStore(false), "history-free:Secret/auth:data.password"},
		"an htpasswd file, written once": {fromSource(func(source map[string][]byte, secret *corev1.Secret) {
			password(nil, secret)
			once(secret, "auth", func() string {
				hash, _ := bcrypt.GenerateFromPassword(source["password"], bcrypt.MinCost)
				return fmt.Sprintf("admin:%s\n", hash)
			})
		}), "consistent:Secret/auth:data.auth"},
		"a hash in an unknown scheme, written once": {fromSource(func(_ map[string][]byte, secret *corev1.Secret) {
			once(secret, "shadow", func() string { return "$argon2id$v=19$" + rand.Text() + "$" + rand.Text() })
		}), "consistent:Secret/auth:data.shadow"},
		"a copy of a password that was made again": {plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			auth, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
			if err == nil {
				_, err = keep(ctx, env, app, "client", func(secret *corev1.Secret) {
					once(secret, "uri", func() string { return fmt.Sprintf("postgres://app:%s@db", auth.Data["password"]) })
				})
			}
			return err
		}), "consistent:Secret/client:data.uri"},
		"a certificate beside another's key": {plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			cert, _, err := gallery.Issue(nil, "")
			_, key, keyErr := gallery.Issue(nil, "")
			_, writeErr := keep(ctx, env, app, "tls", func(secret *corev1.Secret) {
				once(secret, "tls.crt", func() string { return string(cert) })
				once(secret, "tls.key", func() string { return string(key) })
			})
			return errors.Join(err, keyErr, writeErr)
		}), "consistent:Secret/tls:data.tls.crt"},
		"a second object with a generated name": {
			func(s *subject) script {
				s.Strict = true // A ConfigMap that is made twice has nothing to do with Secrets.
				return createsOnce(func() client.Object { return &corev1.ConfigMap{} })
			}, "crash-safe:ConfigMap/setup-*",
		},
		"a failed poll stays in the status": {pollsHourly, "crash-safe:App/<owner>:status.conditions[Synced]"},
		"its own Secrets are not watched":   {unwatching(plainly(keepPassword)), "repairs:Secret/auth"},
		"the finalizers are replaced": {plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			if app.Finalizers = nil; app.DeletionTimestamp.IsZero() {
				app.Finalizers = []string{"example.com/mine"}
			}
			return errors.Join(keepPassword(ctx, env, app), env.Client.Update(ctx, app))
		}), "hands-off:App/<owner>:others-finalizers"},
		"a password, given to the outside store once": {toStore(func(store map[string][]byte, path string, password []byte) {
			if store[path+"/password"] == nil {
				store[path+"/password"] = password
			}
		}), "history-free:outside/shop/<owner>:password"},
		"an old password on a line that is also random": {fromSource(func(source map[string][]byte, secret *corev1.Secret) {
			once(secret, "uri", func() string { return fmt.Sprintf("amqp://app:%s@mq/?session=%s", source["password"], rand.Text()) })
		}), "history-free:Secret/auth:data.uri"},
		"a default in a file, for a late source": {func(s *subject) script {
			withSource(s)
			return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				source, err := readSource(ctx, env, app)
				if client.IgnoreNotFound(err) != nil {
					return err
				} else if err != nil {
					source = map[string][]byte{"password": []byte("changeme")}
				}
				_, err = keep(ctx, env, app, "settings", func(secret *corev1.Secret) {
					secret.Data["app.ini"] = fmt.Appendf(nil, "user = app\npassword = %q\n", source["password"])
				})
				return err
			}
		}, "no-fallback:Secret/settings:data.app.ini"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prefix, _, _ := strings.Cut(tc.want, ":")
			s, rule := tc.bug.checked(true), secrettest.Rule(prefix)
			saved := scheduleOfBug(t, "operator/"+name, s, rule)
			saved.Finding = tc.want
			wantFinding(t, s, rule, saved)
			if *gallerySeeds > 0 && expect(t, s, rule).ID != tc.want {
				t.Errorf("the search does not find %q", tc.want)
			}
		})
	}
}

func TestALateSourceMustBeNoticed(t *testing.T) {
	late := func(onMissing func(error) error) subject {
		return unwatching(func(s *subject) script {
			withSource(s)
			return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				if _, err := readSource(ctx, env, app); err != nil {
					return onMissing(err)
				}
				return keepPassword(ctx, env, app)
			}
		}).checked(true)
	}
	delay := schedule.Step{Op: schedule.DelaySources}
	if got := idsOf(findIn(t, late(client.IgnoreNotFound), delay)); !slices.Equal(got, []string{"notices:Secret/database"}) {
		t.Errorf("if it gives up: found %q", got)
	}
	if found := findIn(t, late(func(err error) error { return err }), delay); len(found) > 0 {
		t.Errorf("if it retries: found %s", found)
	}
}

// The sample's password is the word "password", which the name of a volume holds too.
func TestAPlainWordIsNoSignOfAnInventedValue(t *testing.T) {
	s := subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "admin-password"}} })
		_, writeErr := keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data["login"] = []byte("by password") })
		return errors.Join(err, writeErr)
	})
	s.Sources = func(*rapid.T, client.Object) []*corev1.Secret {
		return []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "admin"}, StringData: map[string]string{"password": "password"}}}
	}
	if found := findIn(t, s, schedule.Step{Op: schedule.DelaySources}); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

// An edit adds a map entry whose key suits a label, and not a Secret's data.
func TestAnEditThatOnlyTheOperatorCanTellIsInvalidMayFail(t *testing.T) {
	long(t)
	s := operatorOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) {
			maps.DeleteFunc(secret.Data, func(_ string, value []byte) bool { return string(value) == "set" })
			for key := range app.Spec.Labels {
				secret.Data[key] = []byte("set")
			}
		})
		return err
	})
	expect(t, s, "")
}

// Map order changes the file in any reconcile, which must not hide a section that is lost.
func TestALostSectionIsFoundBesideMapOrder(t *testing.T) {
	long(t)
	s := habit(func(s *subject) script {
		withSource(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			var settings string
			for name := range map[string]bool{"A": true, "B": true, "C": true} {
				settings += name + " = 1\n"
			}
			source, readErr := readSource(ctx, env, app)
			if readErr == nil {
				settings += fmt.Sprintf("DATABASES = %q\n", source["password"])
			}
			_, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data["settings.py"] = []byte(settings) })
			return errors.Join(readErr, err)
		}
	}).checked(false)
	if got := expect(t, s, secrettest.NoFallback); !strings.Contains(got.String(), "DATABASES =") {
		t.Errorf("the report does not name the section:\n%s", got)
	}
}
