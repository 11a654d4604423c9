package record

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/secretkit/secretkit/internal/memo"
)

// Read returns obj's record, or the zero Record if it has none.
func Read(obj metav1.Object) (Record, error) {
	text, ok := obj.GetAnnotations()[Annotation]
	if !ok {
		return Record{}, nil
	}
	if r, ok := parseAsWritten(text); ok && r.whole() {
		return r, nil
	}
	return parse(text)
}

func parse(text string) (Record, error) {
	var head struct {
		Version int `json:"v"`
	}
	err := json.Unmarshal([]byte(text), &head)
	if err == nil && head.Version > version {
		return Record{}, fmt.Errorf("%w: it has format version %d, and this release knows %d; upgrade the operator", ErrUnreadable, head.Version, version)
	}
	var r Record
	if err != nil || !decodeStrictly(text, &r) || !r.whole() {
		return Record{}, fmt.Errorf("%w: it is damaged; restore it, or remove it and adopt the object", ErrUnreadable)
	}
	return r, nil
}

// decodeStrictly refuses what this release does not know, and would drop on the next write.
func decodeStrictly[T Record | shares](text string, into *T) bool {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into) == nil && strings.TrimSpace(text[decoder.InputOffset():]) == ""
}

// whole also asks for a salt wherever there are keys. Under a new salt every fingerprint
// would differ, and its value would be replaced.
func (r *Record) whole() bool {
	hasKeys := func(s Share) bool { return len(s.Keys) > 0 }
	salted := len(r.Salt) == SaltSize || len(r.Salt) == 0 && !anyShare(r.Managers, hasKeys) && !anyShare(r.Guests, hasKeys)
	return r.Version == version && salted && (!r.Owned() || r.Owner.Kind != "" && r.Owner.Name != "")
}

// shares is the end of a record.
type shares struct {
	Managers map[string]Share `json:"managers"`
	Guests   map[string]Share `json:"guests"`
}

// Decoding would be most of the time of a reconcile with nothing to do. The Secrets of one
// operator mostly have the same shares, so a small table serves any number of them.
var parseShares = memo.Func(4<<20, func(text string) *shares {
	s := &shares{}
	if !decodeStrictly("{"+text, s) {
		return nil
	}
	return s
})

// parseAsWritten cuts off what is each object's own, where it is in the form that Write gives.
func parseAsWritten(text string) (r Record, ok bool) {
	text, ok = strings.CutPrefix(text, `{"v":1,`)
	if !ok {
		return r, false
	}
	r.Version = version
	r.Namespace, r.Name = cutField(&text, `"namespace":"`), cutField(&text, `"name":"`)
	if rest, owned := strings.CutPrefix(text, `"owner":{`); owned {
		r.Owner.Group, r.Owner.Kind = cutField(&rest, `"group":"`), cutField(&rest, `"kind":"`)
		r.Owner.Namespace, r.Owner.Name = cutField(&rest, `"namespace":"`), cutField(&rest, `"name":"`)
		uid, ok := cutString(&rest, `"uid":"`, `"},`)
		if !ok {
			return r, false
		}
		r.Owner.UID, text = types.UID(uid), rest
	}
	if salt := cutField(&text, `"salt":"`); salt != "" {
		var err error
		if r.Salt, err = base64.StdEncoding.DecodeString(salt); err != nil {
			return r, false
		}
	}
	r.VersionOf = cutField(&text, `"versionOf":"`)
	if !strings.HasPrefix(text, `"managers":`) && !strings.HasPrefix(text, `"guests":`) {
		return r, false
	}
	s := parseShares(text)
	if s == nil {
		return r, false
	}
	r.Managers, r.Guests = s.Managers, s.Guests
	return r, true
}

func cutField(text *string, start string) string {
	value, _ := cutString(text, start, `",`)
	return value
}

var isLiteral = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// cutString takes a string that needs no unescaping off the front of text, if one is there.
func cutString(text *string, start, end string) (value string, ok bool) {
	rest, ok := strings.CutPrefix(*text, start)
	n := 0
	for ok && n < len(rest) && isLiteral[rest[n]] {
		n++
	}
	if !ok || !strings.HasPrefix(rest[n:], end) {
		return "", false
	}
	*text = rest[n+len(end):]
	return rest[:n], true
}
