package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// ErrOwnSource is for a copy that has the place of its source.
var ErrOwnSource = fault.Invalid.Errorf("it would be a copy of itself; give the copy another name")

// NewCopy declares a copy of the keys of source. If none are given, it has all but the stage keys,
// which would roll its pods in each stage. confirm has to fail if source has changed.
func NewCopy(from client.ObjectKey, source *corev1.Secret, keys []string, options own.Options, confirm func(context.Context) error) (Owned, error) {
	kind := orOpaque(source.Type)
	// Either is a login to the cluster. The second becomes one by being written to kube-system.
	if kind == corev1.SecretTypeServiceAccountToken || kind == corev1.SecretTypeBootstrapToken {
		return Owned{}, fault.Preconditions.Errorf("secret %s has the type %s, which is never copied", from, kind)
	}
	origins := record.Origins(source)
	if len(keys) == 0 {
		keys = slices.DeleteFunc(slices.Collect(maps.Keys(source.Data)), func(key string) bool { return origins[key].StageKey })
	}
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	read := decide.Read{ID: source, Confirm: func(context.Context) error { return nil }}
	for _, origin := range origins {
		read.Returned = read.Returned || origin.Returns > 0
	}
	entries := make([]policy.Entry, len(keys))
	for i, key := range keys {
		value, stored := source.Data[key]
		if !stored {
			return Owned{}, consent.ErrNoKey(from, source.Data, key)
		}
		entries[i] = policy.Always(key, func(ctx context.Context, _ policy.Data) ([]byte, error) {
			decide.Report(ctx, read)
			return value, nil
		})
	}
	want, err := NewOwned(Values{Entries: entries, Confirm: confirm}, options, typeFor(kind, Pick(source.Data, keys)), false)
	want.source, want.sourceUID = from.String(), source.UID
	return want, err
}

// setSource records what the Secret is a copy of. It refuses to turn one of the owner's other
// Secrets into a copy or back, which is what happens when a user gives a copy that Secret's name.
func (o *Owned) setSource(stored *Secret, d *draft) error {
	share := d.share(o.writer.share)
	switch {
	case share.Source == o.source:
		return nil
	case share.Source == "" && stored.UID != "" && stored.UID == o.sourceUID: // The other cluster is the home.
		return ErrOwnSource
	case o.options.Adopt:
	case o.source == "":
		return fault.NotOwned.Errorf("it is the owner's copy of secret %s; choose another name, or set Ownership.Adopt to take it over", share.Source)
	case share.Source == "" && len(share.Keys) > 0:
		return fault.NotOwned.Errorf("it is one of the owner's other Secrets, and no copy; choose another name, or set Ownership.Adopt to take it over")
	}
	share.Source = o.source
	d.setShare(o.writer.share, share)
	return nil
}

// A StoredCopy is a Secret that an owner has written as a copy.
type StoredCopy struct {
	*Secret
	share record.Share
}

// AsCopy reports whether the owner, or a predecessor, has written s as a copy under these options,
// and has not discarded it. s may be nil.
func (s *Secret) AsCopy(owner *own.Owner, options *own.Options) (_ StoredCopy, is bool) {
	if s == nil || s.DeletionTimestamp != nil || !s.Record.Describes(s) || s.Record.Owner.Named() != owner.Named() {
		return StoredCopy{}, false
	}
	share := s.Record.Managers[options.Manager]
	for _, former := range options.FormerManagers {
		if share.Source == "" {
			share = s.Record.Managers[former]
		}
	}
	c := StoredCopy{s, share}
	isEmptied := s.Record.VersionOf == "" && c.HoldsMore() && len(c.rest()) == len(s.Data)
	return c, share.Source != "" && !isEmptied
}

// IsOnlyCopied reports whether all that s holds can be copied again.
func (s *Secret) IsOnlyCopied() bool {
	for _, share := range s.Record.Managers {
		return share.Source != "" && !StoredCopy{s, share}.HoldsMore()
	}
	return false
}

// rest returns the data that was not copied, which is usually none.
func (c StoredCopy) rest() (data map[string][]byte) {
	for key, value := range c.Data {
		if state, listed := c.share.Keys[key]; listed && !state.Keep {
			continue
		}
		if data == nil {
			data = map[string][]byte{}
		}
		data[key] = value
	}
	return data
}

// Source returns what c was copied from.
func (c StoredCopy) Source() (source client.ObjectKey) {
	source.Namespace, source.Name, _ = strings.Cut(c.share.Source, "/")
	return source
}

// HoldsMore reports whether deleting c would lose something that was not copied.
func (c StoredCopy) HoldsMore() bool {
	return len(c.rest()) > 0 || len(c.Record.Managers)+len(c.Record.KeysOnly) > 1
}

// Emptied declares c without the copied keys.
func (c StoredCopy) Emptied(options own.Options, confirm func(context.Context) error) (Owned, error) {
	want, err := NewOwned(Values{Confirm: confirm}, options, typeFor(c.Type, c.rest()), false)
	want.source = c.share.Source
	return want, err
}

// typeFor returns Opaque if data lacks what the type requires, as a TLS Secret's ca.crt does.
func typeFor(kind corev1.SecretType, data map[string][]byte) corev1.SecretType {
	if missingForType(kind, data, nil) != "" {
		return corev1.SecretTypeOpaque
	}
	return kind
}
