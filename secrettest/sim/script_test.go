package sim_test

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A script is a fixed series of calls, and the reason of its last answer.
type script struct {
	want string
	ops  []operation
}

func callsOn(kind string) func(verb string, edits ...edit) operation {
	return func(verb string, edits ...edit) operation {
		return operation{Verb: verb, Kind: kind, Name: "a", Form: "unstructured", Manager: "one", Version: verb == "update", Edits: edits}
	}
}

func onStatus(op operation) operation { op.Status = true; return op }

func by(manager string, op operation) operation { op.Manager = manager; return op }

func compareScripts(t *testing.T, scripts map[string]script) {
	for name, s := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.compare(t)
		})
	}
}

func (s script) compare(t *testing.T) {
	plane := still.Get(t)
	answers := compare(t, &actor{client: plane.Client, namespace: plane.Namespace(t)}, s.ops)
	if len(answers) < len(s.ops) {
		t.Fatalf("only %d calls were compared", len(answers))
	}
	if got := answers[len(answers)-1].Reason; got != s.want {
		t.Errorf("all clusters answered %s, want %s", got, s.want)
	}
}

// someLabel spares a Job a write that only the real server makes: it stores a
// Job that had no labels anew, the first time that it is written back.
var someLabel = edit{"metadata|labels|some", `"label"`}

// genWrites draws a create and further writes to one object.
func genWrites(fields [][]edit, kind string) *rapid.Generator[[]operation] {
	call := callsOn(kind)
	genEdits := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) edit {
		return rapid.SampledFrom(rapid.SampledFrom(fields).Draw(t, "field")).Draw(t, "edit")
	}), 1, 3)
	genWrite := rapid.Custom(func(t *rapid.T) operation {
		op := call(rapid.SampledFrom([]string{"update", "apply", "merge"}).Draw(t, "verb"), genEdits.Draw(t, "edits")...)
		op.Form = rapid.SampledFrom([]string{"unstructured", "typed"}).Draw(t, "form")
		op.Manager = rapid.SampledFrom([]string{"one", "two"}).Draw(t, "manager")
		op.Force = rapid.Bool().Draw(t, "force")
		if op.Status = oneIn(t, 5, "status"); op.Status {
			// Given a spec of the wrong shape, the real server ignores it, but drops all managedFields.
			op.Edits = slices.DeleteFunc(op.Edits, func(e edit) bool { return strings.HasPrefix(e.Path, "spec|") && e.Path != "spec|copies" })
		}
		op.Strict = oneIn(t, 4, "strict")
		return op
	})
	return rapid.Custom(func(t *rapid.T) []operation {
		first := call("create", someLabel, genEdits.Draw(t, "first")[0])
		return slices.Concat([]operation{first}, rapid.SliceOfN(genWrite, 3, 8).Draw(t, "writes"))
	})
}

// compareSeeded checks only a share of rapid's usual number of series, because
// the real server is slow. So few need a seed that is known to reach both answers.
func compareSeeded(t *testing.T, percent int, gen *rapid.Generator[[]operation]) {
	plane := still.Get(t)
	for name, change := range map[string]func(uint64) uint64{
		"rapid.seed":   func(seed uint64) uint64 { return max(seed, 1) },
		"rapid.checks": func(checks uint64) uint64 { return max(checks, 100) * uint64(percent) / 100 },
	} {
		before := flag.Lookup(name).Value.String()
		value, err := strconv.ParseUint(before, 10, 64)
		must(t, err)
		must(t, flag.Set(name, strconv.FormatUint(change(value), 10)))
		t.Cleanup(func() { must(t, flag.Set(name, before)) })
	}
	seen := map[string]int{}
	rapid.Check(t, func(rt *rapid.T) {
		for _, answer := range compare(rt, &actor{client: plane.Client, namespace: plane.Namespace(t)}, gen.Draw(rt, "operations")) {
			seen[answer.Reason]++
		}
	})
	if !t.Failed() && (seen["OK"] == 0 || seen["Invalid"] == 0) {
		t.Errorf("answers compared: %v; want both OK and Invalid", seen)
	}
}
