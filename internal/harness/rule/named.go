package rule

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// This file follows the Secrets that a spec names.

// hasName reports whether a Secret of that name, in any namespace, is among the keys.
func hasName[V any](objects map[state.ID]V, name string) bool {
	for id := range objects {
		if id.Kind == "Secret" && id.Name == name {
			return true
		}
	}
	return false
}

// renamedSecrets finds an operator that works only with the names that the sample happens to have.
var renamedSecrets = &Check{
	Trials: []schedule.Op{schedule.Rename}, When: having(schedule.Rename), Final: true, Find: findFixedNames,
	Advice: "A name or a key is written into the code, or is taken from another field that has the same value in the sample. " +
		"If the Secret has to have that name, use " + option.Never("rename-secret") + ".",
}

func findFixedNames(c *Case) []Finding {
	st, t, before := c.step(schedule.Rename), c.Trace, c.run(c.Plan.With())
	edit := changed(c.Plan.Owners[st.Owner], st.Object)
	i := slices.IndexFunc(edit, func(d state.Difference) bool { return !guess.NamesKey(d.Field) })
	if i < 0 {
		return nil
	}
	name, problem := edit[i], problemOf(t, before)
	old := state.ID{Kind: "Secret", Namespace: name.Namespace, Name: path.Base(name.A)}
	switch {
	case len(st.Sources) == 0 && !hasName(before.World().Objects, old.Name):
		return nil // It may be a secret in an outside store.
	case problem != "":
	case len(st.Sources) == 0 && made(before).Has(old) && !hasName(t.World().Objects, path.Base(name.B)):
		problem = "it makes no Secret of that name"
	case len(st.Sources) > 0 && len(c.reached(before, old)) > 0 && len(c.reached(t, state.IDOf(st.Sources[0]))) == 0:
		problem = "the password no longer reaches " + c.reached(before, old)[0].ID.String()
	default:
		return nil
	}
	return []Finding{c.finding(t, name.Path, fmt.Sprintf("if the Secret that %s names is renamed, %s", name.Field, problem))}
}

// misplacedLookups finds an operator that looks for a source in another namespace than it is in.
var misplacedLookups = &Check{
	When: func(c *Case) bool { return len(c.Plan.Steps) == 0 }, Final: true,
	Find: func(c *Case) (found []Finding) {
		for _, asked := range slices.SortedFunc(maps.Keys(c.Trace.Asked), state.ID.Compare) {
			for _, source := range c.Plan.Sources {
				if id := state.IDOf(source); id.Name == asked.Name && !c.Trace.Asked[id] && !c.Trace.Read[id] && !c.existed(asked) {
					found = append(found, c.finding(c.Trace, state.Path{ID: id, Field: "namespace"}, fmt.Sprintf("it looks for %s, and never for %s", asked, id)))
				}
			}
		}
		return found
	},
	Advice: "The namespace is fixed, is the operator's own, or comes from another field or object. If the operator is right, move the Secret in " + option.Manifests + ".",
}

// blockedSamples finds a sample that never works because of a Secret, though no error is retried.
var blockedSamples = &Check{
	When: func(c *Case) bool { return isSample(c) && c.Trace.Ending.Verdict == trace.Settled }, Needs: schedule.SeeErrors, Final: true,
	Find: func(c *Case) []Finding {
		t, problems := c.Trace, complaints(c.Trace)
		if i := slices.IndexFunc(problems, c.blamesSecret); i >= 0 {
			return []Finding{c.finding(t, state.Path{ID: t.Owners[0], Field: "status"}, "the sample as it is written never works: "+problems[i])}
		}
		return nil
	},
	Advice: "It looks for a Secret or a key under another name than the sample has, or makes one that it cannot use. " +
		"If the sample is incomplete, add what it needs to " + option.Manifests + ": nothing after this point is checked.",
	Exemptions: []Exemption{{
		Name: "ordered", Reason: "The operator has made a Job or a custom resource, and may be waiting for the Secret that this makes.",
		Run: func(c *Case) bool {
			return slices.ContainsFunc(made(c.Trace), func(obj state.Object) bool { return obj.Group != "" || obj.Kind == "Job" })
		},
	}},
}

