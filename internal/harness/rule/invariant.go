package rule

import "github.com/secretkit/secretkit/internal/harness/trace"

// Invariant returns the rule that reports one of the author's invariants.
func Invariant(name string) *Rule {
	r := &Rule{Name: name, Harm: 80}
	r.Check = func(c *Case) ([]Finding, error) {
		c.Tally.Evaluated[name] += c.Trace.Invariants[name]
		for at, v := range trace.All[trace.Violation](c.Trace) {
			if v.Invariant == name {
				return []Finding{{Rule: r, At: at, What: v.Err}}, nil
			}
		}
		return nil, nil
	}
	return r
}
