package glob_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/glob"
)

func TestOnlyTheStarIsSpecial(t *testing.T) {
	chars := rapid.SampledFrom([]rune("aaab/?[\\\né"))
	rapid.Check(t, func(t *rapid.T) {
		part := rapid.StringOfN(chars, 0, 2, -1)
		pattern := strings.Join(rapid.SliceOfN(part, 1, 4).Draw(t, "parts"), "*")
		filled := strings.ReplaceAll(pattern, "*", part.Draw(t, "filling"))
		oracle := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		for _, text := range []string{filled, filled + "b", rapid.StringOfN(chars, 0, 5, -1).Draw(t, "text")} {
			if got, want := glob.Match(pattern, text), oracle.MatchString(text); got != want {
				t.Fatalf("Match(%q, %q) = %t, want %t", pattern, text, got, want)
			}
		}
	})
}
