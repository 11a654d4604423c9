package schedule

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// Outputs are what the operator has made once it has settled for the first time.
type Outputs struct {
	Secrets int
	// Applied are the Secrets that it made with no create, by name and keys.
	Applied []*corev1.Secret
	// Inputs are the Secrets whose values it has put into others.
	Inputs []state.ID
	// Lifetimes are those of its certificates, the shortest first.
	Lifetimes []time.Duration
}

// most is how many Secrets or keys get a scenario of their own.
const most = 8

// Scenarios returns schedules that each put one mishap of a cluster's life to the
// owners of life, which Lifecycle has drawn. The first of each sort come first.
func (g *Generator) Scenarios(life Schedule, made Outputs) []Schedule {
	start, settle := life.With(), Step{Op: Settle}
	edit := Step{Op: Settle}
	if i := slices.IndexFunc(life.Steps, func(st Step) bool { return st.Op == Edit }); i >= 0 {
		edit = life.Steps[i]
	}
	var sorts [][]Schedule
	add := func(allowed bool, all ...Schedule) {
		if allowed {
			sorts = append(sorts, all[:min(len(all), most)])
		}
	}
	deletion := g.change(start, Delete)
	add(g.Allowed.DeleteOutput, g.Deletions(start, made)...)
	add(g.Allowed.DeleteSources, start.With(Step{Op: DelaySources}))
	add(g.Allowed.EmptySources, emptied(start)...)
	add(g.Allowed.DeleteNamespace && start.Owners[0].GetNamespace() != "", start.With(settle, Step{Op: DeleteNamespace}))
	add(g.Allowed.AddKeys, start.With(settle, Step{Op: Restart}, settle, Step{Op: Touch}))
	entries := Step{Op: AddEntries}
	add(g.Allowed.AddKeys, start.With(entries, settle, entries, settle, edit, settle).Then(deletion...).Then(settle))
	add(g.Allowed.AddTwin, twins(start, edit)...)
	add(g.Allowed.EditSources, keyRemoved(start)...)
	add(g.Allowed.DeleteSources, start.With(settle, Step{Op: LoseSources}).Then(deletion...))
	add(!g.Allowed.Process, g.Agings(start, made)...)
	var taken []Schedule
	for _, secret := range made.Applied {
		taken = append(taken, start.With(Step{Op: TakeNames, Sources: []*corev1.Secret{secret}}))
	}
	add(g.Allowed.TakeName, taken...)

	var all []Schedule
	for i := range most {
		for _, sort := range sorts {
			if i < len(sort) {
				all = append(all, sort[i])
			}
		}
	}
	return all
}

// Deletions returns a schedule for each Secret, in which someone deletes it.
func (g *Generator) Deletions(start Schedule, made Outputs) (all []Schedule) {
	for i := 0; i < min(made.Secrets, most) && g.Allowed.DeleteOutput; i++ {
		all = append(all, start.With(Step{Op: Settle}, Step{Op: DeleteOutput, Count: i}, Step{Op: Settle}))
	}
	return all
}

// Agings returns a schedule for each lifetime, which then all but passes.
func (g *Generator) Agings(start Schedule, made Outputs) (all []Schedule) {
	for _, lifetime := range made.Lifetimes {
		all = append(all, start.With(Step{Op: Settle}, Step{Op: Age, Wait: lifetime - lifetime/500}, Step{Op: Settle}))
	}
	return all
}

// emptied returns schedules in which a source has an empty value, or no keys. It
// is one key at a time, since a check of the first would hide what the second does.
// Some code runs only for a new owner, and some only for a settled one.
func emptied(start Schedule) []Schedule {
	var steps []Step
	for _, source := range start.Sources {
		for _, key := range slices.Sorted(maps.Keys(source.Data)) {
			empty := source.DeepCopy()
			empty.Data[key] = []byte{}
			steps = append(steps, Step{Op: EmptySources, Sources: []*corev1.Secret{empty}})
		}
		bare := source.DeepCopy()
		bare.Data = nil
		steps = append(steps, Step{Op: EmptySources, Sources: []*corev1.Secret{bare}})
	}
	all := []Schedule{start.With(Step{Op: Settle}).Then(steps[:min(len(steps), 3*most)]...)}
	for _, st := range steps {
		all = append(all, start.With(st))
	}
	return all
}

// keyRemoved returns a schedule whose sources have one more key at first.
func keyRemoved(start Schedule) []Schedule {
	plan := start.With(Step{Op: Settle}, Step{Op: EditSources, Sources: start.Sources})
	plan.Sources = nil
	for _, source := range start.Sources {
		source = source.DeepCopy()
		if source.Data != nil {
			source.Data["extra"] = []byte("removed-later")
		}
		plan.Sources = append(plan.Sources, source)
	}
	return []Schedule{plan}
}

// twins returns schedules with a copy of the first owner: under another name, with
// and without an edit, and in another namespace.
func twins(start Schedule, edit Step) []Schedule {
	first, edited := start.Owners[0], start.Owners[0]
	if edit.Object != nil && edit.Owner == 0 {
		edited = edit.Object
	}
	twin, settle := len(start.Owners), Step{Op: Settle}
	with := func(like client.Object, namespace, name string, deleted int) Schedule {
		obj := like.DeepCopyObject().(client.Object)
		obj.SetNamespace(namespace)
		obj.SetName(name)
		s := start.With(settle, Step{Op: AddTwin, Owner: twin}, settle, Step{Op: Restart}, settle, Step{Op: Delete, Owner: deleted}, settle, Step{Op: Restart})
		s.Owners, s.Twin = append(slices.Clip(s.Owners), obj), true
		return s
	}
	name := "twin"
	if first.GetName() == name {
		name = "copy"
	}
	all := []Schedule{with(edited, first.GetNamespace(), name, twin), with(first, first.GetNamespace(), name, 0)}
	if first.GetNamespace() != "" {
		all = append(all, with(edited, "twin-namespace", first.GetName(), twin))
	}
	return all
}
