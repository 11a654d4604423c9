package rule

import (
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// isComparable reports whether a run's final state says what the operator wants.
// One that keeps rewriting a field has still written the others.
func (c *Context) isComparable(t *trace.Trace) bool {
	return t.Final != nil && (t.Ending.Verdict == trace.Settled || t.Ending.Verdict == trace.Restless || c.failsAsAlways(t))
}

// failsAsAlways reports whether a run ends with the error that the samples
// themselves end with. An operator that cannot reach an outside service gets that
// far in every run, and what it writes before then can still be compared.
func (c *Context) failsAsAlways(t *trace.Trace) bool {
	if c.Plain == nil {
		return false
	}
	// A process tells of its errors only in its log, and counts as settled.
	logs := c.Process && t.Ending.Verdict == trace.Settled && t.Ending.Err != "" && c.Plain.Ending.Err != ""
	return sameFailure(c.Plain, c.Plain.Ending, t, t.Ending) || logs && errorPattern(c.Plain, c.Plain.Ending) == errorPattern(t, t.Ending)
}

func sameFailure(t *trace.Trace, rest trace.Rest, u *trace.Trace, other trace.Rest) bool {
	return rest.Verdict == trace.Failing && other.Verdict == trace.Failing && errorPattern(t, rest) == errorPattern(u, other)
}

// isHeldUp reports whether the run has started fewer workloads than another while none
// rolls out. The operator may then wait for one before it goes on.
func (c *Case) isHeldUp(rule *Rule, other *trace.Trace) bool {
	fewer := func(count func(*trace.Trace) int) bool { n := count(c.Trace); return n > 0 && n < count(other) }
	if c.RollOut || !fewer(workloads) && !fewer(workloadsMade) {
		return false
	}
	c.Tally.exempt(rule, "it may wait for one workload before the next, and none rolls out")
	return true
}

// workloads counts those that a run ends with.
// workloadsMade counts those that are gone too.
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

// runs returns the final states of a schedule, made as they are needed.
func (c *Case) runs(s schedule.Schedule, last trace.Phase) state.Runs {
	return func(n int) ([]state.State, error) {
		traces, err := c.Traces(s, last, n)
		if err != nil {
			return nil, err
		}
		states := make([]state.State, n)
		for i, t := range traces {
			if states[i] = t.Final; !c.isComparable(t) {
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

// A comparison looks for what a rule forbids to differ.
type comparison struct {
	*Case
	rule    *Rule
	skip    func(state.Path) bool       // fields that never count; may be nil
	matters func(state.Difference) bool // may be nil
	// excused picks causes that are none, and so takes their echoes along. It may be nil.
	excused func(state.Difference) bool
	// found is the last differences that mattered, with their echoes.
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

// differ returns the fields in which two schedules always end differently, with
// their echoes. It returns nothing unless some of that is news.
func (m *comparison) differ(a, b state.Runs) ([]state.Difference, error) {
	news, err := m.Comparer.Differ(a, b, m.focus(), m.Effort)
	if len(news) == 0 {
		return nil, err
	}
	return m.found, err
}

var counter = regexp.MustCompile(`(?i)generation|revision|resource-?version`).MatchString

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// isCounter reports whether a field counts edits or writes.
func isCounter(d state.Difference) bool { return (isNumber(d.A) || isNumber(d.B)) && counter(d.Field) }

// isStatusCounter is isCounter where the field alone tells.
func isStatusCounter(p state.Path) bool {
	return p.InStatus() && strings.HasSuffix(p.Field, "bservedGeneration")
}

// hashesTime reports whether a difference is in a label or an annotation that may be
// a hash of a pod template, where one of the runs has a restart time in that template.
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

// digestLike matches a hash, a short one too, or the mask of one.
func digestLike(text string) bool { return derived(text) || randomWord(text) }

func samePath(diff []state.Difference, d state.Difference) bool {
	return slices.ContainsFunc(diff, func(o state.Difference) bool { return o.Path == d.Path })
}
