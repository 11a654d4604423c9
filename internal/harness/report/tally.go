package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/rule"
)

// Tally returns how often each rule was evaluated, and why its suspicions were dismissed.
func Tally(tally *rule.Tally) string {
	const mostPlaces = 3
	uses := slices.SortedFunc(maps.Keys(tally.Exempted), func(a, b rule.Use) int { return cmp.Compare(a.Exemption+a.Reason, b.Exemption+b.Reason) })
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(tally.Evaluated)) {
		fmt.Fprintf(&b, "  %-14s evaluated %d times\n", name, tally.Evaluated[name])
		for _, use := range uses {
			if use.Rule != name {
				continue
			}
			var places []string
			for _, place := range tally.Exempted[use] {
				if text := cmp.Or(place.String(), "a whole schedule"); len(places) < mostPlaces && !slices.Contains(places, text) {
					places = append(places, text)
				}
			}
			fmt.Fprintf(&b, "    dismissed %s (%s, %d times): %s\n", strings.Join(places, ", "), use.Exemption, len(tally.Exempted[use]), use.Reason)
		}
	}
	return b.String()
}
