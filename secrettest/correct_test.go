package secrettest_test

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
	"github.com/secretkit/secretkit/secrettest/sim"
)

type script = func(context.Context, secrettest.Env, *gallery.App) error

// long skips, under -short, a test that takes seconds.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("left out by -short")
	}
}

func subjectOf(run script) secrettest.Subject {
	return secrettest.Subject{
		Scheme: gallery.Scheme,
		Owner:  drawApp,
		New: func(env secrettest.Env) reconcile.Reconciler {
			return reconcile.AsReconciler(env.Client, scripted{env, run})
		},
	}
}

type scripted struct {
	env secrettest.Env
	run script
}

func (s scripted) Reconcile(ctx context.Context, app *gallery.App) (reconcile.Result, error) {
	return reconcile.Result{}, s.run(ctx, s.env, app)
}

func keep(ctx context.Context, env secrettest.Env, app *gallery.App, name string, mutate func(*corev1.Secret)) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: name}}
	_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
		mutate(withData(secret))
		return own(app, secret)
	})
	return secret, err
}

func withData(secret *corev1.Secret) *corev1.Secret {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	return secret
}

// own refuses a second App on purpose, so that scripts may give their objects short names.
func own(app *gallery.App, obj client.Object) error {
	if owner := metav1.GetControllerOf(obj); owner != nil && owner.Name != app.Name {
		return fmt.Errorf("%s belongs to %s", obj.GetName(), owner.Name)
	}
	return controllerutil.SetControllerReference(app, obj, gallery.Scheme)
}

func once(secret *corev1.Secret, key string, generate func() string) string {
	if _, ok := secret.Data[key]; !ok {
		secret.Data[key] = []byte(generate())
	}
	return string(secret.Data[key])
}

// writing is a controller of one Secret.
func writing(mutate func(*gallery.App, *corev1.Secret)) secrettest.Subject {
	return subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { mutate(app, secret) })
		return err
	})
}

func password(_ *gallery.App, secret *corev1.Secret) { once(secret, "password", rand.Text) }

func from(alphabet string, length int) func() string {
	return func() string {
		text := make([]byte, length)
		for i := range text {
			text[i] = alphabet[mathrand.IntN(len(alphabet))]
		}
		return string(text)
	}
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func publish(ctx context.Context, env secrettest.Env, app *gallery.App, text string) error {
	if app.Status.URL == text {
		return nil
	}
	app.Status.URL = text
	return env.Client.Status().Update(ctx, app)
}

// indexed lists by a field that only a cache can serve.
func indexed() secrettest.Subject {
	s := subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		for host, want := range map[string]int{app.Spec.Host: 1, "nowhere": 0} {
			var apps gallery.AppList
			if err := env.Client.List(ctx, &apps, client.InNamespace(app.Namespace), client.MatchingFields{"host": host}); err != nil {
				return err
			}
			if len(apps.Items) != want {
				return fmt.Errorf("%d Apps use %s, want %d", len(apps.Items), host, want)
			}
		}
		_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
		return err
	})
	s.Indexes = []sim.Index{{Object: &gallery.App{}, Field: "host", Extract: func(obj client.Object) []string {
		return []string{obj.(*gallery.App).Spec.Host}
	}}}
	return s
}

func with(s secrettest.Subject, edit func(*secrettest.Subject)) secrettest.Subject {
	edit(&s)
	return s
}

