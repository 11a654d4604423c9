// Package copies keeps copies of a Secret equal to it, and deletes those that have lost their
// source's consent or are no longer wanted. Package write makes each change.
package copies

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/snapshot"
)

// A Copy is secretkit.Copy, which documents the fields, for one owner. From has its namespace.
type Copy struct {
	*write.Target
	From    client.ObjectKey
	Consent snapshot.Consent
	Keys    []string
	Options own.Options
}

// Ensure implements secretkit.Writer.EnsureCopy.
func (c *Copy) Ensure(ctx context.Context) (write.Result, error) {
	if err := plan.ValidateName(c.Key()); err != nil {
		return write.Result{}, err
	}
	if c.isSource(c.Key()) {
		return write.Result{}, c.Wrap(plan.ErrOwnSource)
	}
	want, err := c.declare(ctx, func() ([]plan.StoredCopy, error) {
		stored, _, err := c.ReadCopies(ctx, &c.Options)
		return stored, err
	})
	if err != nil {
		return write.Result{}, err
	}
	res, err := c.Target.Ensure(ctx, &want, true)
	return res, explainNamespace(err)
}

// declare returns what the copies should hold. If the source cannot be copied, it discards those of
// the stored copies that have lost their consent.
func (c *Copy) declare(ctx context.Context, find func() ([]plan.StoredCopy, error)) (want plan.Owned, _ error) {
	unusable := c.validate()
	if unusable == nil {
		source, err := c.fetch(ctx, c.From)
		if err != nil {
			return want, err
		}
		if unusable = source.Absent; unusable == nil {
			want, unusable = plan.NewCopy(c.From, source.Secret, c.Keys, c.Options, c.confirmFunc(c.From, source))
		}
	}
	if unusable == nil || c.Consent == nil {
		return want, unusable
	}
	stored, err := find()
	if err == nil {
		err = c.withdraw(ctx, stored)
	}
	var failed failures
	failed.add(ctx, unusable)
	failed.add(ctx, err)
	return want, failed.err()
}

func (c *Copy) validate() error {
	err := consent.ValidateKey(c.From)
	if err == nil && c.Consent == nil && c.From.Namespace != c.Owner.Namespace {
		err = consent.ErrNotAsked(c.From)
	}
	if err != nil {
		return fault.Invalid.Errorf("the source of the copy %s: %w", c.Key().Name, err)
	}
	for _, key := range c.Keys {
		if problems := validation.IsConfigMapKey(key); len(problems) > 0 {
			return fault.Invalid.Errorf("the copy %s: invalid key %.260q: %s", c.Key().Name, key, problems[0])
		}
	}
	return nil
}

func (c *Copy) isSource(key client.ObjectKey) bool { return key == c.From && c.Owner.Cluster == "" }

// fetch reads a source from the API server of the owner's cluster.
func (c *Copy) fetch(ctx context.Context, from client.ObjectKey) (consent.Answer, error) {
	ref := consent.Reference{Referrer: c.Owner.Object, Secret: from}
	ref.Ask = func(ctx context.Context, reader client.Reader) (bool, error) {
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

// withdraw discards each copy that is refused by the source that it was made from, which may be a
// former one. If any copy went for the source in the spec, a user could put a name there and see
// whether a Secret has it.
func (c *Copy) withdraw(ctx context.Context, stored []plan.StoredCopy) error {
	var failed failures
	sources := map[string]client.ObjectKey{}
	for _, s := range stored {
		if consent.ValidateKey(s.Source()) == nil {
			sources[s.Source().String()] = s.Source()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		from := sources[name]
		source, err := c.fetch(ctx, from)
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
	namespaces := map[string]bool{}
	for _, s := range stored {
		if d.Applies(s) {
			namespaces[s.Namespace] = true
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if failed.add(ctx, c.in(namespace).Discard(ctx, d)) {
			break
		}
	}
	return failed.err()
}

func (c *Copy) in(namespace string) *write.Target {
	return c.At(client.ObjectKey{Namespace: namespace, Name: c.Key().Name})
}
