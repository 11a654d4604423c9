package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const stableAdvice = "The decision to generate rests on a cache, a status, memory or a failed read. " +
	"Generate only when a live read shows that the key is absent, and then create rather than overwrite."

const timeTravelAdvice = "After a restart, a cache may be older than what the last process saw. The clean-up of a deleted owner then goes by name, and hits its successor. " +
	"Record the owner's UID on the Secret and compare it, or read the owner live before you delete."

const neverUsedReason = "The outside store replaces a credential that no Secret ever held. Nobody can have used it."

// listedKeys finds any change to a key in Settings.Stable while its owner exists.
var listedKeys = &Check{
	When: func(c *Case) bool { return len(c.Stable) > 0 }, Find: findListedChanges, Advice: stableAdvice,
	Exemptions: []Exemption{
		{Name: "switched-off", Reason: "An edit has switched the key off, so the old value was lost."},
		{Name: "deleted-by-others", Reason: "Someone else has deleted or replaced the Secret, so the old value was lost."},
		{Name: "other-tenant", Reason: "After a restore the owner has a new UID, so it cannot prove its right to a Secret in another namespace."},
		{Name: "never-used", Reason: neverUsedReason},
	},
}

func findListedChanges(c *Case) []Finding {
	k := &stableTracker{Case: c, first: map[state.Path]firstValue{}, present: map[state.Path]bool{}, theirs: map[state.ID]bool{}, alive: map[state.ID]bool{}}
	for _, e := range c.Trace.Entries {
		k.follow(e)
	}
	return k.found
}

// A firstValue is the first value of a key in Settings.Stable.
type firstValue struct {
	value string
	edits int // the number of edits that the operator had certainly seen when it stored the value
	// removed is the number of edits that the operator had seen when a failed reconcile
	// left the value absent after an edit. It is zero if that has not happened.
	removed int
	lost    string // the exemption under which the operator may store another value, if there is one
}

// A stableTracker follows the keys in Settings.Stable through a trace.
type stableTracker struct {
	*Case
	first   map[state.Path]firstValue
	present map[state.Path]bool
	theirs  map[state.ID]bool
	alive   map[state.ID]bool // whether each owner exists and is not being deleted
	found   []Finding

	creations, edits             int
	lag                          trace.Lag
	cachedCreations, cachedEdits int // the counts as a lagging cache sees them
}

func (k *stableTracker) follow(e trace.Entry) {
	switch f := e.Fact.(type) {
	case trace.Edited:
		if e.Phase > trace.Setup {
			k.edits++
		}
	case trace.Lag:
		k.lag = f
		k.cachedCreations = k.creations
		k.cachedEdits = k.edits
	case trace.Claim:
		// Values that the operator derives from someone else's Secret are expected to
		// change again.
		k.theirs[f.ID] = f.Fields != nil
		k.lose("deleted-by-others", func(p state.Path) bool { return p.ID == f.ID })
	case trace.Restored:
		k.lose("other-tenant", func(p state.Path) bool {
			return p.Kind == "Secret" && !slices.ContainsFunc(k.Trace.Owners, func(id state.ID) bool { return id.Namespace == "" || id.Namespace == p.Namespace })
		})
	case trace.Reconciled:
		k.forgetUnwanted(f.Succeeded)
	case trace.Write:
		k.write(e.At, f)
	}
}

func (k *stableTracker) write(at trace.At, w trace.Write) {
	if slices.Contains(k.Trace.Owners, w.ID) {
		switch {
		case w.Deleted || w.Gone:
			k.alive[w.ID] = false
			clear(k.first)
		case w.Created || w.Replaced:
			k.alive[w.ID] = true
			k.creations++
		}
		if !w.ByOperator {
			return
		}
	}
	if w.Gone {
		maps.DeleteFunc(k.present, func(p state.Path, _ bool) bool { return p.ID == w.ID })
		if !w.ByOperator {
			k.lose("deleted-by-others", func(p state.Path) bool { return p.ID == w.ID })
		}
	}
	for _, d := range w.Diff {
		if k.theirs[w.ID] || !k.listed(d.Path) {
			continue
		}
		k.present[d.Path] = d.InB
		if w.ByOperator {
			k.change(at, d)
		} else if at.Phase == trace.Setup {
			k.first[d.Path] = firstValue{value: d.B}
		}
	}
}

func (k *stableTracker) listed(p state.Path) (stable bool) {
	for _, entry := range k.Stable {
		if listed([]string{entry}, p) {
			k.Tally.StableSeen[entry] = true
			stable = true
		}
	}
	return stable
}

