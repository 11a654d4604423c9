package rule

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// NoFallback is broken when the operator stores a substitute for what it could not
// read, even for a while.
var NoFallback = define(Rule{
	Name: "no-fallback", Harm: 85, NeedsOnlyFinal: true,
	Advice: "The error of a read is logged or dropped, and the reconcile goes on without the value. " +
		"Pods that start before the repair get what was stored. Return the error before anything is written.",
})

func init() { NoFallback.Check = checkNoFallback }

func checkNoFallback(c *Case) ([]Finding, error) {
	switch {
	case c.Plan.Has(schedule.DelaySources):
		return c.invented()
	case c.Plan.Contested() || !c.Plan.Paced() || c.Plan.Has(schedule.Lag):
		return nil, nil
	}
	return c.passingMistakes()
}

// passingMistakes returns what a reconcile stores after a failed read, and a later one
// takes back, where the run without the fault has no such detour.
func (c *Case) passingMistakes() (found []Finding, _ error) {
	for i, e := range c.Trace.Until(trace.Ending) {
		struck, ok := e.Fact.(trace.Struck)
		if !ok || struck.Fault != schedule.FailRead {
			continue
		}
		c.Tally.evaluate(NoFallback)
		var mistakes []state.Difference
		for _, d := range c.takenBack(i) {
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
			What: "its " + struck.Call + " fails, and it stores wrong content until a later reconcile",
		})...)
	}
	return found, nil
}

// repeats is in how many runs a mistake has to show, and how many must be free of it
// without the fault. Map order also changes a file and changes it back.
const repeats = 4

func (c *Case) isMistake(d state.Difference) (bool, error) {
	for n := 1; n <= repeats; n++ {
		calm, err := c.Traces(c.Plan.Calm(), trace.Ending, n)
		if err != nil {
			return false, err
		}
		faulty, err := c.Traces(c.Plan, trace.Ending, n)
		if err != nil {
			return false, err
		}
		with, without := faulty[n-1], calm[n-1]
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

// lacksSetting reports whether the mistake has lost a line that one run always has,
// and that the other is sometimes without.
func lacksSetting(faulty, calm *trace.Trace, mistake state.Difference) bool {
	always := func(t *trace.Trace, line string) bool {
		return !slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Path == mistake.Path && !strings.Contains(v.Text, line) })
	}
	lost, _ := mistake.Lines()
	return slices.ContainsFunc(lost, func(line string) bool { return always(calm, line) && !always(faulty, line) })
}

// splitAtReconcile returns the entries up to the end of the reconcile that is under
// way, and those from there to the next change of the world.
func splitAtReconcile(entries []trace.Entry) (during, later []trace.Entry) {
	if end := slices.IndexFunc(entries, is[trace.Change]); end >= 0 {
		entries = entries[:end]
	}
	end := slices.IndexFunc(entries, is[trace.Reconciled]) + 1
	return entries[:end], entries[end:]
}

func is[F trace.Fact](e trace.Entry) bool { _, ok := e.Fact.(F); return ok }

// takenBack returns the data that a reconcile stores from an entry on, and that later
// ones replace, with the later value as A.
func (c *Case) takenBack(from int) (all []state.Difference) {
	during, later := splitAtReconcile(c.Trace.Until(trace.Ending)[from:])
	final := map[state.Path]state.Difference{}
	for _, w := range trace.Writes(later) {
		for _, d := range w.Loud() {
			final[d.Path] = d
		}
	}
	for _, w := range trace.Writes(during) {
		if w.Kind == state.Outside && !slices.ContainsFunc(during, is[trace.Sent]) {
			continue // It was written before the read, and is seen only now.
		}
		for _, d := range w.Loud() {
			last, replaced := final[d.Path]
			if _, data := d.DataKey(); !replaced || !data && (!d.InPodTemplate() || c.Noisy(c.place(d.Path)) || c.churned()) {
				continue
			}
			mistake := state.Difference{Path: d.Path, A: last.B, InA: last.InB, B: d.B, InB: d.InB}
			timeless := mistake
			timeless.A, timeless.B = state.Timeless(mistake.A), state.Timeless(mistake.B)
			onlyA, onlyB := timeless.Lines()
			// A credential that is issued again is no mistake, and one that is lost is Stable's concern.
			reissued := generated(c.Trace, d.Path, d.B) && generated(c.Trace, d.Path, last.B) && len(d.B) == len(last.B)
			if len(onlyA)+len(onlyB) > 0 && !reissued {
				all = append(all, mistake)
			}
		}
	}
	return all
}

// invented returns the values that stand in for a source's password until it arrives.
// An optional source may be left out meanwhile.
func (c *Case) invented() (found []Finding, _ error) {
	c.Tally.evaluate(NoFallback)
	prompt, err := c.first(c.Plan.With(), trace.Ending)
	if err != nil {
		return nil, err
	}
	meanwhile := trace.After(c.Trace.Entries, schedule.DelaySources)
	if end := slices.IndexFunc(meanwhile, is[trace.Arrival]); end >= 0 {
		meanwhile = meanwhile[:end]
	}
	for at, w := range trace.Writes(meanwhile) {
		for _, d := range w.Loud() {
			for _, v := range prompt.Values().All {
				key, _ := v.DataKey()
				if !v.Given || v.Kind != "Secret" || !c.isConfidential(v.Path) && (trace.PublicKey(key) || !c.isConfidential(d.Path)) {
					continue
				}
				wanted := prompt.Final.Get(d.ID).Fields[d.Field]
				if d.Path == v.Path {
					wanted = v.Text
				}
				// Other text may hold a plain word by chance.
				byChance := trace.PlainWord(v.Text) && (wanted != v.Text || !c.isConfidential(d.Path))
				if d.InData() && !d.InA && !byChance && standsIn(d.B, wanted, v) {
					d.A, d.InA = wanted, true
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
	return listed(c.Confidential, p) || trace.ConfidentialKey(key) && !trace.PublicKey(key) && !listed(c.Public, p)
}

// leadIn is how much of the text before a value tells its place in a file.
const leadIn = 12

// standsIn reports whether text has something else at the place where wanted has v, or
// a hash where wanted has that of v.
func standsIn(text, wanted string, v *trace.Value) bool {
	if wanted == v.Text {
		return text != ""
	}
	for _, form := range v.Forms() {
		before, after, found := strings.Cut(wanted, form)
		if !found {
			continue
		}
		// Within base64, the letters before the form depend on the value too.
		before = strings.TrimRightFunc(before, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
		before = before[max(strings.LastIndex(before, "\n")+1, len(before)-leadIn):]
		_, rest, there := strings.Cut(text, before)
		if before == "" || !there || strings.Count(wanted, before) > 1 {
			return wanted == form && text != ""
		}
		rest, _, _ = strings.Cut(rest, "\n")
		return rest != "" && (after == "" || rest[0] != after[0])
	}
	hashes := content.Hashes(wanted)
	return len(content.Hashes(text)) >= len(hashes) && slices.ContainsFunc(hashes, func(hash string) bool { return content.MadeFrom(hash, v.Text) })
}
