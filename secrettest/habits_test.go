package secrettest_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// A habit is what public operators do, and rightly. Each call of it builds a script
// with state of its own, and may add to the Subject.
type habit func(*subject) script

// watching is operatorOf with a source, which it watches.
func watching(run script) subject {
	return subject{Scheme: gallery.Scheme, Manifests: manifests, Setup: func(mgr manager.Manager) error {
		env := secrettest.EnvOf(mgr)
		c := &controller{Client: env.Client, Body: func(_ *controller, ctx context.Context, app *gallery.App) error { return run(ctx, env, app) }}
		return c.SetupWithManager(mgr)
	}}
}

// checked returns the habit's subject, as a reconciler or as a whole operator.
func (h habit) checked(whole bool) subject {
	var run script
	indirect := func(ctx context.Context, env secrettest.Env, app *gallery.App) error { return run(ctx, env, app) }
	s := subjectOf(indirect)
	if whole {
		s = watching(indirect)
	}
	s.Schedules = 100
	run = h(&s)
	return s
}

func withSource(s *subject) {
	if s.Owner != nil {
		s.Sources = drawSource
	} else {
		s.Manifests = append(slices.Clip(s.Manifests), "testdata/source.yaml")
	}
}

// withStore returns an outside store that the Subject resets and probes.
func withStore(s *subject) map[string][]byte {
	store := map[string][]byte{}
	s.Reset, s.Probe = func() { clear(store) }, func() map[string][]byte { return maps.Clone(store) }
	return store
}

func readSource(ctx context.Context, env secrettest.Env, app *gallery.App) (map[string][]byte, error) {
	source := &corev1.Secret{}
	err := env.Client.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: gallery.SourceName}, source)
	return source.Data, err
}

// fromSource is a controller of one Secret that is made from the source.
func fromSource(mutate func(source map[string][]byte, secret *corev1.Secret)) habit {
	return func(s *subject) script {
		withSource(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			source, err := readSource(ctx, env, app)
			if err == nil {
				_, err = keep(ctx, env, app, "auth", func(secret *corev1.Secret) { mutate(source, secret) })
			}
			return err
		}
	}
}

func plainly(run script) habit { return func(*subject) script { return run } }

func setCondition(ctx context.Context, env secrettest.Env, app *gallery.App, kind string, holds bool) error {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: "Checked"}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	if !meta.SetStatusCondition(&app.Status.Conditions, condition) {
		return nil
	}
	return env.Client.Status().Update(ctx, app)
}

// issuedBy stores a credential that the server makes, and asks again if it has none.
func issuedBy(issue func(n int) string) habit {
	return func(s *subject) script {
		store := withStore(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name + "-token"}}
			if err := env.Live.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
				return err
			}
			token := secret.Data["token"]
			if token == nil {
				err := env.WriteOutside(func() error {
					store["server/issued"] = append(store["server/issued"], 'x')
					token = []byte(issue(len(store["server/issued"])))
					store[app.Name+"/token"] = token
					return nil
				})
				if err != nil {
					return err
				}
			}
			_, err := keep(ctx, env, app, secret.Name, func(secret *corev1.Secret) { secret.Data["token"] = token })
			return err
		}
	}
}

func clearsFailureWhenReady(ctx context.Context, env secrettest.Env, app *gallery.App) error {
	d, err := deploy(ctx, env, app, func(*appsv1.Deployment) {})
	if err = errors.Join(err, keepPassword(ctx, env, app)); err != nil {
		return errors.Join(err, setCondition(ctx, env, app, "Degraded", true))
	}
	if d.Status.ReadyReplicas > 0 || len(app.Status.Conditions) == 0 {
		return setCondition(ctx, env, app, "Degraded", false)
	}
	return nil
}

// createsOnce creates an object with a generated name, and then notes that in its Secret.
func createsOnce(build func() client.Object) script {
	return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
		if err != nil || secret.Data["done"] != nil {
			return err
		}
		obj := build()
		obj.SetNamespace(app.Namespace)
		obj.SetGenerateName("setup-")
		if err := errors.Join(own(app, obj), env.Client.Create(ctx, obj)); err != nil {
			return err
		}
		secret.Data["done"] = []byte("yes")
		return env.Client.Update(ctx, secret)
	}
}

