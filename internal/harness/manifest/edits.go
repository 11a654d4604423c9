package manifest

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/secretkit/secretkit/internal/harness/guess"
)

const (
	// addedKey is the key of a new map entry. It is valid as a label, a variable and a key of a
	// Secret. Labels and annotations also get the prefix.
	addedKey, addedPrefix = "team", "example.com/"
	// maxAbsent is how many nested objects one edit may create.
	maxAbsent = 3
)

// hostName matches a host name, or a URL that has one and no login. An edit puts a reserved name in its
// place, so that an operator which connects to it reaches nobody.
var hostName = regexp.MustCompile(`^(\w+://)?[A-Za-z][-.\w]*((:\d+)?(/[^@]*)?)$`)

// Edits returns the single edits that a user could make to sample. sample must be the
// object as the server stored it, including defaults. If schema is nil, only labels
// and annotations are edited. The server may reject an edit, because Edits does not
// check CEL rules or size limits.
//
// The edits:
//
//   - set booleans and enums;
//   - change the numbers, hosts, URLs, user names and passwords that the sample has;
//   - add, change and remove labels, annotations and entries of string maps;
//   - remove, add and swap list items, and add a host to those of a certificate;
//   - remove optional fields.
//
// They write no other free text, and do not change the status or fields outside
// the schema. They also set fields inside absent objects, unless the object has
// required fields or is a Kubernetes type.
//
// The order is deterministic. Fields near a Secret come first, then the operator's
// other fields, and embedded Kubernetes types last. Within each, shallow fields come
// first, and the categories of edit alternate.
//
// If a map is empty, its change and remove edits refer to the entry that an earlier
// edit adds. They do nothing until that edit is applied.
func Edits(sample *unstructured.Unstructured, schema *apiextensionsv1.JSONSchemaProps) []Edit {
	var f finder
	for _, name := range []string{"labels", "annotations"} {
		entries, _, _ := unstructured.NestedMap(sample.Object, "metadata", name)
		delete(entries, corev1.LastAppliedConfigAnnotation)
		f.entries(place{name: name}.to("metadata").to(name), entries, &apiextensionsv1.JSONSchemaProps{Type: "string"}, sortMetadata)
	}
	if schema != nil {
		root := *schema
		root.Properties = maps.Clone(schema.Properties)
		for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(root.Properties, name)
		}
		root.Required = append(slices.Clip(root.Required), "spec") // Never remove the whole spec.
		f.fields(place{}, sample.Object, &root)
	}
	return inOrder(f.found)
}

// place is a position in the sample, and the information used to rank edits there.
type place struct {
	path []any
	// field is the path without its indexes, as in ".spec.users.name".
	field string
	// name is the nearest field's name.
	name string
	// absent counts the objects on the path that the sample lacks.
	absent int
	// unset is true if the sample lacks the nearest field.
	unset bool
	// embedded is true inside one of Kubernetes' own types.
	embedded bool
}

func (at place) to(step any) place {
	at.path = append(slices.Clip(at.path), step)
	if name, ok := step.(string); ok {
		at.field += "." + name
	}
	return at
}

// finder walks a sample and its schema together, and collects edits.
type finder struct{ found []candidate }

func (f *finder) add(at place, s editSort, t tier, c change) {
	switch {
	case at.embedded:
		t = tierEmbedded
	case at.absent > 1:
		t = tierMinor
	case t == tierMain && guess.NearSecrets(at.field):
		t = tierSecret
	}
	// Rank the fields that the sample sets higher, because its author cares about
	// them.
	depth := len(at.path) + at.absent
	if at.unset {
		depth += 2
	}
	f.found = append(f.found, candidate{Edit{at.path, c}, queue{t, s}, at.name, depth})
}

// visit finds the edits of a value, which is nil if the sample lacks it.
func (f *finder) visit(at place, value any, schema *apiextensionsv1.JSONSchemaProps) {
	at.embedded = at.embedded || isKubernetesType(schema)
	switch {
	case len(schema.Enum) > 0:
		f.choice(at, value, schema, enumValues(schema), sortEnum)
	case schema.Type == "boolean":
		f.choice(at, value, schema, []any{true, false}, sortBoolean)
	case schema.Type == "integer":
		if n, ok := value.(int64); ok {
			f.add(at, sortValue, tierMain, set(otherNumber(n, schema)))
		}
	case schema.Type == "string":
		if text, _ := value.(string); guess.Address(at.field) && hostName.MatchString(text) {
			f.add(at, sortValue, tierMain, set(hostName.ReplaceAllString(text, "${1}other.invalid$2")))
		} else if guess.FreeText(at.field) && text != "" {
			f.add(at, sortValue, tierMain, set(text+endFor(at.name)))
		}
	case schema.Type == "array" && schema.Items != nil && schema.Items.Schema != nil:
		list, _ := value.([]any)
		f.list(at, list, schema)
	case schema.Type == "object":
		f.object(at, value, schema)
	}
}

