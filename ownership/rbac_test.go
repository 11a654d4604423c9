package ownership_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/snapshot"
)

// A trial is one use of a feature under a role.
type trial struct {
	*world
	test   *testing.T
	over   context.Context // ends at the first refusal
	config *rest.Config
	user   client.Client
	writer *secretkit.Writer
	app    *corev1.ConfigMap
}

func (r *trial) cleaner() *ownership.Cleaner { return &ownership.Cleaner{Client: r.user, Live: r.user} }

// createAndUpdate writes the Secret twice, with different content.
func (r *trial) createAndUpdate(write func(secretkit.Secret) (secretkit.Result, error), want secretkit.Secret) error {
	_, created := write(want)
	want.Data = []policy.Entry{policy.Always("host", policy.Text("changed"))}
	_, updated := write(want)
	return errors.Join(created, updated)
}

func (r *trial) ensureAsUser(want secretkit.Secret) (secretkit.Result, error) {
	return r.writer.Ensure(r.ctx, r.app, want)
}

// resultForUser gets a Result with every permission. Its methods then have only the user's.
func (r *trial) resultForUser(get func(*secretkit.Writer) (secretkit.Result, error)) secretkit.Result {
	writer := &secretkit.Writer{Client: r.c, Live: r.c}
	res, err := get(writer)
	r.must(err)
	*writer = *r.writer
	return res
}

func (r *trial) deployment() *appsv1.Deployment {
	pods := map[string]string{"app": "app"}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: r.home, Name: "app"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32), Selector: &metav1.LabelSelector{MatchLabels: pods},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pods}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}},
	}}
}

// holdAtPartition creates a StatefulSet that still starts pods of an earlier revision.
func (r *trial) holdAtPartition() {
	d, partition := r.deployment(), int32(1)
	s := &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}}
	s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
	r.must(r.c.Create(r.ctx, s))
	s.Status.CurrentRevision, s.Status.UpdateRevision = "old", "new"
	r.must(r.c.Status().Update(r.ctx, s))
}

func (r *trial) sweepAsUser(dryRun bool) error {
	r.orphan("gone", ownership.Options{})
	s := r.sweeper()
	s.Client, s.Live, s.DryRun = r.user, r.user, dryRun
	return deletedOne(s.Sweep(r.ctx))
}

func deletedOne(report ownership.Report, err error) error {
	if err == nil && len(report.Deleted) != 1 {
		err = fmt.Errorf("deleted %v, kept %v", report.Deleted, report.Kept)
	}
	return err
}

// awaitEnqueued changes a Secret of the app until the source enqueues the app.
func (r *trial) awaitEnqueued(mgr manager.Manager, src source.Source) error {
	secret := r.shadowOf(r.app, "app")
	queue := recordingQueue{enqueued: make(chan client.ObjectKey, 1e5)}
	r.must(mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return src.Start(ctx, queue) })))
	done := make(chan struct{})
	ctx, stop := context.WithCancel(r.ctx)
	go func() { _ = mgr.Start(ctx); close(done) }() // a refusal can fail it
	defer func() { stop(); <-done }()
	// A source enqueues everybody at its start, so the first enqueue proves no watch.
	for enqueues := 0; enqueues < 5; {
		select {
		case key := <-queue.enqueued:
			if key == client.ObjectKeyFromObject(r.app) {
				enqueues++
				r.edit(secret, func() { secret.Labels["touched"] = fmt.Sprint(enqueues) })
			}
		case <-r.over.Done():
			return r.over.Err()
		}
	}
	return nil
}