// namesakes makes a custom resource of each kind, beside the core objects of that name.
func namesakes(s *subject) script {
	s.Manifests = append(slices.Clip(s.Manifests), "testdata/namesake-crds.yaml")
	return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		errs := []error{keepPassword(ctx, env, app)}
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "auth"}}
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, service, func() error {
			service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, app.Spec.Host
			return own(app, service)
		})
		for _, kind := range []string{"Secret", "Service"} {
			obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "cloud.example.com/v1", "kind": kind}}
			obj.SetNamespace(app.Namespace)
			obj.SetName("auth")
			_, err := controllerutil.CreateOrUpdate(ctx, env.Client, obj, func() error {
				obj.Object["data"] = map[string]any{"host": app.Spec.Host}
				return nil // It has no owner, which no rule asks of a custom kind.
			})
			errs = append(errs, err)
		}
		return errors.Join(append(errs, err)...)
	}
}

var habits = map[string]habit{
	"waits for the status of another object": func(s *subject) script {
		s.Objects = []client.Object{&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		}}
		s.Stable = []string{"password"} // It is vacuous unless the wait ends.
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			claim := &corev1.PersistentVolumeClaim{}
			if err := env.Client.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "data"}, claim); err != nil || claim.Status.Phase != corev1.ClaimBound {
				return err
			}
			return keepPassword(ctx, env, app)
		}
	},
	"stores a random token that a server issues":   issuedBy(func(int) string { return rand.Text() }),
	"stores a numbered token that a server issues": issuedBy(func(n int) string { return fmt.Sprintf("token-%06d", n) }),
	"makes a role with a random name on a server": func(s *subject) script {
		store := withStore(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
				role := once(secret, "ROLE", func() string { return "app-" + from("abcdefghijklmnopqrstuvwxyz", 6)() })
				secret.Data["LOGIN"], secret.Data["JDBC_URL"] = []byte(role+"@db"), []byte("jdbc:postgresql://db/app?user="+role)
				password(app, secret)
			})
			if err == nil {
				err = env.WriteOutside(func() error { store[string(secret.Data["ROLE"])+"/password"] = secret.Data["password"]; return nil })
			}
			if err != nil {
				return err
			}
			return publish(ctx, env, app, fmt.Sprintf("%s at %s", secret.Data["LOGIN"], secret.Data["JDBC_URL"]))
		}
	},
	"stores the time of a condition": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
			password(app, secret)
			once(secret, "issued-at", func() string { return time.Now().UTC().Format(time.RFC3339) })
		})
		if err != nil {
			return err
		}
		return setCondition(ctx, env, app, "Ready", true)
	}),
	"clears a failure once pods are ready": plainly(clearsFailureWhenReady),
	"clears a failure once pods are ready, which they never are": func(s *subject) script {
		s.Never = []secrettest.Action{secrettest.RollOut}
		return clearsFailureWhenReady
	},
	"starts its nodes together, or else one by one, and none becomes ready": func(s *subject) script {
		s.Never = []secrettest.Action{secrettest.RollOut}
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			if err := keepPassword(ctx, env, app); err != nil {
				return err
			}
			for _, name := range []string{"node-0", "node-1"} {
				d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: name}}
				op, err := controllerutil.CreateOrUpdate(ctx, env.Client, d, func() error {
					if d.Spec.Selector == nil {
						d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"node": name}}
						d.Spec.Template = podTemplate(d.Spec.Selector.MatchLabels)
					}
					return own(app, d)
				})
				if err != nil || op != controllerutil.OperationResultCreated && d.Status.ReadyReplicas == 0 {
					return err
				}
			}
			return nil
		}
	},
	"runs a Job at least once": plainly(createsOnce(func() client.Object {
		job := &batchv1.Job{Spec: batchv1.JobSpec{Template: podTemplate(nil)}}
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		return job
	})),
	"sets claim templates only on create": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "db"}}
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, set, func() error {
			if set.Spec.Selector == nil {
				set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"host": app.Spec.Host}}
				set.Spec.Template = podTemplate(set.Spec.Selector.MatchLabels)
				set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data", Labels: app.Spec.Labels}}}
			}
			return own(app, set)
		})
		return errors.Join(err, keepPassword(ctx, env, app))
	}),
	"hashes a template that holds a restart time": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if err := keepPassword(ctx, env, app); err != nil {
			return err
		}
		_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) {
			template := &d.Spec.Template.ObjectMeta
			if host, ok := template.Annotations["host"]; ok && host != app.Spec.Host {
				metav1.SetMetaDataAnnotation(template, "restartedAt", time.Now().Format(time.RFC3339))
			}
			metav1.SetMetaDataAnnotation(template, "host", app.Spec.Host)
			metav1.SetMetaDataLabel(&d.ObjectMeta, "hash", fmt.Sprintf("%.5x", sha256.Sum256(fmt.Append(nil, template.Annotations))))
		})
		return err
	}),
	"keeps state by UID in a package variable": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if cluster, _ := firstSeen.LoadOrStore(app.UID, env.Clock); cluster != env.Clock {
			return errors.New("this UID belongs to an App of another cluster")
		}
		return keepPassword(ctx, env, app)
	}),
	"has custom kinds named Secret and Service": namesakes,

	"reports a lost password, and makes no other": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: "auth"}, &corev1.Secret{})
		if apierrors.IsNotFound(err) && app.Status.URL != "" {
			return setCondition(ctx, env, app, "Lost", true)
		}
		if err := errors.Join(client.IgnoreNotFound(err), keepPassword(ctx, env, app)); err != nil {
			return err
		}
		return publish(ctx, env, app, "issued")
	}),
	"keeps the source's previous password": fromSource(func(source map[string][]byte, secret *corev1.Secret) {
		if old, ok := secret.Data["password"]; ok && string(old) != string(source["password"]) {
			secret.Data["previous"] = old
		}
		secret.Data["password"] = source["password"]
		secret.Data["accepted"] = fmt.Appendf(nil, "%q %q", source["password"], secret.Data["previous"])
	}),
	"hashes its own password and the source's": fromSource(func(source map[string][]byte, secret *corev1.Secret) {
		password(nil, secret)
		for key, value := range map[string][]byte{"own-hash": secret.Data["password"], "user-hash": source["password"]} {
			if bcrypt.CompareHashAndPassword(secret.Data[key], value) != nil {
				secret.Data[key], _ = bcrypt.GenerateFromPassword(value, bcrypt.MinCost)
			}
		}
	}),
	"follows a value in an outside store": fromStore(true),
	"keeps every version in an outside store": toStore(func(store map[string][]byte, path string, password []byte) {
		if n := len(store[path+"/count"]); n == 0 || string(store[fmt.Sprintf("%s/v%d/password", path, n)]) != string(password) {
			store[path+"/count"], store[fmt.Sprintf("%s/v%d/password", path, n+1)] = bytes.Repeat([]byte("x"), n+1), password
		}
	}),
	"keeps the user's password when the reference to it is removed": func(s *subject) script {
		withSource(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) (err error) {
			var source map[string][]byte
			if app.Spec.Cache {
				if source, err = readSource(ctx, env, app); err != nil {
					return err
				}
			}
			_, err = keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
				if password(app, secret); app.Spec.Cache {
					secret.Data["password"] = source["password"]
				}
			})
			return err
		}
	},
	"leaves out an optional source": func(s *subject) script {
		withSource(s)
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			source, err := readSource(ctx, env, app)
			if client.IgnoreNotFound(err) != nil {
				return err
			}
			settings := "host = " + app.Spec.Host + "\n"
			if err == nil {
				settings += fmt.Sprintf("password = %q\n", source["password"])
			}
			_, err = keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data["app.ini"] = []byte(settings) })
			return err
		}
	},
	"keeps a generated password that a flag has switched off": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if app.Spec.Cache {
			if _, err := keep(ctx, env, app, "cache", func(secret *corev1.Secret) { password(app, secret) }); err != nil {
				return err
			}
		}
		return keepPassword(ctx, env, app)
	}),
	"makes a signing key when it starts": func(s *subject) script {
		if setup := s.Setup; setup != nil {
			s.Setup = func(mgr manager.Manager) error {
				key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "signing"}, StringData: map[string]string{"key": rand.Text()}}
				if err := mgr.GetClient().Create(context.Background(), key); !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) && err != nil {
					return err
				}
				return setup(mgr)
			}
		}
		return keepPassword
	},
	"refuses an edit in a condition, and keeps its Secret": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		var err error
		if !app.Spec.Debug {
			_, err = keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data["host"] = []byte(app.Spec.Host) })
		}
		if err != nil {
			return err
		}
		return setCondition(ctx, env, app, "Ready", !app.Spec.Debug)
	}),
	"restarts its pods once after it has made them": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) {
			if app.Generation == 1 && app.Spec.Debug && d.Spec.Template.Annotations == nil {
				d.Spec.Template.Annotations = map[string]string{"restartedAt": time.Now().Format(time.RFC3339)}
			}
		})
		return errors.Join(err, keepPassword(ctx, env, app))
	}),
	"shares one Secret between its owners": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "pull"}}
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
			if owner := metav1.GetControllerOf(secret); owner != nil {
				return errors.New("the Secret belongs to " + owner.Name)
			}
			if secret.Data == nil {
				secret.Data = map[string][]byte{"password": []byte(rand.Text())}
			}
			return controllerutil.SetOwnerReference(app, secret, gallery.Scheme)
		})
		return err
	}),
}

