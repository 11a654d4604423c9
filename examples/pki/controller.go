package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/snapshot"
)

// +kubebuilder:rbac:groups=pki.example.com,resources=clusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=pki.example.com,resources=clusters/status;clusters/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconciler maintains each Cluster's Secrets.
type Reconciler struct {
	// Secrets writes the Secrets. The Reconciler also uses its clients and its recorder.
	Secrets *secretkit.Writer
	// Now is the clock for certificates and for the stages of a rotation.
	Now func() time.Time
	// Adopt takes over existing unowned Secrets that have the names of a Cluster's Secrets.
	Adopt bool
}

// SetupWithManager adds the controller to mgr. A Cluster is enqueued when it, one of its
// Secrets or the user's CA Secret changes.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	owner, err := ownership.EnqueueOwner(mgr.GetScheme(), &Cluster{})
	if err != nil {
		return err
	}
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{})
	if err != nil {
		return err
	}
	usersCAs, err := watcher.Source(ctx, &Cluster{}, func(obj client.Object) []client.ObjectKey {
		return []client.ObjectKey{{Name: obj.(*Cluster).Spec.Certificates.CASecretName}}
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Cluster{}).
		Watches(&corev1.Secret{}, owner).WatchesRawSource(usersCAs).Complete(r)
}

// Reconcile brings the Secrets up to date, and requeues for the next renewal or stage.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	cluster := &Cluster{}
	if err := r.Secrets.Client.Get(ctx, req.NamespacedName, cluster); err != nil || cluster.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{Reconciler: r, cluster: cluster, now: r.Now()}
	err := p.run(ctx)
	out := outcome.Of(ctx, err, outcome.Options{}).RequeueBy(p.now, p.recheckAt...)
	if err != nil {
		p.clashes = cluster.Status.Clashes // A failed reconcile may not have seen every clash.
	}
	if err := r.report(ctx, cluster, out, p.clashes, p.appPassword); err != nil {
		out = outcome.Of(ctx, client.IgnoreNotFound(err), outcome.Options{})
	}
	return out.Result, out.Err
}

// report writes the status if it changed, and emits a warning event for clashes that the
// status did not list yet. The write checks the resourceVersion, so neither a restart nor a
// stale cache repeats a warning.
func (r *Reconciler) report(ctx context.Context, cluster *Cluster, out outcome.Outcome, clashes []string, appPassword rotation.Status) error {
	known := cluster.Status.Clashes
	progressed := appPassword.Record(&cluster.Status.AppPassword)
	if !out.Record(&cluster.Status.Conditions, cluster.Generation) && !progressed && slices.Equal(known, clashes) {
		return nil
	}
	fresh := slices.DeleteFunc(slices.Clone(clashes), func(c string) bool { return slices.Contains(known, c) })
	cluster.Status.Clashes = clashes
	if err := r.Secrets.Client.Status().Update(ctx, cluster); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	if len(fresh) > 0 {
		// The API server rejects an event note over 1 KiB.
		r.Secrets.Recorder.Eventf(cluster, nil, corev1.EventTypeWarning, "MetadataClash", "Reconcile", "%.1024s", strings.Join(fresh, "; "))
	}
	return nil
}

// A pass holds the state of one reconcile of one Cluster. It reads the clock only once.
type pass struct {
	*Reconciler
	cluster *Cluster
	now     time.Time

	recheckAt   []time.Time
	clashes     []string // sorted
	appPassword rotation.Status
}

func (p *pass) run(ctx context.Context) error {
	names, err := serverNames(p.cluster)
	if err == nil {
		err = validate(p.cluster)
	}
	if err != nil {
		return outcome.InvalidInput(err)
	}
	// Run both even if one fails, so that a broken CA does not block a password rotation, or
	// the reverse.
	return errors.Join(p.ensureCertificates(ctx, names), p.ensurePasswords(ctx))
}

// ensure writes one of the Cluster's Secrets, and collects its next recheck time.
func (p *pass) ensure(ctx context.Context, want secretkit.Secret) (secretkit.Result, error) {
	res, err := p.write(ctx, want)
	p.recheckAt = append(p.recheckAt, res.RecheckAt)
	return res, err
}

// write writes a Secret, and collects its clashes. Every Secret is written through it.
func (p *pass) write(ctx context.Context, want secretkit.Secret) (secretkit.Result, error) {
	res, err := p.Secrets.Ensure(ctx, p.cluster, want)
	for _, clash := range res.Clashes {
		if i, found := slices.BinarySearch(p.clashes, clash.String()); !found {
			p.clashes = slices.Insert(p.clashes, i, clash.String())
		}
	}
	return res, err
}

// pkiOwnership returns the ownership options for the three Secrets that hold certificates.
func (p *pass) pkiOwnership(role string) ownership.Options {
	return ownership.Options{
		Template: p.cluster.Spec.Certificates.SecretTemplate,
		Fixed:    metadata.Set{Labels: map[string]string{clusterLabel: metadata.ShortName(p.cluster.Name), roleLabel: role}},
		Adopt:    p.Adopt,
	}
}
