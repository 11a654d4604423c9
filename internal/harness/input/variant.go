package input

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

const (
	// longestName leaves room for a suffix within the 253 characters of a Secret's name.
	longestName = 200
	otherTenant = "other-tenant"
)

// passwordEnds are the styles of a varied password. The first is harmless. The punctuation is
// divided, because an operator that refuses one character would hide what it does with the others.
// The last is what echo leaves at the end.
var passwordEnds = []string{"x", "@a/b:c?d#e%f g+h", `"a'b\c&d<e: f #g`, "x\n"}

// Variants returns the steps for [schedule.Generator.Surroundings].
func (in *Inputs) Variants(s schedule.Schedule) (steps []schedule.Step) {
	for style := 1; style < len(passwordEnds) && len(s.Sources) > 0; style++ {
		steps = append(steps, schedule.Step{Op: schedule.Punctuate, Sources: each(s.Sources, func(source *corev1.Secret) *corev1.Secret {
			return in.varySecret(source, recipe{Index: style, Key: client.ObjectKeyFromObject(source)})
		})})
	}
	for i, owner := range s.Owners {
		if long := in.longestNamed(owner); long != nil {
			steps = append(steps, schedule.Step{Op: schedule.LongName, Owner: i, Object: long})
		}
		for _, name := range secretNames(s, i) {
			steps = append(steps, in.referenceVariants(s, i, name)...)
		}
	}
	return steps
}

// longestNamed returns a sample under the longest name that its CRD accepts, or nil. A generator
// chooses its own names.
func (in *Inputs) longestNamed(sample client.Object) client.Object {
	for n := longestName; n > len(sample.GetName())+len(schedule.Filler) && in.samples != nil; n-- {
		long := cluster.Clone(sample)
		long.SetName((sample.GetName() + "-" + strings.Repeat(schedule.Filler, n))[:n])
		if in.server.Create(context.Background(), cluster.Clone(long), client.DryRunAll) == nil {
			return long
		}
	}
	return nil
}

// A reference is a field of an owner that names a Secret.
type reference struct {
	parent      map[string]any
	path, field string
}

// keyField returns a field beside the reference that selects a key of source, or "".
func (r reference) keyField(source *corev1.Secret) (found string) {
	for _, field := range slices.Sorted(maps.Keys(r.parent)) {
		if key, _ := r.parent[field].(string); guess.NamesKey(field) && source.Data[key] != nil {
			found = field
		}
	}
	return found
}

// references returns the fields of value that name a Secret, which has to be among sources unless
// the field's own name says so.
func references(path string, value any, sources []*corev1.Secret) (all []reference) {
	if items, ok := value.([]any); ok {
		for i, item := range items {
			all = append(all, references(fmt.Sprintf("%s[%d]", path, i), item, sources)...)
		}
	}
	fields, _ := value.(map[string]any)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		name, _ := fields[field].(string)
		ref := reference{fields, path + "." + field, field}
		isSource := slices.ContainsFunc(sources, func(s *corev1.Secret) bool { return s.Name == name })
		looksRight := strings.HasSuffix(ref.path, "Ref.name") || strings.HasSuffix(strings.ToLower(field), "name") && guess.AboutSecrets(ref.path) && !guess.Essential(field)
		if name != "" && (guess.NamesSecret(ref.path) || isSource && looksRight) {
			all = append(all, ref)
		}
		all = append(all, references(ref.path, fields[field], sources)...)
	}
	return all
}

func contentOf(obj client.Object) map[string]any {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(cluster.Clone(obj)) // cannot fail on an API type
	return content
}

