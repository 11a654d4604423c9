package rule

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/secretkit/secretkit/internal/glob"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// HistoryFree is broken when editing an owner or a source leads to different Secrets,
// metadata or settings than creating it in its edited form.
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
	switch {
	case c.Plan.Has(schedule.DelaySources):
		f.What = "an owner whose source came late ends differently from one that had it from the start"
		f.Sides[1] = "late"
		f.Advice = "It gives up, or settles for less, when a Secret is missing. Try again until the Secret is there, and then use it."
	case c.Plan.Has(schedule.EditSources, schedule.EditOutside) && !c.Plan.Has(schedule.Edit):
		f.What = "after a source has changed, it ends differently than if the source had always been so"
		f.Advice = "A value is copied only when it is absent, or a key that the source has lost is never removed. " +
			"Compare with the source in every reconcile. If a key is meant to be written once, list it in Subject.Stable."
	}
	if c.Plan.Faulty() {
		faultFree := &Case{Context: c.Context, Plan: c.Plan.WithoutFaults()}
		if faultFree.Trace, err = c.first(faultFree.Plan, trace.Ending); err != nil {
			return nil, err
		}
		found, err := faultFree.Apply(checkHistoryFree)
		if len(found) > 0 || err != nil {
			return found, err
		}
		f.Rule = CrashSafe
		f.What = "after faults, " + f.What
		f.Advice = ""
	}
	found := c.split(f)
	for i, f := range found {
		switch d := f.Diff[0]; {
		case f.Rule != HistoryFree:
		case isMetadata(d) && !d.InA:
			found[i].Advice = "Labels or annotations are merged in, and never taken out. Note which keys you have set, and remove those that are no longer wanted."
		case isMetadata(d) && f.Advice == "":
			found[i].Advice = "Labels or annotations are set only when the object is created, or a predicate drops the edit. Set them in every reconcile."
		case isLeftover(d):
			found[i].What = "an edit leaves " + d.ID.String() + " behind, which a fresh owner would not have"
			found[i].Diff = nil
			found[i].Advice = "Secrets are made for what the spec lists, and never deleted when it no longer does. " +
				"List your own Secrets by a label, and delete those that are not wanted. If it is meant to stay, say so in Subject.Retained."
		}
	}
	return found, nil
}

func isLeftover(d state.Difference) bool { return d.Field == state.Exists && !d.InA }

// againstFresh compares the run with one that creates the owners and sources in their final
// form.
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
	// A controller that rejects the edit or the owner keeps its earlier output.
	refuses := func(t *trace.Trace) bool { return t.Ending.Err != "" && !c.failsLikeBaseline(t) || !c.isComparable(t) }
	fresh := edited
	if !refuses(edited) {
		var err error
		if fresh, err = c.first(plan, trace.Ending); err != nil {
			return nil, err
		}
	}
	// After a delayed source has arrived, the operator has no reason to report a problem.
	if refuses(fresh) || !maps.Equal(conditions(edited), conditions(fresh)) && !c.Plan.Has(schedule.DelaySources) {
		c.Tally.exempt(HistoryFree, "an edit that the controller refuses")
		return nil, nil
	}
	if c.waitsForWorkload(HistoryFree, fresh) {
		return nil, nil
	}
	c.Tally.evaluate(HistoryFree)
	m := c.historyComparison(edited, fresh)
	diff, err := m.differ(c.runs(plan, trace.Ending), c.runs(c.Plan, trace.Ending))
	masked := len(diff) == 0 && err == nil && c.followsSources()
	if masked {
		diff = c.staleCopies(edited, fresh)
	}
	// If a write-once value differs, everything derived from it differs too.
	if slices.ContainsFunc(diff, func(d state.Difference) bool { return listed(c.Stable, d.Path) }) {
		c.Tally.exempt(HistoryFree, "a key in Subject.Stable that is written once")
		return nil, err
	}
	// recheck keeps the differences that two longer schedules end with too.
	recheck := func(freshPlan, editedPlan schedule.Schedule) {
		var still []state.Difference
		if !masked {
			still, err = m.differ(c.runs(freshPlan, trace.Ending), c.runs(editedPlan, trace.Ending))
		} else if edited, err = c.first(editedPlan, trace.Ending); err == nil {
			still = c.staleCopies(edited, fresh)
		}
		diff = slices.DeleteFunc(diff, func(d state.Difference) bool { return !samePath(still, d) })
	}
	if len(diff) > 0 && err == nil && isWaiting(edited, fresh) {
		var waited schedule.Schedule
		if waited, err = c.withRequeues(fresh); err == nil {
			recheck(plan, waited)
		}
	}
	// Compare again after a grace period. Notices covers slow reactions to a source, and an
	// operator may delete a leftover after a delay.
	if len(diff) > 0 && err == nil && (c.followsSources() || slices.ContainsFunc(diff, isLeftover)) {
		recheck(plan.WithGracePeriod(), c.Plan.WithGracePeriod())
	}
	return diff, err
}

// isWaiting reports whether the edited run has asked to be called much sooner than the fresh one,
// as an operator does that waits for a timer or a maintenance window.
func isWaiting(edited, fresh *trace.Trace) bool {
	wait, usual := edited.Ending.RequeueAfter, fresh.Ending.RequeueAfter
	return wait > 0 && (usual == 0 || wait < usual/2)
}

