package rule

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// This file has what the rules share that read one settled state as its consumer would.

// isUndisturbed reports whether a schedule has no fault, and ends with its owners in place.
func isUndisturbed(c *Case) bool {
	return !c.Plan.Faulty() && !c.Plan.Contested() && !c.Plan.Has(schedule.Delete) && c.Trace.Final != nil
}

// isSample reports whether a schedule only creates the samples as they are written.
func isSample(c *Case) bool {
	return len(c.Plan.Steps) == 0 && c.Samples != nil && slices.Equal(c.Plan.Owners, c.Samples)
}

// unready returns the conditions by which the owners say that they do not work.
func unready(t *trace.Trace) map[state.Path]string {
	all := conditions(t)
	maps.DeleteFunc(all, func(p state.Path, status string) bool {
		return !guess.FailedPhase(status) && (!guess.Readiness(p.Field) || !strings.HasPrefix(status, "False"))
	})
	return all
}

// problemOf describes what is wrong at the end of a run, if a reference run does not have that
// problem. It returns "" otherwise. The reference may be nil.
func problemOf(t, reference *trace.Trace) string {
	if reference == nil {
		reference = &trace.Trace{}
	}
	switch {
	case t.Ending.Err != "" && reference.Ending.Err == "":
		return "it fails: " + t.Ending.Err
	case t.Ending.Verdict != trace.Settled && reference.Ending.Verdict == trace.Settled:
		return "it does not settle"
	}
	now, before := unready(t), unready(reference)
	for _, p := range slices.SortedFunc(maps.Keys(now), state.Path.Compare) {
		if before[p] == "" {
			return p.ID.String() + " is not ready: " + why(t, p)
		}
	}
	return ""
}

// why returns the reason and the message that go with a condition or a phase.
func why(t *trace.Trace, p state.Path) string {
	fields, beside := t.Final.Get(p.ID).Fields, strings.TrimSuffix(strings.TrimSuffix(p.Field, "status"), "phase")
	return cmp.Or(strings.TrimSpace(fields[beside+"reason"]+" "+fields[beside+"message"]), fields[p.Field])
}

var notFinished = Exemption{
	Name: "not-finished", Reason: "The operator has an error, has not settled, or says that it is not ready.",
	Run: func(c *Case) bool { return problemOf(c.Trace, nil) != "" },
}

const laterReason = "It is corrected after 31 hours and a restart."

func (c *Case) later() *trace.Trace {
	return c.run(c.Plan.Then(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Wait, Wait: 31 * time.Hour}, schedule.Step{Op: schedule.Restart}))
}

func hasPlace(all []Finding, f Finding) bool {
	return slices.ContainsFunc(all, func(o Finding) bool { return o.Place == f.Place && o.excuse == f.excuse })
}

// endsLater returns an exemption for what time and a restart correct, or turn into an error. find
// is the check's own search.
func endsLater(find func(*Case, *trace.Trace) []Finding) Exemption {
	return Exemption{
		Name: "rotates-in-stages", Reason: laterReason,
		Finding: func(c *Case, f Finding) bool { return c.hasNewError(c.later()) || !hasPlace(find(c, c.later()), f) },
	}
}

// finding returns a candidate about the final state of a run.
func (c *Case) finding(t *trace.Trace, p state.Path, what string) Finding {
	return Finding{Path: p, Place: c.place(p), Trace: t, At: t.End(), What: what}
}

// made returns the objects in the final state that the operator has created.
func made(t *trace.Trace) state.State {
	isMade := map[state.ID]bool{}
	for _, w := range trace.Writes(t.Until(trace.Ending)) {
		isMade[w.ID] = w.Made
	}
	return slices.DeleteFunc(slices.Clone(t.Final), func(obj state.Object) bool { return !isMade[obj.ID] })
}

// fieldsOf returns the paths of an object's fields, in order.
func fieldsOf(obj state.Object) (all []state.Path) {
	for _, field := range slices.Sorted(maps.Keys(obj.Fields)) {
		all = append(all, state.Path{ID: obj.ID, Field: field})
	}
	return all
}

// written returns each owner as the user last wrote it.
func (c *Case) written() (owners []state.Object) {
	last := slices.Clone(c.Plan.Owners)
	for _, st := range c.Plan.Steps {
		if st.Object != nil {
			last[st.Owner] = st.Object
		}
	}
	for _, owner := range last {
		owners = append(owners, state.Flatten(owner))
	}
	return owners
}

// mentions reports whether one of the objects has text in a field outside its status.
func mentions(text string, objects ...state.Object) bool {
	return slices.ContainsFunc(objects, func(obj state.Object) bool {
		for field, value := range obj.Fields {
			if !(state.Path{Field: field}).InStatus() && strings.Contains(asWords(value), asWords(text)) {
				return true
			}
		}
		return false
	})
}

// supplied returns the values that someone other than the operator has put into its own objects.
func supplied(t *trace.Trace) (texts []string) {
	for _, input := range trace.All[trace.Input](t) {
		texts = slices.AppendSeq(texts, maps.Values(input.Fields))
	}
	for _, v := range t.Values().All {
		if v.Given && v.Kind == state.Outside {
			texts = append(texts, v.Text)
		}
	}
	return texts
}

// passwords returns the confidential values that are stored at the end of a run, other than files.
func (c *Case) passwords(t *trace.Trace, h history) []*trace.Value {
	return slices.DeleteFunc(slices.Clone(t.Values().All), func(v *trace.Value) bool {
		return h.now[v.Path] != v.Text || !c.isConfidential(v.Path) || len(v.Text) > longestPassword
	})
}

// reached returns the places outside a source to which the operator has written its password.
func (c *Case) reached(t *trace.Trace, source state.ID) (all []state.Path) {
	h := historyOf(t)
	for _, v := range t.Values().All {
		if v.ID != source || !v.Given || h.now[v.Path] != v.Text || !c.isConfidential(v.Path) && !strings.HasPrefix(v.Field, "data."+schedule.Renamed) {
			continue
		}
		for _, obj := range t.Final {
			for p, text := range obj.Data() {
				if !guess.PlainWord(v.Text) && in(text)(v) && !slices.Contains(all, p) {
					all = append(all, p)
				}
			}
		}
	}
	return all
}

// step returns the first step of a kind.
func (c *Case) step(op schedule.Op) schedule.Step {
	return c.Plan.Steps[slices.IndexFunc(c.Plan.Steps, func(st schedule.Step) bool { return st.Op == op })]
}

func changed(before, after client.Object) []state.Difference {
	return state.Between(state.Flatten(before), state.Flatten(after))
}
