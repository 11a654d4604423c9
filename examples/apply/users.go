package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

const family = "users"

// ensureUsers writes one Secret for each user, and deletes the Secrets of removed users. These
// Secrets have their own family, so pruning them cannot delete the Site's main Secret.
func (r *Reconciler) ensureUsers(ctx context.Context, site *Site) error {
	opts := inherited
	opts.Family = family
	wanted := []client.ObjectKey{{Name: site.Name}} // ReportUnlabelled ignores families, so list the main Secret too.
	var errs []error
	for _, user := range site.Spec.Users {
		name := metadata.Name(site.Name + "-user-" + user)
		wanted = append(wanted, client.ObjectKey{Name: name})
		_, err := r.Ensure(ctx, site, secretkit.Secret{
			Name: name, Ownership: opts,
			Type: corev1.SecretTypeBasicAuth, Recreate: true, // The earlier release created them as Opaque.
			Data: []policy.Entry{policy.Always("username", policy.Text(user)), policy.Once("password", policy.Password(32))},
		})
		errs = append(errs, err) // One user's lost Secret must not hold up the other users.
	}
	report, err := r.Cleaner(site.Namespace).Prune(ctx, site, ownership.PruneOptions{
		Family: family, Keep: wanted, DeleteGenerated: true,
		// The earlier release never deleted a user's Secret, so report its leftovers.
		// This costs an uncached list. Remove it once they have been cleaned up.
		ReportUnlabelled: true,
	})
	for _, kept := range report.Kept {
		ctrl.LoggerFrom(ctx).Info("An unwanted Secret stays", "secret", kept.Secret, "reason", kept.Reason)
	}
	return errors.Join(append(errs, err)...)
}
