package rule

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// ReadOnce is broken when one reconcile acts on two versions of a source Secret.
var ReadOnce = define(Rule{
	Name: "read-once", Harm: 60, NeedsOnlyFinal: true,
	Advice: "The Secret is read once to check or hash it, and again to use it. Read it once in each reconcile, and pass the bytes on.",
})

func init() { ReadOnce.Check = checkReadOnce }

// checkReadOnce allows a reconcile to read two versions, as it does when it confirms a
// cached read. Its writes must match what one of the versions alone would produce.
func checkReadOnce(c *Case) ([]Finding, error) {
	if slices.ContainsFunc(c.Plan.Steps, func(st schedule.Step) bool { return st.Fault.Kind == schedule.RaceSource }) {
		c.Tally.evaluate(ReadOnce)
	}
	for _, torn := range trace.All[trace.TornRead](c.Trace) {
		return c.checkTorn(torn)
	}
	return nil, nil
}

func (c *Case) checkTorn(race trace.TornRead) ([]Finding, error) {
	source := state.IDOf(race.Source)
	place := c.place(state.Path{ID: source, Field: state.Exists})
	if !c.Wanted(ReadOnce, place) {
		return nil, nil
	}
	upTo := func(last ...schedule.Step) schedule.Schedule {
		return c.Plan.With(c.Plan.Steps[:race.Step]...).Then(schedule.Step{Op: schedule.CatchUp}).Then(last...)
	}
	racing := c.Plan.Steps[race.Step]
	torn, plain := upTo(racing), schedule.Step{Op: racing.Op, Owner: racing.Owner}
	differ := func(other schedule.Schedule, matters func(state.Difference) bool) ([]state.Difference, error) {
		return c.Comparer.Differ(c.runs(other, trace.Steps), c.runs(torn, trace.Steps), state.Focus{
			Pick: func(diff []state.Difference) []state.Difference {
				return slices.DeleteFunc(diff, func(d state.Difference) bool { return !matters(d) || c.Noisy(c.place(d.Path)) })
			},
		}, c.Effort)
	}
	written, err := differ(upTo(), func(d state.Difference) bool { return !strings.Contains(d.Field, ".conditions[") })
	if len(written) == 0 {
		return nil, err
	}
	wrote := func(d state.Difference) bool { return samePath(written, d) }
	notOld, err := differ(upTo(plain), wrote)
	if len(notOld) == 0 {
		return nil, err
	}
	notNew, err := differ(upTo(schedule.Step{Op: schedule.EditSources, Sources: []*corev1.Secret{race.Source}}, plain), wrote)
	// A status that matches neither version only shows that the reconcile gave up.
	without := func(diff, other []state.Difference) []state.Difference {
		return slices.DeleteFunc(slices.Clone(diff), func(d state.Difference) bool { return d.InStatus() && samePath(other, d) })
	}
	notOld, notNew = without(notOld, notNew), without(notNew, notOld)
	if len(notOld) == 0 || len(notNew) == 0 {
		c.Tally.exempt(ReadOnce, "a second read, where what is written follows from one version")
		return nil, err
	}
	shown, err := c.first(torn, trace.Steps)
	if err != nil {
		return nil, err
	}
	notOld, _ = causes(notOld)
	return []Finding{{
		Rule: ReadOnce, Place: place, Trace: shown, At: shown.End(), Diff: notOld, Sides: [2]string{"from the first version", "written"},
		What: "one reconcile reads two versions of " + source.String() + ", and writes what neither alone leads to",
	}}, nil
}
