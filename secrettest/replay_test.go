package secrettest_test

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
)

// A search takes hundreds of runs, and a replay of the schedule that it found takes a few.
var (
	// bugs has the shrunk schedule of each bug, in the gallery and in its other forms.
	bugs = &scheduleFile{path: "testdata/schedules/bugs.yaml"}
	// falseAlarms has the shrunk schedules on which a habit or a twin is reported if a rule
	// lacks one of its exemptions. To add one, take the exemption out, and search with -update.
	falseAlarms = &scheduleFile{path: "testdata/schedules/false-alarms.yaml"}
)

// A scheduleFile holds schedules by the name of the subject.
type scheduleFile struct {
	path  string
	mu    sync.Mutex
	saved map[string][]savedSchedule
}

func (f *scheduleFile) read(t *testing.T) map[string][]savedSchedule {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.saved == nil {
		text, err := os.ReadFile(f.path)
		must(t, err)
		must(t, yaml.UnmarshalStrict(text, &f.saved))
	}
	return maps.Clone(f.saved)
}

// set replaces the schedules of one subject, and writes the file.
func (f *scheduleFile) set(t *testing.T, name string, schedules ...savedSchedule) {
	f.read(t)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.saved[name] = schedules
	text, err := yaml.Marshal(f.saved)
	must(t, err)
	write(t, f.path, "# The tests write this file with -update.\n"+string(text))
}

// scheduleOfBug returns the saved schedule on which s breaks a rule. With -update, it first
// searches for one.
func scheduleOfBug(t *testing.T, name string, s subject, rule secrettest.Rule) savedSchedule {
	t.Helper()
	if *update {
		found, plans, err := secrettest.Search(t, s, 1, rule)
		id := ofRule(found, rule).ID
		if id == "" {
			t.Fatalf("want a finding of %q, got %s, %v", rule, found, err)
		}
		bugs.set(t, name, save(t, id, plans[id]))
	}
	saved := bugs.read(t)[name]
	if len(saved) != 1 {
		t.Fatalf("it has %d saved schedules, want one; run this test with -update", len(saved))
	}
	return saved[0]
}

// wantFinding fails the test unless a saved schedule leads to its finding again.
func wantFinding(t *testing.T, s subject, rule secrettest.Rule, saved savedSchedule) {
	t.Helper()
	if found := replay(t, s, rule, saved); ofRule(found, rule).ID != saved.Finding {
		t.Errorf("want %q, found %q; if the bug now needs other steps, run this test with -update", saved.Finding, idsOf(found))
	}
}

func TestSavedSchedulesTellEachBugFromItsTwin(t *testing.T) {
	t.Parallel()
	for _, e := range exhibits {
		for _, mode := range modes {
			name := mode.name + "/" + e.name
			t.Run(name, func(t *testing.T) {
				longIfOperator(t, name)
				t.Parallel()
				saved := scheduleOfBug(t, name, mode.subject(e, false), e.rule)
				if !e.showsByChance() {
					wantFinding(t, mode.subject(e, false), e.rule, saved)
				}
				if alarms := replay(t, mode.subject(e, true), "", saved); len(alarms) > 0 {
					t.Errorf("false alarm:\n%s", alarms)
				}
			})
		}
	}
}

// longIfOperator skips, under -short, the subjects that start a manager in every run.
func longIfOperator(t *testing.T, name string) {
	if strings.HasPrefix(name, "operator/") {
		long(t)
	}
}

func TestSavedFalseAlarmsStayAway(t *testing.T) {
	t.Parallel()
	subjects := habitSubjects()
	for _, e := range exhibits {
		for _, mode := range modes {
			subjects[mode.name+"/"+e.name] = mode.subject(e, true)
		}
	}
	for name, schedules := range falseAlarms.read(t) {
		t.Run(name, func(t *testing.T) {
			longIfOperator(t, name)
			t.Parallel()
			s, ok := subjects[name]
			if !ok {
				t.Fatalf("it is neither a habit nor in the gallery; remove it from %s", falseAlarms.path)
			}
			for _, saved := range schedules {
				if alarms := replay(t, s, "", saved); len(alarms) > 0 {
					t.Errorf("false alarm, on the schedule of %q:\n%s", saved.Finding, alarms)
				}
			}
		})
	}
}

// passesSearch fails the test if a search reports a correct operator. With -update, it
// adds the schedules of those findings to falseAlarms.
func passesSearch(t *testing.T, name string, s subject, seed uint64) bool {
	t.Helper()
	alarms, plans, err := secrettest.Search(t, s, seed, "")
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	if len(alarms) == 0 {
		return true
	}
	t.Errorf("seed %d: false alarm; run with -update to keep its schedule:\n%s", seed, alarms)
	if *update {
		schedules := falseAlarms.read(t)[name]
		for _, alarm := range alarms {
			schedules = append(schedules, save(t, alarm.ID, plans[alarm.ID]))
		}
		falseAlarms.set(t, name, schedules...)
	}
	return false
}

// replay returns the findings of a saved schedule, up to the first of the rule until.
func replay(t *testing.T, s subject, until secrettest.Rule, saved savedSchedule) []secrettest.Finding {
	t.Helper()
	found, err := secrettest.Replay(t, s, until, func(first schedule.Schedule) schedule.Schedule { return saved.load(t, first) })
	must(t, err)
	return found
}

// A savedSchedule is a schedule.Schedule with names in place of its constants.
type savedSchedule struct {
	Finding string            `json:"finding"` // the ID of the finding that it led to
	Owners  []json.RawMessage `json:"owners"`
	Sources []*corev1.Secret  `json:"sources,omitempty"`
	Steps   []savedStep       `json:"steps,omitempty"`
	Twin    bool              `json:"twin,omitempty"`
}

