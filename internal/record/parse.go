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
	if r, ok := parseFast(text); ok && r.valid() {
		r.loadApplied()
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
	if err != nil || json.Unmarshal([]byte(text), &r) != nil || !r.valid() {
		return Record{}, fmt.Errorf("%w: it is damaged; restore it, or remove it and adopt the object", ErrUnreadable)
	}
	r.readUnknown([]byte(text))
	r.loadApplied()
	return r, nil
}

// valid reports whether the record is complete. A record with keys must have a salt,
// because a new salt would change every fingerprint and cause the values to be replaced.
func (r *Record) valid() bool {
	hasKeys := func(s Share) bool { return len(s.Keys) > 0 }
	salted := len(r.Salt) == SaltSize || len(r.Salt) == 0 && !anyShare(r.Managers, hasKeys) && !anyShare(r.KeysOnly, hasKeys)
	return r.Version == version && salted && (!r.Owned() || r.Owner.Kind != "" && r.Owner.Name != "")
}

// shares is the last part of a record's JSON.
type shares struct {
	Managers map[string]Share `json:"managers"`
	KeysOnly map[string]Share `json:"guests"`
	Applied  Share            `json:"applied"`
}

// parseShares caches decoded shares, because decoding would dominate a reconcile that has
// nothing to do. Most Secrets of one operator have the same shares, so a small cache serves
// any number of them. It returns nil if it meets an unknown field.
var parseShares = memo.Func(4<<20, func(text string) *shares {
	s := &shares{}
	text = "{" + text
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(s) != nil || decoder.InputOffset() != int64(len(text)) {
		return nil
	}
	return s
})

// parseFast parses a record that has exactly the layout that Write produces. It reads the
// fields that differ between objects by hand, and the rest with parseShares. For any other
// layout, and for unknown fields, it returns false.
func parseFast(text string) (r Record, ok bool) {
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
		r.Owner.UID = types.UID(uid)
		text = rest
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
	r.Managers, r.KeysOnly, r.Applied = s.Managers, s.KeysOnly, s.Applied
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

// cutString removes start, a string that needs no unescaping, and end from the front of
// text, and returns the string. If they are not there, it leaves text unchanged.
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
