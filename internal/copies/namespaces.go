package copies

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/write"
)

// EnsureIn implements secretkit.Writer.EnsureCopies. It passes each copy that is up to date to done.
func (c *Copy) EnsureIn(ctx context.Context, namespaces []string, done func(*write.Target, write.Result)) error {
	if err := plan.ValidateName(client.ObjectKey{Namespace: "any", Name: c.Key().Name}); err != nil {
		return err
	}
	wanted := c.cleanList(namespaces)
	if len(wanted) == 0 {
		return c.ensureNone(ctx)
	}
	want, err := c.declare(ctx, func() ([]plan.StoredCopy, error) { return c.listWithPredecessors(ctx, wanted) })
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
	// A mistyped name may stand for a namespace that has a copy.
	isMistyped := func(namespace string) bool { return len(validation.IsDNS1123Label(namespace)) > 0 }
	if len(written) == len(wanted) || !slices.ContainsFunc(wanted, isMistyped) {
		_, err := c.prune(ctx, wanted, written)
		failed.add(ctx, err)
	}
	return failed.err()
}

// ensureNone needs no source. The retained copies that it leaves still need their consent.
func (c *Copy) ensureNone(ctx context.Context) error {
	stored, err := c.prune(ctx, nil, nil)
	if err != nil || c.Consent == nil {
		return err
	}
	return c.withdraw(ctx, slices.DeleteFunc(stored, func(s plan.StoredCopy) bool { return !s.Record.Retained() }))
}

// prune returns the copies that it has found.
func (c *Copy) prune(ctx context.Context, wanted, written []string) ([]plan.StoredCopy, error) {
	stored, _, err := c.list(ctx, written)
	if err != nil {
		return nil, err
	}
	return stored, c.discard(ctx, stored, &write.Discard{
		Options: &c.Options,
		Applies: func(s plan.StoredCopy) bool {
			_, listed := slices.BinarySearch(wanted, s.Namespace)
			return !listed && !s.Record.Retained() && s.Labels[record.FamilyLabel] == c.Options.Family
		},
		Needs:   own.SameVersion, // The list may come from the owner's status.
		Confirm: func(context.Context) error { return nil },
		Why:     "its namespace is no longer listed",
	})
}

// cleanList sorts the namespaces, and leaves out blanks, duplicates and the source itself.
func (c *Copy) cleanList(namespaces []string) []string {
	wanted := make([]string, 0, len(namespaces))
	for _, namespace := range namespaces {
		key := client.ObjectKey{Namespace: strings.TrimSpace(namespace), Name: c.Key().Name}
		if key.Namespace != "" && !c.isSource(key) {
			wanted = append(wanted, key.Namespace)
		}
	}
	slices.Sort(wanted)
	return slices.Compact(wanted)
}

// list returns the copies of this name and their backups, as pick does. A cache that does not show
// one in each of the expected namespaces may be filtering them out, so the API server is asked then,
// unless the role has only some namespaces.
func (c *Copy) list(ctx context.Context, expected []string) (stored []plan.StoredCopy, seen map[string]bool, _ error) {
	secrets, cacheErr := c.CachedOf(ctx, &c.Owner, "")
	stored, seen = c.pick(secrets)
	if cacheErr == nil && !slices.ContainsFunc(expected, func(namespace string) bool { return !seen[namespace] }) {
		return stored, seen, nil
	}
	switch secrets, err := c.ListOf(ctx, &c.Owner); {
	case err == nil:
		stored, seen = c.pick(secrets)
	case cacheErr != nil || !apierrors.IsForbidden(err):
		return nil, nil, fmt.Errorf("listing the copies named %s: %w", c.Key().Name, err)
	}
	return stored, seen, nil
}

// listWithPredecessors also finds the copies that have yet to be taken back after a restore, and so
// lack the owner's label.
func (c *Copy) listWithPredecessors(ctx context.Context, wanted []string) ([]plan.StoredCopy, error) {
	stored, seen, err := c.list(ctx, wanted)
	if err != nil {
		return nil, err
	}
	var others []corev1.Secret
	for _, namespace := range wanted {
		if seen[namespace] {
			continue
		}
		if secret := c.Cached(ctx, client.ObjectKey{Namespace: namespace, Name: c.Key().Name}); secret != nil {
			others = append(others, *secret)
		}
	}
	more, _ := c.pick(others)
	return append(stored, more...), nil
}

// pick returns the owner's copies of this name and their backups, and the namespaces in which a
// Secret of this name shows a record.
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
