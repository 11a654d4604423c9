package record

import (
	"cmp"
	"encoding/json"
	"slices"
)

const overwritesAnnotation = Prefix + "overwritten-tokens"

// An Overwrite records that one manager replaced a token fingerprint in another manager's
// share.
type Overwrite struct {
	KeysOnly bool   `json:"guest,omitempty"`
	Share    string `json:"share"`
	Key      string `json:"key"`
	Was      string `json:"was"`
	Is       string `json:"is"`
}

// Overwritten returns the overwrites in annotations that still apply to r. It returns nil if the
// annotation is damaged.
func Overwritten(annotations map[string]string, r Record) (notes []Overwrite) {
	text, ok := annotations[overwritesAnnotation]
	if !ok || json.Unmarshal([]byte(text), &notes) != nil {
		return nil
	}
	return slices.DeleteFunc(notes, func(n Overwrite) bool {
		shares := r.Managers
		if n.KeysOnly {
			shares = r.KeysOnly
		}
		return n.Is == "" || shares[n.Share].Keys[n.Key].Token != n.Is
	})
}

func setOverwritten(annotations map[string]string, notes []Overwrite) {
	delete(annotations, overwritesAnnotation)
	if len(notes) > 0 {
		slices.SortStableFunc(notes, func(a, b Overwrite) int { return cmp.Or(cmp.Compare(a.Share, b.Share), cmp.Compare(a.Key, b.Key)) })
		text, _ := json.Marshal(notes) // It holds only strings and a bool.
		annotations[overwritesAnnotation] = string(text)
	}
}
