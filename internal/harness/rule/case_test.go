package rule

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A situation is one row in the table of a check. To test a new exemption, add a row that names
// it to the table in the _test.go file beside the check.
type situation struct {
	name  string
	steps []schedule.Step
	// with changes the defaults: one sample, one source, every ability and no options.
	with func(*Case)
	// script is called for each run of each schedule that the check asks for.
	script func(*run)

	// These list IDs, with spaces between them.
	findings, notes string
	// exemption is what the row shows. Without it, its notes have to be findings, and the IDs in
	// hides have to be reported too.
	exemption, hides string
	// verify may test more than the IDs.
	verify func(*testing.T, []Finding)
}

var tables = map[*Check][]situation{}

// table adds rows to the table of a check.
func table(check *Check, rows ...[]situation) bool {
	tables[check] = append(tables[check], slices.Concat(rows...)...)
	return true
}

const invariantName = "has-a-password"

var invariant = Invariant(invariantName)

// allRules also has the checks that are not in Table.
func allRules() []Rule {
	all := append(slices.Clone(Table), invariant)
	r := &all[Deterministic.Rank()]
	r.Checks = append(slices.Clip(r.Checks), MapOrder)
	return all
}

func (s situation) newCase() Case {
	c := Case{
		Plan: schedule.Schedule{Owners: []client.Object{database(db.Name, map[string]any{"team": oldTeam})}, Sources: sourceWith(oldPassword), Steps: s.steps},
		Context: &Context{
			Settings: &Settings{Allowed: schedule.Allowed{Can: ^schedule.Abilities(0)}},
			Traces:   fakeTraces(s.script), Comparer: &state.Comparer{}, Effort: state.Thorough, Tally: NewTally(),
			Wanted: func(Name, Place) bool { return true }, Noisy: func(Place) bool { return false },
		},
	}
	c.Samples = c.Plan.Owners
	if s.with != nil {
		s.with(&c)
	}
	if c.Samples != nil {
		c.Plain = c.run(schedule.Schedule{Owners: c.Samples, Sources: c.Plan.Sources})
	}
	c.Trace = c.run(c.Plan)
	return c
}

func judge(t rapid.TB, c Case, rule Name, check *Check) []Finding {
	t.Helper()
	found, err := c.Judge(rule, check)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// idsOf returns the IDs of the findings proper, and those of the notes.
func idsOf(found []Finding) (findings, notes string) {
	for _, f := range found {
		if f.Note == nil {
			findings += " " + f.ID()
		} else {
			notes += " " + f.ID()
		}
	}
	return union(findings), union(notes)
}

func union(lists ...string) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(lists, " ")))), " ")
}

func wantIDs(t *testing.T, what, got, want string) {
	t.Helper()
	if got != union(want) {
		t.Errorf("%s:\n got %s\nwant %s", what, got, union(want))
	}
}

// Not parallel, because a row may take an exemption out of Notes.
func TestTables(t *testing.T) {
	for _, r := range allRules() {
		for _, check := range r.Checks {
			for _, s := range tables[check] {
				t.Run(string(r.Name)+"/"+s.name, func(t *testing.T) { s.test(t, r.Name, check) })
			}
		}
	}
}

func (s situation) test(t *testing.T, rule Name, check *Check) {
	c := s.newCase()
	found := judge(t, c, rule, check)
	findings, notes := idsOf(found)
	wantIDs(t, "findings", findings, s.findings)
	wantIDs(t, "notes", notes, s.notes)
	if s.verify != nil && !t.Failed() {
		s.verify(t, found)
	}
	if s.exemption == "" {
		return
	}

	named := func(x Exemption) bool { return x.Name == s.exemption }
	all := slices.Concat(check.Exemptions, Notes)
	i := slices.IndexFunc(all, named)
	if i < 0 {
		t.Fatalf("the check has no exemption %q", s.exemption)
	}
	x := all[i]
	_, noted := idsOf(slices.DeleteFunc(found, func(f Finding) bool { return f.Note == nil || !named(*f.Note) }))
	if x.Note && noted == "" || !x.Note && s.hides == "" {
		t.Fatalf("the row shows no effect of %s", x.Name)
	}
	if !x.Note && len(c.Tally.Exempted[Use{rule, x.Name, x.Reason}]) == 0 {
		t.Errorf("%s is not in the tally %v", x.Name, c.Tally.Exempted)
	}

	lacking := *check
	lacking.Exemptions = slices.DeleteFunc(slices.Clone(check.Exemptions), named)
	defer func(all []Exemption) { Notes = all }(Notes)
	Notes = slices.DeleteFunc(slices.Clone(Notes), named)
	findings, notes = idsOf(judge(t, s.newCase(), rule, &lacking))
	wantIDs(t, "findings and notes without "+x.Name, union(findings, notes), union(s.findings, s.notes, s.hides))
	if x.Note {
		wantIDs(t, "findings without "+x.Name, findings, union(s.findings, noted))
	}
}

