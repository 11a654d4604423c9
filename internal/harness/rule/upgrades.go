package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var afterUpgrade = []schedule.Op{schedule.Upgrade}

// upgradedCredentials finds a credential of the previous release that this one replaces.
var upgradedCredentials = &Check{
	Trials: afterUpgrade, When: having(schedule.Upgrade), Final: true,
	Find:       func(c *Case) []Finding { return c.lostCredentials(schedule.Upgrade, "the upgrade replaces %q in %s") },
	Advice:     "This release looks under another name or key, or for a label that the previous one did not set. Read the old place first.",
	Exemptions: credentialsMayChange,
}

// upgradedState finds what a fresh install has, and an upgraded one lacks.
var upgradedState = &Check{
	Trials: afterUpgrade, When: having(schedule.Upgrade), Final: true,
	Find: func(c *Case) []Finding {
		if failed := c.newProblem("after the upgrade"); failed != nil {
			return failed
		}
		return c.split(Finding{
			At: c.Trace.End(), Diff: c.differ(c.Plan.With(), c.Plan), Sides: [2]string{"fresh", "upgraded"},
			What: "after the upgrade, a Secret lacks what a fresh install has",
		})
	},
	Advice: "The new key or setting is written only when the Secret is created. Add what is missing to one that exists.",
	Exemptions: []Exemption{
		{
			Name: "not-content", Reason: "The field is no value of a Secret, or its key is in " + option.Stable + ".",
			Path: func(m *comparison, p state.Path) bool {
				_, inCertificate := p.Certificate()
				return p.Kind != "Secret" || !p.InData() && !inCertificate && p.Field != state.Exists || listed(m.Stable, p)
			},
		},
		{
			Name: "keeps-what-it-had", Reason: "It keeps a Secret's name, a key or a value that a fresh install would not have.",
			Field: func(m *comparison, d state.Difference) bool {
				if !m.Trace.Final.Has(d.ID) {
					return countObjects(m.Trace, func(id state.ID) bool { return id.Kind == "Secret" && !m.reference.Final.Has(id) }) > 0
				}
				onlyFresh, onlyUpgraded := d.Lines()
				return !d.InA || d.InB && len(onlyFresh) <= len(onlyUpgraded)
			},
		},
	},
}

// upgradedPods finds an upgrade that replaces pods, although nothing that they read has changed.
var upgradedPods = &Check{
	Trials: afterUpgrade, When: having(schedule.Upgrade), Final: true, Find: findUpgradeRollouts,
	Advice: "The digest in the pod template is computed in another way. Keep the stored one for as long as the data is the same.",
	Exemptions: []Exemption{{
		Name: "has-a-reason", Reason: "The pod template gains a field or changes in more than a digest, or the data of a Secret or a ConfigMap that it refers to changes.",
	}},
}

func findUpgradeRollouts(c *Case) (found []Finding) {
	var newData []string
	rollouts := map[state.ID][]state.Difference{}
	for _, w := range trace.Writes(trace.After(c.Trace.Until(trace.Ending), schedule.Upgrade)) {
		for _, d := range w.Diff {
			if d.InData() {
				newData = append(newData, d.Name)
			} else if w.ByOperator && !w.Created && d.InPodTemplate() {
				rollouts[d.ID] = append(rollouts[d.ID], d)
			}
		}
	}
	for _, obj := range c.Trace.Final {
		diff := rollouts[obj.ID]
		if len(diff) == 0 {
			continue
		}
		f := c.finding(c.Trace, diff[0].Path, fmt.Sprintf("the upgrade replaces the pods of %s, though nothing that they read has changed", obj.ID))
		f.What += "; only " + diff[0].Field + " has" // A diff would show digests of passwords.
		isMore := func(d state.Difference) bool {
			return !d.InA || !isStamp(d) || !isMetadata(d) && !guess.DigestVariable(obj.Fields[strings.TrimSuffix(d.Field, "value")+"name"])
		}
		if slices.ContainsFunc(diff, isMore) || slices.ContainsFunc(newData, func(name string) bool { return mentions(name, obj) }) {
			f.excuse = "has-a-reason"
		}
		found = append(found, f)
	}
	return found
}
