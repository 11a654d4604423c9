package rule

import (
	"slices"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// droppedErrors finds work that is left undone after a failed call, although nothing would
// trigger another reconcile. The final state does not show that, because the harness
// reconciles before it even if the operator asked for no retry.
var droppedErrors = &Check{
	Needs: schedule.SeeErrors, Find: findDroppedErrors,
	When:   func(c *Case) bool { return c.Plan.Faulty() && !c.Plan.Has(schedule.Lag, schedule.Background) },
	Advice: "The error is dropped, or is made a reconcile.TerminalError, and there is no requeue. Return it, so that the manager retries.",
	Exemptions: append(slices.Clip(faultsDecide), unsettled,
		Exemption{Name: "event-follows", Reason: "The reconcile that dropped an error also wrote something, which may trigger another."}),
}

func findDroppedErrors(c *Case) (found []Finding) {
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
		next, _ := splitAtReconcile(later)
		if len(next) == 0 || reconciled(during).Again || reconciled(next).Owner != reconciled(during).Owner {
			continue
		}
		if c.Managed && next[len(next)-1].Phase != trace.Idle || causesEvent(next, false) { // Something did trigger it.
			continue
		}
		f := Finding{At: e.At, Sides: [2]string{"left", "wanted"}, What: "its " + injected.Call + " fails, and nothing would run the reconcile again"}
		if causesEvent(entries[began:i+len(during)], true) {
			f.excuse = "event-follows"
		}
		for _, w := range trace.Writes(next) {
			if w.ID == injected.ID || injected.Fault == schedule.FailRead && len(w.Disruptive()) > 0 {
				f.Diff = slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool {
					return d.InStatus() || state.MaskTimes(d.A) == state.MaskTimes(d.B) || c.isNoisy(d.Path)
				})
				found = append(found, c.split(f)...)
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
