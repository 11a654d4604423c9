package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

const family = "users"

// ensureUsers keeps one Secret for each user. Pruning those cannot touch the Site's own.
func (r *Reconciler) ensureUsers(ctx context.Context, site *Site) error {
	opts := inherited
	opts.Family = family
	wanted := []client.ObjectKey{{Name: site.Name}} // ReportUnlabelled cannot tell a family.
	for _, user := range site.Spec.Users {
		res, err := r.Ensure(ctx, site, secretkit.Secret{
			Name: metadata.Name(site.Name + "-user-" + user), Ownership: opts,
			Type: corev1.SecretTypeBasicAuth, Recreate: true, // The earlier release made them Opaque.
			Data: []policy.Entry{policy.Always("username", policy.Text(user)), policy.Once("password", policy.Password(32))},
		})
		if err != nil {
			return err
		}
		wanted = append(wanted, client.ObjectKey{Name: res.Name})
	}
	report, err := r.Cleaner(site.Namespace).Prune(ctx, site, ownership.PruneOptions{
		Family: family, Keep: wanted, DeleteGenerated: true,
		ReportUnlabelled: true, // The earlier release never deleted one. This costs a list, so drop it in time.
	})
	for _, kept := range report.Kept {
		ctrl.LoggerFrom(ctx).Info("An unwanted Secret stays", "secret", kept.Secret, "reason", kept.Reason)
	}
	return err
}
