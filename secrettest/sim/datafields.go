package sim

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Secrets and ConfigMaps always have managedFields, because operators read them to find
// the keys that they wrote. The field manager's answer depends on which fields a write
// adds, changes and removes, and not on their values. A check makes the same writes in
// thousands of clusters, so all clusters share the answers.
var dataManagers = lru.New(4096)

func holdsData(obj client.Object) bool {
	switch obj.(type) {
	case *corev1.Secret, *corev1.ConfigMap:
		return true
	}
	return false
}

// trackData is trackUpdate for a Secret or a ConfigMap.
func (c *Cluster) trackData(r *request, current *version, obj client.Object) error {
	r.tracked = true
	old := r.kind.empty()
	if current != nil {
		old = current.object
	}
	var shape writeShape
	shape.add(r.kind.gvk.Kind, r.manager, strconv.FormatBool(current == nil))
	shape.addManagers(old)
	shape.addManagers(obj)
	shape.addChanges(old, obj)
	known, ok := dataManagers.Get(string(shape.key))
	if !ok {
		live, err := liveState(r.kind, current)
		if err != nil {
			return err
		}
		if known, err = managersAfter(*r, live, obj, c.now()); err != nil {
			return err
		}
		dataManagers.Add(string(shape.key), known)
	}
	// An entry keeps its time unless its manager has set a field, even if it loses fields.
	managed := slices.Clone(known.([]metav1.ManagedFieldsEntry))
	before := slices.Concat(obj.GetManagedFields(), old.GetManagedFields())
	now := c.now()
	for i, entry := range managed {
		writes := shape.sets && entry.Manager == r.manager && entry.Operation == metav1.ManagedFieldsOperationUpdate
		j := slices.IndexFunc(before, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation
		})
		managed[i].Time = &now
		if j >= 0 && !writes && before[j].Time != nil {
			managed[i].Time = before[j].Time
		}
	}
	obj.SetManagedFields(sortEntries(managed))
	return nil
}

// A writeShape describes a write without its values.
type writeShape struct {
	key  []byte
	sets bool // the write adds or changes a field
}

func (s *writeShape) add(words ...string) {
	for _, word := range words {
		s.key = append(strconv.AppendInt(s.key, int64(len(word)), 10), ':')
		s.key = append(s.key, word...)
	}
}

func (s *writeShape) addManagers(obj client.Object) {
	for _, entry := range obj.GetManagedFields() {
		s.add(entry.Manager, string(entry.Operation), entry.APIVersion, entry.FieldsType, entry.Subresource)
		if entry.FieldsV1 != nil {
			s.add(string(entry.FieldsV1.Raw))
		}
	}
	s.key = append(s.key, ';')
}

func (s *writeShape) addChanges(old, obj client.Object) {
	sameText := func(a, b string) bool { return a == b }
	addKeys(s, old.GetLabels(), obj.GetLabels(), sameText)
	addKeys(s, old.GetAnnotations(), obj.GetAnnotations(), sameText)
	addKeys(s, otherFields(old), otherFields(obj), reflect.DeepEqual)
	switch old := old.(type) {
	case *corev1.Secret:
		addKeys(s, old.Data, obj.(*corev1.Secret).Data, bytes.Equal)
	case *corev1.ConfigMap:
		addKeys(s, old.Data, obj.(*corev1.ConfigMap).Data, sameText)
		addKeys(s, old.BinaryData, obj.(*corev1.ConfigMap).BinaryData, bytes.Equal)
	}
}

func addKeys[V any](s *writeShape, old, next map[string]V, same func(a, b V) bool) {
	for _, key := range slices.Sorted(maps.Keys(old)) {
		s.add("had", key)
	}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		value, had := old[key]
		kept := had && same(value, next[key])
		s.add(strconv.FormatBool(kept), key)
		s.sets = s.sets || !kept
	}
	s.key = append(s.key, ';')
}

// otherFields returns what a manager can own of a Secret or a ConfigMap outside its maps.
func otherFields(obj client.Object) map[string]any {
	fields := map[string]any{}
	set := func(name string, value any) {
		if !reflect.ValueOf(value).IsZero() {
			fields[name] = value
		}
	}
	set("generateName", obj.GetGenerateName())
	set("deletionTimestamp", obj.GetDeletionTimestamp())
	set("deletionGracePeriodSeconds", obj.GetDeletionGracePeriodSeconds())
	for _, name := range obj.GetFinalizers() {
		count, _ := fields["finalizer "+name].(int)
		fields["finalizer "+name] = count + 1
	}
	for _, ref := range obj.GetOwnerReferences() {
		refs, _ := fields["owner "+string(ref.UID)].([]metav1.OwnerReference)
		fields["owner "+string(ref.UID)] = append(refs, ref)
	}
	switch obj := obj.(type) {
	case *corev1.Secret:
		set("type", obj.Type)
		set("immutable", obj.Immutable)
	case *corev1.ConfigMap:
		set("immutable", obj.Immutable)
	}
	return fields
}
