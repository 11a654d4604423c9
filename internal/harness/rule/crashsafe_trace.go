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

// This file contains the CrashSafe checks that a comparison of final states cannot make.
// That comparison masks times and random values, and the harness reconciles before it even
// if the operator asked for no retry.

// unretried finds work that is left undone after a failed call, although nothing would
// trigger another reconcile. Any write to the cluster may cause an event, and so counts as
// a trigger.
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
		injected, ok := e.Fact.(trace.InjectedFailure)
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
				return d.InStatus() || state.MaskTimes(d.A) == state.MaskTimes(d.B) || c.Noisy(c.place(d.Path))
			})
			if w.ID == injected.ID || injected.Fault == schedule.FailRead && len(w.Disruptive()) > 0 {
				found = append(found, c.split(Finding{
					Rule: CrashSafe, At: e.At, Diff: diff, Sides: [2]string{"left", "wanted"},
					What:   "its " + injected.Call + " fails, and nothing would run the reconcile again",
					Advice: "The error is dropped, or is made a reconcile.TerminalError, and there is no requeue. Return it, so that the manager retries.",
				})...)
			}
		}
	}
	return found
}

// causesEvent reports whether the entries contain a write to the cluster by the operator
// or, if byOperator is false, by anyone else.
func causesEvent(entries []trace.Entry, byOperator bool) bool {
	for _, w := range trace.Writes(entries) {
		if w.ByOperator == byOperator && w.Kind != state.Outside {
			return true
		}
	}
	return false
}

// A response is what the operator did after the last edit or wait.
type response struct {
	data   map[state.Path]bool // the keys of Secrets and ConfigMaps that it changed
	rolled map[state.ID]state.Difference
	// replaced holds the objects that it created. If deletedPods is true, any workload may
	// have restarted.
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

// lostRollouts finds workloads that restart for new settings only in the run without
// faults.
func (c *Case) lostRollouts(faultFree *trace.Trace) (found []Finding) {
	want, got := responseOf(faultFree), responseOf(c.Trace)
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
			d.A = d.B
			d.InA = d.InB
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

// sharedWithOutside returns the values of the operator's Secrets that the outside store
// also has. For a deleted Secret it uses the last values.
func sharedWithOutside(t *trace.Trace) map[state.Path]string {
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

// divergedValues finds keys whose value matches the outside store only in the run without
// faults.
func (c *Case) divergedValues(faultFree *trace.Trace) (found []Finding) {
	got := sharedWithOutside(c.Trace)
	want := sharedWithOutside(faultFree)
	for _, obj := range c.Trace.Final {
		for p, text := range obj.Data() {
			// A value that occurs in both runs is not random, so the comparison of final
			// states covers it.
			if key, _ := p.DataKey(); want[p] != "" && got[p] == "" && !faultFree.Values().Holds(text) {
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

// issuedAgain returns a function that excuses differences caused by a server issuing a
// credential more often than in the other run. Such credentials need not be random. It
// returns nil if there are none, or if the Secret and the outside store disagree.
func (c *Case) issuedAgain(faultFree *trace.Trace) func(state.Difference) bool {
	want, got := sharedWithOutside(faultFree), sharedWithOutside(c.Trace)
	var issued []string
	for p := range want {
		if got[p] == "" {
			if faultFree.Final.Has(p.ID) {
				return nil
			}
			continue
		}
		given := slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool { return v.Given && strings.Contains(got[p], v.Text) })
		if !given && !faultFree.Values().Holds(got[p]) {
			issued = append(issued, got[p])
		}
	}
	if len(issued) == 0 {
		return nil
	}
	return func(d state.Difference) bool {
		// The store may count the credentials that it issued, or keep unused ones.
		return d.Kind == state.Outside || slices.ContainsFunc(issued, func(text string) bool { return strings.Contains(d.B, text) })
	}
}
