// Package copies keeps copies of a Secret equal to it, and deletes those that have lost their
// source's consent or are no longer wanted. Package write makes each change.
package copies

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/snapshot"
)

// A Copy is secretkit.Copy, which documents the fields, for one owner.
type Copy struct {
	*write.Target
	From    client.ObjectKey
	Consent snapshot.Consent
	Keys    []string
	Options own.Options
}

// Ensure implements secretkit.Writer.EnsureCopy.
func (c *Copy) Ensure(ctx context.Context) (write.Result, error) {
	if err := cmp.Or(plan.ValidateName(c.Key()), c.Wrap(c.validate())); err != nil {
		return write.Result{}, err
	}
	if c.isSource(c.Key()) {
		return write.Result{}, c.Wrap(fault.Invalid.Errorf("it would be a copy of itself; give the copy another name"))
	}
	source, err := c.fetch(ctx)
	if err != nil {
		return write.Result{}, err
	}
	if source.Secret == nil {
		err := c.discard(ctx, c.withdrawal(source), []client.ObjectKey{c.Key(), c.BackupKey()})
		return write.Result{}, errors.Join(source.Absent, err)
	}
	want, err := plan.NewCopy(c.From, source.Secret, c.Keys, c.Options, c.confirmFunc(source))
	if err != nil {
		return write.Result{}, err
	}
	res, err := c.Target.Ensure(ctx, &want, true)
	return res, explainNamespace(err)
}

// validate also defaults the source's namespace.
func (c *Copy) validate() error {
	c.From.Namespace = cmp.Or(c.From.Namespace, c.Owner.Namespace)
	err := consent.ValidateKey(c.From)
	if err == nil && c.Consent == nil && c.From.Namespace != c.Owner.Namespace {
		err = consent.ErrNotAsked(c.From)
	}
	if err != nil {
		return fault.Invalid.Errorf("the reference to its source: %w", err)
	}
	for _, key := range c.Keys {
		if problems := validation.IsConfigMapKey(key); len(problems) > 0 {
			return fault.Invalid.Errorf("invalid key %.260q: %s", key, problems[0])
		}
	}
	return nil
}

func (c *Copy) isSource(key client.ObjectKey) bool { return key == c.From && c.Owner.Cluster == "" }

// fetch reads the source from the API server of the owner's cluster.
func (c *Copy) fetch(ctx context.Context) (consent.Answer, error) {
	ref := consent.Reference{Referrer: c.Owner.Object, Secret: c.From}
	ref.Ask = func(ctx context.Context, reader client.Reader) (bool, error) {
		return c.Consent(ctx, snapshot.Request{Referrer: ref.Referrer, Secret: ref.Secret, Reader: reader})
	}
	return ref.Fetch(ctx, snapshot.New(c.Home().Live))
}

// confirmFunc returns a check that the source and its consent are as they were. It runs after the
// copy has been read, so that a slow replica cannot undo what a faster one has written.
func (c *Copy) confirmFunc(was consent.Answer) func(context.Context) error {
	return func(ctx context.Context) error {
		now, err := c.fetch(ctx)
		if err != nil || isSame(was, now) {
			return err
		}
		return fmt.Errorf("its source %s %w", c.From, fault.ErrStale)
	}
}

func isSame(a, b consent.Answer) bool {
	if a.Secret == nil || b.Secret == nil {
		return a.Refused && b.Refused
	}
	return a.Secret.Type == b.Secret.Type && maps.EqualFunc(a.Secret.Data, b.Secret.Data, bytes.Equal)
}

// withdrawal is for a source that is missing or refused. Both lead to the same reads, and only a
// copy of this very source goes. Otherwise a user could point a copy at any name, and see whether a
// Secret has it.
func (c *Copy) withdrawal(source consent.Answer) *write.Discard {
	return &write.Discard{
		Options: &c.Options,
		Applies: func(stored plan.StoredCopy) bool { return source.Refused && stored.IsOf(c.From) },
		Needs:   own.SameSpec,
		Confirm: c.confirmFunc(source),
		Why:     fmt.Sprintf("secret %s is no longer shared", c.From),
	}
}

func (c *Copy) discard(ctx context.Context, d *write.Discard, keys []client.ObjectKey) error {
	var failed failures
	for _, key := range keys {
		if failed.add(ctx, c.At(key).Discard(ctx, d)) {
			break
		}
	}
	return failed.err()
}
