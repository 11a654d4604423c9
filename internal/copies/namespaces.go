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
	source, err := c.fetch(ctx, c.From)
	if err != nil {
		return err
	}
	if source.Secret == nil {
		stored, err := c.list(ctx, wanted)
		return errors.Join(source.Absent, err, c.withdraw(ctx, source, stored))
	}
	want, err := plan.NewCopy(c.From, source.Secret, c.Keys, c.Options, c.confirmFunc(c.From, source))
	if err != nil {
		return err
	}
	var failed failures
	var written []string
	for _, namespace := range wanted {
		t := c.in(namespace)
		switch res, err := t.Ensure(ctx, &want, true); {
		case err == nil:
			written = append(written, namespace)
			done(t, res)
		case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case failed.add(ctx, explainNamespace(err)):
			return failed.err()
		}
	}
	failed.add(ctx, c.prune(ctx, wanted, written))
	return failed.err()
}

func (c *Copy) prune(ctx context.Context, wanted, written []string) error {
	stored, err := c.list(ctx, written)
	if err != nil {
		return err
	}
	return c.discard(ctx, stored, &write.Discard{
		Options: &c.Options,
		Applies: func(s plan.StoredCopy) bool {
			_, listed := slices.BinarySearch(wanted, s.Namespace)
			return !listed && !s.Record.Retained()
		},
		Needs:   own.SameVersion, // The list may come from the owner's status.
		Confirm: func(context.Context) error { return nil },
		Why:     "its namespace is no longer listed",
	})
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

// list returns the copies of this name and their backups, in the order of their namespaces. A cache
// that does not show one in each of the expected namespaces may be filtering them out, so the API
// server is asked then, unless the role has only some namespaces.
func (c *Copy) list(ctx context.Context, expected []string) ([]plan.StoredCopy, error) {
	secrets, err := c.CachedOf(ctx, &c.Owner, "")
	stored, seen := c.pick(secrets)
	if err == nil && slices.ContainsFunc(expected, func(namespace string) bool { return !seen[namespace] }) {
		if secrets, err = c.ListOf(ctx, &c.Owner); apierrors.IsForbidden(err) {
			err = nil
		} else {
			stored, _ = c.pick(secrets)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listing the copies named %q: %w", c.Key().Name, err)
	}
	slices.SortFunc(stored, func(a, b plan.StoredCopy) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return stored, nil
}

// pick also returns the namespaces in which a Secret of this name shows a record.
func (c *Copy) pick(secrets []corev1.Secret) (stored []plan.StoredCopy, seen map[string]bool) {
	name, backup := c.Key().Name, c.BackupKey().Name
	seen = make(map[string]bool, len(secrets))
	for i := range secrets {
		if secrets[i].Name != name && secrets[i].Name != backup {
			continue
		}
		parsed, _ := plan.Parse(&secrets[i]) // With a damaged record it is no copy.
		seen[parsed.Namespace] = seen[parsed.Namespace] || parsed.Record.Owned()
		if s, is := parsed.AsCopy(&c.Owner, &c.Options); is {
			stored = append(stored, s)
		}
	}
	return stored, seen
}
