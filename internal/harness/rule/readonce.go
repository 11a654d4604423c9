package rule

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// tornReads finds a reconcile that acts on two versions of a source.
var tornReads = &Check{
	Needs: schedule.SeeReconciles, Final: true, Find: findTornRead,
	When: func(c *Case) bool {
		return slices.ContainsFunc(c.Plan.Steps, func(st schedule.Step) bool { return st.Fault.Kind == schedule.RaceSource })
	},
	Advice:     "The Secret is read once to check or hash it, and again to use it. Read it once in each reconcile, and pass the bytes on.",
	Exemptions: []Exemption{{Name: "confirms-a-read", Reason: "All that the reconcile writes follows from one version. It may be confirming a cached read."}},
}

func findTornRead(c *Case) []Finding {
	for _, race := range trace.All[trace.TornRead](c.Trace) {
		if source := (state.Path{ID: state.IDOf(race.Source), Field: state.Exists}); c.Wanted(ReadOnce, c.place(source)) {
			return c.compareTorn(race, source)
		}
	}
	return nil
}

// compareTorn compares what the reconcile writes with what it writes for each version alone.
func (c *Case) compareTorn(race trace.TornRead, source state.Path) []Finding {
	upTo := func(last ...schedule.Step) schedule.Schedule {
		return c.Plan.With(c.Plan.Steps[:race.Step]...).Then(schedule.Step{Op: schedule.CatchUp}).Then(last...)
	}
	racing := c.Plan.Steps[race.Step]
	torn, plain := upTo(racing), schedule.Step{Op: racing.Op, Owner: racing.Owner}
	differ := func(other schedule.Schedule, matters func(state.Difference) bool) []state.Difference {
		return c.Comparer.Differ(c.finals(other, trace.Steps), c.finals(torn, trace.Steps), state.Focus{
			Pick: func(diff []state.Difference) []state.Difference {
				return slices.DeleteFunc(diff, func(d state.Difference) bool {
					return !matters(d) || c.isNoisy(d.Path) || isLog(d.Field, c.Trace.Final.Get(d.ID).Fields[d.Field])
				})
			},
		}, c.Effort)
	}
	written := differ(upTo(), func(d state.Difference) bool { return !strings.Contains(d.Field, ".conditions[") })
	if len(written) == 0 {
		return nil
	}
	wrote := func(d state.Difference) bool { return samePath(written, d) }
	notOld := differ(upTo(plain), wrote)
	notNew := differ(upTo(schedule.Step{Op: schedule.EditSources, Sources: []*corev1.Secret{race.Source}}, plain), wrote)
	// A status that matches neither version only shows that the reconcile gave up.
	gaveUp := slices.DeleteFunc(slices.Clone(notOld), func(d state.Difference) bool { return !d.InStatus() || !samePath(notNew, d) })
	shown := c.traces(torn, trace.Steps, 1)[0]
	f := Finding{
		Path: source, Trace: shown, At: shown.End(), Sides: [2]string{"from the first version", "written"},
		What: "one reconcile reads two versions of " + source.ID.String() + ", and writes what neither alone leads to",
	}
	if f.Diff, _ = causes(without(notOld, gaveUp)); len(f.Diff) == 0 || len(without(notNew, gaveUp)) == 0 {
		f.excuse = "confirms-a-read"
	}
	return []Finding{f}
}
