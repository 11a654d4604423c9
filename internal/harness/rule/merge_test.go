package rule

import (
	"slices"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// finding returns a finding about a field, which the steps show.
func finding(rule Name, id state.ID, field string, steps ...schedule.Step) Finding {
	return Finding{Rule: rule, Path: state.Path{ID: id, Field: field}, Place: Place{id.Kind, id.Name, field}, Plan: schedule.Schedule{Steps: steps}}
}

func TestSameCause(t *testing.T) {
	panicking := func(f Finding) Finding { f.Panic = &trace.Panic{}; return f }
	noted := func(name string, f Finding) Finding { f.Note = &Exemption{Name: name}; return f }
	advised := func(f Finding) Finding { f.Advice = "Do something else."; return f }
	laterWrite := schedule.Step{Fault: schedule.Fault{Kind: schedule.FailWrite, N: 2}}
	label := finding(HistoryFree, auth, "labels", editTeam)
	crash := finding(Converges, db, "a", editTeam)

	for name, tc := range map[string]struct {
		a, b Finding
		want bool
	}{
		"two rules": {label, finding(CrashSafe, auth, "labels", editTeam), false},

		"two panics after the same steps": {panicking(crash), panicking(finding(Converges, db, "b", editTeam)), true},
		"two panics after other steps":    {panicking(crash), panicking(finding(Converges, db, "a", switchPolicy)), false},
		"a panic and a failure":           {panicking(crash), crash, false},

		"two notes with one reason": {noted("a", label), noted("a", finding(HistoryFree, server, "spec.replicas", editSource)), true},
		"notes with two reasons":    {noted("a", label), noted("b", label), false},
		"a note and a finding":      {noted("a", label), label, false},

		"two effects of one fault":  {finding(CrashSafe, auth, "labels", failedWrite), advised(finding(CrashSafe, settings, "data.url", failedWrite)), true},
		"the effects of two faults": {finding(CrashSafe, auth, "labels", failedWrite), finding(CrashSafe, settings, "data.url", laterWrite), false},

		"two additions that one Secret loses": {finding(HandsOff, auth, addedMetadata), advised(finding(HandsOff, auth, "others-finalizers")), true},
		"additions that two Secrets lose":     {finding(HandsOff, auth, addedMetadata), finding(HandsOff, hashes, "others-finalizers"), false},
		"a lost addition and a taken name":    {finding(HandsOff, auth, addedMetadata), finding(HandsOff, auth, takenName), false},

		"two orphans after faults":    {finding(NoOrphans, auth, "", failedWrite), finding(NoOrphans, hashes, "", failedRead), true},
		"one field with other advice": {label, advised(label), false},

		"two keys of one Secret":         {finding(Stable, auth, "data.a", failedRead), finding(Stable, auth, "data.b", failedRead), true},
		"two keys after other steps":     {finding(Stable, auth, "data.a", failedRead), finding(Stable, auth, "data.b", failedWrite), false},
		"two keys of two Secrets":        {finding(Stable, auth, "data.a", failedRead), finding(Stable, hashes, "data.b", failedRead), false},
		"two keys that are in map order": {finding(Deterministic, auth, "data.a"), finding(Deterministic, auth, "data.b"), false},

		"one field of two objects, after like edits":  {label, finding(HistoryFree, hashes, "labels", schedule.Step{Op: schedule.Settle}, switchPolicy), true},
		"one field of two objects, after like faults": {finding(Stable, auth, "data.a", failedWrite), finding(Stable, hashes, "data.a", laterWrite), true},
		"one field, after other kinds of change":      {label, finding(HistoryFree, hashes, "labels", editSource), false},
		"one field, after other kinds of fault":       {finding(Stable, auth, "data.a", failedWrite), finding(Stable, hashes, "data.a", failedRead), false},
		"labels and annotations":                      {label, finding(HistoryFree, hashes, "annotations", editTeam), true},
		"labels and a key":                            {label, finding(HistoryFree, auth, "data.a", editTeam), false},
	} {
		if ab, ba := tc.a.SameCause(tc.b), tc.b.SameCause(tc.a); ab != tc.want || ba != tc.want {
			t.Errorf("%s: got %t, and in reverse %t; want %t", name, ab, ba, tc.want)
		}
	}
}

func TestMergeKeepsTheOrderAndFollowsMergedFindings(t *testing.T) {
	var got []string
	for _, f := range Merge([]Finding{
		finding(Stable, auth, "data.a"),
		finding(HistoryFree, hashes, "labels"),
		finding(Stable, auth, "data.b"),
		finding(HistoryFree, auth, "labels"),
		finding(Stable, hashes, "data.b"), // It has the cause of the third, and only so that of the first.
		finding(Quiet, auth, "data.a"),
	}) {
		got = append(got, f.ID())
	}
	want := []string{
		"stable:{Secret/main-auth:data.a,Secret/main-auth:data.b,Secret/main-users:data.b}",
		"history-free:{Secret/main-auth,Secret/main-users}:labels",
		"quiet:Secret/main-auth:data.a",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFindingExplainsItsSymptoms(t *testing.T) {
	file, echo := finding(Deterministic, auth, "data.users"), Place{"Deployment", "main", "hash"}
	file.Diff = make([]state.Difference, 1)
	file.Echoes = []Place{echo}
	stale := file
	stale.Rule = HistoryFree
	note := stale
	note.Note = &Exemption{Name: "leftover-credential"}
	for name, tc := range map[string]struct {
		f     Finding
		rule  Name
		place Place
		want  bool
	}{
		"itself":                        {file, Deterministic, file.Place, true},
		"a symptom of a symptom":        {file, Quiet, file.Place, true},
		"its cause":                     {file, Stable, file.Place, false},
		"another place":                 {file, Quiet, Place{Kind: "Service"}, false},
		"an echo that varies with it":   {file, Deterministic, echo, true},
		"an echo with its own history":  {stale, HistoryFree, echo, false},
		"a note, after different steps": {note, HistoryFree, note.Place, false},
	} {
		if got := tc.f.Explains(tc.rule, tc.place); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestEachRuleComesBeforeItsSymptoms(t *testing.T) {
	var earlier []Name
	for _, r := range CausesFirst() {
		if r.SymptomOf != "" && !slices.Contains(earlier, r.SymptomOf) {
			t.Errorf("%s comes before its cause %s", r.Name, r.SymptomOf)
		}
		earlier = append(earlier, r.Name)
	}
	if len(earlier) != len(Table) {
		t.Errorf("got only %q", earlier)
	}
}

func TestANoteAboutARestoreHidesNoFindingInItsPlace(t *testing.T) {
	f := finding(NoOrphans, auth, "")
	if !f.Explains(HistoryFree, f.Place) {
		t.Fatal("a finding does not explain its symptom")
	}
	if f.Note = (&Exemption{Name: "only-after-a-restore"}); f.Explains(HistoryFree, f.Place) || f.Explains(NoOrphans, f.Place) {
		t.Error("a note explains a finding")
	}
}
