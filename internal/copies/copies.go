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
	source, err := c.fetch(ctx, c.From)
	if err != nil {
		return write.Result{}, err
	}
	if source.Secret == nil {
		stored, _, err := c.ReadCopies(ctx, &c.Options)
		return write.Result{}, errors.Join(source.Absent, err, c.withdraw(ctx, source, stored))
	}
	want, err := plan.NewCopy(c.From, source.Secret, c.Keys, c.Options, c.confirmFunc(c.From, source))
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

// fetch reads a source from the API server of the owner's cluster.
func (c *Copy) fetch(ctx context.Context, from client.ObjectKey) (consent.Answer, error) {
	ref := consent.Reference{Referrer: c.Owner.Object, Secret: from}
	ref.Ask = func(ctx context.Context, reader client.Reader) (bool, error) {
		if c.Consent == nil { // It was set when a former source was copied.
			return false, nil
		}
		return c.Consent(ctx, snapshot.Request{Referrer: ref.Referrer, Secret: from, Reader: reader})
	}
	return ref.Fetch(ctx, snapshot.New(c.Home().Live))
}

// confirmFunc returns a check that a source and its consent are as they were. It runs after the
// copy has been read, so that a slow replica cannot undo what a faster one has written.
func (c *Copy) confirmFunc(from client.ObjectKey, was consent.Answer) func(context.Context) error {
	return func(ctx context.Context) error {
		now, err := c.fetch(ctx, from)
		if err != nil || isSame(was, now) {
			return err
		}
		return fmt.Errorf("the source %s %w", from, fault.ErrStale)
	}
}

func isSame(a, b consent.Answer) bool {
	if a.Secret == nil || b.Secret == nil {
		return a.Refused && b.Refused
	}
	return a.Secret.Type == b.Secret.Type && maps.EqualFunc(a.Secret.Data, b.Secret.Data, bytes.Equal)
}

// withdraw is for a source that is missing or refused. It discards each stored copy that is refused
// by the source that it was made from, which may be a former one. If any copy went for the source in
// the spec, a user could put a name there and see whether a Secret has it.
func (c *Copy) withdraw(ctx context.Context, current consent.Answer, stored []plan.StoredCopy) error {
	var failed failures
	asked := map[client.ObjectKey]bool{}
	for _, s := range stored {
		from, source := s.Source(), current
		if asked[from] || consent.ValidateKey(from) != nil {
			continue
		}
		asked[from] = true
		var err error
		if from != c.From {
			source, err = c.fetch(ctx, from)
		}
		if source.Refused {
			err = c.discard(ctx, stored, &write.Discard{
				Options: &c.Options,
				Applies: func(s plan.StoredCopy) bool { return s.Source() == from },
				Needs:   own.SameSpec,
				Confirm: c.confirmFunc(from, source),
				Why:     fmt.Sprintf("secret %s is no longer shared", from),
			})
		}
		if failed.add(ctx, err) {
			break
		}
	}
	return failed.err()
}

// discard goes through the namespaces in which d applies to a stored copy.
func (c *Copy) discard(ctx context.Context, stored []plan.StoredCopy, d *write.Discard) error {
	var failed failures
	done := map[string]bool{}
	for _, s := range stored {
		if done[s.Namespace] || !d.Applies(s) {
			continue
		}
		done[s.Namespace] = true
		if failed.add(ctx, c.in(s.Namespace).Discard(ctx, d)) {
			break
		}
	}
	return failed.err()
}

func (c *Copy) in(namespace string) *write.Target {
	return c.At(client.ObjectKey{Namespace: namespace, Name: c.Key().Name})
}
