// Package write reads a Secret, has package plan decide on it, checks the owner, and writes. It is
// the only place that does any of this for a Secret that a Writer keeps.
//
// The cache only ever shows that there is nothing to do. Every write follows a live read, and is
// conditional on it.
package write

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
)

// A Host is what this package needs of a secretkit.Writer.
type Host interface {
	Secrets() live.Secrets
	Memory() *Memory

	Wrote(ctx context.Context, owner client.Object, change plan.Change, stored *corev1.Secret)
	Deleted(ctx context.Context, owner client.Object, secret *corev1.Secret, why string)
	LostRace()
	// Warn reports a problem that does not fail the call, and that a person has to see to.
	Warn(ctx context.Context, owner client.Object, secret client.ObjectKey, reason string, why error)
}

// A Target is the Secret that a call operates on.
type Target struct {
	live.Secrets
	Host  Host
	Owner own.Owner
	key   client.ObjectKey
}

// NewTarget validates the clients and the owner. The namespace defaults to the owner's.
func NewTarget(host Host, owner client.Object, namespace, name string) (Target, error) {
	secrets := host.Secrets()
	if err := live.CheckClients(secrets.Client, secrets.Live); err != nil {
		return Target{}, fmt.Errorf("writer: %w", err)
	}
	id, err := secrets.Identify(owner)
	if err != nil {
		return Target{}, fmt.Errorf("secret %.260q: %w", name, err)
	}
	return Target{secrets, host, id, client.ObjectKey{Namespace: cmp.Or(namespace, id.Namespace), Name: name}}, nil
}

// sibling returns a target for another Secret with the same owner and namespace.
func (t *Target) sibling(name string) *Target {
	return t.At(client.ObjectKey{Namespace: t.key.Namespace, Name: name})
}

// At returns a target for another Secret with the same owner.
func (t *Target) At(key client.ObjectKey) *Target {
	other := *t
	other.key = key
	return &other
}

// Key returns the Secret's namespace and name.
func (t *Target) Key() client.ObjectKey { return t.key }

func (t *Target) warn(ctx context.Context, reason string, why error) {
	t.Host.Warn(ctx, t.Owner.Object, t.key, reason, why)
}

// Wrap adds the Secret's name to err. It returns nil if err is nil.
func (t *Target) Wrap(err error) error { return wrap(t.Secrets, t.key, err) }

func wrap(in live.Secrets, key client.ObjectKey, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("secret %s: %w", in.Describe(key), err)
}

func staleError(key client.ObjectKey) error { return fmt.Errorf("secret %s %w", key, fault.ErrStale) }
