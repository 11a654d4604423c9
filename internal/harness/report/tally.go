package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/secretkit/secretkit/internal/harness/rule"
)

// Tally returns one line for each rule, with how often it was evaluated and which
// exemptions applied.
func Tally(rules []*rule.Rule, tally *rule.Tally) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, r := range slices.SortedFunc(slices.Values(rules), func(a, b *rule.Rule) int { return strings.Compare(a.Name, b.Name) }) {
		line := fmt.Sprintf("  %s\tevaluated %d times", r.Name, tally.Evaluated[r.Name])
		separator := "\texempted: "
		for _, reason := range slices.Sorted(maps.Keys(tally.Exempted[r.Name])) {
			line += fmt.Sprintf("%s%s (%d)", separator, reason, tally.Exempted[r.Name][reason])
			separator = "; "
		}
		_, _ = fmt.Fprintln(w, line) // A strings.Builder does not fail.
	}
	_ = w.Flush()
	return b.String()
}
