package record

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"github.com/secretkit/secretkit/internal/decide"
)

// Unknown holds the fields that a later release added to one part of a record, as the text of
// a JSON object. It is empty if there are none. They are written back for as long as that part
// exists.
type Unknown string

// Merge returns the fields of u, and those of other that u lacks.
func (u Unknown) Merge(other Unknown) Unknown {
	var all fields
	// Each text is a JSON object, or is empty and adds nothing.
	_ = json.Unmarshal([]byte(other), &all)
	_ = json.Unmarshal([]byte(u), &all)
	return all.text()
}

type fields map[string]json.RawMessage

func (f fields) text() Unknown {
	if len(f) == 0 {
		return ""
	}
	text, _ := json.Marshal(f) // The values were decoded from JSON.
	return Unknown(text)
}

// unknownIn returns the fields of a JSON object that T lacks. Like the decoder, it ignores case.
func unknownIn[T Record | Owner | Share | decide.Declared](object []byte) Unknown {
	var all fields
	_ = json.Unmarshal(object, &all) // It has been decoded as a T, or is absent.
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if known, _, _ := strings.Cut(field.Tag.Get("json"), ","); known != "-" {
			maps.DeleteFunc(all, func(name string, _ json.RawMessage) bool { return strings.EqualFold(name, known) })
		}
	}
	return all.text()
}

// readUnknown fills in the unknown fields of r, which was decoded from text.
func (r *Record) readUnknown(text []byte) {
	var parts struct {
		Owner, Applied   json.RawMessage
		Managers, Guests fields
	}
	_ = json.Unmarshal(text, &parts) // It has been decoded as a Record.
	r.Unknown = unknownIn[Record](text)
	r.OwnerUnknown = unknownIn[Owner](parts.Owner)
	r.Applied.Unknown = unknownIn[Share](parts.Applied)
	readUnknownOfShares(r.Managers, parts.Managers)
	readUnknownOfShares(r.KeysOnly, parts.Guests)
}

func readUnknownOfShares(shares map[string]Share, texts fields) {
	for name, share := range shares {
		var parts struct{ Keys fields }
		_ = json.Unmarshal(texts[name], &parts) // It has been decoded as a Share.
		share.KeysUnknown = map[string]Unknown{}
		for key, text := range parts.Keys {
			if unknown := unknownIn[decide.Declared](text); unknown != "" {
				share.KeysUnknown[key] = unknown
			}
		}
		share.Unknown = unknownIn[Share](texts[name])
		shares[name] = share
	}
}

// encodeWith encodes the struct known, and adds the fields of u at its end.
func encodeWith(known any, u Unknown) ([]byte, error) {
	text, err := json.Marshal(known)
	switch {
	case err != nil || u == "":
		return text, err
	case string(text) == "{}":
		return []byte(u), nil
	}
	return append(text[:len(text)-1], ","+u[1:]...), nil
}

// MarshalJSON encodes s with its unknown fields, and those of the keys that it still lists.
func (s Share) MarshalJSON() (_ []byte, err error) {
	type known Share
	if len(s.KeysUnknown) == 0 {
		return encodeWith(known(s), s.Unknown)
	}
	keys := fields{}
	for key, state := range s.Keys {
		if keys[key], err = encodeWith(state, s.KeysUnknown[key]); err != nil {
			return nil, err
		}
	}
	return encodeWith(struct {
		known
		Keys fields `json:"keys,omitempty"`
	}{known(s), keys}, s.Unknown)
}

func (r Record) encode() ([]byte, error) {
	text, err := encodeWith(r, r.Unknown)
	if err != nil || r.OwnerUnknown == "" {
		return text, err
	}
	// Only strings precede the owner, so its first occurrence is the right one.
	known, _ := json.Marshal(r.Owner)
	whole, err := encodeWith(r.Owner, r.OwnerUnknown)
	return bytes.Replace(text, known, whole, 1), err
}
