package harness

import (
	"cmp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/glob"
	"github.com/secretkit/secretkit/internal/harness/rule"
)

// A found is a finding together with the check function that can reproduce it.
type found struct {
	rule.Finding
	check     func(*rule.Case) ([]rule.Finding, error)
	confirmed bool // a replay reproduced it; only used for a binary
}

// varies reports whether the finding's place and its echoes differ between any two runs.
func (f found) varies() bool {
	return len(f.Diff) > 0 && slices.Contains([]*rule.Rule{rule.Deterministic, rule.Converges, rule.Quiet}, f.Rule)
}

// withStrongestCheck returns the finding with the check that is most likely to reproduce
// it. The normal check of Deterministic stops early if the first runs happen to agree.
func (f found) withStrongestCheck() found {
	if f.Rule == rule.Deterministic {
		f.check = rule.MapOrder
	}
	return f
}

// explains reports whether a finding of r at p would have the same cause.
func (f found) explains(r *rule.Rule, p rule.Place) bool {
	return f.Rule.Explains(r) && (f.Place == p || (f.varies() || f.Rule != r) && slices.Contains(f.Echoes, p))
}

func (f found) makesNoisy(p rule.Place) bool {
	return f.varies() && (f.Place == p || slices.Contains(f.Echoes, p))
}

type findings []found

func (all *findings) explain(r *rule.Rule, p rule.Place) bool {
	return slices.ContainsFunc(*all, func(f found) bool { return f.explains(r, p) })
}

func (all *findings) noisy(p rule.Place) bool {
	return slices.ContainsFunc(*all, func(f found) bool { return f.makesNoisy(p) })
}

// isSymptom reports whether a later finding explains the finding at index i. Earlier
// findings need no check, because a finding that they explain is never added.
func (all *findings) isSymptom(i int) bool {
	f := (*all)[i]
	return slices.ContainsFunc((*all)[i+1:], func(later found) bool { return later.explains(f.Rule, f.Place) })
}

// matching returns the entries of Ignore that accept a finding.
func matching(ignore []string, f rule.Finding) []string {
	return slices.DeleteFunc(slices.Clone(ignore), func(entry string) bool {
		return !slices.ContainsFunc(expand(entry), func(id string) bool { return accepts(id, f) })
	})
}

// filter drops the symptoms that were found before their cause, and the findings that
// ignore accepts. It returns the rest, most harmful first.
func (all *findings) filter(ignore []string) (kept []found, accepted, unmatched []string) {
	matched := map[string]bool{}
	for i, f := range *all {
		entries := matching(ignore, f.Finding)
		for _, entry := range entries {
			matched[entry] = true
		}
		switch {
		case all.isSymptom(i):
		case len(entries) > 0:
			accepted = append(accepted, f.ID())
		default:
			kept = append(kept, f)
		}
	}
	harm := func(f found) int {
		if f.Place.Kind == "Secret" {
			return 2*f.Rule.Harm + 1
		}
		return 2 * f.Rule.Harm
	}
	slices.SortStableFunc(kept, func(a, b found) int { return cmp.Or(cmp.Compare(harm(b), harm(a)), cmp.Compare(a.ID(), b.ID())) })
	slices.Sort(accepted)
	return kept, accepted, slices.DeleteFunc(slices.Clone(ignore), func(entry string) bool { return matched[entry] })
}

// expand returns an entry of Ignore, plus one entry for each object listed between its
// braces.
func expand(entry string) []string {
	entry = strings.TrimSpace(entry)
	all := []string{entry}
	before, rest, _ := strings.Cut(entry, "{")
	if names, after, ok := strings.Cut(rest, "}"); ok {
		for name := range strings.SplitSeq(names, ",") {
			all = append(all, before+strings.TrimSpace(name)+after)
		}
	}
	return all
}

// accepts reports whether an entry of Ignore matches a finding, or is the exact ID of a
// finding that would explain it. Some seeds find a symptom and miss its cause.
func accepts(entry string, f rule.Finding) bool {
	if glob.Match(entry, f.ID()) {
		return true
	}
	return slices.ContainsFunc(rule.All(), func(r *rule.Rule) bool {
		cause := f
		cause.Rule = r
		return r.Explains(f.Rule) && cause.ID() == entry
	})
}
