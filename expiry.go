package secretkit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// A versionPruner updates and deletes one manager's old versions of a head (see
// versionWriter).
//
// A manager holds a version by having a share in that version's record. Deleting a version
// takes three steps: remove the manager's share, read the head again, and delete with a
// precondition on the resourceVersion from the first step. Another writer that wants the
// version in the meantime either appears in the head's list, or has to write its share
// back, which makes the delete fail.
type versionPruner struct {
	*target
	owned *ownedPlanner
	head  *storedSecret
	names []string                                    // the head's list, with the current version first
	inUse func(context.Context, string) (bool, error) // nil means the survey's answer
}

// maxHeld limits how many versions beyond the newest ones stay in the head's list, which has
// to fit in an annotation. Any others are found as unlisted versions.
const maxHeld = 100

var errNotAVersion = errors.New("is not recorded as a version")

// run updates the metadata of the newest keep old versions, and of those that are or may be
// in use. It deletes the rest and removes them from the head's list.
func (p *versionPruner) run(ctx context.Context, keep int) error {
	lists, head := &p.memory(p.key.Namespace).survey, headID{p.key.Name, p.owned.options.Manager}
	limit := 1 + keep + maxHeld
	var dropped []string
	var unknown error // why the use of a version could not be found out
	for _, name := range slices.Concat(p.names[1:], p.unlisted(lists.versionsOf(ctx, p.target, head))) {
		var err error
		stays := keep > 0 || unknown != nil
		switch {
		case stays:
		case p.inUse != nil:
			if stays, err = p.inUse(ctx, name); err != nil {
				return p.wrapError(fmt.Errorf("asking whether version %s is in use: %w", name, err))
			}
		default:
			stays, unknown = lists.isInUse(ctx, p.target, name)
			stays = stays || unknown != nil
			if unknown != nil && ctx.Err() == nil && lists.isNews(head, name) {
				p.warn(ctx, p.owner.Object, "VersionLeft", p.wrapError(fmt.Errorf(
					"version %s and older ones stay, as they may be in use; let the role list pods and workloads, or set InUse: %w", name, unknown)))
			}
		}
		if stays {
			_, err = p.sibling(name, nil).apply(ctx, p.planKeeping)
		} else {
			err = p.remove(ctx, name)
		}
		switch class, _ := fault.ClassOf(err); {
		case err == nil && stays:
			keep--
			continue
		case err == nil, errors.Is(err, errAbsent):
		case errors.Is(err, errNotAVersion), class == fault.NotOwned, class == fault.UnreadableRecord:
			p.warn(ctx, p.owner.Object, "VersionLeft", err)
		default:
			return err
		}
		dropped = append(dropped, name)
	}
	names := without(p.names, dropped...)
	return p.updateVersionList(ctx, names[:min(len(names), limit)])
}

// unlisted returns the names of the versions that are missing from the head's lists. They
// are left behind when a record is lost or a writer loses a race.
func (p *versionPruner) unlisted(versions []foundVersion) (names []string) {
	for _, v := range versions {
		if slices.Contains(p.names, v.name) {
			continue
		}
		released := len(v.record.Managers) == 0 && !listsVersion(p.head.record(), v.name)
		if released || p.isHeldByManager(v.record) {
			names = append(names, v.name)
		}
	}
	return names
}

func (p *versionPruner) isHeldByManager(rec record.Record) bool {
	owns := func(manager string) bool { return rec.Managers[manager].Owns }
	return owns(p.owned.options.Manager) || slices.ContainsFunc(p.owned.options.FormerManagers, owns)
}

func listsVersion(head record.Record, name string) bool {
	for _, share := range head.Managers {
		if slices.Contains(share.Versions, name) {
			return true
		}
	}
	return false
}

// planKeeping updates a version's metadata. It checks the version's own record, because a
// name in the head's list does not prove that the Secret is a version.
func (p *versionPruner) planKeeping(ctx context.Context, d *draft) error {
	switch {
	case d.notFound != nil:
		return d.notFound
	case d.storedRec.VersionOf != p.key.Name:
		return errNotAVersion
	}
	return p.owned.planMetadata(ctx, d)
}

// planRelease removes the manager's share from a version.
func (p *versionPruner) planRelease(ctx context.Context, d *draft) (err error) {
	if err = p.planKeeping(ctx, d); err != nil {
		return err
	}
	if _, err = metadata.ApplyAs(p.owned.options.Manager, &d.next, metadata.Set{}); err != nil {
		return err
	}
	d.setShare(p.owned.share(), record.Share{})
	d.confirm = func(ctx context.Context) error {
		_, err := p.readHead(ctx)
		return err
	}
	// Check the owner here. If the share is already gone there is no write to trigger the
	// check, but a delete still follows.
	return d.owner.requireSameSpec(ctx)
}

func (p *versionPruner) remove(ctx context.Context, name string) error {
	released, err := p.sibling(name, nil).applyLive(ctx, p.planRelease)
	if err != nil || len(released.stored.record().Managers) > 0 {
		return err
	}
	head, err := p.readHead(ctx)
	if err != nil {
		return err
	}
	head.Managers = record.With(head.Managers, p.owned.options.Manager, record.Share{})
	if listsVersion(head, name) {
		return nil
	}
	return p.Delete(ctx, released.stored.secret)
}

// readHead returns the head's live record, or ErrStale if this manager's list has changed.
func (p *versionPruner) readHead(ctx context.Context) (record.Record, error) {
	rec, err := p.head.confirm(ctx)
	if err == nil && !slices.Equal(rec.Managers[p.owned.options.Manager].Versions, p.names) {
		err = staleError(p.key)
	}
	return rec, err
}

// updateVersionList replaces the head's list. If another writer has changed the list, it
// leaves the cleanup to that writer.
func (p *versionPruner) updateVersionList(ctx context.Context, names []string) error {
	if len(names) == len(p.names) {
		return nil
	}
	_, err := p.sibling(p.key.Name, nil).applyLive(ctx, func(_ context.Context, d *draft) error {
		if share := d.share(p.owned.share()); d.storedRec.Owner == p.owner.Owner && slices.Equal(share.Versions, p.names) {
			share.Versions = names
			d.setShare(p.owned.share(), share)
		}
		return nil
	})
	return err
}

func without(names []string, dropped ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(dropped, name) })
}
