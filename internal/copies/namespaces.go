package copies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
)

// EnsureIn implements secretkit.Writer.EnsureCopies. It passes each copy that is up to date to done.
func (c *Copy) EnsureIn(ctx context.Context, namespaces []string, done func(*write.Target, write.Result)) error {
	name := c.Key().Name
	if err := cmp.Or(plan.ValidateName(client.ObjectKey{Namespace: "any", Name: name}), c.validate()); err != nil {
		return fmt.Errorf("the copies named %.260q: %w", name, err)
	}
	wanted, err := c.cleanList(namespaces)
	if err != nil {
		return err
	}
	source, err := c.fetch(ctx)
	if err != nil {
		return err
	}
	if source.Secret == nil {
		return errors.Join(source.Absent, c.discardListed(ctx, c.withdrawal(source), wanted))
	}
	want, err := plan.NewCopy(c.From, source.Secret, c.Keys, c.Options, c.confirmFunc(source))
	if err != nil {
		return err
	}
	var failed failures
	var stored []string
	for _, namespace := range wanted {
		t := c.At(client.ObjectKey{Namespace: namespace, Name: name})
		switch res, err := t.Ensure(ctx, &want, true); {
		case err == nil:
			stored = append(stored, namespace)
			done(t, res)
		case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case failed.add(ctx, explainNamespace(err)):
			return failed.err()
		}
	}
	failed.add(ctx, c.discardListed(ctx, &write.Discard{
		Options: &c.Options,
		Applies: func(stored plan.StoredCopy) bool {
			_, listed := slices.BinarySearch(wanted, stored.Namespace)
			return !listed && !stored.Record.Retained()
		},
		Needs:   own.SameVersion, // The list may come from the owner's status.
		Confirm: func(context.Context) error { return nil },
		Why:     "its namespace is no longer listed",
	}, stored))
	return failed.err()
}

// cleanList sorts the namespaces, and leaves out blanks, duplicates and the source itself.
func (c *Copy) cleanList(namespaces []string) ([]string, error) {
	wanted := make([]string, 0, len(namespaces))
	for _, namespace := range namespaces {
		key := client.ObjectKey{Namespace: strings.TrimSpace(namespace), Name: c.Key().Name}
		if key.Namespace == "" || c.isSource(key) {
			continue
		}
		if err := plan.ValidateName(key); err != nil {
			return nil, err
		}
		wanted = append(wanted, key.Namespace)
	}
	slices.Sort(wanted)
	return slices.Compact(wanted), nil
}

// discardListed finds the copies in all namespaces, and discards those that d covers. A cache that
// does not show one in each of the expected namespaces may be filtering them out, so the API server
// is asked then, unless the role has only some namespaces.
func (c *Copy) discardListed(ctx context.Context, d *write.Discard, expected []string) error {
	secrets, err := c.CachedOf(ctx, &c.Owner, "")
	covered, seen := c.covered(d, secrets)
	if err == nil && slices.ContainsFunc(expected, func(namespace string) bool { return !seen[namespace] }) {
		if secrets, err = c.ListOf(ctx, &c.Owner); apierrors.IsForbidden(err) {
			err = nil
		} else {
			covered, _ = c.covered(d, secrets)
		}
	}
	if err != nil {
		return fmt.Errorf("listing the copies named %q: %w", c.Key().Name, err)
	}
	slices.SortFunc(covered, func(a, b client.ObjectKey) int { return strings.Compare(a.String(), b.String()) })
	return c.discard(ctx, d, covered)
}

// covered returns the copies of this name that d covers, and the namespaces that have any.
func (c *Copy) covered(d *write.Discard, secrets []corev1.Secret) (keys []client.ObjectKey, seen map[string]bool) {
	name, backup := c.Key().Name, c.BackupKey().Name
	seen = make(map[string]bool, len(secrets))
	for i := range secrets {
		if secrets[i].Name != name && secrets[i].Name != backup {
			continue
		}
		stored, _ := plan.Parse(&secrets[i]) // With a damaged record it is no copy.
		seen[stored.Namespace] = seen[stored.Namespace] || stored.Record.Owned()
		if _, covered := d.Covers(&c.Owner, &stored); covered {
			keys = append(keys, client.ObjectKeyFromObject(stored))
		}
	}
	return keys, seen
}
