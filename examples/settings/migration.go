package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
)

// migrate creates one Job for each change of the flags. It stores the Job's name in the status
// before it creates the Job. If the operator crashes at any point, the next reconcile
// therefore uses the same name and cannot create a second Job.
func (r *Reconciler) migrate(ctx context.Context, app *App, settings secretkit.Result) error {
	if app.Status.Migration == nil {
		// A new App has nothing to migrate from. This write conflicts if Ensure has just
		// annotated the App. The next reconcile repeats it, before any pod runs with the flags.
		return r.storeMigration(ctx, app, Migration{Applied: app.Spec.Flags})
	}
	m := *app.Status.Migration
	changed, err := flagTable.Changed(m.Applied, app.Spec.Flags)
	if err != nil || len(changed)+len(m.Pending) == 0 {
		return err
	}
	if len(changed) > 0 {
		// The pending Job may never have been created, so the new Job takes over its work.
		m.Applied = app.Spec.Flags
		m.Pending = slices.Compact(slices.Sorted(slices.Values(append(changed, m.Pending...))))
		// Include the UID, because generations restart when an App is restored from a backup.
		m.Job = metadata.ShortName(fmt.Sprintf("%s-migrate-%d-%.8s", app.Name, app.Generation, app.UID))
	}
	// This write fails with a conflict if app is stale. A stale status would repeat a migration.
	if err := r.storeMigration(ctx, app, m); err != nil {
		return err
	}
	if err := r.createJob(ctx, app, m, settings); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("job %s/%s: %w", app.Namespace, m.Job, err)
	}
	return r.storeMigration(ctx, app, Migration{Applied: m.Applied, Job: m.Job})
}

// storeMigration writes m to the status. On error it leaves app untouched, so that app's
// status always matches what is stored.
func (r *Reconciler) storeMigration(ctx context.Context, app *App, m Migration) error {
	next := app.DeepCopy()
	next.Status.Migration = &m
	if err := r.Client.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	*app = *next
	return nil
}

// createJob creates the migration Job. It sets no TTL, because the Job is the only proof of
// its creation until the status records that.
func (r *Reconciler) createJob(ctx context.Context, app *App, m Migration, settings secretkit.Result) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: m.Job}}
	pods := &job.Spec.Template
	_, err := ownership.SetInheritedDataAndOwnership(app, job, r.Client.Scheme(), app.ownership())
	// The Job mounts the stored Secret, but settings may have come from the cache. Confirm
	// checks it against the API server.
	if err := cmp.Or(err, setPods(job, pods, app, "migrate", settings.Name), settings.Confirm(ctx)); err != nil {
		return err
	}
	pods.Spec.RestartPolicy = corev1.RestartPolicyNever
	pods.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CHANGED_SETTINGS", Value: strings.Join(m.Pending, ",")}}
	return r.Client.Create(ctx, job)
}
