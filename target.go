package secretkit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// maxAttempts bounds the races that one call sits out.
const maxAttempts = 10

// A target is the Secret that a call is about. Every write goes through its methods:
// read, plan, check the owner, write.
type target struct {
	live.Secrets
	observer
	writer *Writer // for a Result to read through later
	owner  live.Owner
	key    client.ObjectKey
	keys   []string // those that are declared
	staged stagedKeys
}

// apply is applyLive, unless the cached copy needs no change. The caller acts on a rotation, so
// the cache may not show one.
func (t *target) apply(ctx context.Context, plan planner) (Result, error) {
	if cached := t.Cached(ctx, t.key); cached != nil {
		d := cachedDraft(t.owner, cached)
		defer d.release()
		if d.fill(ctx, plan) == nil && !d.writes && d.blocked == nil && !d.rotates() && validateAbsent(t.keys, cached) == nil {
			return t.finish(ctx, d, cached)
		}
	}
	return t.applyLive(ctx, plan)
}

// applyLive starts again whenever another writer comes first.
func (t *target) applyLive(ctx context.Context, plan planner) (Result, error) {
	for range maxAttempts {
		d, err := t.planLive(ctx, plan, false)
		if err != nil {
			return t.standing(d, err), err
		}
		if !d.writes {
			return t.finish(ctx, d, d.stored)
		}
		if d.confirm != nil {
			if err := d.confirm(ctx); err != nil {
				return Result{}, t.fail(err)
			}
		}
		stored, err := t.write(ctx, d)
		switch {
		case err == nil:
			return t.finish(ctx, d, stored)
		case lostRace(err, d.absent == nil):
			t.metrics.conflict()
		default:
			return Result{}, t.fail(fmt.Errorf("%w%s", err, missingVerb(err, t.owner, "secrets")))
		}
	}
	return Result{}, fmt.Errorf("secret %s %w, %d times running", t.key, ErrStale, maxAttempts)
}

// planLive reads the Secret before the owner. If the owner moves on after that,
// whoever acts on its new version makes our locked write fail.
// If the planner fails, the draft comes with the error.
func (t *target) planLive(ctx context.Context, plan planner, preview bool) (*draft, error) {
	if err := validateName(t.key); err != nil {
		return nil, err
	}
	if err := validateKeys(t.keys); err != nil {
		return nil, t.fail(err)
	}
	d := &draft{owner: ownerCheck{Owner: t.owner, reader: t.Live}, preview: preview}
	var err error
	switch d.stored, err = t.Get(ctx, t.key); {
	case apierrors.IsNotFound(err):
		d.stored = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.key.Namespace, Name: t.key.Name}}
		d.absent = fmt.Errorf("%w: %w", errAbsent, errors.Unwrap(err))
	case err != nil:
		return nil, t.fail(err)
	}
	if err := d.fill(ctx, plan); err != nil {
		return d, t.fail(err)
	}
	if err := authorize(ctx, d); err != nil {
		return nil, t.fail(err)
	}
	return d, nil
}

func (t *target) write(ctx context.Context, d *draft) (*corev1.Secret, error) {
	if d.absent != nil {
		return t.Create(ctx, &d.next)
	}
	return t.Update(ctx, d.stored, &d.next)
}

// finish describes stored, which is what the server returned.
func (t *target) finish(ctx context.Context, d *draft, stored *corev1.Secret) (Result, error) {
	change := d.change()
	t.observe(ctx, t.owner.Object, change, stored)
	if d.blocked != nil {
		return Result{}, t.fail(d.blocked)
	}
	res, err := newResult(t.writer, t.keys, t.staged, d, change, stored)
	return res, t.fail(err)
}

// standing describes what is stored, if all that failed is the user's own value. Revoking an
// old password and renewing a leaf must not wait for that.
func (t *target) standing(d *draft, why error) Result {
	if !errors.As(why, &staging.SupplyError{}) || d.absent != nil || d.takes {
		return Result{}
	}
	d.writes, d.decision = false, policy.Decision{}
	res, err := newResult(t.writer, t.keys, t.staged, d, d.change(), d.stored)
	if err != nil || len(res.Data) < len(t.keys) {
		return Result{}
	}
	for _, key := range slices.Concat(t.staged...) {
		if stage := res.Rotation(key).Stage; stage != "" {
			if res.Change.Stages == nil {
				res.Change.Stages = map[string]policy.Stage{}
			}
			res.Change.Stages[key] = stage
		}
	}
	return res
}

// sibling returns another Secret of the same owner and namespace.
func (t *target) sibling(name string, keys []string) *target {
	other := *t
	other.key.Name, other.keys = name, keys
	return &other
}

func (t *target) fail(err error) error { return about(t.key, err) }

// lostRace reports whether a create or an update failed because another writer came first.
func lostRace(err error, existed bool) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) && existed
}

// missingVerb explains the two refusals of OwnerReferencesPermissionEnforcement,
// which name no verb.
func missingVerb(err error, owner live.Owner, resource string) string {
	switch {
	case !apierrors.IsForbidden(err):
	case strings.Contains(err.Error(), "on a resource you can't delete"):
		return `; the role needs the verb "delete" on ` + resource
	case strings.Contains(err.Error(), "you can't set finalizers on"):
		return fmt.Sprintf(`; the role needs the verb "update" on the finalizers subresource of %s`, owner.GroupKind())
	}
	return ""
}