// secretNames returns the names of the Secrets that owner i refers to, less those that are also
// mentioned in a way that a rename would miss.
func secretNames(s schedule.Schedule, i int) (names []string) {
	all := references("spec", contentOf(s.Owners[i])["spec"], s.Sources)
	for _, ref := range all {
		name := ref.parent[ref.field].(string)
		mentions := 0
		for _, owner := range s.Owners {
			for field, value := range state.Flatten(owner).Fields {
				if strings.HasPrefix(field, "spec.") && slices.Contains(strings.Split(value, "/"), name) && (owner != s.Owners[i] || guess.AboutSecrets(field) && !guess.Essential(field) && !guess.NamesKey(field)) {
					mentions++
				}
			}
		}
		if mentions <= len(slices.DeleteFunc(slices.Clone(all), func(other reference) bool { return other.parent[other.field] != name })) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// referenceVariants returns steps in which owner i names another Secret in place of one: a renamed
// one, one with a long name, one that does not exist, and one of another tenant.
func (in *Inputs) referenceVariants(s schedule.Schedule, i int, name string) (steps []schedule.Step) {
	owner := s.Owners[i]
	source := at(s.Sources, slices.IndexFunc(s.Sources, func(source *corev1.Secret) bool { return source.Name == name }))
	add := func(op schedule.Op, how recipe, edit func(reference)) {
		content := contentOf(owner)
		for _, ref := range references("spec", content["spec"], s.Sources) {
			if ref.parent[ref.field] == name {
				edit(ref)
			}
		}
		st := schedule.Step{Op: op, Owner: i, Object: in.varyOwner(owner, content)}
		if st.Object != nil && source != nil && how.Key.Name != "" {
			how.Key.Namespace = cmp.Or(how.Key.Namespace, source.Namespace)
			st.Sources = []*corev1.Secret{in.varySecret(source, how)}
		}
		if st.Object != nil {
			steps = append(steps, st)
		}
	}

	renamed := recipe{Key: client.ObjectKey{Name: schedule.Renamed + name}, Renamed: keyToRename(owner, source, s.Sources)}
	add(schedule.Rename, renamed, func(ref reference) {
		ref.parent[ref.field] = renamed.Key.Name
		for field, value := range ref.parent {
			if value == renamed.Renamed[0] && value != "" && guess.NamesKey(field) {
				ref.parent[field] = renamed.Renamed[1]
			}
		}
	})
	long := recipe{Key: client.ObjectKey{Name: name + "." + strings.Repeat(schedule.Filler, 4)}}
	add(schedule.LongName, long, func(ref reference) { ref.parent[ref.field] = long.Key.Name })
	misname := func(field func(reference) string) {
		add(schedule.Misname, recipe{}, func(ref reference) {
			if field(ref) != "" && ref.parent["optional"] != true {
				ref.parent[field(ref)] = "absent"
			}
		})
	}
	if source != nil {
		misname(func(ref reference) string { return ref.field })
		misname(func(ref reference) string { return ref.keyField(source) })
	}
	if source != nil && owner.GetNamespace() != "" {
		add(schedule.Intrude, recipe{Key: client.ObjectKey{Namespace: otherTenant, Name: name}}, func(ref reference) {
			ref.parent[strings.TrimSuffix(ref.field, "Name")+"Namespace"] = otherTenant
			ref.parent["namespace"] = otherTenant // The server drops the one that the schema lacks.
		})
	}
	return steps
}

// keyToRename returns a key of source that every reference to it selects, and another name for it.
func keyToRename(owner client.Object, source *corev1.Secret, sources []*corev1.Secret) (renamed [2]string) {
	if source == nil || source.Type != "" && source.Type != corev1.SecretTypeOpaque {
		return renamed
	}
	for _, ref := range references("spec", contentOf(owner)["spec"], sources) {
		if ref.parent[ref.field] != source.Name {
			continue
		}
		key, selects := ref.parent[ref.keyField(source)].(string)
		if !selects { // It may read the key under its usual name.
			return [2]string{}
		}
		renamed = [2]string{key, schedule.Renamed + key}
	}
	return renamed
}

// varyOwner returns owner with other content, as the server would store it. It returns nil if the
// server refuses that, or drops every change.
func (in *Inputs) varyOwner(owner client.Object, content map[string]any) client.Object {
	edited := &unstructured.Unstructured{Object: content}
	if edited.GetNamespace() != "" { // The scratch cluster has the sample under this name.
		edited.SetNamespace(otherTenant)
	} else {
		edited.SetName("other-" + owner.GetName())
	}
	if in.schemaOf(edited.GroupVersionKind()) != nil && in.server.Create(context.Background(), edited, client.DryRunAll) != nil {
		return nil
	}
	spec := func(content map[string]any) []byte {
		return asJSON(&unstructured.Unstructured{Object: map[string]any{"spec": content["spec"]}})
	}
	patch, _ := jsonpatch.CreateMergePatch(spec(contentOf(owner)), spec(edited.Object)) // Both are objects.
	varied := in.follow(recipe{Method: patched, Patch: patch}, owner, nil)
	if varied == nil || len(differences(owner, varied)) == 0 {
		return nil
	}
	return varied
}

// varySecret returns a copy of a source under the name how.Key, with other passwords. In another
// namespace it has no labels or annotations, since they may be a consent.
func (in *Inputs) varySecret(source *corev1.Secret, how recipe) *corev1.Secret {
	how.Method = variedSecret
	secret, r := source.DeepCopy(), rand.New(rand.NewPCG(uint64(how.Index), uint64(len(how.Key.Name))))
	secret.Namespace, secret.Name = how.Key.Namespace, how.Key.Name
	if secret.Namespace != source.Namespace {
		secret.Labels, secret.Annotations = nil, nil
	}
	change(r, secret, func() string { return fmt.Sprintf("Pw7k%08xQ%s", r.Uint32(), passwordEnds[how.Index]) })
	if value, ok := secret.Data[how.Renamed[0]]; ok {
		delete(secret.Data, how.Renamed[0])
		secret.Data[how.Renamed[1]] = value
	}
	in.origins = append(in.origins, origin{how, secret, source})
	return secret
}