// firstSeen outlasts every run. Each run has a clock of its own.
var firstSeen sync.Map

// habitSubjects returns each habit as a reconciler and as a whole operator.
func habitSubjects() map[string]subject {
	all := map[string]subject{}
	for _, group := range []map[string]habit{habits, consumerHabits} {
		for name, h := range group {
			all["reconciler/"+name] = h.checked(false)
			all["operator/"+name] = h.checked(true)
		}
	}
	all["reconciler/clears its memory in a predicate"], all["operator/clears its memory in a predicate"] = clearingMemory()
	return all
}

func TestHabitsOfPublicOperatorsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for name, s := range habitSubjects() {
		t.Run(name, func(t *testing.T) {
			longIfOperator(t, name)
			t.Parallel()
			plain := s
			if s.Owner != nil { // A habit may refuse a drawn owner.
				plain.Owner = func(*rapid.T) client.Object { return appWith(gallery.AppSpec{Host: "db.example.com"}) }
			}
			if alarms := findIn(t, plain, schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart}); len(alarms) > 0 {
				t.Errorf("false alarm:\n%s", alarms)
			}
			if seed, ok := hardSeeds[name]; ok && seed > *gallerySeeds && !testing.Short() {
				passesSearch(t, name, s, seed)
			}
			for seed := uint64(1); seed <= *gallerySeeds; seed++ {
				passesSearch(t, name, s, seed)
			}
		})
	}
}

