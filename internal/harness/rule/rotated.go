package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// rotatedWithPassword reports whether d only shows a value that a rotation replaced together with a
// password, such as the second of two user names, where the fresh run still has the first.
func (m *comparison) rotatedWithPassword(d state.Difference) bool {
	var pairs []string
	for _, w := range trace.Writes(m.Trace.Until(trace.Ending)) {
		rotates := w.ByOperator && slices.ContainsFunc(w.Diff, func(o state.Difference) bool { return o.InA && o.InB && m.isConfidential(o.Path) })
		for _, o := range w.Diff {
			last := m.Trace.Final.Get(w.ID).Fields[o.Field]
			if rotates && o.InData() && o.A != "" && last != "" && o.A == m.reference.Final.Get(w.ID).Fields[o.Field] {
				pairs = append(pairs, last, o.A)
			}
		}
	}
	return d.InA && d.InB && strings.NewReplacer(pairs...).Replace(d.B) == d.A
}

// keepsAlgorithm reports whether d is in a certificate's key algorithm, which an owner named until
// an edit cleared that field.
func (m *comparison) keepsAlgorithm(d state.Difference) bool {
	fresh, edited := strings.Split(d.A, ","), strings.Split(d.B, ",") // See content.Usages.
	if _, ok := d.Certificate(); !ok || !strings.HasSuffix(d.Field, ".usages") || fresh[0] == edited[0] || fresh[len(fresh)-1] != edited[len(edited)-1] {
		return false
	}
	for _, w := range trace.All[trace.Write](m.Trace) {
		cleared := func(o state.Difference) bool {
			return guess.Algorithm(o.A) && m.Trace.Final.Get(w.ID).Fields[o.Field] == ""
		}
		if !w.ByOperator && slices.Contains(m.Trace.Owners, w.ID) && slices.ContainsFunc(w.Diff, cleared) {
			return true
		}
	}
	return false
}
