package record

import (
	"encoding/json"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
)

// origins is beside the record, since a release that knows only format 1 refuses a new field.
// That release keeps the annotation without reading it, so each item names the value that it is about.
const origins = Prefix + "origins"

// An Origin is the part of policy.KeyState that is about a value, whichever share lists its key.
type Origin struct {
	Fingerprint string    `json:"fingerprint"`
	Made        time.Time `json:"made,omitzero"`
	Supplied    bool      `json:"supplied,omitempty"`
	StageKey    bool      `json:"stageKey,omitempty"`
}

// Origins returns those on obj, by data key. Damaged ones count as none.
func Origins(obj metav1.Object) map[string]Origin {
	text, ok := obj.GetAnnotations()[origins]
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

// setOrigins leaves out the keys that r does not list.
func setOrigins(annotations map[string]string, r Record, all map[string]Origin) error {
	delete(annotations, origins)
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(key string, _ Origin) bool {
		lists := func(s Share) bool { _, ok := s.Keys[key]; return ok }
		return !anyShare(r.Managers, lists) && !anyShare(r.Guests, lists)
	})
	if len(all) == 0 {
		return nil
	}
	text, err := json.Marshal(all)
	annotations[origins] = string(text)
	return fault.Invalid.Wrap(err)
}
