package digest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/secretkit/secretkit/internal/fault"
)

// OfObjects returns the digest of decoded objects. The digest depends on every field and on
// the order of the objects. It does not depend on key order, spacing, escapes or the choice of
// JSON or YAML, and 1.0 equals 1. OfObjects returns an error only for a nil object or a field
// that JSON cannot represent.
//
// The result is [Of] a map with the single key "objects", whose value is the encoded array of
// objects. Each JSON value is encoded as a tag byte and its content:
//
//   - a string: s, the length and the bytes
//   - a number: d, and the length and the bytes of its shortest text
//   - an array: a, the count and the items
//   - an object: o, the count, and each key and value in bytewise key order
//   - null, true and false: n, t and f, with no content
//
// Lengths and counts are 8 bytes, big-endian.
func OfObjects(objects []*unstructured.Unstructured) (Digest, error) {
	data, err := encodeObjects(objects)
	if err != nil {
		return Digest{}, err
	}
	return Of(data), nil
}

// KeyedObjects is like [OfObjects], but uses [Keyed] instead of [Of]. It returns an error for
// an empty key, which would not protect the content.
func KeyedObjects(key []byte, objects []*unstructured.Unstructured) (Digest, error) {
	if len(key) == 0 {
		return Digest{}, fault.Invalid.Errorf("digesting objects: the key is empty")
	}
	data, err := encodeObjects(objects)
	if err != nil {
		return Digest{}, err
	}
	return Keyed(key, data), nil
}

func encodeObjects(objects []*unstructured.Unstructured) (map[string][]byte, error) {
	encoded := appendTag(nil, 'a', len(objects))
	for i, obj := range objects {
		if obj == nil {
			return nil, fault.Invalid.Errorf("digesting objects: object %d is nil", i+1)
		}
		// The round trip reduces any Go value to JSON's six types. The JSON text itself is not
		// hashed, because its escapes have changed between Go releases.
		var fields any
		text, err := json.Marshal(obj.Object)
		if err == nil {
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			err = decoder.Decode(&fields)
		}
		if err != nil { // Drop err, which can quote the field.
			return nil, fault.Invalid.Errorf("digesting objects: object %d has a field that JSON cannot hold", i+1)
		}
		encoded = appendValue(encoded, fields)
	}
	return map[string][]byte{"objects": encoded}, nil
}

func appendValue(b []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		if v {
			return append(b, 't')
		}
		return append(b, 'f')
	case string:
		return append(appendTag(b, 's', len(v)), v...)
	case json.Number:
		return append(appendTag(b, 'd', len(v)), v...)
	case []any:
		b = appendTag(b, 'a', len(v))
		for _, item := range v {
			b = appendValue(b, item)
		}
		return b
	case map[string]any:
		b = appendTag(b, 'o', len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			b = appendValue(appendValue(b, key), v[key])
		}
		return b
	}
	return append(b, 'n')
}

func appendTag(b []byte, tag byte, length int) []byte {
	return binary.BigEndian.AppendUint64(append(b, tag), uint64(length))
}
