package record

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// overwrites is beside the record, since a release that knows only format 1 refuses a new field.
const overwrites = Prefix + "overwritten-tokens"

// An Overwrite notes that one share has replaced the fingerprint of a token in another.
type Overwrite struct {
	Guest bool   `json:"guest,omitempty"`
	Share string `json:"share"`
	Key   string `json:"key"`
	Was   string `json:"was"`
	Is    string `json:"is"`
}

// Overwritten returns the notes on obj that still describe r. Damaged ones count as none.
func Overwritten(obj metav1.Object, r Record) (notes []Overwrite) {
	text, ok := obj.GetAnnotations()[overwrites]
	if !ok || json.Unmarshal([]byte(text), &notes) != nil {
		return nil
	}
	return slices.DeleteFunc(notes, func(n Overwrite) bool {
		shares := r.Managers
		if n.Guest {
			shares = r.Guests
		}
		return n.Is == "" || shares[n.Share].Keys[n.Key].Token != n.Is
	})
}

func setOverwritten(annotations map[string]string, notes []Overwrite) {
	delete(annotations, overwrites)
	if len(notes) > 0 {
		slices.SortStableFunc(notes, func(a, b Overwrite) int { return cmp.Or(cmp.Compare(a.Share, b.Share), cmp.Compare(a.Key, b.Key)) })
		text, _ := json.Marshal(notes) // It holds only strings and a bool.
		annotations[overwrites] = string(text)
	}
}
