package ownership_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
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

	configThere func() *rest.Config // creates the user for a second cluster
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

// propose starts a rotation of the key host.
func (r *trial) propose(w *secretkit.Writer) (res secretkit.Result) {
	for _, value := range []string{"old", "new"} {
		entry := policy.Entry{Key: "host", Update: policy.Replace, Value: policy.Text(value), Staged: true}
		var err error
		res, err = w.Ensure(r.ctx, r.app, secretkit.Secret{Name: "app", Data: []policy.Entry{entry}})
		r.must(err)
	}
	return res
}

// sharedSource creates the source of wantedCopy.
func (r *trial) sharedSource(kind corev1.SecretType) *corev1.Secret {
	source := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.shadow, Name: "source", Annotations: map[string]string{snapshot.SharedWith: r.home}},
		Type:       kind, Data: map[string][]byte{"token": []byte("first")},
	}
	r.must(r.c.Create(r.ctx, source))
	return source
}

func (r *trial) wantedCopy() secretkit.Copy {
	return secretkit.Copy{Name: "copy", From: client.ObjectKey{Namespace: r.shadow, Name: "source"}, Consent: snapshot.ByAnnotation}
}

func (r *trial) ensureCopy(w *secretkit.Writer, want controllerutil.OperationResult) error {
	res, err := w.EnsureCopy(r.ctx, r.app, r.wantedCopy())
	if err == nil && res.Operation != want {
		return fmt.Errorf("the copy was %s, want %s", res.Operation, want)
	}
	return err
}

func (r *trial) changeType(source *corev1.Secret, w *secretkit.Writer) error {
	r.delete(source)
	*source = *r.sharedSource("example.com/other")
	_, err := w.EnsureCopy(r.ctx, r.app, r.wantedCopy())
	if err == nil && r.get(r.home, "copy").Type != source.Type {
		return errors.New("the copy has kept its type")
	}
	return err
}

// withdrawConsent returns an error unless the copy goes.
func (r *trial) withdrawConsent(source *corev1.Secret, w *secretkit.Writer) error {
	r.edit(source, func() { source.Annotations = nil })
	_, refusal := w.EnsureCopy(r.ctx, r.app, r.wantedCopy())
	if !apierrors.IsNotFound(r.c.Get(r.ctx, client.ObjectKey{Namespace: r.home, Name: "copy"}, &corev1.Secret{})) {
		return errors.Join(errors.New("the copy is still there"), refusal)
	}
	return nil
}

// uncached is a cluster that has one client for everything.
type uncached struct{ c client.Client }

func (u uncached) GetClient() client.Client    { return u.c }
func (u uncached) GetAPIReader() client.Reader { return u.c }

func (r *trial) userThere() *secretkit.Writer {
	return r.writer.In(uncached{r.client(r.configThere())}, "hub", "edge")
}

// ensureThere writes a protected value to the second cluster, with every permission.
func (r *trial) ensureThere() {
	_, err := r.world.writer.In(uncached{r.c}, "hub", "edge").Ensure(r.ctx, r.app, withPassword(r.home, "app", ownership.Options{}))
	r.must(err)
	r.reload(r.app)
}

// publishAfterRollout calls prepare with every permission. It then ends the stage Proposed as the
// two users, after a look at a Deployment in the second cluster.
func (r *trial) publishAfterRollout(prepare func(home, there *secretkit.Writer) (rotating, mounted secretkit.Result)) error {
	home := &secretkit.Writer{Client: r.c, Live: r.c}
	there, clients := home.In(uncached{r.c}, "hub", "edge"), r.deployment()
	rotating, mounted := prepare(home, there)
	_, err := mounted.Stamp(r.ctx, &clients.Spec.Template, "app", "host.next")
	r.must(errors.Join(err, r.c.Create(r.ctx, clients)))
	*home, *there = *r.writer, *r.userThere()
	gates := []rotation.Gate{rotation.RolledOut(mounted, clients, "app", "host.next")}
	status, err := rotation.Drive(r.ctx, rotating, "host", rotation.Plan{Publish: gates, Revoke: gates})
	if err == nil && status.Stage != policy.Published {
		return fmt.Errorf("the rotation waits: %s", status.WaitingFor)
	}
	return err
}
