package rule

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
)

const unrelated = "not-about-secrets"

// Notes are applied after the exemptions of every check.
var Notes = []Exemption{
	{
		Name: unrelated, Note: true, Finding: (*Case).isUnrelated,
		Reason: "The difference is not in a Secret or a settings file, refers to none, and neither causes nor misses a restart of pods.",
	},
	{
		Name: "policy-switched", Note: true, Finding: (*Case).followsPolicy,
		Reason: "The harness has switched a field of the sample whose name or value suggests a policy, and the operator may be following it.",
	},
}

// isUnrelated reports whether a rule that compares whole objects has found only differences
// that have nothing to do with Secrets.
func (c *Case) isUnrelated(f Finding) bool {
	if len(f.Diff) == 0 || !f.Varies() && f.Rule != HistoryFree && f.Rule != CrashSafe {
		return false
	}
	return !slices.ContainsFunc(f.Diff, func(d state.Difference) bool {
		switch {
		case d.Kind == state.Outside, d.Kind == "Secret", d.Kind == "ConfigMap" && d.InData():
			return true
		case d.InPodTemplate() && (f.Varies() || isStamp(d) && d.InA):
			return true
		case slices.Contains(f.Trace.Owners, d.ID) && workloads(f.Trace) == 0: // Secrets are all that it manages.
			return true
		}
		values := f.Trace.Values()
		namesSecret := func(name string) bool {
			return name != d.Name && f.Trace.Final.Has(state.ID{Kind: "Secret", Namespace: d.Namespace, Name: name})
		}
		return guess.AboutSecrets(d.Kind) || guess.AboutSecrets(d.Field) && (strings.Contains(strings.ToLower(d.Field), "secret") || !isMetadata(d)) ||
			namesSecret(d.A) || namesSecret(d.B) || values.Scrub(d.A+d.B) != d.A+d.B
	})
}

// followsPolicy reports whether the schedule switches a policy that could ask for the finding.
// No policy asks for a leak, a failure or map order.
func (c *Case) followsPolicy(f Finding) bool {
	if slices.Contains([]Name{NoLeak, Converges, Deterministic}, f.Rule) || f.Path == (state.Path{}) {
		return false
	}
	for _, version := range c.versions() {
		for i, owner := range version.Owners {
			if c.SwitchesPolicy(i, owner) {
				return true
			}
		}
	}
	return false
}

// SwitchesPolicy reports whether a version of owner i differs from its sample in a policy.
func (s *Settings) SwitchesPolicy(i int, owner client.Object) bool {
	if s.Samples == nil {
		return false
	}
	if i >= len(s.Samples) { // It is a twin of the first.
		i = 0
	}
	return slices.ContainsFunc(state.Between(state.Flatten(s.Samples[i]), state.Flatten(owner)), func(d state.Difference) bool { return guess.Policy(d.Field) || guess.PolicyValue(d.B) })
}
