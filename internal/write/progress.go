package write

import (
	"context"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Progress is what package rotation needs to know about a staged entry.
type Progress struct {
	Keys []string
	// Rotation is zero unless one is pending or in progress.
	record.Rotation
	decide.Order
	Postponed decide.Postponement
	// Written is when the stage was written, on the clock of Began. It is zero if that is not known.
	Written time.Time
	// AbandonedAt is set if the last rotation was abandoned.
	AbandonedAt time.Time
	// DueAt is the Result's RecheckAt, without the polls of rotations.
	DueAt time.Time
	// When holds the entry's triggers during a rotation.
	When policy.Triggers
}

// Progress returns that of the entry that declares key, as s shows it.
func (s *Stored) Progress(key string) (Progress, error) {
	keys := s.declared.OfStagedEntry(key)
	if keys == nil {
		return Progress{}, s.Wrap(fault.Invalid.Errorf("key %.260q is not that of a Staged entry", key))
	}
	anchor := slices.Min(keys)
	p := Progress{Keys: keys, Rotation: record.RotationsOf(s.secret.Annotations)[anchor], Postponed: s.schedule.Postponed[anchor], DueAt: s.schedule.DueAt}
	p.Order = plan.OrderOf(s.secret.Annotations, &p.Rotation)
	if at := s.origins[anchor].WaitingSince; at != 0 {
		p.AbandonedAt = time.Unix(at, 0)
	}
	if s.rotating != nil {
		p.Written = record.ChangesOf(s.secret.Annotations).TimeOf(anchor + staging.Next)
		if p.Stage == string(policy.Published) {
			p.Written = record.ChangesOf(s.secret.Annotations).TimeOf(anchor + staging.Previous)
		}
		p.When = s.rotating.values().TriggersOf(key)
	}
	return p, nil
}

// Refreshed returns s with the metadata that the API server has now. It returns ErrStale unless
// the values are the same.
func (s *Stored) Refreshed(ctx context.Context) (*Stored, error) {
	now, err := s.reread(ctx)
	if err != nil {
		return nil, err
	}
	fresh := *s
	fresh.secret = now.Secret
	return &fresh, nil
}

// WrittenBy returns a time on the API server's clock that no write of s came after, to the second.
// It is zero if the Secret has no managed fields, which a cache may drop.
func (s *Stored) WrittenBy() (latest time.Time) {
	for _, entry := range s.secret.ManagedFields {
		if entry.Time != nil && entry.Time.After(latest) {
			latest = entry.Time.UTC()
		}
	}
	return latest
}

// SetWait stores what the stage of p waits for. It returns ErrStale if that stage is over, or if
// another writer has stored a wait since p was read.
func (s *Stored) SetWait(ctx context.Context, p *Progress, wait record.Wait) error {
	anchor := slices.Min(p.Keys)
	_, err := s.Annotate(ctx, record.RotationsAnnotation, func(text string) (string, error) {
		all := record.ParseRotations(text)
		r := all[anchor]
		if r.Name == "" || r.Name != p.Name || r.Stage != p.Stage || !r.Since.Equal(p.Since) || !r.Wait.Equal(p.Wait) {
			return "", fault.ErrStale
		}
		r.Wait = wait
		r.Driven = true
		all[anchor] = r
		return all.String(), nil
	})
	return s.Wrap(err)
}

// WarnOfStall reports a stalled rotation of s.
func (s *Stored) WarnOfStall(ctx context.Context, why error) {
	if s.rotating != nil {
		s.target(s.rotating.owner).warnOfStall(ctx, why)
	}
}

func (s *Stored) target(owner own.Owner) *Target {
	return &Target{s.host.Secrets(), s.host, owner, s.key()}
}

// warnOfStall repeats a report only after the Writer has forgotten it, which is well before its
// event expires.
func (t *Target) warnOfStall(ctx context.Context, why error) {
	if _, reported := t.memory("").stalls.LoadOrStore(why.Error(), true); !reported {
		t.warn(ctx, string(fault.Stalled), why)
	}
}
