package input

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A reference is a field of an owner that may name a Secret, alone or after its namespace and a slash.
type reference struct {
	parent      map[string]any
	path, field string
	name        string
	// certain is false if only the value says so, since it is the name of a source.
	certain bool
}

// point makes the reference name another Secret in the same namespace.
func (r reference) point(name string) {
	r.parent[r.field] = strings.TrimSuffix(r.parent[r.field].(string), r.name) + name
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

// references returns the fields of value that may name a Secret.
func references(path string, value any, sources []*corev1.Secret) (all []reference) {
	if items, ok := value.([]any); ok {
		for i, item := range items {
			all = append(all, references(fmt.Sprintf("%s[%d]", path, i), item, sources)...)
		}
	}
	fields, _ := value.(map[string]any)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		text, _ := fields[field].(string)
		ref := reference{parent: fields, path: path + "." + field, field: field, name: text[strings.Index(text, "/")+1:]}
		isSource := slices.ContainsFunc(sources, func(s *corev1.Secret) bool { return s.Name == ref.name }) && (field == "name" || strings.HasSuffix(field, "Name"))
		ref.certain = guess.NamesSecret(ref.path) || isSource && guess.NamesCredential(ref.path)
		if ref.name != "" && (ref.certain || isSource) {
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

// secretNames returns the names of the Secrets that an owner may refer to.
func secretNames(s schedule.Schedule, i int) (names []string) {
	for _, ref := range references("spec", contentOf(s.Owners[i])["spec"], s.Sources) {
		if !slices.Contains(names, ref.name) {
			names = append(names, ref.name)
		}
	}
	return names
}

// canRename reports whether a Secret is surely one that owner i names, and a rename would reach
// every field that does.
func canRename(s schedule.Schedule, i int, name string) bool {
	missed := 0
	for _, owner := range s.Owners {
		for field, value := range state.Flatten(owner).Fields {
			mayMeanIt := owner != s.Owners[i] || guess.AboutSecrets(field) && !guess.Essential(field) && !guess.NamesKey(field)
			if strings.HasPrefix(field, "spec.") && mayMeanIt && slices.Contains(strings.Split(value, "/"), name) {
				missed++
			}
		}
	}
	refs := slices.DeleteFunc(references("spec", contentOf(s.Owners[i])["spec"], s.Sources), func(ref reference) bool { return ref.name != name || !ref.certain })
	return len(refs) > 0 && len(refs) >= missed
}

// referenceVariants returns steps in which owner i names another Secret in place of one: a renamed
// one, one with a long name, one that does not exist, and one of another tenant.
func (in *Inputs) referenceVariants(s schedule.Schedule, i int, name string) (steps []schedule.Step) {
	owner := s.Owners[i]
	source := at(s.Sources, slices.IndexFunc(s.Sources, func(source *corev1.Secret) bool { return source.Name == name }))
	// add makes a step, unless the edit has no effect. A zero recipe leaves the source out.
	add := func(op schedule.Op, how recipe, edit func(reference)) bool {
		content := contentOf(owner)
		for _, ref := range references("spec", content["spec"], s.Sources) {
			if ref.name == name && (ref.certain || op == schedule.Intrude) {
				edit(ref)
			}
		}
		st := schedule.Step{Op: op, Owner: i, Object: in.varyOwner(owner, content)}
		if st.Object == nil {
			return false
		}
		if source != nil && how.Key.Name != "" {
			how.Key.Namespace = cmp.Or(how.Key.Namespace, source.Namespace)
			st.Sources = []*corev1.Secret{in.varySecret(source, how)}
		}
		steps = append(steps, st)
		return true
	}

	if source != nil && owner.GetNamespace() != "" {
		theirs := recipe{Key: client.ObjectKey{Namespace: otherTenant, Name: name}}
		hasField := add(schedule.Intrude, theirs, func(ref reference) {
			ref.parent[strings.TrimSuffix(ref.field, "Name")+"Namespace"] = otherTenant
			ref.parent["namespace"] = otherTenant // The server drops the one that the schema lacks.
		})
		if !hasField {
			add(schedule.Intrude, theirs, func(ref reference) { ref.parent[ref.field] = theirs.Key.String() })
		}
	}
	if !canRename(s, i, name) {
		return steps
	}
	renamed := recipe{Key: client.ObjectKey{Name: schedule.Renamed + name}, Renamed: keyToRename(owner, source, s.Sources)}
	add(schedule.Rename, renamed, func(ref reference) {
		ref.point(renamed.Key.Name)
		for field, value := range ref.parent {
			if value == renamed.Renamed[0] && value != "" && guess.NamesKey(field) {
				ref.parent[field] = renamed.Renamed[1]
			}
		}
	})
	long := recipe{Key: client.ObjectKey{Name: name + "." + strings.Repeat(schedule.Filler, 4)}}
	add(schedule.LongName, long, func(ref reference) { ref.point(long.Key.Name) })
	if source == nil {
		return steps
	}
	add(schedule.Misname, recipe{}, func(ref reference) {
		if ref.parent["optional"] != true {
			ref.point(absent)
		}
	})
	add(schedule.Misname, recipe{}, func(ref reference) {
		if field := ref.keyField(source); field != "" && ref.parent["optional"] != true {
			ref.parent[field] = absent
		}
	})
	return steps
}

// keyToRename returns a key of source that every reference to it selects, and another name for it.
func keyToRename(owner client.Object, source *corev1.Secret, sources []*corev1.Secret) (renamed [2]string) {
	if source == nil || source.Type != "" && source.Type != corev1.SecretTypeOpaque {
		return renamed
	}
	for _, ref := range references("spec", contentOf(owner)["spec"], sources) {
		if ref.name != source.Name || !ref.certain {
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
