package stamp

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/rollout"
)

// RolledOut implements secretkit.Result.RolledOut.
func (s Stamp) RolledOut(ctx context.Context, workload client.Object) (bool, error) {
	lag, _, err := s.lag(ctx, workload)
	if lag.Text != "" {
		logr.FromContextOrDiscard(ctx).V(1).Info("Not rolled out", "workload", workload.GetName(), "stamp", s.name, "cause", lag.Text)
	}
	return lag.Text == "" && err == nil, err
}

// Lag is like RolledOut, and returns an error if the workload is not given this stamp at all.
func (s Stamp) Lag(ctx context.Context, workload client.Object) (rollout.Lag, error) {
	lag, w, err := s.lag(ctx, workload)
	if err != nil || !lag.Old {
		return lag, err
	}
	annotations := w.TemplateAnnotations()
	switch has, stamped := annotations[names.StampKey(s.name)]; {
	case has == s.digest.String(), s.checksum.Key != "" && annotations[s.checksum.Key] != "":
	case !stamped:
		err = fault.Preconditions.Errorf("%s has no stamp %q; call Result.Stamp with that name, and write the workload, before Drive", w, s.name)
	case s.isForOtherKeys(has):
		err = fault.Preconditions.Errorf("the stamp %q of %s is for other keys; pass the same keys to Result.Stamp and to RolledOut", s.name, w)
	}
	return lag, s.of.Stored.Wrap(err)
}

// isForOtherKeys reports whether a stamp is the current one for all keys, or for a single one. A
// stage key may be absent, so a stamp that names one equals an earlier stamp of fewer keys.
func (s Stamp) isForOtherKeys(stamp string) bool {
	declared := s.of.Stored.Declared().Keys
	isFor := func(keys ...string) bool { return s.of.digestOf(keys).String() == stamp }
	if slices.ContainsFunc(s.keys, func(key string) bool { return !slices.Contains(declared, key) }) {
		return false
	}
	return isFor(declared...) || slices.ContainsFunc(declared, func(key string) bool { return isFor(key) })
}

func (s Stamp) lag(ctx context.Context, workload client.Object) (rollout.Lag, *rollout.Workload, error) {
	stored := s.of.Stored
	w, err := rollout.ReadWorkload(ctx, stored.Clients().Live, workload, stored.Secret().Namespace)
	if err != nil {
		return rollout.Lag{}, nil, stored.Wrap(err)
	}
	if s, err = s.ForTemplate(ctx, w.TemplateAnnotations(), true); err != nil {
		return rollout.Lag{}, nil, err
	}
	lag, err := w.Lag(ctx, stored.Clients().Live, s.of.Name, s.IsOn)
	return lag, w, stored.Wrap(err)
}

// IsUnchangedSince reports whether it is known that no stamped key has been written at t or later.
// Included content may follow a key, so nothing is known of a stamp that has any.
func (s Stamp) IsUnchangedSince(t time.Time) bool {
	changed, known := record.ChangesOf(s.of.Stored.Secret().Annotations).KeysSince(t)
	if !known || len(s.of.Values)+len(s.of.Digests) > 0 {
		return false
	}
	return !slices.ContainsFunc(changed, func(key string) bool { return slices.Contains(s.keys, key) })
}

// ContentOf returns the Content of a secretkit.Result, which this package cannot import. The root
// package sets it, so that package rotation needs no exported bookkeeping.
var ContentOf func(result any) Content