// endFor returns what an edit appends to free text. Only a password may have punctuation.
func endFor(field string) string {
	if guess.Password(field) {
		return "@x/y"
	}
	return "x"
}

// otherNumber returns the next number that the schema allows.
func otherNumber(n int64, schema *apiextensionsv1.JSONSchemaProps) int64 {
	step := int64(ptr.Deref(schema.MultipleOf, 1))
	if schema.Maximum != nil && float64(n+step) > *schema.Maximum {
		return n - step
	}
	return n + step
}

func (f *finder) choice(at place, value any, schema *apiextensionsv1.JSONSchemaProps, choices []any, s editSort) {
	if value == nil {
		value = decode(schema.Default)
	}
	for _, choice := range choices {
		if choice == value {
			continue
		}
		t := tierMain
		// An absent field usually means the same as its zero value.
		if value == nil && (choice == false || choice == "") {
			t = tierMinor
		}
		f.add(at, s, t, set(choice))
	}
}

func (f *finder) object(at place, value any, schema *apiextensionsv1.JSONSchemaProps) {
	fields, present := value.(map[string]any)
	if extra := schema.AdditionalProperties; extra != nil && extra.Schema != nil {
		f.entries(at, fields, extra.Schema, sortEntry)
		return
	}
	if !present {
		// A missing spec does not lower the rank of its fields.
		if len(at.path) > 1 {
			at.absent++
		}
		if at.embedded || at.absent > maxAbsent || needsFields(schema) {
			return
		}
	}
	f.fields(at, fields, schema)
}

func (f *finder) fields(parent place, fields map[string]any, schema *apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property, value := schema.Properties[name], fields[name]
		at := parent.to(name)
		at.name = name
		at.unset = value == nil
		f.visit(at, value, &property)
		// The name in a Kubernetes reference has an empty default, and is required in effect.
		standard := decode(property.Default)
		if value == nil || slices.Contains(schema.Required, name) || standard == "" || reflect.DeepEqual(value, standard) {
			continue
		}
		t := tierMain
		// Removing an embedded Kubernetes type rarely finds a bug, unless it selects a Secret.
		if isKubernetesType(&property) && !guess.AboutSecrets(name) {
			t = tierMinor
		}
		f.add(at, sortRemoval, t, remove)
	}
}

// entries finds the edits of a map whose values follow schema.
func (f *finder) entries(at place, entries map[string]any, schema *apiextensionsv1.JSONSchemaProps, s editSort) {
	t, values := tierMain, entryValues(schema)
	if len(values) > 0 {
		added := addedKey
		if _, isMetadata := guess.Metadata(at.field + "."); isMetadata {
			added = addedPrefix + added
		}
		for entries[added] != nil {
			added += "2"
		}
		f.add(at.to(added), s, tierMain, set(values[0]))
		if len(entries) == 0 {
			entries = map[string]any{added: values[0]}
			if s != sortMetadata {
				t = tierMinor
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		f.add(at.to(key), s, t, remove)
		if i := slices.IndexFunc(values, func(v any) bool { return v != entries[key] }); i >= 0 {
			f.add(at.to(key), s, t, replace(values[i]))
		} else {
			f.visit(at.to(key), entries[key], schema)
		}
	}
}

func (f *finder) list(at place, list []any, schema *apiextensionsv1.JSONSchemaProps) {
	items := schema.Items.Schema
	values := enumValues(items)
	if len(values) == 0 && items.Type == "string" && guess.CertificateHosts(at.field) {
		values = []any{"other.example.com"}
	}
	for _, value := range values {
		if !slices.Contains(list, value) {
			f.add(at, sortItem, tierMain, add(value))
		}
	}
	for i, value := range list {
		f.add(at.to(i), sortItem, tierMain, remove)
		if items.Type == "object" || items.Type == "array" {
			f.visit(at.to(i), value, items)
		}
	}
	at.unset = true // Swaps rank after the removal of the same items.
	for i := 1; i < len(list) && ptr.Deref(schema.XListType, "atomic") == "atomic"; i++ {
		if !reflect.DeepEqual(list[i-1], list[i]) {
			f.add(at, sortItem, tierMain, moveUp(i))
		}
	}
}
