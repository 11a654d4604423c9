package secretkit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// These are a stored format.
const (
	copySuffix = "-secretkit-copy"
	// copyOf, on a copy, has the UID and the resourceVersion of what was copied.
	copyOf = record.Prefix + "copy-of"
	// fence is put on an original for a moment, only to change its resourceVersion.
	fence = record.Prefix + "copy-dropped"
)

// A recreation is Ensure for a Secret that may be deleted and created again.
//
// The original is deleted only beside a copy of that very version, and locked to it. So a
// copy may go once a live read, made after the copy's, shows an original in another version.
type recreation struct {
	*target
	owned *owned
	copy  *target
}

var errMovedOn = errors.New("another writer came first")

func newRecreation(t target, o owned) *recreation {
	return &recreation{&t, &o, t.sibling(metadata.Name(t.key.Name+copySuffix), nil)}
}

func (r *recreation) ensure(ctx context.Context, m *move) (Result, error) {
	for range maxAttempts {
		res, err := r.applyOrMove(ctx, m, r.plan)
		if errors.Is(err, ErrImmutable) {
			res, err = r.replace(ctx, m)
		} else if err != nil {
			return res, err
		}
		if err == nil && (res.Change.Recreated || r.Cached(ctx, r.copy.key) != nil) {
			err = r.fail(r.dropCopy(ctx))
		}
		if err == nil {
			return res, nil
		} else if !errors.Is(err, errMovedOn) {
			return Result{}, err
		}
		r.metrics.conflict()
	}
	return Result{}, fmt.Errorf("secret %s %w, %d times running", r.key, ErrStale, maxAttempts)
}

func (r *recreation) dryRun(ctx context.Context) (*draft, error) {
	d, err := r.planLive(ctx, r.plan, true)
	if err == nil && d.blocked != nil {
		d, err = r.planLive(ctx, r.planReplacement, true)
	}
	if errors.Is(err, errMovedOn) {
		return nil, stale(r.key)
	}
	return d, err
}

// plan starts from the copy, if the original is absent and has left one.
func (r *recreation) plan(ctx context.Context, d *draft) error {
	if d.absent != nil {
		kept, err := r.readCopy(ctx)
		if err != nil {
			return err
		}
		if kept != nil && isCopyFor(kept, r.key.Name) {
			original, err := renamed(kept, r.key.Name, "")
			if err != nil {
				return err
			}
			original.UID = kept.UID // so that it is taken over only as an existing Secret is
			err = cmp.Or(d.startFrom(original), r.planAnew(ctx, d))
			d.next.UID = ""
			return err
		}
	}
	if _, fenced := d.next.Annotations[fence]; fenced {
		d.next.Annotations, d.writes = maps.Clone(d.next.Annotations), true
		delete(d.next.Annotations, fence)
	}
	return r.owned.plan(ctx, d)
}

// planReplacement plans the Secret that is to take the stored one's place.
func (r *recreation) planReplacement(ctx context.Context, d *draft) error {
	if d.absent != nil {
		return errMovedOn
	}
	retyped, frozen := typeOf(d.stored) != r.owned.kind, d.frozen()
	if len(d.stored.Finalizers) > 0 {
		return fmt.Errorf("it %w, and cannot be created again while it has the finalizers %q", ErrImmutable, d.stored.Finalizers)
	}
	if err := r.planAnew(ctx, d); err != nil {
		return err
	}
	if !retyped && (!frozen || !d.decision.Changed()) {
		return errMovedOn
	}
	return nil
}

// planAnew plans as if the type and the data could change. An immutable Secret stays immutable.
func (r *recreation) planAnew(ctx context.Context, d *draft) error {
	stored := d.stored
	thawed := *stored
	thawed.Immutable, d.next.Type = nil, r.owned.kind
	d.stored, d.writes, d.recreates = &thawed, true, true
	err := r.owned.plan(ctx, d)
	d.stored, d.confirm = stored, d.copied.confirmWith(r.owned.confirm)
	if err == nil {
		err = d.owner.alive(ctx)
	}
	if err == nil {
		err = d.owner.current(ctx)
	}
	return err
}

func (r *recreation) replace(ctx context.Context, m *move) (Result, error) {
	kept, err := r.readCopy(ctx)
	if err != nil {
		return Result{}, r.fail(err)
	}
	d, err := r.planLive(ctx, m.wrap(r.planReplacement), false)
	if err != nil {
		return Result{}, err
	}
	stored, err := r.swap(ctx, d, kept)
	if apierrors.IsAlreadyExists(err) {
		err = errMovedOn
	}
	if err != nil {
		return Result{}, r.fail(fmt.Errorf("%w%s", err, missingVerb(err, r.owner, "secrets")))
	}
	return r.finish(ctx, d, stored)
}

