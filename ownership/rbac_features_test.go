package ownership_test

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/snapshot"
)

// features has a use of each row of the first table in docs/reference/rbac.md.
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
	"`EnsureCopy`, with an owner reference": func(r *trial) error {
		source := r.sharedSource(corev1.SecretTypeOpaque)
		created := r.ensureCopy(r.writer, controllerutil.OperationResultCreated)
		r.edit(source, func() { source.Data["token"] = []byte("changed") })
		return errors.Join(created, r.ensureCopy(r.writer, controllerutil.OperationResultUpdated))
	},
	"`EnsureCopy`, when the source's type changes": func(r *trial) error {
		source := r.sharedSource(corev1.SecretTypeOpaque)
		r.must(r.ensureCopy(r.world.writer, controllerutil.OperationResultCreated))
		return r.changeType(source, r.writer)
	},
	"`EnsureCopy`, when consent is withdrawn": func(r *trial) error {
		source, extended := r.sharedSource(corev1.SecretTypeOpaque), r.wantedCopy()
		extended.Name = "extended"
		for _, want := range []secretkit.Copy{r.wantedCopy(), extended} {
			_, err := r.world.writer.EnsureCopy(r.ctx, r.app, want)
			r.must(err)
		}
		secret := r.get(r.home, extended.Name)
		r.edit(secret, func() { secret.Data["theirs"] = []byte("added") })
		if err := r.withdrawConsent(source, r.writer); err != nil {
			return err
		}
		if _, err := r.writer.EnsureCopy(r.ctx, r.app, extended); len(r.get(r.home, extended.Name).Data) != 1 {
			return errors.Join(errors.New("the copied key is still there"), err)
		}
		return nil
	},
	"`EnsureCopies`, also to the owner's namespace": func(r *trial) error {
		source, other := r.sharedSource(corev1.SecretTypeOpaque), r.namespace()
		_, created := r.writer.EnsureCopies(r.ctx, r.app, r.wantedCopy(), []string{r.home, other})
		r.edit(source, func() { source.Data["token"] = []byte("changed") })
		_, updated := r.writer.EnsureCopies(r.ctx, r.app, r.wantedCopy(), []string{r.home})
		if left := r.secrets(other); len(left) > 0 {
			return errors.Join(errors.New("the copy was not pruned"), created, updated)
		}
		return errors.Join(created, updated)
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
			return r.propose(w), nil
		})
		_, err := res.Abandon(r.ctx, "host")
		return err
	},
	"`rotation.Drive`, with `RolledOut` and `NoOlderPods`": func(r *trial) error {
		clients := r.deployment()
		res := r.resultForUser(func(w *secretkit.Writer) (res secretkit.Result, err error) {
			res = r.propose(w)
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
	"`snapshot.Reader` with `ByAnnotation`": func(r *trial) error {
		source := r.sharedSource(corev1.SecretTypeOpaque)
		refs := []snapshot.Ref{{Namespace: source.Namespace, Name: source.Name, Key: "token"}}
		_, err := snapshot.New(r.user).Read(r.ctx, r.app, refs, snapshot.ReadOptions{Consent: snapshot.ByAnnotation})
		_, suppliedErr := snapshot.New(r.user).From(source.Namespace, snapshot.ByAnnotation).Supplied(r.app, source.Name, "token")(r.ctx, nil)
		return errors.Join(err, suppliedErr)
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

// secondClusterFeatures has a use of each row of the second table. The second cluster is the same
// API server, reached as another user.
var secondClusterFeatures = map[string]func(r *trial) error{
	"`Ensure`, with a protected value": func(r *trial) error {
		want := withPassword(r.home, "app", ownership.Options{})
		_, created := r.userThere().Ensure(r.ctx, r.app, want)
		r.reload(r.app)
		want.Data = append(want.Data, policy.Always("host", policy.Text("db")))
		_, updated := r.userThere().Ensure(r.ctx, r.app, want)
		return errors.Join(created, updated)
	},
	"`EnsureCopy`, through a change of type and withdrawn consent": func(r *trial) error {
		source, writer := r.sharedSource(corev1.SecretTypeOpaque), r.userThere()
		created := r.ensureCopy(writer, controllerutil.OperationResultCreated)
		r.edit(source, func() { source.Data["token"] = []byte("changed") })
		return errors.Join(created, r.ensureCopy(writer, controllerutil.OperationResultUpdated), r.changeType(source, writer), r.withdrawConsent(source, writer))
	},
	"`Cleaner.Prune`, of a protected value": func(r *trial) error {
		r.ensureThere()
		return deletedOne(r.userThere().Cleaner().Prune(r.ctx, r.app, ownership.PruneOptions{DeleteGenerated: true}))
	},
	"`Cleaner.DeleteAll`": func(r *trial) error {
		r.ensureThere()
		r.delete(r.app)
		return deletedOne(r.userThere().Cleaner().DeleteAll(r.ctx, r.app))
	},
	"`Sweeper`": func(r *trial) error {
		r.ensureThere()
		r.delete(r.app)
		s := r.userThere().Sweeper(r.app)
		s.Namespaces, s.MinAge = []string{r.home}, -1
		return deletedOne(s.Sweep(r.ctx))
	},
	"A cached `Client`, `ClusterOption`, `WatchIn`": func(r *trial) error {
		mgr := r.manager(r.config, manager.Options{})
		there, err := cluster.New(r.configThere(), ownership.ClusterOption(r.shadow))
		r.must(err)
		r.must(mgr.Add(there))
		handler, err := ownership.EnqueueOwner(mgr.GetScheme(), r.app)
		r.must(err)
		return r.awaitEnqueued(mgr, ownership.WatchIn(there, &corev1.Secret{}, handler))
	},
	"`rotation.Drive` at home, with `RolledOut` there": func(r *trial) error {
		return r.publishAfterRollout(func(home, there *secretkit.Writer) (rotating, mounted secretkit.Result) {
			rotating = r.propose(home)
			mounted, err := there.EnsureCopy(r.ctx, r.app, secretkit.Copy{Name: "copy", From: client.ObjectKey{Name: rotating.Name}, Keys: []string{"host", "host.next"}})
			r.must(err)
			return rotating, mounted
		})
	},
	"`rotation.Drive` and `RolledOut`, both there": func(r *trial) error {
		return r.publishAfterRollout(func(_, there *secretkit.Writer) (rotating, mounted secretkit.Result) {
			rotating = r.propose(there)
			return rotating, rotating
		})
	},
}
