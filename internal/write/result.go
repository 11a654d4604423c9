package write

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// A Result is what a call has left stored. secretkit.Result documents the fields.
type Result struct {
	Name      string
	Data      policy.Data
	Change    plan.Change
	Clashes   []metadata.Clash
	RecheckAt time.Time

	Stored *Stored
}

// Stored is a Secret as the API server returned it. Nothing that it returns may be modified,
// unless the method says that it is a copy.
type Stored struct {
	host     Host
	owner    client.Object
	secret   *corev1.Secret
	salt     []byte
	managers map[string]record.Share
	origins  map[string]record.Origin
	declared plan.DeclaredKeys
	schedule plan.Schedule
	live     bool // it was not read from the cache

	version  *Stored      // the current one, after EnsureVersioned
	rotating *declaration // nil unless a rotation is in progress
}

func (t *Target) resultOf(p *plan.Plan, declared *plan.DeclaredKeys, stored *plan.Secret) (Result, error) {
	if len(declared.Keys) > 0 && len(stored.Record.Salt) == 0 {
		return Result{}, errAdmission("the annotation " + record.Annotation)
	}
	if p.Next != nil {
		for _, key := range declared.All() {
			_, sent := p.Next.Data[key]
			if _, kept := stored.Data[key]; sent && !kept {
				return Result{}, errAdmission("the key " + strconv.Quote(key))
			}
		}
	}
	data := make(policy.Data, len(declared.Keys))
	for _, key := range declared.Keys {
		if value, ok := stored.Data[key]; ok {
			data[key] = append([]byte{}, value...) // unlike make, it does not clear the bytes first
		}
	}
	return Result{
		Name: stored.Name, Data: data, Change: p.Change, Clashes: p.Clashes, RecheckAt: p.RecheckAt,
		Stored: &Stored{
			host: t.Host, owner: t.Owner.Object, secret: stored.Secret, declared: *declared,
			salt: stored.Record.Salt, managers: stored.Record.Managers, origins: stored.Origins, schedule: p.Schedule,
		},
	}, nil
}

func errAdmission(dropped string) error {
	return fault.Preconditions.Errorf("it was stored without %s; check the cluster's mutating webhooks", dropped)
}

// Secret returns the Secret itself.
func (s *Stored) Secret() *corev1.Secret { return s.secret }

// Salt returns the key for digests. It is empty if nothing has needed one.
func (s *Stored) Salt() []byte { return s.salt }

// Declared returns the keys that the call declared.
func (s *Stored) Declared() *plan.DeclaredKeys { return &s.declared }

// Returns counts how often the key may have gone back to an earlier value.
func (s *Stored) Returns(key string) int { return s.origins[key].Returns }

// Clients returns the Writer's clients.
func (s *Stored) Clients() live.Objects { return live.Objects(s.host.Secrets()) }

// Cluster names the Secret's cluster, unless that is the owner's.
func (s *Stored) Cluster() string { return s.host.Secrets().Cluster() }

// Wrap adds the Secret's name to err. It returns nil if err is nil.
func (s *Stored) Wrap(err error) error { return wrap(s.host.Secrets(), s.key(), err) }

func (s *Stored) key() client.ObjectKey { return client.ObjectKeyFromObject(s.secret) }

// Values implements secretkit.Result.Values.
func (s *Stored) Values(key string) (values [][]byte) {
	if !slices.Contains(s.declared.Keys, key) && s.declared.OfStagedEntry(staging.Base(key)) == nil {
		return nil
	}
	keys := []string{key}
	if s.declared.OfStagedEntry(key) != nil {
		keys = append(keys, key+staging.Next, key+staging.Previous)
	}
	for _, k := range keys {
		if value, ok := s.secret.Data[k]; ok {
			values = append(values, bytes.Clone(value))
		}
	}
	return values
}

// Read returns a copy of a value for another Secret's source, and has that Secret's write
// confirm s first.
func (s *Stored) Read(ctx context.Context, key string) ([]byte, error) {
	values := s.Values(key)
	if len(values) == 0 {
		stores := policy.Data(plan.Pick(s.secret.Data, s.declared.Keys))
		return nil, s.Wrap(fault.Invalid.Errorf("key %.260q is not among the keys that it declares and stores, %v", key, stores))
	}
	read := decide.Read{ID: s, Confirm: s.confirmValues}
	for _, origin := range s.origins {
		read.Returned = read.Returned || origin.Returns > 0
	}
	decide.Report(ctx, read)
	return values[0], nil
}

// Confirm returns ErrStale unless the Secret still has these values, and its current version, if
// it has one, is not about to be deleted.
func (s *Stored) Confirm(ctx context.Context) error {
	if err := s.confirmValues(ctx); err != nil || s.version == nil {
		return err
	}
	version, err := s.version.reread(ctx)
	if err == nil && len(version.Record.Managers) == 0 {
		return staleError(s.version.key())
	}
	return err
}

func (s *Stored) confirmValues(ctx context.Context) error {
	_, err := s.reread(ctx)
	return err
}

// reread returns the Secret from the API server, or ErrStale unless it matches s.
func (s *Stored) reread(ctx context.Context) (plan.Secret, error) {
	secret, err := s.host.Secrets().Get(ctx, s.key())
	if apierrors.IsNotFound(err) {
		return plan.Secret{}, staleError(s.key())
	} else if err != nil {
		return plan.Secret{}, s.Wrap(err)
	}
	now, err := plan.Parse(secret)
	if err != nil || !s.matches(&now) {
		return plan.Secret{}, staleError(s.key())
	}
	return now, nil
}

// matches reports whether now is the same Secret with the same values.
func (s *Stored) matches(now *plan.Secret) bool {
	differs := func(k string) bool {
		a, had := s.secret.Data[k]
		b, has := now.Data[k]
		return had != has || !bytes.Equal(a, b)
	}
	return now.UID == s.secret.UID && bytes.Equal(now.Record.Salt, s.salt) && !slices.ContainsFunc(s.declared.All(), differs)
}