// withRequeues returns the schedule with those waits added.
func (c *Case) withRequeues(fresh *trace.Trace) (plan schedule.Schedule, err error) {
	const maxWaits = 5
	plan = c.Plan
	for i, edited := 0, c.Trace; err == nil && i < maxWaits && isWaiting(edited, fresh); i++ {
		plan = plan.Then(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Wait, Wait: edited.Ending.RequeueAfter + time.Second})
		edited, err = c.first(plan, trace.Ending)
	}
	return plan, err
}

func (c *Case) followsSources() bool {
	return c.Plan.Has(schedule.EditSources, schedule.EditOutside, schedule.DelaySources)
}

func (c *Case) historyComparison(edited, fresh *trace.Trace) *comparison {
	inFresh := func(id state.ID) bool {
		return slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return sameName(o.ID, id) })
	}
	issued := c.issuedAgain(fresh)
	m := &comparison{Case: c, rule: HistoryFree}
	// If a fresh owner gets a generated password, the edited owner may keep the one in use.
	m.excused = func(d state.Difference) bool {
		return issued != nil && issued(d) || d.InB && d.A != state.Time && state.IsMask(d.A) && c.isConfidential(d.Path)
	}
	m.skip = func(p state.Path) bool {
		mayBeLeftover := p.Kind == "Secret" && (p.Field == state.Exists || strings.HasPrefix(p.Field, "data."))
		return slices.Contains(edited.Owners, p.ID) || p.Kind == state.Outside || p.Kind == "Job" || p.Kind == "Pod" || p.InStatus() ||
			isImmutable(p, fresh.Final.Get(p.ID), edited.Final.Get(p.ID)) || !inFresh(p.ID) && !mayBeLeftover && !hasRandomName(edited, fresh, p.ID)
	}
	sources := sourceHistoryOf(edited)
	m.matters = func(d state.Difference) bool {
		_, ofCertificate := d.Certificate()
		switch {
		case isCounter(d), ofCertificate && d.InA != d.InB, hashesTime(d, fresh, edited), d.InPodTemplate() && d.A == state.Time && !d.InB:
			return false
		case strings.Contains(d.Name, "*") && (d.Field == state.Count || !eachHasOne(edited, fresh, d.ID)):
			return false
		case !inFresh(d.ID):
			return d.Field == state.Exists && c.mustBeDeleted(d.ID, fresh)
		case c.followsSources() && sources.remembers(d):
			return false
		case !d.InA:
			// The operator may keep a random value or a time on purpose.
			return !strings.Contains(d.B, "‹") && !listed(c.Stable, d.Path)
		}
		return d.InA != d.InB || state.WithoutRandom(d.A) != state.WithoutRandom(d.B)
	}
	return m
}

// immutableFields lists, by kind, the prefixes of fields that the API server treats as
// immutable.
var immutableFields = map[string][]string{
	"Deployment":            {"spec.selector."},
	"DaemonSet":             {"spec.selector."},
	"StatefulSet":           {"spec.selector.", "spec.volumeClaimTemplates", "spec.serviceName", "spec.podManagementPolicy"},
	"Service":               {"spec.clusterIP"},
	"PersistentVolumeClaim": {"spec."},
	"RoleBinding":           {"roleRef."},
	"ClusterRoleBinding":    {"roleRef."},
}

// isImmutable reports whether p is an immutable field, or a pod label that has to match a
// selector that differs between a and b.
func isImmutable(p state.Path, a, b state.Object) bool {
	if label, ok := strings.CutPrefix(p.Field, "spec.template.metadata.labels."); ok {
		return a.Fields["spec.selector.matchLabels."+label] != b.Fields["spec.selector.matchLabels."+label]
	}
	return slices.ContainsFunc(immutableFields[p.Kind], func(prefix string) bool { return strings.HasPrefix(p.Field, prefix) })
}

// hasRandomName reports whether id may be the counterpart of an object that
// only the fresh run has.
func hasRandomName(edited, fresh *trace.Trace, id state.ID) bool {
	return slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return o.Kind == id.Kind && !edited.Final.Has(o.ID) })
}

// sameName reports whether id matches an ID with a masked name.
func sameName(id, masked state.ID) bool {
	return id.Kind == masked.Kind && id.Namespace == masked.Namespace &&
		(id.Name == masked.Name || glob.Match(masked.Name, strings.ReplaceAll(id.Name, ".", "-")))
}

// eachHasOne reports whether each run ends with exactly one object of its own that matches
// a masked name. Otherwise it is unclear which objects to compare.
func eachHasOne(a, b *trace.Trace, masked state.ID) bool {
	count := func(t *trace.Trace) (n int) {
		for _, obj := range t.Final {
			if sameName(obj.ID, masked) && (!a.Final.Has(obj.ID) || !b.Final.Has(obj.ID)) {
				n++
			}
		}
		return n
	}
	return count(a) == 1 && count(b) == 1
}

// conditions returns the owners' conditions in the final state.
func conditions(t *trace.Trace) map[state.Path]string {
	return state.Conditions(slices.DeleteFunc(slices.Clone(t.Final), func(o state.Object) bool { return !slices.Contains(t.Owners, o.ID) })...)
}
