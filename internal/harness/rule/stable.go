package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Stable is broken when a value that must stay the same changes while its owner exists.
var Stable = define(Rule{
	Name: "stable", Harm: 100, Cause: 80,
	Advice: "The decision to generate rests on a cache, a status, memory or a failed read. " +
		"Generate only when a live read shows that the key is absent, and then create rather than overwrite.",
})

func init() { Stable.Check = checkStable }

func checkStable(c *Case) ([]Finding, error) {
	if len(c.Stable) > 0 || comparesFaults(c.Plan) {
		c.Tally.evaluate(Stable)
	}
	unlisted, err := checkGenerated(c)
	return append(checkListed(c), unlisted...), err
}

// comparesFaults reports whether a schedule has faults, and nothing else that would entitle
// the operator to replace a value.
func comparesFaults(plan schedule.Schedule) bool { return plan.Faulty() && !plan.Contested() }

// checkListed looks for any change to a key in Settings.Stable.
func checkListed(c *Case) []Finding {
	if len(c.Stable) == 0 {
		return nil
	}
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
		k.forget(func(p state.Path) bool { return p.ID == f.ID })
	case trace.Restored:
		// For a Secret outside the owner's namespace, the operator cannot prove that an
		// owner with a new UID is the same tenant.
		k.forget(func(p state.Path) bool {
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
			k.forget(func(p state.Path) bool { return p.ID == w.ID })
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
	first, ok := k.first[d.Path]
	if ok && first.removed > 0 && k.edits > first.removed { // Another edit has enabled the key again.
		delete(k.first, d.Path)
		ok = false
	}
	switch {
	case !ok && d.InB && current && d.B != trace.TheirValue:
		k.first[d.Path] = firstValue{value: d.B, edits: k.seenEdits()}
	case !ok, d.InB && d.B == first.value:
	case reissued(k.Trace, d.Path, first.value, d.B):
		k.Tally.exempt(Stable, "a credential in the outside store that no Secret ever had")
		k.first[d.Path] = firstValue{value: d.B, edits: k.seenEdits()}
	case !d.InB && k.edits > first.edits:
		k.Tally.exempt(Stable, "a key that an edit switched off")
	default:
		d.A = first.value
		d.InA = true
		key, _ := d.DataKey()
		var advice string
		if k.edits > first.edits && !k.Plan.Faulty() {
			advice = "An edit makes it write the key again. Keep a value that is stored. If the edit is meant to change it, take the key out of Subject.Stable."
		}
		k.found = append(k.found, Finding{
			Rule: Stable, Advice: advice, Place: k.place(d.Path), At: at, Diff: []state.Difference{d}, Sides: [2]string{"first stored", "now"},
			What: fmt.Sprintf("the key %q of %s changes while its owner lives", key, d.ID),
		})
	}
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
			delete(k.first, p)
		case first.removed == 0:
			first.removed = max(k.seenEdits(), 1)
			k.first[p] = first
		}
	}
}

func (k *stableTracker) forget(match func(state.Path) bool) {
	maps.DeleteFunc(k.first, func(p state.Path, _ firstValue) bool { return match(p) })
}

// reissued reports whether the outside store replaces a credential that never reached a
// Secret, in a run where another value of that key does. Nobody can have used the old
// credential.
func reissued(t *trace.Trace, p state.Path, old, next string) bool {
	inSecret := func(text string) bool {
		return slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Kind == "Secret" && v.Stored && strings.Contains(v.Text, text) })
	}
	return p.Kind == state.Outside && next != "" && !inSecret(old) &&
		slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Path == p && inSecret(v.Text) })
}

// A replacement is a value that the operator stored in place of another.
type replacement struct {
	at trace.At
	state.Difference
}

// replacements returns the replacements up to the end of trace.Ending, and the last value
// of each key.
func replacements(t *trace.Trace) (all []replacement, last map[state.Path]string) {
	current := map[state.Path]string{}
	last = map[state.Path]string{}
	for at, w := range trace.All[trace.Write](t) {
		if at.Phase > trace.Ending {
			break
		}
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
			d.A, d.InA = current[d.Path]
			if d.InA && d.A != d.B {
				all = append(all, replacement{at, d})
			}
			current[d.Path] = d.B
			last[d.Path] = d.B
		}
	}
	return all, last
}

// checkGenerated checks the keys that Settings.Stable does not list. It looks for a
// generated value that is replaced after a fault or a restart, but is kept when the same
// schedule runs without them.
func checkGenerated(c *Case) (found []Finding, _ error) {
	if !comparesFaults(c.Plan) {
		return nil, nil
	}
	without := c.Plan.WithoutFaults()
	if !c.Plan.SettlesAfterFaults() { // The faults may have let the operator see an edit that rotates the value.
		without = without.WithSettles()
	}
	replaced, _ := replacements(c.Trace)
	for _, r := range replaced {
		if listed(c.Stable, r.Path) || !generated(c.Trace, r.Path, r.A) {
			continue
		}
		if reissued(c.Trace, r.Path, r.A, r.B) || !c.Wanted(Stable, c.place(r.Path)) {
			continue
		}
		// CrashSafe covers passing on a value that was never stored.
		if slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool {
			return !v.Stored && v.Novel && v.ID != r.ID && strings.Contains(r.A+"\n"+r.B, v.Text)
		}) {
			continue
		}
		faultFree, err := c.first(without, trace.Ending)
		if err != nil {
			return nil, err
		}
		anyway, last := replacements(faultFree)
		// A value that occurs in both runs is derived from the input.
		if other, ok := last[r.Path]; !ok || c.Trace.Values().Holds(other) || faultFree.Values().Holds(r.A) {
			continue
		}
		if slices.ContainsFunc(anyway, func(o replacement) bool { return o.Path == r.Path }) {
			c.Tally.exempt(Stable, "a value that changes without the faults too")
			continue
		}
		key, _ := r.DataKey()
		found = append(found, Finding{
			Rule: Stable, Place: c.place(r.Path), At: r.at, Diff: []state.Difference{r.Difference}, Sides: [2]string{"first stored", "now"},
			What: fmt.Sprintf("a fault or a restart changes the generated key %q of %s", key, r.ID),
		})
	}
	return found, nil
}
