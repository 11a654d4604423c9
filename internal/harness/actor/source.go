package actor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// EditSources creates or updates sources, and reports whether any changed.
func (a *Actors) EditSources(sources []*corev1.Secret) (bool, error) {
	var names []string
	for _, source := range sources {
		changed, err := a.EditSource(source)
		if err != nil {
			return false, err
		}
		if changed {
			names = append(names, cluster.SecretID(source).String())
		}
	}
	if len(names) > 0 {
		a.Record.EndLine("someone changes " + strings.Join(names, " and "))
	}
	return len(names) > 0, nil
}

// EditSource is like EditSources for one source, but does not describe the step in
// the trace.
func (a *Actors) EditSource(next *corev1.Secret) (bool, error) {
	flat := state.Flatten(next)
	stored, last := a.Cluster.Get(flat.ID), a.sources[flat.ID]
	if a.missing[flat.ID] {
		last = nil
		delete(a.missing, flat.ID)
	}
	if stored != nil && last != nil && maps.Equal(state.Flatten(last).Fields, flat.Fields) {
		return false, nil
	}
	a.sources = withKey(a.sources, flat.ID, next)
	a.Cluster.Claim(trace.Claim{Object: flat})
	a.Record.Add(trace.Input{Object: flat})
	a.Record.Add(trace.Edited{})
	return true, a.act("writing the source "+flat.String(), func(admin client.Client) error {
		if stored != nil && last != nil {
			edited := reapplied(stored.Object, last, next)
			edited.SetResourceVersion("")
			if err := admin.Update(a.Ctx, edited); !apierrors.IsInvalid(err) {
				return err
			}
		}
		// The Secret is immutable, its type changed, or the operator created it.
		if stored != nil {
			if err := cluster.Remove(a.Ctx, admin, stored.Object); err != nil {
				return err
			}
		}
		return admin.Create(a.Ctx, cluster.Clone(next))
	})
}

func (a *Actors) sourceIDs() []state.ID {
	return slices.SortedFunc(maps.Keys(a.sources), state.ID.Compare)
}

// deleteSources calls del for each source that exists, and ends the trace's line with their names.
func (a *Actors) deleteSources(lead, separator string, del func(state.ID) error) error {
	var names []string
	for _, id := range a.sourceIDs() {
		if a.Cluster.Get(id) == nil {
			continue
		}
		if err := del(id); err != nil {
			return err
		}
		names = append(names, id.String())
	}
	if len(names) > 0 {
		a.Record.EndLine(lead + strings.Join(names, separator))
	}
	return nil
}

// DeleteSources deletes the sources temporarily. [Actors.UndoDisruptions] recreates them.
func (a *Actors) DeleteSources() error {
	return a.deleteSources("for a while, there is no ", " and no ", func(id state.ID) error {
		a.missing = withKey(a.missing, id, true)
		return a.remove(id)
	})
}

// LoseSources deletes the sources permanently.
func (a *Actors) LoseSources() error {
	defer clear(a.sources)
	return a.deleteSources("someone deletes ", " and ", func(id state.ID) error { return a.delete(a.Cluster.Get(id)) })
}

// LacksSource reports whether [Actors.UndoDisruptions] would recreate a deleted source.
func (a *Actors) LacksSource() bool {
	return slices.ContainsFunc(a.sourceIDs(), func(id state.ID) bool { return a.Cluster.Get(id) == nil })
}

// UndoDisruptions undoes TakeName and recreates the missing sources.
func (a *Actors) UndoDisruptions() error {
	if err := a.releaseName(); err != nil {
		return err
	}
	var names []string
	for _, id := range a.sourceIDs() {
		if !a.missing[id] && a.Cluster.Get(id) != nil {
			continue
		}
		names = append(names, id.String())
		if len(names) == 1 {
			a.Record.Add(trace.Arrival{})
		}
		if _, err := a.EditSource(a.sources[id]); err != nil {
			return err
		}
	}
	if len(names) > 0 {
		a.Record.Note("someone CREATES " + strings.Join(names, " and "))
	}
	return nil
}

// Empty replaces a source with empty, which has an empty value or no keys, until
// restore is called. It does nothing if that is invalid for the Secret's type.
func (a *Actors) Empty(empty *corev1.Secret) (restore func() error, _ error) {
	id := cluster.SecretID(empty)
	full := a.sources[id]
	err := a.act("emptying a source", func(admin client.Client) error {
		trial := empty.DeepCopy()
		trial.Name = "emptied"
		return admin.Create(a.Ctx, trial, client.DryRunAll)
	})
	if apierrors.IsInvalid(err) || full == nil {
		return func() error { return nil }, nil
	}
	if _, err := a.EditSource(empty); err != nil {
		return nil, err
	}
	text := id.String() + " has no keys"
	for key, value := range empty.Data {
		if len(value) == 0 && len(full.Data[key]) > 0 {
			text = fmt.Sprintf("the value of %q in %s is empty", key, id)
		}
	}
	a.Record.EndLine(text)
	return func() error { _, err := a.EditSource(full); return err }, nil
}
