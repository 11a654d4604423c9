package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
)

// A versionPruner updates and deletes one manager's old versions of a head (see
// plan.Versioned).
//
// A manager holds a version by having a share in that version's record. Deleting a version
// takes three steps: remove the manager's share, read the head again, and delete with a
// precondition on the resourceVersion from the first step. Another writer that wants the
// version in the meantime either appears in the head's list, or has to write its share
// back, which makes the delete fail.
type versionPruner struct {
	*Target
	want  *plan.Versioned
	head  *Stored
	names []string                                    // the head's list, with the current version first
	inUse func(context.Context, string) (bool, error) // nil means the survey's answer
}

// maxHeld limits how many versions beyond the newest ones stay in the head's list, which has
// to fit in an annotation. Any others are found as unlisted versions.
const maxHeld = 100

// run updates the metadata of the newest keep old versions, and of those that are or may be
// in use. It deletes the rest and removes them from the head's list.
func (p *versionPruner) run(ctx context.Context, keep int) error {
	lists, head := &p.memory(p.key.Namespace).survey, headID{p.key.Name, p.want.Manager()}
	limit := 1 + keep + maxHeld
	var dropped []string
	var unknown error // why the use of a version could not be found out
	for _, name := range slices.Concat(p.names[1:], p.unlisted(lists.versionsOf(ctx, p.Target, head))) {
		var err error
		stays := keep > 0 || unknown != nil
		switch {
		case stays:
		case p.inUse != nil:
			if stays, err = p.inUse(ctx, name); err != nil {
				return p.Wrap(fmt.Errorf("asking whether version %s is in use: %w", name, err))
			}
		default:
			stays, unknown = lists.isInUse(ctx, p.Target, name)
			stays = stays || unknown != nil
			if unknown != nil && ctx.Err() == nil && lists.isNews(head, name) {
				p.warn(ctx, "VersionLeft", p.Wrap(fmt.Errorf(
					"version %s and older ones stay, as they may be in use; let the role list pods and workloads, or set InUse: %w", name, unknown)))
			}
		}
		if stays {
			_, err = p.sibling(name).apply(ctx, p.want.PlanKeeping, task{values: noValues})
		} else {
			err = p.remove(ctx, name)
		}
		switch class, _ := fault.ClassOf(err); {
		case err == nil && stays:
			keep--
			continue
		case err == nil, errors.Is(err, errAbsent):
		case errors.Is(err, plan.ErrNotAVersion), class == fault.NotOwned, class == fault.UnreadableRecord:
			p.warn(ctx, "VersionLeft", err)
		default:
			return err
		}
		dropped = append(dropped, name)
	}
	names := slices.DeleteFunc(slices.Clone(p.names), func(name string) bool { return slices.Contains(dropped, name) })
	if names = names[:min(len(names), limit)]; len(names) == len(p.names) {
		return nil
	}
	_, err := p.applyLive(ctx, p.want.Relisting(p.names, names), task{values: noValues})
	return err
}

// unlisted returns the names of the versions that are missing from the head's lists. They
// are left behind when a record is lost or a writer loses a race.
func (p *versionPruner) unlisted(versions []foundVersion) (names []string) {
	for _, v := range versions {
		if slices.Contains(p.names, v.name) {
			continue
		}
		released := len(v.record.Managers) == 0 && !listsVersion(p.head.managers, v.name)
		if released || p.want.Holds(&v.record) {
			names = append(names, v.name)
		}
	}
	return names
}

func listsVersion(managers map[string]record.Share, name string) bool {
	for _, share := range managers {
		if slices.Contains(share.Versions, name) {
			return true
		}
	}
	return false
}

func (p *versionPruner) remove(ctx context.Context, name string) error {
	confirmList := func(ctx context.Context, _ *live.OwnerCheck) error {
		_, err := p.readHead(ctx)
		return err
	}
	released, err := p.sibling(name).applyLive(ctx, p.want.PlanRelease, task{values: noValues, beforeWrite: confirmList})
	if err != nil || len(released.Stored.managers) > 0 {
		return err
	}
	managers, err := p.readHead(ctx)
	if err != nil || listsVersion(record.With(managers, p.want.Manager(), record.Share{}), name) {
		return err
	}
	return p.Delete(ctx, released.Stored.secret)
}

// readHead returns the head's live shares, or ErrStale if this manager's list has changed.
func (p *versionPruner) readHead(ctx context.Context) (map[string]record.Share, error) {
	head, err := p.head.reread(ctx)
	if err == nil && !slices.Equal(head.Record.Managers[p.want.Manager()].Versions, p.names) {
		err = staleError(p.key)
	}
	return head.Record.Managers, err
}
