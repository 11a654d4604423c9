package rule

import (
	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
)

// guessableDigests finds an unsalted digest of a password outside a Secret.
var guessableDigests = &Check{
	When: isUndisturbed, Find: findDigests,
	Advice: "Whoever reads the digest can test guesses of the password. Use an HMAC with a key that is stored in a Secret, or record the Secret's resourceVersion.",
	Exemptions: []Exemption{
		{Name: "cannot-be-guessed", Reason: "The operator has generated the password, and the digest is not in a status."},
		{Name: "restarts-pods", Note: true, Reason: "The digest is in a pod template, where most operators put one."},
	},
}

func findDigests(c *Case) (found []Finding) {
	x := exposureOf(c.Trace)
	for _, v := range c.Trace.Values().All {
		if !c.isConfidential(v.Path) || len(v.Text) > longestPassword || guess.Repetitive(v.Text) {
			continue
		}
		for _, s := range x.containing(content.Digests(v.Text)) {
			if _, inSecret := s.path.DataKey(); inSecret {
				continue
			}
			f := c.leak("an unsalted digest of %q in %s reaches %s", v, s, x.at[s])
			f.Diff = nil // The report would show the digest.
			f.Quote = ""
			switch {
			case !v.Given && !s.path.InStatus():
				f.excuse = "cannot-be-guessed"
			case s.path.InPodTemplate():
				f.excuse = "restarts-pods"
			}
			found = append(found, f)
		}
	}
	return found
}