// features has a use of each row of docs/reference/rbac.md.
var features = map[string]func(r *trial) error{
	"`Ensure`, with an owner reference": func(r *trial) error {
		return r.createAndUpdate(r.ensureAsUser, withText(r.home, "app", ownership.Options{}))
	},
	"`Ensure`, creating a Secret with a protected value": func(r *trial) error {
		_, err := r.ensureAsUser(withPassword(r.home, "app", ownership.Options{}))
		return err
	},
	"`Ensure`, in another namespace or with `Retain`": func(r *trial) error {
		return errors.Join(
			r.createAndUpdate(r.ensureAsUser, withText(r.shadow, "app", ownership.Options{})),
			r.createAndUpdate(r.ensureAsUser, withText(r.home, "app", ownership.Options{Retain: true})))
	},
	"`Ensure`, changing an existing Secret's owner reference: `Adopt`, a restore, `Retain` switched": func(r *trial) error {
		r.copyTo(&corev1.Secret{}, r.home, "app")
		_, adopted := r.ensureAsUser(withText(r.home, "app", ownership.Options{Adopt: true}))
		_, on := r.ensureAsUser(withText(r.home, "app", ownership.Options{Retain: true}))
		_, off := r.ensureAsUser(withText(r.home, "app", ownership.Options{}))
		return errors.Join(adopted, on, off)
	},
	"`EnsureVersioned`, with an owner reference": func(r *trial) error {
		r.holdAtPartition()
		return r.createAndUpdate(func(want secretkit.Secret) (secretkit.Result, error) {
			return r.writer.EnsureVersioned(r.ctx, r.app, want, 1)
		}, withText(r.home, "app", ownership.Options{}))
	},
	"`Ensure`, when it has to `Recreate`": func(r *trial) error {
		want := withText(r.home, "app", ownership.Options{})
		r.ensure(r.app, want)
		want.Type, want.Recreate = "example.com/other", true
		_, err := r.ensureAsUser(want)
		return err
	},
	"`EnsureObject`, for a Deployment with an owner reference": func(r *trial) (err error) {
		for replicas := int32(0); err == nil && replicas < 2; replicas++ {
			d := r.deployment()
			_, err = r.writer.EnsureObject(r.ctx, r.app, d, ownership.Options{}, func() error { d.Spec.Replicas = &replicas; return nil })
		}
		return err
	},
	"`OwnConfig` and `Result.StampConfig`, with your apply of a Deployment": func(r *trial) error {
		res := r.resultForUser(func(w *secretkit.Writer) (secretkit.Result, error) {
			return w.Ensure(r.ctx, r.app, withText(r.home, "app", ownership.Options{}))
		})
		pods := r.deployment().Spec.Template.Labels
		d := appsv1ac.Deployment("app", r.home).WithSpec(appsv1ac.DeploymentSpec().WithSelector(metav1ac.LabelSelector().WithMatchLabels(pods)).
			WithTemplate(corev1ac.PodTemplateSpec().WithLabels(pods).WithSpec(corev1ac.PodSpec().WithContainers(corev1ac.Container().WithName("app").WithImage("app")))))
		_, ownErr := r.writer.OwnConfig(r.ctx, r.app, d, ownership.Options{})
		_, stampErr := res.StampConfig(r.ctx, d, "app")
		return errors.Join(ownErr, stampErr, r.user.Apply(r.ctx, d, client.FieldOwner("operator")))
	},
	"`EnsureKeys`": func(r *trial) error {
		r.copyTo(&corev1.Secret{}, r.home, "theirs")
		_, err := r.writer.EnsureKeys(r.ctx, r.app, guestKeys)
		return err
	},
	"`RemoveKeys`": func(r *trial) error {
		r.copyTo(&corev1.Secret{}, r.home, "theirs")
		_, err := r.world.writer.EnsureKeys(r.ctx, r.app, guestKeys)
		r.must(err)
		_, err = r.writer.RemoveKeys(r.ctx, r.app, guestKeys)
		return err
	},
	"`Writer.DryRun`": func(r *trial) error {
		_, err := r.writer.DryRun(r.ctx, r.app, withText(r.home, "app", ownership.Options{}))
		return err
	},
	"`Result.Confirm`, `Result.Stamp`": func(r *trial) error {
		want := withText(r.home, "app", ownership.Options{})
		r.writer.Client = r.cachedAs(r.ensure(r.app, want))
		res, err := r.ensureAsUser(want)
		r.must(err)
		_, err = res.Stamp(r.ctx, &corev1.PodTemplateSpec{}, "app")
		return errors.Join(err, res.Confirm(r.ctx))
	},
	"`Result.Advance`, `Result.Abandon`": func(r *trial) error {
		res := r.resultForUser(func(w *secretkit.Writer) (res secretkit.Result, err error) {
			for _, value := range []string{"old", "new"} {
				entry := policy.Entry{Key: "host", Update: policy.Replace, Value: policy.Text(value), Staged: true}
				res, err = w.Ensure(r.ctx, r.app, secretkit.Secret{Name: "app", Data: []policy.Entry{entry}})
			}
			return res, err
		})
		_, err := res.Abandon(r.ctx, "host")
		return err
	},
	"`rotation.Drive`, with `RolledOut` and `NoOlderPods`": func(r *trial) error {
		clients := r.deployment()
		res := r.resultForUser(func(w *secretkit.Writer) (res secretkit.Result, err error) {
			for _, value := range []string{"old", "new"} {
				entry := policy.Entry{Key: "host", Update: policy.Replace, Value: policy.Text(value), Staged: true}
				res, err = w.Ensure(r.ctx, r.app, secretkit.Secret{Name: "app", Data: []policy.Entry{entry}})
			}
			r.must(err)
			_, err = res.Stamp(r.ctx, &clients.Spec.Template, "app", "host.next")
			return res, errors.Join(err, r.c.Create(r.ctx, clients))
		})
		gates := []rotation.Gate{rotation.RolledOut(res, clients, "app", "host.next"), rotation.NoOlderPods(res)}
		_, err := rotation.Drive(r.ctx, res, "host", rotation.Plan{Publish: gates, Revoke: gates})
		return err
	},
	"`Result.RolledOut`": func(r *trial) error {
		clients := r.deployment()
		res := r.resultForUser(func(w *secretkit.Writer) (secretkit.Result, error) {
			res, err := w.Ensure(r.ctx, r.app, withText(r.home, "app", ownership.Options{}))
			r.must(err)
			_, err = res.Stamp(r.ctx, &clients.Spec.Template, "app")
			return res, errors.Join(err, r.c.Create(r.ctx, clients))
		})
		_, err := res.RolledOut(r.ctx, clients, "app")
		return err
	},
	"`Writer.UsedByPods`": func(r *trial) error {
		r.holdAtPartition()
		_, err := r.writer.UsedByPods(r.home)(r.ctx, "app")
		return err
	},
	"`Writer.Recorder`": func(r *trial) error {
		mgr := r.manager(r.config, manager.Options{})
		writer := secretkit.Writer{Client: r.c, Live: r.c, Recorder: mgr.GetEventRecorder("operator")}
		defer runUntilStopped(r.test, mgr)()
		r.must(r.createAndUpdate(func(want secretkit.Secret) (secretkit.Result, error) {
			return writer.Ensure(r.ctx, r.app, want)
		}, withText(r.shadow, "app", ownership.Options{})))
		r.eventually("both events are stored, or one is refused", func() bool {
			var list eventsv1.EventList
			r.must(r.c.List(r.ctx, &list, client.InNamespace(r.home)))
			return len(list.Items) == 2 || r.over.Err() != nil
		})
		return r.over.Err()
	},
	"A cached `Client`, `CacheOptions`, `EnqueueOwner`": func(r *trial) error {
		mgr := r.manager(r.config, manager.Options{Cache: ownership.CacheOptions(r.shadow)})
		handler, err := ownership.EnqueueOwner(mgr.GetScheme(), r.app)
		r.must(err)
		return r.awaitEnqueued(mgr, source.Kind[client.Object](mgr.GetCache(), &corev1.Secret{}, handler))
	},
	"`Cleaner.DeleteAll`": func(r *trial) error {
		r.shadowOf(r.app, "app")
		r.delete(r.app)
		return deletedOne(r.cleaner().DeleteAll(r.ctx, r.app))
	},
	"`Cleaner.Prune`": func(r *trial) error {
		r.ensure(r.app, withText(r.home, "app", ownership.Options{}))
		return deletedOne(r.cleaner().Prune(r.ctx, r.app, ownership.PruneOptions{}))
	},
	"`Sweeper`":               func(r *trial) error { return r.sweepAsUser(false) },
	"`Sweeper` with `DryRun`": func(r *trial) error { return r.sweepAsUser(true) },
	"`snapshot.Reader`: `Get`, `Read`, `Supplied`": func(r *trial) error {
		secret := r.ensure(r.app, withText(r.home, "app", ownership.Options{}))
		_, err := snapshot.New(r.user).Read(r.ctx, r.app, []snapshot.Ref{{Name: "app", Key: "host"}}, snapshot.ReadOptions{})
		_, suppliedErr := snapshot.New(r.user).Supplied(r.app, "app", "host")(r.ctx, nil)
		return errors.Join(err, suppliedErr, snapshot.New(r.user).Get(r.ctx, client.ObjectKeyFromObject(secret), secret))
	},
	"`snapshot.Reader`: `List`": func(r *trial) error {
		r.shadowOf(r.app, "app")
		return snapshot.New(r.user).List(r.ctx, &corev1.SecretList{}, client.InNamespace(r.shadow))
	},
	"`snapshot.Watcher`": func(r *trial) error {
		opts := manager.Options{}
		opts.Cache.DefaultNamespaces = map[string]cache.Config{r.home: {}}
		mgr := r.manager(r.config, opts)
		watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{Namespaces: []string{r.shadow}})
		r.must(err)
		src, err := watcher.Source(r.ctx, &corev1.ConfigMap{}, func(client.Object) []client.ObjectKey {
			return []client.ObjectKey{{Namespace: r.shadow, Name: "app"}}
		})
		r.must(err)
		return r.awaitEnqueued(mgr, src)
	},
}

