package rule

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// NoFallback is broken when the operator stores a substitute for a value that it could not
// read, even temporarily.
var NoFallback = define(Rule{
	Name: "no-fallback", Harm: 85, NeedsOnlyFinal: true,
	Advice: "The error of a read is logged or dropped, and the reconcile goes on without the value. " +
		"Pods that start before the repair get what was stored. Return the error before anything is written.",
})

func init() { NoFallback.Check = checkNoFallback }

func checkNoFallback(c *Case) ([]Finding, error) {
	switch {
	case c.Plan.Has(schedule.DelaySources):
		return c.substitutes()
	case c.Plan.Contested() || !c.Plan.SettlesAfterFaults() || c.Plan.Has(schedule.Lag):
		return nil, nil
	}
	return c.temporaryMistakes()
}

// temporaryMistakes finds content that a reconcile stores after a failed read and that a
// later reconcile corrects. It ignores content that the run without the fault also stores.
func (c *Case) temporaryMistakes() (found []Finding, _ error) {
	for i, e := range c.Trace.Until(trace.Ending) {
		injected, ok := e.Fact.(trace.InjectedFailure)
		if !ok || injected.Fault != schedule.FailRead {
			continue
		}
		c.Tally.evaluate(NoFallback)
		var mistakes []state.Difference
		for _, d := range c.correctedLater(i) {
			if !c.Wanted(NoFallback, c.place(d.Path)) {
				continue
			}
			sure, err := c.isMistake(d)
			if err != nil {
				return nil, err
			}
			if sure {
				mistakes = append(mistakes, d)
			}
		}
		found = append(found, c.split(Finding{
			Rule: NoFallback, At: e.At, Diff: mistakes, Sides: [2]string{"right", "stored for a while"},
			What: "its " + injected.Call + " fails, and it stores wrong content until a later reconcile",
		})...)
	}
	return found, nil
}

// repeats is the number of runs that must show a mistake with the fault, and the number
// that must not show it without. One run is not enough, because map order can also change a
// file and change it back.
const repeats = 4

func (c *Case) isMistake(d state.Difference) (bool, error) {
	for n := 1; n <= repeats; n++ {
		faultFree, err := c.Traces(c.Plan.WithoutFaults(), trace.Ending, n)
		if err != nil {
			return false, err
		}
		faulty, err := c.Traces(c.Plan, trace.Ending, n)
		if err != nil {
			return false, err
		}
		with, without := faulty[n-1], faultFree[n-1]
		if c.Noisy(c.place(d.Path)) {
			if !lacksSetting(with, without, d) {
				return false, nil
			}
		} else if changes(with.Until(trace.Ending), d.Path) <= changes(without.Until(trace.Ending), d.Path) || d.InB && without.Values().Find(d.Path, d.B) != nil {
			return false, nil
		}
	}
	return true, nil
}

// lacksSetting reports whether the mistake dropped a line that the fault-free run always
// has and that the faulty run sometimes lacks.
func lacksSetting(faulty, faultFree *trace.Trace, mistake state.Difference) bool {
	always := func(t *trace.Trace, line string) bool {
		return !slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Path == mistake.Path && !strings.Contains(v.Text, line) })
	}
	lost, _ := mistake.Lines()
	return slices.ContainsFunc(lost, func(line string) bool { return always(faultFree, line) && !always(faulty, line) })
}

// splitAtReconcile returns the entries up to the end of the current reconcile, and the
// entries from there to the next [trace.Change].
func splitAtReconcile(entries []trace.Entry) (during, later []trace.Entry) {
	if end := slices.IndexFunc(entries, is[trace.Change]); end >= 0 {
		entries = entries[:end]
	}
	end := slices.IndexFunc(entries, is[trace.Reconciled]) + 1
	return entries[:end], entries[end:]
}

func is[F trace.Fact](e trace.Entry) bool { _, ok := e.Fact.(F); return ok }

