package rule

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Converges is broken by an operator that never settles, panics, or keeps failing without faults.
var Converges = define(Rule{
	// Trials omits Notice, which restarts the operator at every step.
	Name: "converges", Harm: 70, Cause: 60, Trials: everyTrial[1:],
	Advice: "Each reconcile computes a new value, such as a salted hash, or undoes a default of the server's. Compare before writing.",
})

func init() { Converges.Check = checkConverges }

func checkConverges(c *Case) (found []Finding, _ error) {
	for at, p := range trace.All[trace.Panic](c.Trace) {
		place := Place{Kind: "panic"}
		if len(p.Stack) > 0 {
			// A closure is named after the function that it was inlined into, so use the
			// file name.
			place.Name = path.Base(p.Stack[0].Function)
			if isClosure(place.Name) {
				place.Name = path.Base(p.Stack[0].File)
			}
		}
		found = append(found, Finding{Rule: Converges, Place: place, At: at, What: "the reconciler panics: " + p.Value, Panic: &p})
	}
	trial, tried := c.Plan.Trial()
	if tried && trial != schedule.DeleteNamespace {
		return found, nil // After a trial, a correct operator may fail or wait.
	}
	for at, result := range trace.All[trace.SettleResult](c.Trace) {
		c.Tally.evaluate(Converges)
		f := Finding{Rule: Converges, At: at, Place: Place{Kind: result.Owner.Kind, Name: ownerName}}
		switch {
		case result.Verdict != trace.Settled && result.Excused != "":
			c.Tally.exempt(Converges, result.Excused)
		case result.Verdict == trace.Settled && result.Err != "":
			c.Tally.exempt(Converges, "a terminal error")
		case tried && at.Phase == trace.Ending && result.Held.Name != "":
			f.Place = c.place(state.Path{ID: result.Held, Field: "finalizers"})
			f.What = fmt.Sprintf("the namespace was deleted %s ago, and %s still has the finalizers %q", c.waited("days"), result.Held, result.Finalizers)
			if result.Err != "" {
				f.What += ": " + result.Err
			}
			f.Advice = "The clean-up reads a Secret or another object that was deleted first, or creates one, which the namespace no longer allows. " +
				"Let the finalizer go when what it needs is gone, or protect that with a finalizer of its own."
			if !c.failsLikeBaseline(c.Trace) {
				found = append(found, f)
			}
		case tried:
		case result.Verdict == trace.Changing:
			f.What = fmt.Sprintf("it still makes changes after %d reconciles without faults", result.Reconciles)
			f.Diff = result.Diff
			f.Sides = [2]string{"before", "after"}
			found = append(found, c.split(f)...)
		case result.Verdict == trace.Blocking:
			f.Place.Field = "finalizers"
			f.What = fmt.Sprintf("%s was deleted %s ago, and still has the finalizers %q", result.Owner, c.waited("days"), result.Finalizers)
			f.Advice = "The clean-up waits for something that never comes, or no code removes the finalizer."
			found = append(found, f)
		case result.Verdict == trace.Failing:
			failure, err := c.failure(f, result)
			if err != nil {
				return nil, err
			}
			found = append(found, failure...)
		}
	}
	return found, nil
}

// failure completes f for an operator that keeps returning errors. It returns nothing if
// the errors are exempt.
func (c *Case) failure(f Finding, result trace.SettleResult) ([]Finding, error) {
	f.What = "it keeps failing without faults: " + result.Err
	if w := result.Refused; w != nil && strings.Contains(result.Err, w.Name) && !c.quotesEdit(result.Err) {
		f.Place = c.place(state.Path{ID: w.ID, Field: "refused"})
		f.Advice = "It repeats a write that the server refuses, such as a change to an immutable field. " +
			"Replace the object, or return a reconcile.TerminalError for input that no retry can fix."
		if w.Reason == string(metav1.StatusReasonAlreadyExists) {
			f.Advice = "It creates an object that exists. Check that it looks for the object first, under the same kind and name, " +
				"and that the object passes the cache's filters."
		}
		return []Finding{f}, nil
	}
	if refused, err := c.refusesEdit(result); refused || err != nil {
		c.Tally.exempt(Converges, "an error for an edit of a sample, which it also returns when created that way")
		return nil, err
	}
	f.Place.Field = errorPattern(c.Trace, result)
	f.Advice = "It needs an object that does not exist, or retries input that is wrong. Add what it needs to Subject.Manifests or " +
		"Subject.Objects, and return a reconcile.TerminalError for input that no retry can fix."
	if strings.Contains(result.Err, "dial tcp") {
		f.Advice = "It calls an outside service. Give it a fake in Subject.Setup. If it calls only pods that are ready, " +
			"secrettest.RollOut in Subject.Never keeps them from starting."
	}
	return []Finding{f}, nil
}

// quotesEdit reports whether an error quotes text that an edit added to a sample. For
// example, a valid label key may be invalid as a Secret's data key.
func (c *Case) quotesEdit(err string) bool {
	return c.Plain != nil && slices.ContainsFunc(quoted.FindAllString(err, -1), func(text string) bool {
		text = "." + strings.Trim(text, `"`) + "\n"
		return strings.Contains(c.Trace.Values().Inputs, text) && !strings.Contains(c.Plain.Values().Inputs, text)
	})
}

// refusesEdit reports whether an edited sample fails in the same way when it is created in
// that form. A schema allows specs that cannot work. For example, a flag may need a Secret
// that no manifest provides.
func (c *Case) refusesEdit(result trace.SettleResult) (bool, error) {
	if c.Plain == nil || sameFailure(c.Plain, c.Plain.Ending, c.Trace, result) {
		return false, nil
	}
	plan := c.Plan.With()
	versions := []schedule.Schedule{plan}
	for _, st := range c.Plan.Steps {
		if st.Object != nil {
			plan = plan.WithOwner(st.Owner, st.Object)
			versions = append(versions, plan)
		}
	}
	for _, version := range versions {
		if slices.Equal(version.Owners, c.Samples) {
			continue
		}
		fresh, err := c.first(version, trace.Ending)
		if err != nil || sameFailure(fresh, fresh.Ending, c.Trace, result) {
			return err == nil, err
		}
	}
	return false, nil
}

var (
	isClosure = regexp.MustCompile(`\.func\d`).MatchString
	quoted    = regexp.MustCompile(`"[^"]*"|‹[^›]*›`)
	plainWord = regexp.MustCompile(`^[A-Za-z]+[:,.]?$`).MatchString
)

// errorPattern returns the first plain words of an error.
func errorPattern(t *trace.Trace, result trace.SettleResult) string {
	err, owner := t.Values().Scrub(result.Err), result.Owner.Name
	words := []string{"error"}
	for w := range strings.FieldsSeq(quoted.ReplaceAllString(err, "")) {
		if bare := strings.TrimRight(w, ":,."); plainWord(w) && bare != owner && len(words) <= 5 {
			words = append(words, strings.ToLower(bare))
		}
	}
	return strings.Join(words, "-")
}
