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

// migrate creates one Job for each change of the flags. The Job's name is stored before the
// Job is created, so wherever the operator dies, the next one asks for that same Job.
func (r *Reconciler) migrate(ctx context.Context, app *App, settings secretkit.Result) error {
	if app.Status.Migration == nil { // A new App has nothing to migrate from.
		return r.storeMigration(ctx, app, Migration{Applied: app.Spec.Flags})
	}
	m := *app.Status.Migration
	changed, err := flagTable.Changed(m.Applied, app.Spec.Flags)
	if err != nil || len(changed)+len(m.Pending) == 0 {
		return err
	}
	if len(changed) > 0 {
		// A Job that is still pending may not exist, so this one takes on its work.
		m.Applied, m.Pending = app.Spec.Flags, slices.Compact(slices.Sorted(slices.Values(append(changed, m.Pending...))))
		// Generations start again when an App is restored; the UID does not.
		m.Job = metadata.ShortName(fmt.Sprintf("%s-migrate-%d-%.8s", app.Name, app.Generation, app.UID))
	}
	// This fails for an old App, whose status would repeat a migration.
	if err := r.storeMigration(ctx, app, m); err != nil {
		return err
	}
	if err := r.createJob(ctx, app, m, settings); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("job %s/%s: %w", app.Namespace, m.Job, err)
	}
	return r.storeMigration(ctx, app, Migration{Applied: m.Applied, Job: m.Job})
}

// storeMigration leaves app untouched on error, so that its status is always what was stored.
func (r *Reconciler) storeMigration(ctx context.Context, app *App, m Migration) error {
	next := app.DeepCopy()
	next.Status.Migration = &m
	if err := r.Client.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	*app = *next
	return nil
}

// createJob sets no time to live: until the status says so, the Job is the only proof that it was created.
func (r *Reconciler) createJob(ctx context.Context, app *App, m Migration, settings secretkit.Result) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: m.Job}}
	pods := &job.Spec.Template
	_, err := ownership.SetInheritedDataAndOwnership(app, job, r.Client.Scheme(), app.ownership())
	// The Job reads the stored file, and settings may have come from the cache.
	if err := cmp.Or(err, setPods(job, pods, app, "migrate", settings.Name), settings.Confirm(ctx)); err != nil {
		return err
	}
	pods.Spec.RestartPolicy = corev1.RestartPolicyNever
	pods.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CHANGED_SETTINGS", Value: strings.Join(m.Pending, ",")}}
	return r.Client.Create(ctx, job)
}