func TestEachCheckAndEachExemptionHasARow(t *testing.T) {
	shows := func(rows []situation, x Exemption) bool {
		return slices.ContainsFunc(rows, func(s situation) bool { return s.exemption == x.Name })
	}
	unlisted := maps.Clone(tables)
	var allRows []situation
	for _, r := range allRules() {
		for i, check := range r.Checks {
			rows := tables[check]
			allRows = append(allRows, rows...)
			delete(unlisted, check)
			if !slices.ContainsFunc(rows, func(s situation) bool { return s.reportedOnlyBy(t, check) }) {
				t.Errorf("check %d of %s needs a row with a finding that no other check reports", i+1, r.Name)
			}
			for _, x := range check.Exemptions {
				if !shows(rows, x) {
					t.Errorf("check %d of %s needs a row with exemption: %q", i+1, r.Name, x.Name)
				}
			}
		}
	}
	for _, x := range Notes {
		if !shows(allRows, x) {
			t.Errorf("Notes needs a row with exemption: %q, in the table of any check", x.Name)
		}
	}
	for _, rows := range unlisted {
		t.Errorf("no rule in Table has the check for the row %q", rows[0].name)
	}
}

func (s situation) reportedOnlyBy(t *testing.T, check *Check) bool {
	if s.findings == "" {
		return false
	}
	alone := strings.Fields(s.findings)
	for _, r := range Table {
		for _, other := range r.Checks {
			if other == check {
				continue
			}
			for _, f := range judge(t, s.newCase(), r.Name, other) {
				alone = slices.DeleteFunc(alone, func(id string) bool { return id == f.ID() })
			}
		}
	}
	return len(alone) > 0
}

// The values of situation.with that several tables use.

func managed(c *Case)        { c.Managed = true }
func asBinary(c *Case)       { c.Can &^= schedule.MoveClock | schedule.SeeReconciles | schedule.SeeErrors }
func neverRollOut(c *Case)   { c.Never = []string{"roll-out"} }
func stablePassword(c *Case) { c.Stable = []string{"password"} }

// The methods below derive a row from one that has a finding.

// dismissed returns a row in which the exemption hides the findings of s.
func (s situation) dismissed(exemption, name string) situation {
	return situation{name: s.name + ", but " + name, steps: s.steps, with: s.with, script: s.script, exemption: exemption, hides: s.findings}
}

// then returns a row whose script goes on with more.
func (s situation) then(more func(*run)) situation {
	s.script = script(s.script, more)
	return s
}

// after returns a row whose script begins with first.
func (s situation) after(first func(*run)) situation {
	s.script = script(first, s.script)
	return s
}

func (s situation) using(with func(*Case)) situation {
	s.with = with
	return s
}

func (s situation) contested() situation {
	s.steps = append(do(schedule.DeleteSources), s.steps...)
	return s.dismissed("contested", "someone withholds the source")
}

// faultsDecide returns the rows for the exemptions of that name.
func (s situation) faultsDecide() []situation {
	hidden := s.dismissed("faults-hide-changes", "the next change comes before it has settled")
	hidden.steps = slices.Concat(s.steps, do(schedule.Wait))
	return []situation{s.contested(), hidden}
}

func (s situation) unsettled() situation {
	return s.dismissed("not-settled", "the last step has left it failing").after(func(r *run) {
		if len(r.plan.Steps) >= len(s.steps) {
			r.keepsFailing("the step broke it")
		}
	})
}

// despiteProblems returns rows in which the operator has a problem in every run. That is not due
// to a step, and so dismisses nothing.
func (s situation) despiteProblems() (rows []situation) {
	for _, problem := range []situation{
		{name: "an error", script: func(r *run) { r.keepsFailing("the backup server is down") }},
		{name: "a false condition", script: func(r *run) { r.notReady("NoBackup") }},
		{name: "a warning", script: func(r *run) { r.warn("NoBackup") }},
	} {
		row := s.after(problem.script).then(problem.script)
		row.name += ", and it has " + problem.name + " anyway"
		rows = append(rows, row)
	}
	return rows
}

var _ = table(invariant.Checks[0], []situation{
	{name: "it is broken", script: breaks(invariantName), findings: invariantName},
	{name: "only another is broken", script: breaks("has-a-label")},
})

func breaks(name string) func(*run) {
	return func(r *run) {
		r.record.Count(func(s *trace.Stats) { s.Invariants[invariantName]++ })
		r.add(trace.Violation{Invariant: name, Err: "there is none"})
	}
}

func TestJudgeReturnsTheErrorOfARunAndNoFinding(t *testing.T) {
	c := passwordReplacedAfterFault.newCase()
	broken := errors.New("the cluster is gone")
	c.Traces = func(schedule.Schedule, trace.Phase, int) ([]*trace.Trace, error) { return nil, broken }
	if found, err := c.Judge(Stable, generatedKeys); !errors.Is(err, broken) || len(found) > 0 {
		t.Errorf("got %d findings and the error %v", len(found), err)
	}
}

func TestJudgeLeavesOutWhatIsKnownOrDoesNotHold(t *testing.T) {
	for name, change := range map[string]func(*Case){
		"the finding is known":            func(c *Case) { c.Wanted = func(Name, Place) bool { return false } },
		"the check does not list a trial": func(c *Case) { c.Plan = c.Plan.Then(do(schedule.Touch)...) },
		"the driver lacks an ability":     asBinary,
	} {
		if found := judge(t, errorDropped.using(change).newCase(), CrashSafe, droppedErrors); len(found) > 0 {
			t.Errorf("%s: got %s", name, found[0].ID())
		}
	}
}
