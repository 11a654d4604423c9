package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// HistoryFree is broken when an edited owner ends with other metadata or settings than a fresh one.
var HistoryFree = define(Rule{
	Name: "history-free", Harm: 10, Cause: 30, NeedsOnlyFinal: true,
	Advice: "Something is set when the object is created and not when it is updated, or is added and never removed. " +
		"Use one path for both. If a key is meant to be written once, list it in Subject.Stable.",
})

func init() { HistoryFree.Check = checkHistoryFree }

func checkHistoryFree(c *Case) ([]Finding, error) {
	diff, err := c.againstFresh()
	if len(diff) == 0 {
		return nil, err
	}
	f := Finding{
		Rule: HistoryFree, At: c.Trace.End(), Diff: diff, Sides: [2]string{"fresh", "edited"},
		What: "an edited owner ends differently from one that was created that way",
	}
	if !c.Plan.Faulty() {
		return c.split(f), nil
	}
	calm := &Case{Context: c.Context, Plan: c.Plan.Calm()}
	if calm.Trace, err = c.first(calm.Plan, trace.Ending); err != nil {
		return nil, err
	}
	found, err := calm.Apply(checkHistoryFree)
	if len(found) > 0 || err != nil {
		return found, err
	}
	f.Rule, f.What = CrashSafe, "after faults, "+f.What
	return c.split(f), nil
}

// againstFresh compares the run with one that creates the owners as they end.
func (c *Case) againstFresh() ([]state.Difference, error) {
	plan, ok := c.Plan.Fresh()
	edited := c.Trace
	if !ok || !slices.ContainsFunc(edited.Entries, func(e trace.Entry) bool { return e.Fact == trace.Edited{} && e.Phase > trace.Setup }) {
		return nil, nil
	}
	if trace.Has[trace.EditRefused](edited) {
		c.Tally.exempt(HistoryFree, "an edit that the server refuses")
		return nil, nil
	}
	// A controller that refuses the edit, or the owner, keeps what it had.
	refuses := func(t *trace.Trace) bool { return t.Ending.Err != "" && !c.failsAsAlways(t) || !c.isComparable(t) }
	fresh := edited
	if !refuses(edited) {
		var err error
		if fresh, err = c.first(plan, trace.Ending); err != nil {
			return nil, err
		}
	}
	if refuses(fresh) || !maps.Equal(conditions(edited), conditions(fresh)) {
		c.Tally.exempt(HistoryFree, "an edit that the controller refuses")
		return nil, nil
	}
	c.Tally.evaluate(HistoryFree)
	m := &comparison{Case: c, rule: HistoryFree}
	m.skip = func(p state.Path) bool {
		return slices.Contains(edited.Owners, p.ID) || p.Kind == state.Outside || p.Kind == "Job" || p.Kind == "Pod" || p.InStatus() ||
			// A leftover is NoOrphans' concern.
			!slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return sameName(o.ID, p.ID) }) && !hasRandomName(edited, fresh, p.ID)
	}
	m.matters = func(d state.Difference) bool {
		switch {
		case isCounter(d):
			return false
		case strings.Contains(d.Name, "*") && (d.Field == state.Count || !eachHasOne(edited, fresh, d.ID)):
			return false
		case !slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return sameName(o.ID, d.ID) }):
			return false
		case !d.InA:
			// A random value or a time that is left over may be kept on purpose.
			return !strings.Contains(d.B, "‹") && !listed(c.Stable, d.Path)
		}
		return d.InA != d.InB || state.Settled(d.A) != state.Settled(d.B)
	}
	diff, err := m.differ(c.runs(plan, trace.Ending), c.runs(c.Plan, trace.Ending))
	// What derives from a value that is written once differs along with it.
	if slices.ContainsFunc(diff, func(d state.Difference) bool { return listed(c.Stable, d.Path) }) {
		c.Tally.exempt(HistoryFree, "a key in Subject.Stable that is written once")
		return nil, err
	}
	return diff, err
}

// hasRandomName reports whether id may be the counterpart of an object that
// only the fresh run has.
func hasRandomName(edited, fresh *trace.Trace, id state.ID) bool {
	return slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return o.Kind == id.Kind && !has(edited, o.ID) })
}

func has(t *trace.Trace, id state.ID) bool {
	return slices.ContainsFunc(t.Final, func(o state.Object) bool { return o.ID == id })
}

// sameName reports whether id is an object that masked stands for.
func sameName(id, masked state.ID) bool {
	return id.Kind == masked.Kind && id.Namespace == masked.Namespace &&
		(id.Name == masked.Name || glob(masked.Name, strings.ReplaceAll(id.Name, ".", "-")))
}

// eachHasOne reports whether both runs end with exactly one object under a masked
// name. Otherwise there is no telling which ones to compare.
func eachHasOne(a, b *trace.Trace, masked state.ID) bool {
	count := func(t *trace.Trace) (n int) {
		for _, obj := range t.Final {
			if sameName(obj.ID, masked) && (!has(a, obj.ID) || !has(b, obj.ID)) {
				n++
			}
		}
		return n
	}
	return count(a) == 1 && count(b) == 1
}

// conditions returns the status of each of the owners' conditions, with its reason
// if it is not plainly true.
func conditions(t *trace.Trace) map[state.Path]string {
	out := map[state.Path]string{}
	for _, obj := range t.Final {
		if !slices.Contains(t.Owners, obj.ID) {
			continue
		}
		for field, value := range obj.Fields {
			p := state.Path{ID: obj.ID, Field: field}
			if name, ok := strings.CutSuffix(field, "].status"); ok && p.InStatus() && value != "True" {
				out[p] = value + obj.Fields[name+"].reason"]
			} else if ok && p.InStatus() || field == "status.phase" {
				out[p] = value
			}
		}
	}
	return out
}
