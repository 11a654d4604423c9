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

// This file has what CrashSafe cannot see in a comparison of final states, where
// times and random values are masked, and where the harness has reconciled anyway.

// unretried returns the work that waits for a reconcile which nothing has asked for.
// Any write to the cluster may bring an event, and so counts as asking.
func (c *Case) unretried() (found []Finding) {
	if c.Plan.Has(schedule.Lag) {
		return nil
	}
	entries := c.Trace.Until(trace.Idle)
	began := 0
	for i, e := range entries {
		if is[trace.Reconciled](e) {
			began = i + 1
		}
		struck, ok := e.Fact.(trace.Struck)
		if !ok {
			continue
		}
		during, later := splitAtReconcile(entries[i:])
		if len(during) == 0 || c.Plan.Has(schedule.Background) {
			continue
		}
		ended := during[len(during)-1].Fact.(trace.Reconciled)
		next, _ := splitAtReconcile(later)
		if ended.Again || len(next) == 0 || next[len(next)-1].Fact.(trace.Reconciled).Owner != ended.Owner ||
			c.Managed && next[len(next)-1].Phase != trace.Idle || causesEvent(entries[began:i+len(during)], true) || causesEvent(next, false) {
			continue
		}
		for _, w := range trace.Writes(next) {
			diff := slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool {
				return d.InStatus() || state.Timeless(d.A) == state.Timeless(d.B) || c.Noisy(c.place(d.Path))
			})
			if w.ID == struck.ID || struck.Fault == schedule.FailRead && len(w.Loud()) > 0 {
				found = append(found, c.split(Finding{
					Rule: CrashSafe, At: e.At, Diff: diff, Sides: [2]string{"left", "wanted"},
					What:   "its " + struck.Call + " fails, and nothing would run the reconcile again",
					Advice: "The error is dropped, or is made a reconcile.TerminalError, and there is no requeue. Return it, so that the manager retries.",
				})...)
			}
		}
	}
	return found
}

// causesEvent reports whether the operator, or else anyone else, writes to the cluster.
func causesEvent(entries []trace.Entry, byOperator bool) bool {
	for _, w := range trace.Writes(entries) {
		if w.ByOperator == byOperator && w.Kind != state.Outside {
			return true
		}
	}
	return false
}

// A response is what an operator did after the last change of the world.
type response struct {
	data   map[state.Path]bool // the keys of Secrets and ConfigMaps that it changed
	rolled map[state.ID]state.Difference
	// replaced are the workloads that it made anew. With deletedPods, all may have restarted.
	replaced    map[state.ID]bool
	deletedPods bool
}

func responseOf(t *trace.Trace) response {
	r := response{data: map[state.Path]bool{}, rolled: map[state.ID]state.Difference{}, replaced: map[state.ID]bool{}}
	for _, w := range trace.Writes(trace.After(t.Until(trace.Ending), schedule.Edit, schedule.EditSources, schedule.EditOutside, schedule.Wait)) {
		if !w.ByOperator {
			continue
		}
		r.deletedPods = r.deletedPods || w.Kind == "Pod" && w.Deleted
		r.replaced[w.ID] = r.replaced[w.ID] || w.Created
		for _, d := range w.Diff {
			switch {
			case w.Created:
			case d.InPodTemplate():
				r.rolled[w.ID] = d
			case strings.HasPrefix(d.Field, "data.") && (w.Kind == "Secret" || w.Kind == "ConfigMap"):
				r.data[d.Path] = true
			}
		}
	}
	return r
}

// lostRollouts returns the workloads that new settings restart only without the faults.
func (c *Case) lostRollouts(calm *trace.Trace) (found []Finding) {
	want, got := responseOf(calm), responseOf(c.Trace)
	if len(want.data) == 0 || got.deletedPods || c.churned() {
		return nil
	}
	for p := range want.data {
		if !got.data[p] || c.Noisy(c.place(p)) {
			return nil
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(want.rolled), state.ID.Compare) {
		if _, rolled := got.rolled[id]; !rolled && !got.replaced[id] && c.Trace.Final.Has(id) {
			d := want.rolled[id]
			d.A, d.InA = d.B, d.InB
			d.B, d.InB = c.Trace.Final.Get(id).Fields[d.Field]
			found = append(found, Finding{
				Rule: CrashSafe, Place: c.place(d.Path), At: c.Trace.End(), Diff: []state.Difference{d}, Sides: [2]string{"without faults", "with faults"},
				What: "the settings change, and after the fault the pods of " + id.String() + " are never restarted",
				Advice: "The restart is asked for only in the reconcile that changed the settings, so a retry sees nothing to do. " +
					"Put a digest of the stored settings into the pod template in every reconcile.",
			})
		}
	}
	return found
}

// pairs returns the values of the operator's Secrets that the outside store has too.
// A Secret that is gone counts with the last values that it had.
func pairs(t *trace.Trace) map[state.Path]string {
	if !t.Final.Has(state.ID{Kind: state.Outside}) {
		return nil
	}
	last := map[state.Path]string{}
	for _, old := range historyOf(t).replaced {
		if !t.Final.Has(old.ID) {
			last[old.Path] = old.text
		}
	}
	for _, obj := range t.Final {
		maps.Insert(last, obj.Data())
	}
	out := map[state.Path]string{}
	outside := t.Final.Get(state.ID{Kind: state.Outside})
	for p, text := range last {
		if p.Kind != "Secret" || len(text) < trace.ShortestValue || strings.Contains(t.Values().Inputs, text) {
			continue
		}
		for q, held := range outside.Data() {
			if strings.Contains(held, text) || strings.Contains(q.Field, text) {
				out[p] = text
			}
		}
	}
	return out
}

// partedValues returns the keys whose value the outside store has only without the faults.
func (c *Case) partedValues(calm *trace.Trace) (found []Finding) {
	got := pairs(c.Trace)
	want := pairs(calm)
	for _, obj := range c.Trace.Final {
		for p, text := range obj.Data() {
			// A value that both runs know is not random, and the comparison sees it.
			if key, _ := p.DataKey(); want[p] != "" && got[p] == "" && !calm.Values().Holds(text) {
				found = append(found, Finding{
					Rule: CrashSafe, Place: c.place(p), At: c.Trace.End(),
					What: fmt.Sprintf("after the fault, %q in %s is a value that the outside store does not have", key, p.ID),
					Advice: "A new value is made for each try, and only one side gets it. " +
						"Store the value in the Secret first, and in every reconcile give the server the one that is stored.",
				})
			}
		}
	}
	return found
}

// issuedAgain returns what excuses a credential that a server has issued more often than
// in another run, if both sides have it. Such values need not be random. It may return nil.
func (c *Case) issuedAgain(calm *trace.Trace) func(state.Difference) bool {
	want, got := pairs(calm), pairs(c.Trace)
	var issued []string
	for p := range want {
		if got[p] == "" {
			if calm.Final.Has(p.ID) {
				return nil
			}
			continue
		}
		given := slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool { return v.Given && strings.Contains(got[p], v.Text) })
		if !given && !calm.Values().Holds(got[p]) {
			issued = append(issued, got[p])
		}
	}
	if len(issued) == 0 {
		return nil
	}
	return func(d state.Difference) bool {
		// The store may count what it has issued, or keep what nobody came to use.
		return d.Kind == state.Outside || slices.ContainsFunc(issued, func(text string) bool { return strings.Contains(d.B, text) })
	}
}
