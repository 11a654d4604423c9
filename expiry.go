package secretkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// An expiry sees to the old versions of a head, for one manager.
//
// A manager holds a version by its share in that version's record, and a version goes in three
// steps: the manager gives up its share, the head is read again, and the delete is locked to what
// the first step stored. Whoever wants the version meanwhile either shows in the head, or has to
// write their share back, which makes the delete fail.
type expiry struct {
	*target
	owned *owned
	head  *storedSecret
	names []string // the head's list, with the current version first
	inUse func(context.Context, string) (bool, error)
}

var errNoVersion = errors.New("is not recorded as a version")

// run keeps the metadata of the newest old versions current, lets the rest go, and takes those
// off the head's list.
func (e *expiry) run(ctx context.Context, keep int) error {
	var dropped []string
	for _, name := range slices.Concat(e.names[1:], e.unlisted(ctx)) {
		stays, err := keep > 0, error(nil)
		if !stays && e.inUse != nil {
			if stays, err = e.inUse(ctx, name); err != nil {
				return e.fail(fmt.Errorf("asking whether version %s is in use: %w", name, err))
			}
		}
		if stays {
			_, err = e.sibling(name, nil).apply(ctx, e.planKeeping)
		} else {
			err = e.remove(ctx, name)
		}
		switch class, _ := fault.ClassOf(err); {
		case err == nil && stays:
			keep--
			continue
		case err == nil, errors.Is(err, errAbsent):
		case errors.Is(err, errNoVersion), class == fault.NotOwned, class == fault.UnreadableRecord:
			e.warn(ctx, e.owner.Object, "VersionLeft", err)
		default:
			return err
		}
		dropped = append(dropped, name)
	}
	return e.shorten(ctx, without(e.names, dropped...))
}

// unlisted finds the versions that no list of the head has, newest first. They are left by a lost
// record, or by a writer that was overtaken. Without the right to list, it finds none.
func (e *expiry) unlisted(ctx context.Context) (names []string) {
	secrets, _ := e.CachedOf(ctx, e.owner, e.key.Namespace)
	secrets = slices.DeleteFunc(secrets, func(s corev1.Secret) bool {
		if slices.Contains(e.names, s.Name) || s.DeletionTimestamp != nil {
			return true
		}
		rec, _ := record.Read(&s)
		return rec.VersionOf != e.key.Name || !rec.Describes(&s) || !e.holds(rec) && (len(rec.Managers) > 0 || listsVersion(e.head.record(), s.Name))
	})
	// A creation time has whole seconds.
	slices.SortFunc(secrets, func(a, b corev1.Secret) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
			cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)), cmp.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	for _, s := range secrets {
		names = append(names, s.Name)
	}
	return names
}

func (e *expiry) holds(rec record.Record) bool {
	owns := func(manager string) bool { return rec.Managers[manager].Owns }
	return owns(e.owned.options.Manager) || slices.ContainsFunc(e.owned.options.FormerManagers, owns)
}

func listsVersion(head record.Record, name string) bool {
	for _, share := range head.Managers {
		if slices.Contains(share.Versions, name) {
			return true
		}
	}
	return false
}

// planKeeping goes by the version's own record, since a name in the head's list proves nothing.
func (e *expiry) planKeeping(ctx context.Context, d *draft) error {
	switch {
	case d.absent != nil:
		return d.absent
	case d.before.VersionOf != e.key.Name:
		return errNoVersion
	}
	return e.owned.planMetadata(ctx, d)
}

// planRelease gives up the manager's share.
func (e *expiry) planRelease(ctx context.Context, d *draft) (err error) {
	if err = e.planKeeping(ctx, d); err != nil {
		return err
	}
	if _, err = metadata.ApplyAs(e.owned.options.Manager, &d.next, metadata.Set{}); err != nil {
		return err
	}
	d.setShare(e.owned.share(), record.Share{})
	d.confirm = func(ctx context.Context) error {
		_, err := e.readHead(ctx)
		return err
	}
	// Where the share is gone already this changes nothing, and yet a delete follows.
	return d.owner.current(ctx)
}

func (e *expiry) remove(ctx context.Context, name string) error {
	released, err := e.sibling(name, nil).applyLive(ctx, e.planRelease)
	if err != nil || len(released.stored.record().Managers) > 0 {
		return err
	}
	head, err := e.readHead(ctx)
	if err != nil {
		return err
	}
	if head.Managers = record.With(head.Managers, e.owned.options.Manager, record.Share{}); listsVersion(head, name) {
		return nil
	}
	return e.Delete(ctx, released.stored.secret)
}

// readHead returns the head's live record, or ErrStale if this manager's list has changed.
func (e *expiry) readHead(ctx context.Context) (record.Record, error) {
	rec, err := e.head.confirm(ctx)
	if err == nil && !slices.Equal(rec.Managers[e.owned.options.Manager].Versions, e.names) {
		err = stale(e.key)
	}
	return rec, err
}

// shorten replaces the head's list. If another writer has changed it, that one sees to the rest.
func (e *expiry) shorten(ctx context.Context, names []string) error {
	if len(names) == len(e.names) {
		return nil
	}
	_, err := e.sibling(e.key.Name, nil).applyLive(ctx, func(_ context.Context, d *draft) error {
		if share := d.share(e.owned.share()); d.before.Owner == e.owner.Owner && slices.Equal(share.Versions, e.names) {
			share.Versions = names
			d.setShare(e.owned.share(), share)
		}
		return nil
	})
	return err
}

func without(names []string, dropped ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(dropped, name) })
}
