package rule

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// afterFailedRead finds content that a reconcile stores after a failed read, and that a later
// reconcile corrects.
var afterFailedRead = &Check{
	Final: true, Find: findTemporaryMistakes,
	When: func(c *Case) bool { return trace.Has[trace.InjectedFailure](c.Trace) && !c.Plan.Has(schedule.Lag) },
	Advice: "The error of a read is logged or dropped, and the reconcile goes on without the value. " +
		"Pods that start before the repair get what was stored. Return the error before anything is written.",
	Exemptions: append(slices.Clip(faultsDecide),
		Exemption{
			Name: "reissued", Reason: "It replaces one generated credential with another. `stable` reports a lost one.",
			Finding: func(c *Case, f Finding) bool {
				return !slices.ContainsFunc(f.Diff, func(d state.Difference) bool {
					return len(d.A) != len(d.B) || !generated(c.Trace, d.Path, d.A) || !generated(c.Trace, d.Path, d.B)
				})
			},
		},
		Exemption{
			Name: "also-without-faults", Reason: "The run without the fault stores the same content, or changes the field as often.",
			Finding: func(c *Case, f Finding) bool { return !slices.ContainsFunc(f.Diff, c.isMistake) },
		},
	),
}

func findTemporaryMistakes(c *Case) (found []Finding) {
	for i, e := range c.Trace.Until(trace.Ending) {
		if injected, _ := e.Fact.(trace.InjectedFailure); injected.Fault == schedule.FailRead {
			found = append(found, c.split(Finding{
				At: e.At, Diff: c.correctedLater(i), Sides: [2]string{"right", "stored for a while"},
				What: "its " + injected.Call + " fails, and it stores wrong content until a later reconcile",
			})...)
		}
	}
	return found
}

// isMistake requires several runs with the fault to show a mistake, and as many without it not
// to. One run is not enough, because map order can also change a file and change it back.
func (c *Case) isMistake(d state.Difference) bool {
	const repeats = 4
	for n := range repeats {
		with, without := c.traces(c.Plan, trace.Ending, n+1)[n], c.traces(c.Plan.WithoutFaults(), trace.Ending, n+1)[n]
		shows := changes(with.Until(trace.Ending), d.Path) > changes(without.Until(trace.Ending), d.Path) && without.Values().Find(d.Path, d.B) == nil
		if c.isNoisy(d.Path) {
			shows = lacksSetting(with, without, d)
		}
		if !shows {
			return false
		}
	}
	return true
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
			if !replaced || !d.InData() && (!d.InPodTemplate() || c.isNoisy(d.Path) || c.churned()) {
				continue
			}
			if onlyA, onlyB := (state.Difference{A: state.MaskTimes(last.B), B: state.MaskTimes(d.B)}).Lines(); len(onlyA)+len(onlyB) > 0 {
				all = append(all, state.Difference{Path: d.Path, A: last.B, InA: last.InB, B: d.B, InB: d.InB})
			}
		}
	}
	return all
}

// forLateSource finds values that the operator stores in place of a source's password until
// the source arrives. It may leave a setting out meanwhile, because the source may be optional.
var forLateSource = &Check{
	Final: true, When: having(schedule.DelaySources), Find: findSubstitutes,
	Advice: "A Secret that the user names often arrives after the resource, from a GitOps tool or a secret store. " +
		"Wait for it, and generate a value only if the resource names none. If the Secret is optional by design, use " + option.Never("delete-source") + ".",
	Exemptions: []Exemption{{
		Name: "creates-the-source", Note: true, Reason: "It creates the missing Secret itself, under the name that the user gave, so that all who read it agree.",
		Finding: func(c *Case, f Finding) bool {
			return slices.ContainsFunc(c.Plan.Sources, func(source *corev1.Secret) bool {
				return slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool { return v.ID == state.IDOf(source) && !v.Given && in(f.Diff[0].B)(v) })
			})
		},
	}},
}

func findSubstitutes(c *Case) (found []Finding) {
	undelayed := c.run(c.Plan.With())
	meanwhile := trace.After(c.Trace.Entries, schedule.DelaySources)
	if end := slices.IndexFunc(meanwhile, is[trace.Arrival]); end >= 0 {
		meanwhile = meanwhile[:end]
	}
	for at, w := range trace.Writes(meanwhile) {
		for _, d := range w.Disruptive() {
			for _, v := range undelayed.Values().All {
				key, _ := v.DataKey()
				confidential := c.isConfidential(v.Path) || !guess.PublicKey(key) && c.isConfidential(d.Path)
				if !d.InData() || d.InA || !v.Given || v.Kind != "Secret" || !confidential {
					continue
				}
				wanted := undelayed.Final.Get(d.ID).Fields[d.Field]
				if d.Path == v.Path {
					wanted = v.Text
				}
				// Other text may contain a plain word by chance.
				byChance := guess.PlainWord(v.Text) && (wanted != v.Text || !c.isConfidential(d.Path))
				if !byChance && isSubstitute(d.B, wanted, v) {
					found = append(found, Finding{
						Path: d.Path, At: at, Diff: []state.Difference{{Path: d.Path, A: wanted, InA: true, B: d.B, InB: true}}, Sides: [2]string{"with the source", "without"},
						What: fmt.Sprintf("while %s is missing, it stores a value of its own in place of that Secret's %q", v.ID, key),
					})
				}
			}
		}
	}
	return found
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
