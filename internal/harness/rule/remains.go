package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// This file says which remains of earlier versions HistoryFree allows.

func isLeftover(d state.Difference) bool { return d.Field == state.Exists && !d.InA }

func isSurplus(fresh *trace.Trace, id state.ID) bool {
	return id.Kind != "Secret" && countNamed(fresh, id) == 0
}

var leftoverSecrets = []Exemption{
	{
		Name: "leftover-object", Reason: "An edit leaves an object behind that is no Secret.",
		Field: func(m *comparison, d state.Difference) bool { return isSurplus(m.reference, d.ID) },
		Path: func(m *comparison, p state.Path) bool {
			// An object that only the fresh run has may be the same one, under another random name.
			return isSurplus(m.reference, p.ID) && countObjects(m.reference, func(id state.ID) bool { return id.Kind == p.Kind && !m.Trace.Final.Has(id) }) == 0
		},
	},
	{
		Name: "retained", Reason: "A leftover Secret is in " + option.Retained + ".",
		Cause: ofLeftover(func(m *comparison, id state.ID) bool { return slices.Contains(m.Trace.Retained, id) }),
	},
	{
		Name: "old-version", Reason: "A leftover Secret is immutable, or is named like an old version. Pods or a rollback may need it.",
		Cause: ofLeftover(func(m *comparison, id state.ID) bool {
			isNewer := func(o state.ID) bool {
				return o.Kind == id.Kind && guess.Unversioned(o.Name) == guess.Unversioned(id.Name)
			}
			return m.Trace.Final.Get(id).Fields["immutable"] != "" || countObjects(m.reference, isNewer) > 0
		}),
	},
	{
		Name: "refused-from-the-start", Cause: ofLeftover((*comparison).refusesFresh),
		Reason: "A fresh owner lacks a Secret because the operator answers its spec with a warning or a different condition.",
	},
}

func ofLeftover(applies func(*comparison, state.ID) bool) func(*comparison, state.Difference) bool {
	return func(m *comparison, d state.Difference) bool { return isLeftover(d) && applies(m, d.ID) }
}

func (m *comparison) refusesFresh(state.ID) bool {
	warns := func(t *trace.Trace) []string { return warnings(t.Until(trace.Ending)) }
	for i, st := range m.Plan.Steps {
		if i > 0 && st.Op != schedule.Edit {
			continue
		}
		unedited := m.run(m.Plan.With(m.Plan.Steps[:i]...))
		newWarning := slices.ContainsFunc(warns(m.reference), func(reason string) bool { return !slices.Contains(warns(unedited), reason) })
		if newWarning || state.ConditionsChanged(conditions(unedited), conditions(m.reference)) {
			return true
		}
	}
	return false
}

var historyNotes = []Exemption{
	{
		Name: "policy-retains", Note: true, Finding: (*Case).retainsByPolicy,
		Reason: "An edit leaves a Secret behind, and the owner has a policy with a value like `Retain`.",
	},
	{
		Name: "leftover-credential", Note: true, Finding: (*Case).leavesCredential,
		Reason: "A leftover Secret holds a generated value or a copy of one, and its deletion might lose that.",
	},
	{
		Name: "last-applied-password", Note: true, Finding: (*Case).awaitsServer,
		Reason: "A Secret keeps the old password, and the edit has made the operator poll, or no pod uses the Secret and it is named like a record. " +
			"A server that is absent here may have to accept the new one first.",
	},
}

func (c *Case) retainsByPolicy(f Finding) bool {
	for _, owner := range c.Trace.Owners {
		for field, value := range c.Trace.Final.Get(owner).Fields {
			if f.Path.Field == state.Exists && c.Trace.Final.Has(f.Path.ID) && guess.PolicyValue(value) && !guess.OtherKind(field) {
				return true
			}
		}
	}
	return false
}

func (c *Case) leavesCredential(f Finding) bool {
	if f.Path.Field != state.Exists || c.run(c.fresh()).Final.Has(f.Path.ID) {
		return false
	}
	for p, text := range c.Trace.Final.Get(f.Path.ID).Data() {
		if listed(c.Stable, p) || state.MaskTimes(text) != state.MaskTimes(c.rerun(trace.Ending).Final.Get(p.ID).Fields[p.Field]) {
			return true
		}
	}
	return false
}

func (c *Case) awaitsServer(f Finding) bool {
	text := c.Trace.Final.Get(f.Path.ID).Fields[f.Path.Field]
	isCopy := slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool { return v.Path != f.Path && v.Text == text })
	isRecord := guess.LastApplied(f.Place.Name+"."+f.Path.Field) && !usedByPods(c.Trace, f.Path.ID)
	return f.Path.Kind == "Secret" && isCopy && (isRecord || isWaiting(c.Trace, c.run(c.fresh())))
}

// usedByPods reports whether a pod template refers to a Secret.
func usedByPods(t *trace.Trace, secret state.ID) bool {
	for _, obj := range t.Final {
		for field, value := range obj.Fields {
			if value == secret.Name && (state.Path{Field: field}).InPodTemplate() && strings.Contains(strings.ToLower(field), "secret") {
				return true
			}
		}
	}
	return false
}