// correct holds controllers that are right, and that a naive check would report.
var correct = map[string]secrettest.Subject{
	"a weakly random password that needs escaping in a file": writing(func(app *gallery.App, secret *corev1.Secret) {
		value := once(secret, "password", from(`abcdefghijklmnopqrstuvwxyz0123456789'`, 16))
		secret.Data["app.ini"] = fmt.Appendf(nil, "host = %s\npassword = '%s'\n", app.Spec.Host, strings.ReplaceAll(value, "'", "''"))
	}),
	"two such passwords in one file": writing(func(app *gallery.App, secret *corev1.Secret) {
		file := fmt.Appendf(nil, "host = %s\n", app.Spec.Host)
		for _, key := range []string{"password", "admin-password"} {
			value := once(secret, key, from(`abcdefghijklmnopqrstuvwxyz0123456789'`, 24))
			file = fmt.Appendf(file, "%s = '%s'\n", key, strings.ReplaceAll(value, "'", "''"))
		}
		secret.Data["app.ini"] = file
	}),
	"a random server ID that can look like a time": writing(func(app *gallery.App, secret *corev1.Secret) {
		id := once(secret, "server-id", func() string { return fmt.Sprint(mathrand.Uint32()) })
		secret.Data["my.cnf"] = fmt.Appendf(nil, "server_id=%s\nhost=%s\n", id, app.Spec.Host)
	}),
	"a file sorted by random tokens": writing(func(_ *gallery.App, secret *corev1.Secret) {
		lines := []string{once(secret, "admin-token", rand.Text) + ",admin", once(secret, "reader-token", rand.Text) + ",reader"}
		slices.Sort(lines)
		secret.Data["tokens.csv"] = []byte(strings.Join(lines, "\n"))
	}),
	"a short PIN, raw bytes and wrapped base64": writing(func(_ *gallery.App, secret *corev1.Secret) {
		once(secret, "pin", from("0123456789", 4))
		once(secret, "seed", func() string { return string(randomBytes(32)) })
		once(secret, "keyfile", func() string {
			text := base64.StdEncoding.EncodeToString(randomBytes(49))
			return text[:64] + "\n" + text[64:] + "\n"
		})
	}),
	"a salt and a keyed fingerprint in a JSON annotation": writing(func(app *gallery.App, secret *corev1.Secret) {
		salt := rand.Text()
		if record := secret.Annotations["record"]; record != "" {
			salt = strings.Split(record, `"`)[3]
		}
		mac := hmac.New(sha256.New, []byte(salt))
		mac.Write([]byte(once(secret, "password", rand.Text) + app.Spec.Host))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "record", fmt.Sprintf(`{"salt":%q,"input":"%x"}`, salt, mac.Sum(nil)))
	}),
	"the owner's generation and UID in metadata": writing(func(app *gallery.App, secret *corev1.Secret) {
		password(app, secret)
		secret.Data["instance"] = []byte(app.UID)
		metav1.SetMetaDataLabel(&secret.ObjectMeta, "owner-uid", string(app.UID))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "observed-generation", strconv.FormatInt(app.Generation, 10))
	}),
	"a token renewed by the clock, with the previous one kept": writing(func(_ *gallery.App, secret *corev1.Secret) {
		if expiry, _ := time.Parse(time.RFC3339, secret.Annotations["expires"]); time.Now().After(expiry) {
			if old, ok := secret.Data["token"]; ok {
				secret.Data["previous-token"] = old
			}
			secret.Data["token"] = []byte(rand.Text())
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "expires", time.Now().Add(30*24*time.Hour).Format(time.RFC3339))
		}
	}),
	"a value from the spec that is written once": with(writing(func(app *gallery.App, secret *corev1.Secret) {
		host := once(secret, "first-host", func() string { return app.Spec.Host })
		secret.Data["url"] = []byte("https://" + host)
	}), func(s *secrettest.Subject) { s.Stable = []string{"first-host"} }),
	"a password that a flag switches off and on": with(writing(func(app *gallery.App, secret *corev1.Secret) {
		if password(app, secret); !app.Spec.Debug {
			delete(secret.Data, "password")
		}
	}), func(s *secrettest.Subject) { s.Stable = []string{"password"} }),
	// A restore gives the owner another UID, and so does orphan this Secret.
	"a hash of the UID in the name": with(subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		sum := sha256.Sum256([]byte(app.UID))
		secret, err := keep(ctx, env, app, "auth-"+hex.EncodeToString(sum[:4]), func(secret *corev1.Secret) { password(app, secret) })
		if err != nil {
			return err
		}
		return publish(ctx, env, app, secret.Name)
	}), func(s *secrettest.Subject) { s.Never = []secrettest.Action{secrettest.Restore} }),
	"a random user name and a resource version in the status": subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
			password(app, secret)
			once(secret, "username", rand.Text)
			secret.Data["endpoint"] = []byte("internal.example.com:5432")
		})
		if err != nil {
			return err
		}
		return publish(ctx, env, app, fmt.Sprintf("%s@%s#%s", secret.Data["username"], secret.Data["endpoint"], secret.ResourceVersion))
	}),
	"several goroutines, and reads of metadata": subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		var wg sync.WaitGroup
		errs := make([]error, 4)
		for i := range 3 {
			wg.Go(func() {
				_, errs[i] = keep(ctx, env, app, fmt.Sprint("auth-", i), func(secret *corev1.Secret) { password(app, secret) })
			})
		}
		wg.Go(func() {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
			errs[3] = env.Live.List(ctx, list)
		})
		wg.Wait()
		return errors.Join(errs...)
	}),
	"a terminal error for bad input": subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if app.Spec.Debug && app.Spec.Cache {
			return reconcile.TerminalError(errors.New("debug and cache exclude each other"))
		}
		_, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data["host"] = []byte(app.Spec.Host) })
		return err
	}),
	"a source that is read again to confirm it": with(subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		var cached, live corev1.Secret
		key := client.ObjectKey{Namespace: app.Namespace, Name: gallery.SourceName}
		if err := errors.Join(env.Client.Get(ctx, key, &cached), env.Live.Get(ctx, key, &live)); err != nil {
			return err
		}
		env.Log.Info("Read the source", "user", string(live.Data["username"]))
		_, err := keep(ctx, env, app, "copy", func(secret *corev1.Secret) { secret.Data["password"] = live.Data["password"] })
		return err
	}), func(s *secrettest.Subject) { s.Sources = drawSource }),
	"server-side apply in every reconcile": subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		// The server refuses a second controller, so force takes no one's Secret.
		owner := metav1ac.OwnerReference().WithAPIVersion("gallery.example.com/v1").WithKind("App").WithName(app.Name).WithUID(app.UID).WithController(true)
		secret := corev1ac.Secret(app.Name+"-settings", app.Namespace).WithOwnerReferences(owner).
			WithLabels(app.Spec.Labels).WithData(map[string][]byte{"host": []byte(app.Spec.Host)})
		return env.Client.Apply(ctx, secret, client.FieldOwner("app"), client.ForceOwnership)
	}),
	"a retained Secret": with(subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		return client.IgnoreAlreadyExists(env.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "kept"}, StringData: map[string]string{"password": rand.Text()},
		}))
	}), func(s *secrettest.Subject) {
		s.Stable = []string{"kept/password"}
		s.Retained = func(secret *corev1.Secret) bool { return secret.Name == "kept" }
	}),
	"a goroutine that never ends": with(writing(password), func(s *secrettest.Subject) {
		build := s.New
		s.New = func(env secrettest.Env) reconcile.Reconciler {
			go func() { <-make(chan struct{}) }()
			return build(env)
		}
		s.Schedules = 4
	}),
	"a cluster-scoped owner": {
		Scheme: gallery.Scheme, ClusterScoped: []client.Object{&gallery.App{}}, Owner: drawApp, Stable: []string{"password"},
		New: subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: app.Name}, Data: map[string][]byte{}}
			_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
				password(app, withData(secret))
				return controllerutil.SetControllerReference(app, secret, gallery.Scheme)
			})
			return err
		}).New,
	},
	"an owner with conditions that polls": {
		Scheme: gallery.Scheme,
		Owner: func(t *rapid.T) client.Object {
			return &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Annotations: secrettest.Annotations().Draw(t, "annotations")},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "db.example.com"},
			}
		},
		New: func(env secrettest.Env) reconcile.Reconciler { return reconcile.AsReconciler(env.Client, poller{env}) },
	},
	"an owner that is a Secret": {
		Scheme: gallery.Scheme,
		Owner:  func(t *rapid.T) client.Object { return drawSource(t, nil)[0] },
		New: func(env secrettest.Env) reconcile.Reconciler {
			return reconcile.AsReconciler(env.Client, copier{env.Client})
		},
	},
	"a list by a field index": indexed(),
	"real time":               with(writing(password), func(s *secrettest.Subject) { s.RealTime = true }),
}