func (k *stableTracker) change(at trace.At, d state.Difference) {
	// A value that is written for an owner that exists only in a stale cache may be removed
	// again.
	current := !slices.ContainsFunc(k.Trace.Owners, func(id state.ID) bool {
		return !k.alive[id] || k.lag.On && k.lag.Scope.Covers(id.Kind) && k.cachedCreations != k.creations
	})
	first, known := k.first[d.Path]
	if first.removed > 0 && k.edits > first.removed { // Another edit has enabled the key again.
		first.lost = "switched-off"
	}
	if known && first.lost == "" && d.B != first.value && neverUsed(k.Trace, d.Path, first.value, d.B) {
		first.lost = "never-used"
	}
	if known && (!d.InB || d.B != first.value) {
		d.A = first.value
		d.InA = true
		f := replaced(at, d, "the key %q of %s changes while its owner lives")
		f.excuse = first.lost
		switch {
		case k.edits <= first.edits:
		case !d.InB:
			f.excuse = "switched-off"
		case !k.Plan.Faulty():
			f.Advice = "An edit makes it write the key again. Keep a value that is stored. If the edit is meant to change it, take the key out of " + option.Stable + "."
		}
		k.found = append(k.found, f)
	}
	if known && first.lost == "" {
		return
	}
	delete(k.first, d.Path)
	if d.InB && current && d.B != trace.TheirValue {
		k.first[d.Path] = firstValue{value: d.B, edits: k.seenEdits()}
	}
}

func replaced(at trace.At, d state.Difference, format string) Finding {
	key, _ := d.DataKey()
	return Finding{Path: d.Path, At: at, Diff: []state.Difference{d}, Sides: [2]string{"first stored", "now"}, What: fmt.Sprintf(format, key, d.ID)}
}

func (k *stableTracker) seenEdits() int {
	if k.lag.On {
		return k.cachedEdits
	}
	return k.edits
}

// forgetUnwanted runs after each reconcile. If a value is absent after an edit, the edit
// disabled it, and it may come back with a different value. After a failed reconcile, the
// operator may instead be halfway through replacing the Secret.
func (k *stableTracker) forgetUnwanted(succeeded bool) {
	for p, first := range k.first {
		switch {
		case k.present[p] || k.edits <= first.edits:
		case succeeded:
			first.lost = "switched-off"
		case first.removed == 0:
			first.removed = max(k.seenEdits(), 1)
		}
		k.first[p] = first
	}
}

func (k *stableTracker) lose(excuse string, match func(state.Path) bool) {
	for p, first := range k.first {
		if match(p) {
			first.lost = excuse
			k.first[p] = first
		}
	}
}

// generatedKeys finds a generated value that a fault or a restart replaces.
var generatedKeys = &Check{
	When: isFaulty, Advice: stableAdvice,
	Find: func(c *Case) []Finding {
		all, _ := replacements(c.Trace)
		return slices.DeleteFunc(all, func(f Finding) bool { return listed(c.Stable, f.Path) || !generated(c.Trace, f.Path, f.Diff[0].A) })
	},
	Exemptions: []Exemption{
		faultsDecide[0],
		{
			Name: "never-used", Reason: neverUsedReason,
			Finding: func(c *Case, f Finding) bool { return neverUsed(c.Trace, f.Path, f.Diff[0].A, f.Diff[0].B) },
		},
		{
			Name: "copy-of-a-lost-value", Reason: "The key holds a value that was never stored in its own Secret, which `crash-safe` reports.",
			Finding: func(c *Case, f Finding) bool {
				return slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool {
					return !v.Stored && v.Novel && v.ID != f.Path.ID && strings.Contains(f.Diff[0].A+"\n"+f.Diff[0].B, v.Text)
				})
			},
		},
		{
			Name: "derived", Reason: "The run without faults has the same value, or never has the key, so it follows from the input.",
			Finding: func(c *Case, f Finding) bool {
				_, last := replacements(c.withoutFaults())
				other, ok := last[f.Path]
				return !ok || c.Trace.Values().Holds(other) || c.withoutFaults().Values().Holds(f.Diff[0].A)
			},
		},
		{
			Name: "rotates", Reason: "The value also changes when there are no faults.",
			Finding: func(c *Case, f Finding) bool {
				anyway, _ := replacements(c.withoutFaults())
				return slices.ContainsFunc(anyway, func(o Finding) bool { return o.Path == f.Path })
			},
		},
	},
}

// withoutFaults returns a run without faults, in which the operator sees every edit that the
// faults may have let it see.
func (c *Case) withoutFaults() *trace.Trace {
	if c.Plan.SettlesAfterFaults() {
		return c.run(c.Plan.WithoutFaults())
	}
	return c.run(c.Plan.WithSettles())
}

// replacements returns the values that the operator stored in place of others, and the last
// value of each key.
func replacements(t *trace.Trace) (all []Finding, last map[state.Path]string) {
	current := map[state.Path]string{}
	last = map[state.Path]string{}
	for at, w := range trace.Writes(t.Until(trace.Ending)) {
		if slices.Contains(t.Owners, w.ID) && (w.Deleted || w.Gone || w.Created) {
			clear(current)
		}
		// A real garbage collector deletes unseen, so the operator's create shows as Replaced.
		if w.Gone && !w.ByOperator || w.Replaced {
			maps.DeleteFunc(current, func(p state.Path, _ string) bool { return p.ID == w.ID })
		}
		for _, d := range w.Diff {
			if _, ok := d.DataKey(); !ok || !d.InB || !w.ByOperator {
				continue
			}
			if d.A, d.InA = current[d.Path]; d.InA && d.A != d.B {
				all = append(all, replaced(at, d, "a fault or a restart changes the generated key %q of %s"))
			}
			current[d.Path] = d.B
			last[d.Path] = d.B
		}
	}
	return all, last
}
