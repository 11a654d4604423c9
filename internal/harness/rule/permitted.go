package rule

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/role"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// missingPermissions finds a request that the operator's role lacks, and that it cannot do without.
// A second owner may be in a namespace that a Role is not meant for.
var missingPermissions = &Check{
	Trials: schedule.Trials(schedule.AddTwin, schedule.LongName, schedule.Intrude, schedule.Upgrade),
	When:   func(c *Case) bool { return c.Role != nil }, Find: findDenied,
	Advice: "Add the verb to the role. A read through the manager's client needs list and watch, in every namespace that the cache covers.",
	Exemptions: []Exemption{
		{
			Name: "does-without", Reason: "If the request is refused, the operator does the same work without an error, and no informer keeps asking.",
			Finding: func(c *Case, f Finding) bool { return !c.needs(f.fact.(trace.Denied), f.Trace) && !keepsAsking(f) },
		},
		{
			Name: "reads-live-instead", Note: true, Reason: "An informer never syncs and keeps logging that, but the operator does its work without it.",
			Finding: func(c *Case, f Finding) bool {
				denied := f.fact.(trace.Denied)
				denied.Verb = "list"
				return !c.Role.Allows(denied.Request) && !c.RealTime && !c.needs(denied, f.Trace)
			},
		},
	},
}

func denials(t *trace.Trace) (all []trace.Denied) {
	for _, denied := range trace.All[trace.Denied](t) {
		all = append(all, denied)
	}
	return all
}

// findDenied runs the schedule again for each resource that the role lacks a verb on, and refuses
// only the requests for that resource. One missing permission then hides no other.
func findDenied(c *Case) (found []Finding) {
	all := denials(c.Trace)
	for _, denied := range all {
		place := Place{Kind: denied.Target(), Field: denied.Verb}
		if !c.Wanted(c.rule, place) || slices.ContainsFunc(found, func(f Finding) bool { return f.Place == place }) {
			continue
		}
		plan := c.Plan
		plan.Enforced = true
		for _, other := range all {
			if other.Target() != denied.Target() && !slices.Contains(plan.Spared, other.Permission()) {
				plan.Spared = append(plan.Spared, other.Permission())
			}
		}
		f := Finding{Place: place, Trace: c.traces(plan, trace.Deletion, 1)[0], fact: denied}
		f.What = fmt.Sprintf("the operator needs to %s, and its role lacks that verb", denied.Permission())
		if denied.Informer {
			f.What = fmt.Sprintf("the operator's cache needs to %s, and its role lacks that verb", denied.Permission())
		}
		if denied.Namespace == "" && c.Role.Allows(inNamespace(denied.Request, c.Trace.Owners[0].Namespace)) {
			f.What += " outside some namespaces"
		}
		for at, d := range trace.All[trace.Denied](f.Trace) {
			if d.Permission() == denied.Permission() {
				f.At = at
				f.fact = d
				found = append(found, f)
				break
			}
		}
	}
	return found
}

func inNamespace(req role.Request, namespace string) role.Request {
	req.Namespace = namespace
	return req
}

func keepsAsking(f Finding) bool { return f.fact.(trace.Denied).Informer }

// needs reports whether the refusal of a request in a run has left work undone or caused a problem.
func (c *Case) needs(denied trace.Denied, refused *trace.Trace) bool {
	if isWrite := !slices.Contains([]string{"get", "list", "watch"}, denied.Verb); isWrite && writesTo(c.Trace, denied.Object) > writesTo(refused, denied.Object) {
		return true
	}
	return len(refused.Final) < len(c.Trace.Final) || troubles(refused) > troubles(c.Trace) || problemOf(refused, c.Trace) != ""
}

// troubles counts the times that the operator has ended with an error, and the Secrets that it has left behind.
func troubles(t *trace.Trace) (n int) {
	for _, e := range t.Entries {
		if result, _ := e.Fact.(trace.SettleResult); result.Err != "" || result.Verdict != trace.Settled || is[trace.Leftover](e) {
			n++
		}
	}
	return n
}

// cannotWatch is for an operator that has to poll.
var cannotWatch = Exemption{
	Name: "may-not-watch", Reason: "Its role does not let it watch the Secret, so it has to poll.",
	Finding: func(c *Case, f Finding) bool {
		loss, isLoss := f.fact.(trace.Loss)
		watch := role.Request{Verb: "watch", GroupResource: corev1.Resource("secrets"), Namespace: f.Path.Namespace, Name: f.Path.Name}
		return !c.Role.Allows(watch) && (!isLoss || loss.Back)
	},
}

// writesTo counts the operator's writes to an object, or to any of its kind if id has no name.
func writesTo(t *trace.Trace, id state.ID) (n int) {
	for _, w := range trace.All[trace.Write](t) {
		if w.ByOperator && (w.ID == id || id.Name == "" && w.Kind == id.Kind) {
			n++
		}
	}
	return n
}
