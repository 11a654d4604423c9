package rule

import (
	"slices"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestSiteIsTheLastWriteOfTheFieldOrElseOfTheObject(t *testing.T) {
	at := func(line int) trace.Stack { return trace.Stack{{File: "controller.go", Line: line}} }
	writes := func(line int, id state.ID, field string) func(*run) {
		return func(r *run) { r.write(trace.Write{ID: id, ByOperator: true, Site: at(line)}, field, r.random()) }
	}
	fails := func(line int) func(*run) { return func(r *run) { r.add(trace.Failed{ID: auth, Site: at(line)}) } }
	password := state.Path{ID: auth, Field: "data.password"}

	for name, tc := range map[string]struct {
		path          state.Path
		before, after func(*run)
		want          trace.Stack
	}{
		"the field":             {password, script(writes(1, auth, "data.password"), writes(2, auth, "data.password"), writes(3, auth, "labels.a")), script(), at(2)},
		"only the object":       {password, script(writes(1, auth, "labels.a"), writes(2, auth, "labels.b"), writes(3, hashes, "data.password")), script(), at(2)},
		"a later write":         {password, writes(1, auth, "data.password"), writes(2, auth, "data.password"), at(1)},
		"someone else's write":  {password, script(writes(1, auth, "data.password"), otherSets(auth, "data.password", "theirs")), script(), at(1)},
		"only a failed write":   {password, fails(1), script(), at(1)},
		"a write that is known": {password, script(writes(1, auth, "labels.a"), fails(2)), script(), at(1)},
		"a refused write":       {state.Path{ID: auth, Field: refused}, script(writes(1, auth, "labels.a"), fails(2)), script(), at(2)},
		"no write":              {password, writes(1, hashes, "data.password"), script(), nil},
		"the outside store": {
			state.Path{ID: store, Field: "data.db"}, func(r *run) { r.add(trace.OutsideWrite{Site: at(1)}); r.set(store, "data.db", "new") }, script(), at(1),
		},
	} {
		f := findingBetween(tc.before, tc.after)
		f.Path = tc.path
		if got := f.Site(); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestLastErrorIsTheLastUpToTheFinding(t *testing.T) {
	fails := func(err string) func(*run) { return func(r *run) { r.keepsFailing(err) } }
	if got := findingBetween(script(fails("first"), fails("second"), (*run).reconciled), fails("later")).LastError(); got != "second" {
		t.Errorf("got %q, want the second error", got)
	}
	if got := findingBetween((*run).reconciled, fails("later")).LastError(); got != "" {
		t.Errorf("got %q, want none", got)
	}
}

// findingBetween returns a finding at the moment between two scripts.
func findingBetween(before, after func(*run)) Finding {
	f := Finding{Trace: situation{script: script(before, func(r *run) { r.add(trace.Restarted{}) }, after)}.newCase().Trace}
	for at := range trace.All[trace.Restarted](f.Trace) {
		f.At = at
	}
	return f
}
