package main

import (
	"context"
	"fmt"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
)

// sync reads the store, decides what to change, and writes at most once. For a Push that is
// being deleted it declares no keys, which removes the keys that the Push wrote.
//
// The order matters. sync reads the store first, and only then reads the Secret and confirms
// the Push. If another replica has pushed something newer, this replica therefore either sees
// the same inputs or gets a conflict on its write.
func (r *Reconciler) sync(ctx context.Context, push *Push, path string, update policy.Update) error {
	content, version, err := r.Store.Read(ctx, path)
	if err != nil {
		return err
	}
	values, rec, err := splitRecord(content)
	if err != nil {
		return err
	}
	var entries []policy.Entry
	if push.DeletionTimestamp.IsZero() {
		if entries, err = push.entries(ctx, r.Live); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(entries, func(e policy.Entry) bool { return e.Key == recordKey }) {
		return outcome.InvalidInput(fmt.Errorf("key %q is reserved; push other keys", recordKey))
	}

	stored := rec.stored(push.Name, values, update)
	decision, err := policy.Decide(ctx, stored, entries)
	if err != nil {
		return err
	}
	// Every write creates a version, and the store keeps only the latest few. If no value
	// changed, write only to save a new token that a later rotation is compared with.
	if !decision.Changed() && (update == policy.None || !newToken(stored.State, decision.State)) {
		return nil
	}

	rec.recordDecision(push.Name, decision)
	if content, err = rec.join(decision.Data); err != nil {
		return err
	}
	if err := r.confirm(ctx, push); err != nil {
		return err
	}
	if err := r.Store.Write(ctx, path, content, version); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Pushed", "path", path, "keys", decision.Verdicts)
	return nil
}

func newToken(before, after policy.State) bool {
	for key, s := range after {
		if s.Token != before[key].Token {
			return true
		}
	}
	return false
}

// confirm returns an error unless push is the latest version of its resource.
func (r *Reconciler) confirm(ctx context.Context, push *Push) error {
	latest := &Push{}
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(push), latest); client.IgnoreNotFound(err) != nil {
		return err
	}
	if latest.UID != push.UID || latest.ResourceVersion != push.ResourceVersion {
		return fmt.Errorf("push %s: %w", push.Name, secretkit.ErrStale)
	}
	return nil
}
