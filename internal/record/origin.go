package record

import (
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
)

// originsAnnotation holds an Origin for each data key that has one.
const originsAnnotation = Prefix + "origins"

// An Origin describes a key's value, and so is the same for every share.
type Origin struct {
	decide.Origin
	// Returns counts how often the key may have gone back to an earlier value. Stamps cover it.
	Returns int `json:"returns,omitempty"`
	// Blank is true if the library wrote a blank value, which is therefore not lost.
	Blank bool `json:"blank,omitempty"`
}

// Origins returns the origins on obj by data key. It returns nil if the annotation is
// damaged.
func Origins(obj metav1.Object) map[string]Origin {
	text, ok := obj.GetAnnotations()[originsAnnotation]
	if !ok {
		return nil
	}
	var all map[string]Origin
	if json.Unmarshal([]byte(text), &all) != nil {
		return nil
	}
	for key, o := range all {
		o.Made = o.Made.UTC() // so that == works
		all[key] = o
	}
	return all
}

// Listed returns the origins of the keys that r lists.
func Listed(all map[string]Origin, r *Record) map[string]Origin {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(key string, _ Origin) bool { return !r.Lists(key) })
	return all
}

// Lists reports whether any share has the data key.
func (r *Record) Lists(key string) bool {
	lists := func(s Share) bool { _, ok := s.Keys[key]; return ok }
	return anyShare(r.Managers, lists) || anyShare(r.KeysOnly, lists)
}

// SameText reports whether two sets of annotations both have a record, and the same one with
// the same origins.
func SameText(a, b map[string]string) bool {
	return a[Annotation] != "" && a[Annotation] == b[Annotation] && a[originsAnnotation] == b[originsAnnotation]
}

func setOrigins(annotations map[string]string, all map[string]Origin) error {
	delete(annotations, originsAnnotation)
	if len(all) == 0 {
		return nil
	}
	text, err := json.Marshal(all)
	annotations[originsAnnotation] = string(text)
	return fault.Invalid.Wrap(err)
}