// swap returns the replacement as stored. kept is what had the copy's name before the original was read.
func (r *recreation) swap(ctx context.Context, d *draft, kept *corev1.Secret) (*corev1.Secret, error) {
	if d.confirm != nil {
		if err := d.confirm(ctx); err != nil {
			return nil, err
		}
	}
	replacement := withoutIdentity(&d.next)
	if err := r.TryCreate(ctx, replacement); err != nil {
		return nil, err
	}
	if err := r.keepCopy(ctx, d.stored, kept); err != nil {
		return nil, err
	}
	// If it is gone already, the copy may be of a later version than the one that was planned from.
	if deleted, err := r.TryDelete(ctx, d.stored); errors.Is(err, ErrStale) || err == nil && !deleted {
		return nil, errMovedOn
	} else if err != nil {
		return nil, err
	}
	return r.Create(ctx, replacement)
}

func (r *recreation) keepCopy(ctx context.Context, original, kept *corev1.Secret) (err error) {
	switch {
	case kept != nil && !isCopyFor(kept, r.key.Name):
		return fault.NotOwned.Errorf("it has to be copied to secret %s, which is someone else's", r.copy.key.Name)
	case kept != nil && !sameSalt(kept, original):
		return r.errOtherValues()
	case kept != nil && kept.Annotations[copyOf] != versionOf(original):
		if err := r.deleteCopy(ctx, kept); err != nil {
			return err
		}
		kept = nil
	}
	if kept == nil {
		if kept, err = renamed(original, r.copy.key.Name, r.key.Name); err != nil {
			return err
		}
		if kept, err = r.Create(ctx, kept); err != nil {
			return fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
		}
	}
	if !isCopyFor(kept, r.key.Name) || !maps.EqualFunc(kept.Data, original.Data, bytes.Equal) {
		return fault.Preconditions.Errorf("its copy %s was stored with other content; check the cluster's mutating webhooks, and delete that copy", r.copy.key.Name)
	}
	return nil
}

// dropCopy deletes a copy that has served, or whose recreation was given up.
func (r *recreation) dropCopy(ctx context.Context) error {
	kept, err := r.readCopy(ctx)
	if err != nil || kept == nil || !isCopyFor(kept, r.key.Name) {
		return err
	}
	original, err := r.Get(ctx, r.key)
	if apierrors.IsNotFound(err) {
		return errMovedOn
	} else if err != nil {
		return err
	}
	if !sameSalt(kept, original) {
		r.warn(ctx, r.owner.Object, "CopyLeft", r.fail(r.errOtherValues()))
		return nil
	}
	if err := (&ownerCheck{Owner: r.owner, reader: r.Live}).current(ctx); err != nil {
		return err
	}
	if kept.Annotations[copyOf] != versionOf(original) {
		return r.deleteCopy(ctx, kept)
	}
	// Another writer may be about to delete this version. The next attempt takes the fence away.
	fenced := original.DeepCopy()
	metav1.SetMetaDataAnnotation(&fenced.ObjectMeta, fence, string(kept.UID))
	if _, err := r.Update(ctx, original, fenced); err != nil && !lostRace(err, true) {
		return err
	}
	if _, err := r.applyLive(ctx, r.plan); err != nil {
		return err
	}
	return errMovedOn
}

func (r *recreation) deleteCopy(ctx context.Context, kept *corev1.Secret) error {
	err := r.Delete(ctx, kept)
	if errors.Is(err, ErrStale) {
		return errMovedOn
	}
	return err
}

func (r *recreation) errOtherValues() error {
	return fault.Preconditions.Errorf("it was made anew while secret %s held its earlier values; take what you need from that one, and delete it", r.copy.key.Name)
}

// readCopy returns whatever has the copy's name, or nil.
func (r *recreation) readCopy(ctx context.Context) (*corev1.Secret, error) {
	kept, err := r.Get(ctx, r.copy.key)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
	}
	if _, err := record.Read(kept); err != nil && kept.Annotations[copyOf] != "" {
		return nil, fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
	}
	return kept, nil
}

func isCopyFor(kept *corev1.Secret, name string) bool {
	rec, _ := record.Read(kept)
	return kept.Annotations[copyOf] != "" && rec.VersionOf == name
}

func sameSalt(a, b *corev1.Secret) bool {
	first, _ := record.Read(a)
	second, _ := record.Read(b)
	return bytes.Equal(first.Salt, second.Salt)
}

func versionOf(s *corev1.Secret) string { return string(s.UID) + "/" + s.ResourceVersion }

// renamed returns a new, Opaque Secret with all of s in it. If follows is set, it is the
// copy of that Secret, and so stays or goes with it in Prune.
func renamed(s *corev1.Secret, name, follows string) (*corev1.Secret, error) {
	next := withoutIdentity(s)
	next.Name, next.Type = name, corev1.SecretTypeOpaque
	delete(next.Annotations, copyOf)
	if follows != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, copyOf, versionOf(s))
	}
	rec, err := record.Read(s)
	if err != nil {
		return nil, err
	}
	rec.Name, rec.VersionOf = name, follows
	return next, record.Write(next, rec)
}

func withoutIdentity(s *corev1.Secret) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: s.Name, Labels: s.Labels, Annotations: maps.Clone(s.Annotations), OwnerReferences: s.OwnerReferences,
		},
		Type: s.Type, Immutable: s.Immutable, Data: s.Data,
	}
}
