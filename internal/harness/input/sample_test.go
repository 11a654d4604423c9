package input_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

func TestAnEditOfAPolicyIsAloneInItsStep(t *testing.T) {
	crd := strings.Replace(crdYAML, "{tls: {type: boolean},", `{tls: {type: boolean}, debug: {type: boolean},
      deletionPolicy: {type: string, enum: [Retain]}, imagePullPolicy: {type: string, enum: [Never]},`, 1)
	in := fromManifests(crd, database)
	changed := func(obj client.Object) (fields []string) {
		for _, d := range state.Between(state.Flatten(in.Samples()[0]), state.Flatten(obj)) {
			fields = append(fields, d.Field)
		}
		return fields
	}
	rapid.Check(t, func(t *rapid.T) {
		var policies [][]string
		var surveyed []string
		for _, st := range in.Survey(rapid.IntRange(2, 6).Draw(t, "steps")) {
			if fields := changed(st.Object); slices.Contains(fields, "spec.deletionPolicy") {
				policies = append(policies, fields)
			} else {
				surveyed = append(surveyed, fields...)
			}
		}
		if d := cmp.Diff([][]string{{"spec.deletionPolicy"}}, policies); d != "" || !slices.Contains(surveyed, "spec.imagePullPolicy") {
			t.Fatalf("the other steps edit %q; steps with the policy (-want +got):\n%s", surveyed, d)
		}
		r := seeded(rapid.Uint64().Draw(t, "seed"))
		if fields := changed(in.Edit(r, in.First(r), 0)); slices.Contains(fields, "spec.deletionPolicy") {
			t.Fatalf("a random edit changes %q", fields)
		}
	})
}

func TestASampleKeepsOnlyTheFinalizersThatTheOperatorRemoves(t *testing.T) {
	in := fromManifests(crdYAML, strings.Replace(database, "name: main", "name: main, finalizers: [example.com/ours, example.com/theirs, orphan]", 1))
	sample := in.Samples()[0]
	must(0, in.KeepFinalizers(func(trial schedule.Schedule) (state.State, error) {
		if len(trial.Owners[0].GetFinalizers()) != 3 || !trial.Has(schedule.Delete) {
			t.Errorf("the trial does not delete the sample as written: %+v", trial)
		}
		left := trial.Owners[0].DeepCopyObject().(client.Object)
		left.SetFinalizers([]string{"example.com/theirs"})
		return state.State{state.Flatten(left)}, nil
	}))
	for _, obj := range []client.Object{sample, in.Survey(1)[0].Object} {
		if d := cmp.Diff([]string{"example.com/ours"}, obj.GetFinalizers()); d != "" {
			t.Errorf("finalizers (-want +got):\n%s", d)
		}
	}
	if notes := in.Notes(); len(notes) != 1 || !strings.Contains(notes[0], "example.com/theirs") {
		t.Errorf("got the notes %q, want one about the other finalizer", notes)
	}
}