// correctedLater returns the data that the current reconcile stores from the entry at index
// from onwards, and that later reconciles replace. A is the later value.
func (c *Case) correctedLater(from int) (all []state.Difference) {
	during, later := splitAtReconcile(c.Trace.Until(trace.Ending)[from:])
	final := map[state.Path]state.Difference{}
	for _, w := range trace.Writes(later) {
		for _, d := range w.Disruptive() {
			final[d.Path] = d
		}
	}
	for _, w := range trace.Writes(during) {
		if w.Kind == state.Outside && !slices.ContainsFunc(during, is[trace.OutsideWrite]) {
			continue // This was written before the failed read, and only observed after it.
		}
		for _, d := range w.Disruptive() {
			last, replaced := final[d.Path]
			if _, data := d.DataKey(); !replaced || !data && (!d.InPodTemplate() || c.Noisy(c.place(d.Path)) || c.churned()) {
				continue
			}
			mistake := state.Difference{Path: d.Path, A: last.B, InA: last.InB, B: d.B, InB: d.InB}
			withoutTimes := mistake
			withoutTimes.A = state.MaskTimes(mistake.A)
			withoutTimes.B = state.MaskTimes(mistake.B)
			onlyA, onlyB := withoutTimes.Lines()
			// A reissued credential is not a mistake, and Stable covers a lost one.
			reissued := generated(c.Trace, d.Path, d.B) && generated(c.Trace, d.Path, last.B) && len(d.B) == len(last.B)
			if len(onlyA)+len(onlyB) > 0 && !reissued {
				all = append(all, mistake)
			}
		}
	}
	return all
}

// substitutes finds values that the operator stores in place of a source's password until
// the source arrives. The operator may omit an optional source in the meantime.
func (c *Case) substitutes() (found []Finding, _ error) {
	c.Tally.evaluate(NoFallback)
	undelayed, err := c.first(c.Plan.With(), trace.Ending)
	if err != nil {
		return nil, err
	}
	meanwhile := trace.After(c.Trace.Entries, schedule.DelaySources)
	if end := slices.IndexFunc(meanwhile, is[trace.Arrival]); end >= 0 {
		meanwhile = meanwhile[:end]
	}
	for at, w := range trace.Writes(meanwhile) {
		for _, d := range w.Disruptive() {
			for _, v := range undelayed.Values().All {
				key, _ := v.DataKey()
				if !v.Given || v.Kind != "Secret" || !c.isConfidential(v.Path) && (guess.PublicKey(key) || !c.isConfidential(d.Path)) {
					continue
				}
				wanted := undelayed.Final.Get(d.ID).Fields[d.Field]
				if d.Path == v.Path {
					wanted = v.Text
				}
				// Other text may contain a plain word by chance.
				byChance := guess.PlainWord(v.Text) && (wanted != v.Text || !c.isConfidential(d.Path))
				if d.InData() && !d.InA && !byChance && isSubstitute(d.B, wanted, v) {
					d.A = wanted
					d.InA = true
					found = append(found, Finding{
						Rule: NoFallback, Place: c.place(d.Path), At: at, Diff: []state.Difference{d}, Sides: [2]string{"with the source", "without"},
						What: fmt.Sprintf("while %s is missing, it stores a value of its own in place of that Secret's %q", v.ID, key),
						Advice: "A Secret that the user names often arrives after the resource, from a GitOps tool or a secret store. " +
							"Wait for it, and generate a value only if the resource names none. " +
							"If the Secret is optional by design, put secrettest.DeleteSource into Subject.Never.",
					})
				}
			}
		}
	}
	return found, nil
}

func (c *Case) isConfidential(p state.Path) bool {
	key, _ := p.DataKey()
	return listed(c.Confidential, p) || guess.Password(key) && !listed(c.Public, p)
}

// leadIn is how many bytes before a value are used to locate it in a file.
const leadIn = 12

// isSubstitute reports whether text has a different value at the position where wanted has
// v, or a hash where wanted has the hash of v.
func isSubstitute(text, wanted string, v *trace.Value) bool {
	if wanted == v.Text {
		return text != ""
	}
	for _, form := range v.Forms() {
		before, after, found := strings.Cut(wanted, form)
		if !found {
			continue
		}
		// In base64, the characters just before the match also depend on the value.
		before = strings.TrimRightFunc(before, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
		before = before[max(strings.LastIndex(before, "\n")+1, len(before)-leadIn):]
		_, result, there := strings.Cut(text, before)
		if before == "" || !there || strings.Count(wanted, before) > 1 {
			return wanted == form && text != ""
		}
		result, _, _ = strings.Cut(result, "\n")
		return result != "" && (after == "" || result[0] != after[0])
	}
	hashes := content.Hashes(wanted)
	return len(content.Hashes(text)) >= len(hashes) && slices.ContainsFunc(hashes, func(hash string) bool { return content.MadeFrom(hash, v.Text) })
}