// hardSeeds are the searches that run without -gallery.seeds. Each draws a schedule that is
// hard for its habit.
var hardSeeds = map[string]uint64{
	// The owner is refused from the start, and works only in between.
	"reconciler/refuses an edit in a condition, and keeps its Secret": 4,
	// A re-created owner comes before the garbage collector.
	"reconciler/runs a Job at least once": 11,
	// A restart is the only fault.
	"reconciler/clears its memory in a predicate": 6,
	// Faults meet an outside store that issues the credential.
	"operator/stores a numbered token that a server issues": 1,
}

// A forgetful reconciler skips an App that it has served, until an event clears its memory.
type forgetful struct {
	secrettest.Env
	served sync.Map // of types.UID
}

func (f *forgetful) Reconcile(ctx context.Context, app *gallery.App) (reconcile.Result, error) {
	if _, done := f.served.Load(app.UID); done {
		return reconcile.Result{}, nil
	}
	source, err := readSource(ctx, f.Env, app)
	if err == nil {
		_, err = keep(ctx, f.Env, app, "settings", func(secret *corev1.Secret) {
			secret.Data["host"], secret.Data["password"] = []byte(app.Spec.Host), source["password"]
		})
	}
	if err == nil {
		f.served.Store(app.UID, true)
	}
	return reconcile.Result{}, err
}

func clearingMemory() (reconciler, operator subject) {
	operator = subject{Scheme: gallery.Scheme, Manifests: manifests, Schedules: 100, Setup: func(mgr manager.Manager) error {
		f := &forgetful{Env: secrettest.EnvOf(mgr)}
		forget := predicate.NewPredicateFuncs(func(client.Object) bool { f.served.Clear(); return true })
		app := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "db"}}}
		})
		return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Watches(&corev1.Secret{}, app).WithEventFilter(forget).
			Complete(reconcile.AsReconciler(f.Client, f))
	}}
	withSource(&operator)
	reconciler = operator
	reconciler.New = func(env secrettest.Env) reconcile.Reconciler {
		return reconcile.AsReconciler(env.Client, &forgetful{Env: env})
	}
	return reconciler, operator
}
