package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Stable is broken when a value that must stay changes while its owner lives.
var Stable = define(Rule{
	Name: "stable", Harm: 100, Cause: 80,
	Advice: "The decision to generate rests on a cache, a status, memory or a failed read. " +
		"Generate only when a live read shows that the key is absent, and then create rather than overwrite.",
})

func init() { Stable.Check = checkStable }

func checkStable(c *Case) ([]Finding, error) {
	if c.FindStable {
		return checkGenerated(c)
	}
	if len(c.Stable) == 0 {
		return nil, nil
	}
	c.Tally.evaluate(Stable)
	k := &keeper{Case: c, first: map[state.Path]firstValue{}, present: map[state.Path]bool{}, theirs: map[state.ID]bool{}, alive: map[state.ID]bool{}}
	for _, e := range c.Trace.Entries {
		k.follow(e)
	}
	return k.found, nil
}

// A firstValue is the first value of a key in Settings.Stable.
type firstValue struct {
	value string
	edits int // how many edits the operator had surely seen when it stored it
	// removed is how many it had seen when a reconcile that failed left the value
	// absent after an edit, or zero.
	removed int
}

// A keeper follows the listed keys through a trace.
type keeper struct {
	*Case
	first   map[state.Path]firstValue
	present map[state.Path]bool
	theirs  map[state.ID]bool
	alive   map[state.ID]bool // the owners
	found   []Finding

	lives, edits             int
	lag                      trace.Lag
	cachedLives, cachedEdits int // as a lagging cache has them
}

func (k *keeper) follow(e trace.Entry) {
	switch f := e.Fact.(type) {
	case trace.Edited:
		if e.Phase > trace.Setup {
			k.edits++
		}
	case trace.Lag:
		k.lag, k.cachedLives, k.cachedEdits = f, k.lives, k.edits
	case trace.Claim:
		// Whatever the operator derives from that Secret is meant to change again.
		k.theirs[f.ID] = f.Fields != nil
		k.forget(func(p state.Path) bool { return p.ID == f.ID })
	case trace.Restored:
		// Outside its own namespace, a new UID cannot prove that it is the same tenant.
		k.forget(func(p state.Path) bool {
			return p.Kind == "Secret" && !slices.ContainsFunc(k.Trace.Owners, func(id state.ID) bool { return id.Namespace == "" || id.Namespace == p.Namespace })
		})
	case trace.Reconciled:
		k.forgetUnwanted(f.Succeeded)
	case trace.Write:
		k.write(e.At, f)
	}
}

func (k *keeper) write(at trace.At, w trace.Write) {
	if slices.Contains(k.Trace.Owners, w.ID) {
		switch {
		case w.Deleted || w.Gone:
			k.alive[w.ID] = false
			clear(k.first)
		case w.Created || w.Replaced:
			k.alive[w.ID] = true
			k.lives++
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

func (k *keeper) listed(p state.Path) (stable bool) {
	for _, entry := range k.Stable {
		if listed([]string{entry}, p) {
			k.Tally.StableSeen[entry] = true
			stable = true
		}
	}
	return stable
}

func (k *keeper) change(at trace.At, d state.Difference) {
	// What is written for an owner that only the cache still has may go again.
	current := !slices.ContainsFunc(k.Trace.Owners, func(id state.ID) bool {
		return !k.alive[id] || k.lag.On && k.lag.Scope.Covers(id.Kind) && k.cachedLives != k.lives
	})
	first, ok := k.first[d.Path]
	if ok && first.removed > 0 && k.edits > first.removed { // Another edit has switched it on again.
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
		d.A, d.InA = first.value, true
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

func (k *keeper) seenEdits() int {
	if k.lag.On {
		return k.cachedEdits
	}
	return k.edits
}

// forgetUnwanted runs after a reconcile. A value that it has left absent, after an
// edit, was switched off, and may come back as another. If the reconcile failed, it
// may instead have been halfway through replacing the Secret.
func (k *keeper) forgetUnwanted(succeeded bool) {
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

func (k *keeper) forget(match func(state.Path) bool) {
	maps.DeleteFunc(k.first, func(p state.Path, _ firstValue) bool { return match(p) })
}

// reissued reports whether the outside store replaces a credential that never reached a
// Secret, in a run where one does. Nobody can have used it.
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

// replacements returns those of a run's steps and ending, and the last value of each key.
func replacements(t *trace.Trace) (all []replacement, last map[state.Path]string) {
	living := map[state.Path]string{}
	last = map[state.Path]string{}
	for at, w := range trace.All[trace.Write](t) {
		if at.Phase > trace.Ending {
			break
		}
		if slices.Contains(t.Owners, w.ID) && (w.Deleted || w.Gone || w.Created) {
			clear(living)
		}
		if w.Gone && !w.ByOperator {
			maps.DeleteFunc(living, func(p state.Path, _ string) bool { return p.ID == w.ID })
		}
		for _, d := range w.Diff {
			if _, ok := d.DataKey(); !ok || !d.InB || !w.ByOperator {
				continue
			}
			if d.A, d.InA = living[d.Path]; d.InA && d.A != d.B {
				all = append(all, replacement{at, d})
			}
			living[d.Path], last[d.Path] = d.B, d.B
		}
	}
	return all, last
}

// checkGenerated needs no list of keys. It looks for a generated value that faults
// or a restart replace, where the same schedule without them keeps its own.
func checkGenerated(c *Case) (found []Finding, _ error) {
	if !c.Plan.Faulty() || c.Plan.Contested() {
		return nil, nil
	}
	without := c.Plan.Calm()
	if !c.Plan.Paced() { // The faults may have shown it an edit that rotates the value.
		without = without.Unhurried()
	}
	c.Tally.evaluate(Stable)
	replaced, _ := replacements(c.Trace)
	for _, r := range replaced {
		if !generated(c.Trace, r.Path, r.A) || reissued(c.Trace, r.Path, r.A, r.B) || !c.Wanted(Stable, c.place(r.Path)) {
			continue
		}
		// To pass on a value that was never stored is CrashSafe's concern.
		if slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool {
			return !v.Stored && v.Novel && v.ID != r.ID && strings.Contains(r.A+"\n"+r.B, v.Text)
		}) {
			continue
		}
		calm, err := c.first(without, trace.Ending)
		if err != nil {
			return nil, err
		}
		anyway, last := replacements(calm)
		// A value that both runs have follows from the input.
		if other, ok := last[r.Path]; !ok || c.Trace.Values().Holds(other) || calm.Values().Holds(r.A) {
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
