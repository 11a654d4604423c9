package rule

import (
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// isComparable reports whether a run's final state reflects what the operator intends. That
// includes an operator that keeps rewriting one field, because it has still written the
// others.
func (c *Context) isComparable(t *trace.Trace) bool {
	return t.Final != nil && (t.Ending.Verdict == trace.Settled || t.Ending.Verdict == trace.Changing || c.failsLikeBaseline(t))
}

// failsLikeBaseline reports whether a run ends with the same error as the unedited samples.
// An operator that cannot reach an outside service fails at the same point in every run, so
// its earlier writes can still be compared.
func (c *Context) failsLikeBaseline(t *trace.Trace) bool {
	if c.Plain == nil {
		return false
	}
	// A binary reports errors only in its log, and counts as settled.
	logs := c.Process && t.Ending.Verdict == trace.Settled && t.Ending.Err != "" && c.Plain.Ending.Err != ""
	return sameFailure(c.Plain, c.Plain.Ending, t, t.Ending) || logs && errorPattern(c.Plain, c.Plain.Ending) == errorPattern(t, t.Ending)
}

func sameFailure(t *trace.Trace, result trace.SettleResult, u *trace.Trace, other trace.SettleResult) bool {
	return result.Verdict == trace.Failing && other.Verdict == trace.Failing && errorPattern(t, result) == errorPattern(u, other)
}

// waitsForWorkload reports whether rollouts are disabled and the run started fewer
// workloads than other. The operator may then be waiting for one workload before it creates
// the next.
func (c *Case) waitsForWorkload(rule *Rule, other *trace.Trace) bool {
	fewer := func(count func(*trace.Trace) int) bool { n := count(c.Trace); return n > 0 && n < count(other) }
	if c.RollOut || !fewer(workloads) && !fewer(workloadsMade) {
		return false
	}
	c.Tally.exempt(rule, "it may wait for one workload before the next, and none rolls out")
	return true
}

// workloadsMade counts the workloads that a run created, including those deleted since.
func workloadsMade(t *trace.Trace) int {
	made := map[state.ID]bool{}
	for _, w := range trace.Writes(t.Until(trace.Ending)) {
		if w.Created && w.IsWorkload() {
			made[w.ID] = true
		}
	}
	return len(made)
}

func workloads(t *trace.Trace) (n int) {
	for _, obj := range t.Final {
		if obj.IsWorkload() {
			n++
		}
	}
	return n
}

// runs returns a function that produces the final states of a schedule on demand.
func (c *Case) runs(s schedule.Schedule, last trace.Phase) state.Runs {
	return func(n int) ([]state.State, error) {
		traces, err := c.Traces(s, last, n)
		if err != nil {
			return nil, err
		}
		states := make([]state.State, n)
		for i, t := range traces {
			states[i] = t.Final.WithoutLogs()
			if !c.isComparable(t) {
				return nil, nil
			}
		}
		return states, nil
	}
}

// first returns one run of a schedule.
func (c *Case) first(s schedule.Schedule, last trace.Phase) (*trace.Trace, error) {
	traces, err := c.Traces(s, last, 1)
	if err != nil {
		return nil, err
	}
	return traces[0], nil
}

// A comparison looks for the differences between runs that a rule forbids.
type comparison struct {
	*Case
	rule    *Rule
	skip    func(state.Path) bool       // fields that never count; may be nil
	matters func(state.Difference) bool // selects the differences that count; may be nil
	// excused selects causes to drop, together with their echoes. It may be nil.
	excused func(state.Difference) bool
	// found holds the last differences that mattered, with their echoes.
	found []state.Difference
}

func (m *comparison) focus() state.Focus {
	skip := func(p state.Path) bool { return m.skip != nil && m.skip(p) }
	return state.Focus{
		Skip: func(p state.Path) bool { return skip(p) || m.Noisy(m.place(p)) },
		Pick: func(diff []state.Difference) []state.Difference {
			m.found = slices.DeleteFunc(slices.Clone(diff), func(d state.Difference) bool { return skip(d.Path) || m.matters != nil && !m.matters(d) })
			kept, _ := causes(m.found)
			if m.excused != nil && slices.ContainsFunc(kept, m.excused) {
				kept = slices.DeleteFunc(kept, m.excused)
				m.found = slices.Clone(kept)
			}
			return slices.DeleteFunc(kept, func(d state.Difference) bool { return !m.Wanted(m.rule, m.place(d.Path)) })
		},
	}
}

// differ returns the fields in which two schedules always end differently, with their
// echoes. It returns nothing unless at least one would be a new finding.
func (m *comparison) differ(a, b state.Runs) ([]state.Difference, error) {
	unreported, err := m.Comparer.Differ(a, b, m.focus(), m.Effort)
	if len(unreported) == 0 {
		return nil, err
	}
	return m.found, err
}

var counter = regexp.MustCompile(`(?i)generation|revision|resource-?version`).MatchString

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// isCounter reports whether a field counts edits or writes.
func isCounter(d state.Difference) bool { return (isNumber(d.A) || isNumber(d.B)) && counter(d.Field) }

// isStatusCounter reports whether p is an observedGeneration in a status. Unlike isCounter,
// it needs no values.
func isStatusCounter(p state.Path) bool {
	return p.InStatus() && strings.HasSuffix(p.Field, "bservedGeneration")
}

// hashesTime reports whether a difference is in a label or annotation that may be a hash of
// a pod template, and one of the runs has a restart timestamp in that template.
func hashesTime(d state.Difference, runs ...*trace.Trace) bool {
	if !isMetadata(d) || !d.InA || !d.InB || strings.Contains(runs[0].Values().Inputs, "\n"+d.A+"\n") {
		return false
	}
	return slices.ContainsFunc(runs, func(t *trace.Trace) bool {
		for field, value := range t.Final.Get(d.ID).Fields {
			if (state.Path{Field: field}).InPodTemplate() && state.IsTime(value) {
				return !d.InPodTemplate() && digestLike(d.A) || d.B == state.Random
			}
		}
		return false
	})
}

func isMetadata(d state.Difference) bool {
	return labelKey.MatchString(d.Field) || annotationKey.MatchString(d.Field)
}

// digestLike reports whether text looks like a hash, even a short one, or is a mask.
func digestLike(text string) bool { return derived(text) || randomWord(text) }

func samePath(diff []state.Difference, d state.Difference) bool {
	return slices.ContainsFunc(diff, func(o state.Difference) bool { return o.Path == d.Path })
}