type savedStep struct {
	Op      string           `json:"do"`
	Owner   int              `json:"owner,omitempty"`
	Object  json.RawMessage  `json:"object,omitempty"`
	Sources []*corev1.Secret `json:"sources,omitempty"`
	Fault   string           `json:"fault,omitempty"`
	Call    int              `json:"onCall,omitempty"`
	Count   int              `json:"number,omitempty"`
	Scope   string           `json:"scope,omitempty"`
	Wait    metav1.Duration  `json:"wait,omitzero"`
}

var (
	opNames = map[schedule.Op]string{
		schedule.Reconcile: "Reconcile", schedule.Background: "Background", schedule.Settle: "Settle", schedule.Progress: "Progress",
		schedule.Stall: "Stall", schedule.Restart: "Restart", schedule.Lag: "Lag", schedule.CatchUp: "CatchUp", schedule.Collect: "Collect",
		schedule.Edit: "Edit", schedule.Delete: "Delete", schedule.Recreate: "Recreate", schedule.DropFinalizers: "DropFinalizers",
		schedule.Restore: "Restore", schedule.AddKeys: "AddKeys", schedule.EditSources: "EditSources", schedule.DeleteSources: "DeleteSources",
		schedule.DelaySources: "DelaySources", schedule.EditOutside: "EditOutside", schedule.TakeNames: "TakeNames", schedule.Wait: "Wait",
		schedule.RollOut: "RollOut", schedule.Notice: "Notice", schedule.Touch: "Touch", schedule.AddEntries: "AddEntries",
		schedule.DeleteOutput: "DeleteOutput", schedule.EmptySources: "EmptySources", schedule.LoseSources: "LoseSources",
		schedule.DeleteNamespace: "DeleteNamespace", schedule.AddTwin: "AddTwin", schedule.Age: "Age", schedule.Expire: "Expire",
		schedule.Premake: "Premake", schedule.Upgrade: "Upgrade", schedule.Rename: "Rename", schedule.LongName: "LongName",
		schedule.Intrude: "Intrude", schedule.Punctuate: "Punctuate", schedule.Track: "Track",
		schedule.Misname: "Misname", schedule.EmptyOutput: "EmptyOutput", schedule.AddNamespaces: "AddNamespaces",
	}
	faultNames = map[schedule.FaultKind]string{
		schedule.NoFault: "", schedule.FailRead: "FailRead", schedule.FailWrite: "FailWrite", schedule.LoseReply: "LoseReply",
		schedule.Crash: "Crash", schedule.TakeName: "TakeName", schedule.RaceSource: "RaceSource",
	}
	scopeNames = map[schedule.LagScope]string{schedule.LagSecrets: "", schedule.LagOthers: "LagOthers", schedule.LagAll: "LagAll", schedule.LagBack: "LagBack"}
)

func nameOf[T comparable](t *testing.T, names map[T]string, constant T) string {
	name, ok := names[constant]
	if !ok {
		t.Fatalf("the %T %v has no name to be saved under", constant, constant)
	}
	return name
}

func named[T comparable](t *testing.T, names map[T]string, name string) (constant T) {
	for constant := range names {
		if names[constant] == name {
			return constant
		}
	}
	t.Fatalf("no %T is named %q", constant, name)
	return constant
}

func save(t *testing.T, id string, plan schedule.Schedule) savedSchedule {
	saved := savedSchedule{Finding: id, Sources: plan.Sources, Twin: plan.Twin}
	for _, owner := range plan.Owners {
		saved.Owners = append(saved.Owners, saveOwner(t, owner))
	}
	for _, st := range plan.Steps {
		saved.Steps = append(saved.Steps, savedStep{
			Op: nameOf(t, opNames, st.Op), Owner: st.Owner, Object: saveOwner(t, st.Object), Sources: st.Sources,
			Fault: nameOf(t, faultNames, st.Fault.Kind), Call: st.Fault.N, Count: st.Count,
			Scope: nameOf(t, scopeNames, st.Scope), Wait: metav1.Duration{Duration: st.Wait},
		})
	}
	return saved
}

func saveOwner(t *testing.T, owner client.Object) json.RawMessage {
	if owner == nil {
		return nil
	}
	text, err := json.Marshal(owner)
	must(t, err)
	return text
}

// load returns the schedule for a subject whose first owners are those of first.
func (saved savedSchedule) load(t *testing.T, first schedule.Schedule) schedule.Schedule {
	loadOwner := func(text json.RawMessage) client.Object {
		if text == nil {
			return nil
		}
		owner := reflect.New(reflect.TypeOf(first.Owners[0]).Elem()).Interface().(client.Object)
		must(t, json.Unmarshal(text, owner))
		// The rules know an unedited sample by its address.
		if i := slices.IndexFunc(first.Owners, func(sample client.Object) bool { return reflect.DeepEqual(sample, owner) }); i >= 0 {
			return first.Owners[i]
		}
		return owner
	}
	plan := schedule.Schedule{Sources: saved.Sources, Twin: saved.Twin}
	for _, owner := range saved.Owners {
		plan.Owners = append(plan.Owners, loadOwner(owner))
	}
	for _, st := range saved.Steps {
		plan = plan.Then(schedule.Step{
			Op: named(t, opNames, st.Op), Owner: st.Owner, Object: loadOwner(st.Object), Sources: st.Sources,
			Fault: schedule.Fault{Kind: named(t, faultNames, st.Fault), N: st.Call}, Count: st.Count,
			Scope: named(t, scopeNames, st.Scope), Wait: st.Wait.Duration,
		})
	}
	return plan
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
