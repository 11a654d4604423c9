package secretkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
)

// maxAttempts limits how often one call tries to write when it keeps losing races.
const maxAttempts = 10

var errLostRace = errors.New("another writer came first")

// A target is the Secret that a call operates on. Its methods run the steps of every write:
// read, plan, check the owner, and write.
type target struct {
	live.Secrets
	observer
	writer *Writer // for the Result's later reads
	owner  live.Owner
	key    client.ObjectKey
	declaredData
}

// apply returns the cached Secret if it needs no change, and calls applyLive otherwise. It
// also calls applyLive during a rotation, because the caller acts on the stage and must not
// see a stale one.
func (t *target) apply(ctx context.Context, plan planner) (Result, error) {
	if cached := t.Cached(ctx, t.key); cached != nil {
		d := cachedDraft(t.owner, cached)
		defer d.release()
		if d.runPlanner(ctx, plan) == nil && t.isSettled(d) {
			return t.finish(ctx, d, cached)
		}
	}
	return t.applyLive(ctx, plan)
}

// isSettled reports whether a draft from the cache leaves nothing to do or to report.
func (t *target) isSettled(d *draft) bool {
	if d.needsWrite || d.dataBlocked != nil || d.held != nil || d.rotates() {
		return false
	}
	return validateAbsent(t.keys, d.stored) == nil && !t.lacksMark(d.stored, d.storedRec)
}

// applyLive plans from a live read and writes the result. It starts again if another writer
// changes the Secret first.
func (t *target) applyLive(ctx context.Context, plan planner) (Result, error) {
	for range maxAttempts {
		d, err := t.planLive(ctx, plan, false)
		if errors.Is(err, errLostRace) {
			continue
		} else if err != nil {
			return Result{}, err
		}
		if !d.needsWrite {
			return t.finish(ctx, d, d.stored)
		}
		if d.confirm != nil {
			if err := d.confirm(ctx); err != nil {
				return Result{}, t.wrapError(err)
			}
		}
		stored, err := t.write(ctx, d)
		switch {
		case err == nil:
			return t.finish(ctx, d, stored)
		case lostRace(err, d.notFound == nil):
			t.metrics.conflict()
		default:
			return Result{}, t.wrapError(fmt.Errorf("%w%s", err, rbacHint(err, t.owner, "secrets")))
		}
	}
	return Result{}, fmt.Errorf("secret %s %w, %d times running", t.key, ErrStale, maxAttempts)
}

// planLive reads the Secret, runs the planner and checks the owner. The order matters: if
// the owner changes after the check, a writer that acts on the new owner makes our
// conditional write fail.
func (t *target) planLive(ctx context.Context, plan planner, preview bool) (*draft, error) {
	if err := validateName(t.key); err != nil {
		return nil, err
	}
	if err := validateKeys(t.keys); err != nil {
		return nil, t.wrapError(err)
	}
	d := &draft{owner: ownerCheck{Owner: t.owner, reader: t.Live}, preview: preview}
	d.owner.OnlyMarked = t.onlyMarked
	var err error
	switch d.stored, err = t.Get(ctx, t.key); {
	case apierrors.IsNotFound(err):
		d.stored = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.key.Namespace, Name: t.key.Name}}
		d.notFound = fmt.Errorf("%w: %w", errAbsent, errors.Unwrap(err))
	case err != nil:
		return nil, t.wrapError(err)
	}
	version := d.stored.ResourceVersion
	err = d.runPlanner(ctx, plan)
	if errors.Is(err, ErrCredentialLost) && d.owner.done {
		err = cmp.Or(t.confirmVersion(ctx, version), err)
	}
	if err == nil {
		err = d.checkRoomToRotate(t.staged)
	}
	if err == nil {
		err = authorize(ctx, d)
	}
	if err != nil {
		return nil, t.wrapError(err)
	}
	return d, nil
}

// confirmVersion returns errLostRace unless the Secret still has the resourceVersion, which is
// empty for an absent one. Another writer may have stored the first value and annotated the
// owner between our reads of the two, and then nothing is lost.
func (t *target) confirmVersion(ctx context.Context, version string) error {
	now, err := t.Get(ctx, t.key)
	if err == nil && now.ResourceVersion != version || apierrors.IsNotFound(err) && version != "" {
		return errLostRace
	}
	return client.IgnoreNotFound(err)
}

func (t *target) write(ctx context.Context, d *draft) (*corev1.Secret, error) {
	if d.notFound != nil {
		return t.Create(ctx, &d.next)
	}
	return t.Update(ctx, d.stored, &d.next)
}

// finish reports the write, annotates the owner, and builds the Result from the Secret that
// the API server returned.
func (t *target) finish(ctx context.Context, d *draft, stored *corev1.Secret) (Result, error) {
	change := d.change()
	t.observe(ctx, t.owner.Object, change, stored)
	var err error
	if d.owner.reader != nil {
		err = t.markOwner(ctx, d, stored)
	}
	if err = cmp.Or(err, d.dataBlocked); err != nil {
		return Result{}, t.wrapError(err)
	}
	if d.held != nil && leavesOutdated(d.held) {
		return Result{}, t.wrapError(d.held)
	}
	res, err := newResult(t.writer, t.keys, t.staged, d, change, stored)
	return res, t.wrapError(cmp.Or(err, d.held))
}

// sibling returns a target for another Secret with the same owner and namespace.
func (t *target) sibling(name string, keys []string) *target {
	other := *t
	other.key.Name = name
	other.declaredData = declaredData{keys: keys}
	return &other
}

func (t *target) wrapError(err error) error { return wrapSecretError(t.key, err) }

// lostRace reports whether a create or an update failed because another writer came first.
func lostRace(err error, existed bool) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) && existed
}

// rbacHint returns a hint for the two errors of the OwnerReferencesPermissionEnforcement
// admission plugin, which do not name the missing verb.
func rbacHint(err error, owner live.Owner, resource string) string {
	switch {
	case !apierrors.IsForbidden(err):
	case strings.Contains(err.Error(), "on a resource you can't delete"):
		return `; the role needs the verb "delete" on ` + resource
	case strings.Contains(err.Error(), "you can't set finalizers on"):
		return fmt.Sprintf(`; the role needs the verb "update" on the finalizers subresource of %s`, owner.GroupKind())
	}
	return ""
}
