package cluster

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// observe reads the objects again, and records and returns their changes. It copies
// ByOperator, Collected, Verb and Site from by into each write.
func (c *Cluster) observe(by trace.Write, refs ...ref) []trace.Write {
	var writes []trace.Write
	for _, r := range refs {
		if !c.ours[r] || r.key.Name == "" {
			continue
		}
		w, changed := c.reread(r, by.ByOperator)
		if !changed {
			continue
		}
		w.Collected = by.Collected
		w.Verb = by.Verb
		w.Site = by.Site
		w.Deleted = w.Deleted || w.Gone && by.Verb == "delete"
		c.record.Add(w)
		if w.ByOperator && !IsBookkeeping(w.Kind) {
			c.record.Note(describe(w))
		}
		writes = append(writes, w)
	}
	return writes
}

// IsBookkeeping reports whether a kind is only bookkeeping: an Event or a Lease.
func IsBookkeeping(kind string) bool { return kind == "Event" || kind == "Lease" }

func (c *Cluster) reread(r ref, byOperator bool) (w trace.Write, changed bool) {
	id := r.id()
	old := c.objects[id]
	if old != nil {
		r = old.ref // Another version of the kind would look like a change.
	}
	obj, err := get(c.ctx, c.live, r)
	if err != nil {
		c.err = cmp.Or(c.err, fmt.Errorf("reading %s: %w", id, err))
		return w, false
	}
	if old == nil && obj == nil || old != nil && obj != nil && old.Object.GetResourceVersion() == obj.GetResourceVersion() {
		return w, false
	}
	c.changes++
	w = trace.Write{ID: id, ByOperator: byOperator, Time: c.now(), Created: old == nil, Gone: obj == nil}
	if obj == nil {
		w.Made = old.Made
		delete(c.objects, id)
		return w, true
	}
	next := Stored{Made: byOperator, ref: r}
	if old != nil {
		next = *old
		w.Replaced = old.Object.GetUID() != obj.GetUID()
		w.Deleted = old.Object.GetDeletionTimestamp() == nil && obj.GetDeletionTimestamp() != nil
	}
	if prefix := obj.GetGenerateName(); prefix != "" {
		c.record.Count(func(s *trace.Stats) { s.Prefixes[id] = prefix })
	}
	flat := state.Flatten(obj)
	w.Diff = state.Between(next.Flat, flat)
	w.UID = string(obj.GetUID())
	w.Made = next.Made
	next.Object = obj
	next.Flat = flat
	if byOperator {
		next.Written = c.changes
	}
	c.objects[id] = &next
	return w, true
}

func describe(w trace.Write) string {
	switch {
	case w.Kind == state.Outside:
		return "writes to the outside store"
	case w.Created:
		return "creates " + w.String()
	case w.Deleted:
		return "deletes " + w.String()
	case w.Gone:
		return "lets " + w.String() + " go"
	case w.StatusOnly():
		return "updates the status of " + w.String()
	}
	return "updates " + w.String()
}

// ObserveOutside records the current content of the external store.
func (c *Cluster) ObserveOutside(content map[string][]byte, byOperator bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.outside
	c.outside = state.FlattenOutside(content)
	if maps.Equal(before.Fields, c.outside.Fields) {
		return
	}
	w := trace.Write{ID: c.outside.ID, ByOperator: byOperator, Diff: state.Between(before, c.outside)}
	c.record.Add(w)
	if byOperator {
		c.record.Note(describe(w))
	}
}

// Outside returns the last observed content of the external store. The result has no
// fields if there is no store.
func (c *Cluster) Outside() state.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outside
}