type copier struct{ client.Client }

func (c copier) Reconcile(ctx context.Context, source *corev1.Secret) (reconcile.Result, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Name: source.Name + "-copy"}, Data: map[string][]byte{}}
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, secret, func() error {
		withData(secret).Data["password"] = source.Data["password"]
		return controllerutil.SetControllerReference(source, secret, gallery.Scheme)
	})
	return reconcile.Result{}, err
}

type poller struct{ secrettest.Env }

func (p poller) Reconcile(ctx context.Context, service *corev1.Service) (reconcile.Result, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name + "-auth"}, Data: map[string][]byte{}}
	op, err := controllerutil.CreateOrUpdate(ctx, p.Client, secret, func() error {
		password(nil, withData(secret))
		return controllerutil.SetControllerReference(service, secret, gallery.Scheme)
	})
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Checked", Message: fmt.Sprint(op, " at ", p.Clock.Now())}
	if err != nil {
		ready.Status, ready.Message = metav1.ConditionFalse, err.Error()
	}
	meta.SetStatusCondition(&service.Status.Conditions, ready)
	return reconcile.Result{RequeueAfter: 10 * time.Second}, errors.Join(err, p.Client.Status().Update(ctx, service))
}

func TestSchedulesThatLookLikeBugsRaiseNoAlarm(t *testing.T) {
	type step = schedule.Step
	settle, plain := step{Op: schedule.Settle}, step{Op: schedule.Reconcile}
	on, off := appWith(gallery.AppSpec{Debug: true}), appWith(gallery.AppSpec{})
	edit := func(app *gallery.App) step { return step{Op: schedule.Edit, Object: app} }
	flagged := correct["a password that a flag switches off and on"]
	for name, tc := range map[string]struct {
		subject subject
		steps   []step
	}{
		"a pass of the sweeper fails just before the owner is created again": {exhibitNamed(t, "sweeper spares old Secrets").subject(true), []step{
			settle, {Op: schedule.Wait, Wait: time.Hour}, {Op: schedule.Delete}, {Op: schedule.DropFinalizers},
			{Op: schedule.Background, Fault: schedule.Fault{Kind: schedule.FailRead, N: 1}}, settle, {Op: schedule.Recreate, Object: on},
		}},
		"a value is stored for a cached owner whose flag is already off": {flagged, []step{
			{Op: schedule.Lag, Scope: schedule.LagOthers}, edit(off), plain, settle, edit(on),
		}},
		"a value is switched on again after a crash": {flagged, []step{
			settle, edit(off), {Op: schedule.Reconcile, Fault: schedule.Fault{Kind: schedule.Crash, N: 1}}, edit(on),
		}},
	} {
		tc.subject.Owner = func(*rapid.T) client.Object { return on }
		if found := findIn(t, tc.subject, tc.steps...); len(found) > 0 {
			t.Errorf("%s: found %s", name, found)
		}
	}
}

func TestCorrectControllersRaiseNoAlarm(t *testing.T) {
	for name, s := range correct {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			secrettest.Check(t, s)
		})
	}
}
