package rule

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// This file tells a problem that a step has caused from one that the operator has anyway.

var (
	quoted    = regexp.MustCompile(`"[^"]*"|‹[^›]*›`)
	plainWord = regexp.MustCompile(`^[A-Za-z]+[:,.]?$`).MatchString
)

// errorPattern returns the first plain words of a result's error, or "" if it has none.
func errorPattern(t *trace.Trace, result trace.SettleResult) string {
	if result.Err == "" {
		return ""
	}
	words := []string{"error"}
	for w := range strings.FieldsSeq(quoted.ReplaceAllString(t.Values().Scrub(result.Err), "")) {
		if bare := strings.TrimRight(w, ":,."); plainWord(w) && bare != result.Owner.Name && len(words) <= 5 {
			words = append(words, strings.ToLower(bare))
		}
	}
	return strings.Join(words, "-")
}

// versions returns, for the first owners and for each edit, a schedule that only creates the
// owners as they are then.
func (c *Case) versions() []schedule.Schedule {
	all := []schedule.Schedule{c.Plan.With()}
	for _, st := range c.Plan.Steps {
		if st.Object != nil {
			all = append(all, all[len(all)-1].WithOwner(st.Owner, st.Object))
		}
	}
	return all
}

// errorOf returns the pattern of the error with which one of the versions ends.
func (c *Case) errorOf(version schedule.Schedule) string {
	t := c.Plain
	if t == nil || len(version.Steps) > 0 || !slices.Equal(version.Owners, c.Samples) {
		t = c.run(version)
	}
	return errorPattern(t, t.Ending)
}

// failsAnyway reports whether a run ends with an error that no step has caused, because every
// version of the owners and of the sources has it from the start. An operator that cannot reach an outside service
// fails at the same point in every run, so its earlier writes can still be compared.
func (c *Case) failsAnyway(t *trace.Trace) bool {
	pattern := errorPattern(t, t.Ending)
	if pattern == "" || t.Ending.Verdict != trace.Failing && t.Ending.Verdict != trace.Settled {
		return false
	}
	versions := c.versions()
	for _, st := range c.Plan.Steps {
		if st.Op == schedule.EditSources {
			versions = append(versions, c.Plan.With(st))
		}
	}
	return !slices.ContainsFunc(versions, func(version schedule.Schedule) bool { return c.errorOf(version) != pattern })
}

// isComparable reports whether a run's final state reflects what the operator intends. That
// includes an operator that keeps rewriting one field, because it has still written the others.
func (c *Case) isComparable(t *trace.Trace) bool {
	return t.Final != nil && (t.Ending.Verdict == trace.Settled || t.Ending.Verdict == trace.Changing || c.failsAnyway(t))
}

// hasNewError reports whether a run ends with an error that one of its steps has caused.
func (c *Case) hasNewError(t *trace.Trace) bool {
	return t.Ending.Err != "" && !c.failsAnyway(t)
}

// unsettled leaves an operator that does not settle to the rule that is about that.
var unsettled = Exemption{
	Name: "not-settled", Reason: "The operator has not settled, which `converges` reports.",
	Run: func(c *Case) bool { return !c.isComparable(c.Trace) },
}

// conditions returns the owners' conditions in the final state.
func conditions(t *trace.Trace) map[state.Path]string {
	return state.Conditions(slices.DeleteFunc(slices.Clone(t.Final), func(o state.Object) bool { return !slices.Contains(t.Owners, o.ID) })...)
}

// hasFalseCondition reports whether a condition is false that was not so, for that reason, in before.
func hasFalseCondition(t *trace.Trace, before map[state.Path]string) bool {
	for p, status := range conditions(t) {
		if strings.HasPrefix(status, "False") && status != before[p] {
			return true
		}
	}
	return false
}

// changesStatus reports whether a step leaves a status different in more than numbers and times.
func changesStatus(t *trace.Trace, step schedule.Op) bool {
	before, after := map[state.Path]string{}, map[state.Path]string{}
	for _, w := range trace.Writes(trace.After(t.Until(trace.Ending), step)) {
		for _, d := range w.Diff {
			if !w.ByOperator || !d.InStatus() || guess.Number(d.A) && guess.Number(d.B) {
				continue
			}
			if _, seen := before[d.Path]; !seen {
				before[d.Path] = state.MaskTimes(d.A)
			}
			after[d.Path] = state.MaskTimes(d.B)
		}
	}
	return !maps.Equal(before, after)
}

// warnings returns the reasons of the warning events among some entries.
func warnings(entries []trace.Entry) (reasons []string) {
	for _, e := range entries {
		if text, _ := e.Fact.(trace.Text); text.Warning != "" {
			reasons = append(reasons, text.Warning)
		}
	}
	return reasons
}

// hasNewWarning reports whether a step is followed by a warning whose reason had not occurred.
func hasNewWarning(entries []trace.Entry, step schedule.Op) bool {
	after := trace.After(entries, step)
	earlier := warnings(entries[:len(entries)-len(after)])
	return slices.ContainsFunc(warnings(after), func(reason string) bool { return !slices.Contains(earlier, reason) })
}
