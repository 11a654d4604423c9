package schedule

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// Outputs describes what the operator has created when it first settles.
type Outputs struct {
	Secrets int
	// Applied lists the Secrets that it created with a verb other than create. They have
	// only names and keys.
	Applied []*corev1.Secret
	// Inputs lists the Secrets whose values it copied into other Secrets.
	Inputs []state.ID
	// Lifetimes lists the lifetimes of its certificates, shortest first.
	Lifetimes []time.Duration
}

// maxPerKind is the most Secrets or keys that get a scenario of their own.
const maxPerKind = 8

// Scenarios returns schedules that each apply one incident, such as a deleted Secret, to
// the owners of a schedule from [Generator.Lifecycle]. The kinds of incident are
// interleaved, so the first schedules cover every kind.
func (g *Generator) Scenarios(lifecycle Schedule, made Outputs) []Schedule {
	start, settle := lifecycle.With(), Step{Op: Settle}
	edit := Step{Op: Settle}
	if i := slices.IndexFunc(lifecycle.Steps, func(st Step) bool { return st.Op == Edit }); i >= 0 {
		edit = lifecycle.Steps[i]
	}
	var categories [][]Schedule
	add := func(o Op, all ...Schedule) {
		if g.Allows(o) {
			categories = append(categories, all[:min(len(all), maxPerKind)])
		}
	}
	deletion := g.change(start, Delete)
	add(DeleteOutput, g.Deletions(start, made)...)
	add(DelaySources, start.With(Step{Op: DelaySources}))
	add(EmptySources, emptySources(start)...)
	if start.Owners[0].GetNamespace() != "" {
		add(DeleteNamespace, start.With(settle, Step{Op: DeleteNamespace}))
	}
	add(Touch, start.With(settle, Step{Op: Restart}, settle, Step{Op: Touch}))
	entries := Step{Op: AddEntries}
	add(AddEntries, start.With(entries, settle, entries, settle, edit, settle).Then(deletion...).Then(settle))
	add(AddTwin, twins(start, edit)...)
	add(EditSources, removeSourceKey(start)...)
	add(LoseSources, start.With(settle, Step{Op: LoseSources}).Then(deletion...))
	add(Age, g.Expiries(start, made)...)
	var taken []Schedule
	for _, secret := range made.Applied {
		taken = append(taken, start.With(Step{Op: TakeNames, Sources: []*corev1.Secret{secret}}))
	}
	add(TakeNames, taken...)

	var all []Schedule
	for i := range maxPerKind {
		for _, category := range categories {
			if i < len(category) {
				all = append(all, category[i])
			}
		}
	}
	return all
}

// Deletions returns one schedule for each Secret, in which someone deletes that Secret.
func (g *Generator) Deletions(start Schedule, made Outputs) (all []Schedule) {
	for i := 0; i < min(made.Secrets, maxPerKind) && g.Allows(DeleteOutput); i++ {
		all = append(all, start.With(Step{Op: Settle}, Step{Op: DeleteOutput, Count: i}, Step{Op: Settle}))
	}
	return all
}

// Expiries returns one schedule for each certificate lifetime, in which the certificate
// almost expires.
func (g *Generator) Expiries(start Schedule, made Outputs) (all []Schedule) {
	for _, lifetime := range made.Lifetimes {
		all = append(all, start.With(Step{Op: Settle}, Step{Op: Age, Wait: lifetime - lifetime/500}, Step{Op: Settle}))
	}
	return all
}

// emptySources returns schedules in which a source has an empty value or no keys. It
// empties one key at a time, because validation of the first key would hide how the second
// is handled. It covers both new and settled owners, which may run different code.
func emptySources(start Schedule) []Schedule {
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
	all := []Schedule{start.With(Step{Op: Settle}).Then(steps[:min(len(steps), 3*maxPerKind)]...)}
	for _, st := range steps {
		all = append(all, start.With(st))
	}
	return all
}

// removeSourceKey returns a schedule whose sources start with an extra key and then lose
// it.
func removeSourceKey(start Schedule) []Schedule {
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

// twins returns schedules that add a copy of the first owner: under another name, with and
// without an edit, and in another namespace.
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
		s.Owners = append(slices.Clip(s.Owners), obj)
		s.Twin = true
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