// blamesSecret reports whether a message is about a Secret, or spells a key of a source in any case.
func (c *Case) blamesSecret(message string) bool {
	for _, source := range c.Plan.Sources {
		for key := range source.Data {
			if strings.ContainsAny(key, "_-.") && strings.Contains(strings.ToLower(message), strings.ToLower(key)) {
				return true
			}
		}
	}
	return guess.SecretTrouble(message)
}

// unnoticedGaps finds an owner that says it is ready, although the Secret or the key that it names does not exist.
var unnoticedGaps = &Check{
	Trials: []schedule.Op{schedule.Misname}, When: having(schedule.Misname), Final: true, Find: findGaps,
	Advice: "A missing Secret or key is taken for an empty value, or its error is only logged. Set a condition, or return the error.",
	Exemptions: []Exemption{
		notFinished,
		{
			Name: "tells-the-user", Reason: "The operator has a warning or another condition than usual, or never says that it is ready.",
			Run: func(c *Case) bool {
				usual, now := c.run(c.Plan.With()), conditions(c.Trace)
				claims := slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(p state.Path) bool { return guess.Readiness(p.Field) })
				return !claims || !maps.Equal(now, conditions(usual)) || len(warnings(c.Trace.Entries)) > len(warnings(usual.Until(trace.Ending)))
			},
		},
		{
			Name: "not-in-use", Reason: "The operator does not read that Secret for the sample either, or the field is named like an optional one.",
			Finding: func(c *Case, f Finding) bool {
				usual, st := c.run(c.Plan.With()), c.step(schedule.Misname)
				d := changed(c.Plan.Owners[st.Owner], st.Object)[0]
				reads := slices.ContainsFunc(c.Plan.Sources, func(s *corev1.Secret) bool {
					return usual.Read[state.IDOf(s)] && (s.Name == path.Base(d.A) || s.Data[d.A] != nil)
				})
				return !reads || guess.Optional(f.Path.Field) || isSwitchedOff(state.Flatten(st.Object), f.Path.Field)
			},
		},
		{Name: "makes-or-passes-it-on", Reason: "The operator makes what is missing, or another object refers to it and so shows the problem."},
	},
}

func findGaps(c *Case) []Finding {
	st := c.step(schedule.Misname)
	d := changed(c.Plan.Owners[st.Owner], st.Object)[0]
	f := c.finding(c.Trace, d.Path, fmt.Sprintf("%s names %q, which does not exist, and %s is ready all the same", d.Field, d.B, d.ID))
	for _, w := range trace.Writes(c.Trace.Until(trace.Ending)) {
		uses := func(o state.Difference) bool {
			return o.Name == d.B || o.Field == "data."+d.B || !o.InStatus() && strings.Contains(o.B, d.B)
		}
		if w.ByOperator && slices.ContainsFunc(w.Diff, uses) {
			f.excuse = "makes-or-passes-it-on"
		}
	}
	return []Finding{f}
}

// misleadingErrors finds a message about a missing Secret that names another one instead.
var misleadingErrors = &Check{
	Trials: []schedule.Op{schedule.Misname}, When: having(schedule.Misname), Needs: schedule.SeeErrors, Final: true,
	Find: func(c *Case) []Finding {
		st, t := c.step(schedule.Misname), c.Trace
		d, message := changed(c.Plan.Owners[st.Owner], st.Object)[0], strings.Join(complaints(t), " ")
		if !namesASecret(message) || guess.NamesKey(d.Field) || strings.Contains(message, path.Base(d.B)) || slices.Equal(complaints(t), complaints(c.run(c.Plan.With()))) {
			return nil
		}
		return []Finding{c.finding(t, state.Path{ID: d.ID, Field: "message"}, fmt.Sprintf("the Secret %q is missing, and the operator blames another: %s", d.B, message))}
	},
	Advice: "The message is built from another variable than the lookup.",
}

var namesASecret = regexp.MustCompile(`(?i)secrets? ["']?[a-z0-9]+[-./][-./a-z0-9]*[a-z0-9]`).MatchString

// complaints returns the last error of a run, and why its owners say that they are not ready.
func complaints(t *trace.Trace) []string {
	all := []string{t.Ending.Err}
	for _, p := range slices.SortedFunc(maps.Keys(unready(t)), state.Path.Compare) {
		all = append(all, why(t, p))
	}
	return all
}