var guestKeys = secretkit.Keys{Name: "theirs", Data: []policy.Entry{policy.Always("host", policy.Text("db"))}}

// documentedRoles returns each row of the table in docs/reference/rbac.md, one rule a verb.
func documentedRoles(t *testing.T) map[string][]rbacv1.PolicyRule {
	text, err := os.ReadFile("../docs/reference/rbac.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(text), "|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	columns := [][2]string{{"", "secrets"}, {"", "configmaps"}, {"", "configmaps/finalizers"}, {"events.k8s.io", "events"}, {"", "pods"}, {"apps", "deployments"}}
	roles := map[string][]rbacv1.PolicyRule{}
	for line := range strings.Lines(table) {
		cells := strings.Split(line, "|")
		feature := strings.TrimSpace(cells[1])
		for i, column := range columns {
			for _, verb := range regexp.MustCompile(`[a-z]+`).FindAllString(cells[i+2], -1) {
				roles[feature] = append(roles[feature], rule(column[0], column[1], verb))
			}
		}
		if strings.Contains(line, "list†") {
			roles[feature] = append(roles[feature],
				rule("apps", "replicasets", "list"), rule("apps", "statefulsets", "list"), rule("apps", "daemonsets", "list"),
				rule("apps", "controllerrevisions", "list"), rule("batch", "jobs", "list"), rule("batch", "cronjobs", "list"))
		}
	}
	return roles
}

// attempt uses a feature under exactly these rules.
func attempt(t *testing.T, use func(*trial) error, rules []rbacv1.PolicyRule) (refused bool, err error) {
	w := newWorld(t)
	ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
	defer cancel()
	var forbidden atomic.Bool
	config := tap(w.plane.As(t, rbacv1.Role{Rules: rules}), func(_ *http.Request, status int) {
		if status == http.StatusForbidden {
			forbidden.Store(true)
			cancel()
		}
	})
	user := w.client(config)
	err = use(&trial{w, t, ctx, config, user, &secretkit.Writer{Client: user, Live: user}, w.owner("app")})
	return forbidden.Load(), err
}

func TestDocumentedVerbsAreEnoughAndAllNeeded(t *testing.T) {
	roles := documentedRoles(t)
	(&world{t: t}).equal("documented features", sortedKeys(roles), sortedKeys(features))
	for feature, rules := range roles {
		t.Run(feature, func(t *testing.T) {
			if refused, err := attempt(t, features[feature], rules); refused || err != nil {
				t.Fatalf("with the documented verbs: refused %v, error %v", refused, err)
			}
			for i, without := range rules {
				// An informer lists only where the server cannot stream the list in a watch.
				watches := slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return r.Verbs[0] == "watch" })
				if watches && without.Verbs[0] == "list" {
					continue
				}
				if refused, _ := attempt(t, features[feature], slices.Delete(slices.Clone(rules), i, i+1)); !refused {
					t.Errorf("%s on %s is documented, and not needed", without.Verbs, without.Resources)
				}
			}
		})
	}
}

func TestOwnerReferenceRefusalNamesTheMissingVerb(t *testing.T) {
	for want, rules := range map[string][]rbacv1.PolicyRule{
		`"delete" on secrets`: {rule("", "secrets", "get", "update"), rule("", "configmaps/finalizers", "update")},
		`"update" on the finalizers subresource of ConfigMap`: {rule("", "secrets", "get", "update", "delete")},
	} {
		w := newWorld(t)
		before := w.copyTo(&corev1.Secret{}, w.home, "app")
		user := w.client(w.plane.As(t, rbacv1.Role{Rules: append(rules, rule("", "configmaps", "get"))}))
		writer := secretkit.Writer{Client: user, Live: user}
		_, err := writer.Ensure(w.ctx, w.owner("app"), withPassword(w.home, "app", ownership.Options{Adopt: true}))
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want Forbidden with %s", err, want)
		}
		w.equal("version", w.get(w.home, "app").ResourceVersion, before.ResourceVersion)
	}
}
