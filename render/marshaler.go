package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// errBadJSON replaces the decoder's errors, which quote the input.
var errBadJSON = errors.New("is not valid JSON")

func (b *builder) marshalled(m json.Marshaler, depth int) (node, error) {
	raw, err := m.MarshalJSON()
	if err != nil {
		return node{}, fmt.Errorf("MarshalJSON of %T failed; its error is withheld, as it may quote the value", m)
	}
	if len(raw) == 0 {
		return node{kind: kindNull}, nil
	}
	// The decoder would silently turn both of these into U+FFFD.
	if !utf8.Valid(raw) || hasLoneSurrogate(raw) {
		return node{}, errNotUTF8
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	n, err := b.decode(d, depth)
	if err != nil {
		return node{}, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return node{}, errBadJSON
	}
	return n, nil
}

func (b *builder) decode(d *json.Decoder, depth int) (node, error) {
	token, err := d.Token()
	if err != nil {
		return node{}, errBadJSON
	}
	switch t := token.(type) {
	case bool:
		return b.leaf(kindBool, strconv.FormatBool(t))
	case json.Number:
		return b.number(string(t))
	case string:
		return b.leaf(kindText, t)
	case json.Delim:
		if err := b.open(0, depth); err != nil {
			return node{}, err
		}
		if t == '[' {
			return b.decodeArray(d, depth)
		}
		return b.decodeObject(d, depth)
	}
	return node{kind: kindNull}, nil
}

func (b *builder) decodeArray(d *json.Decoder, depth int) (node, error) {
	list := node{kind: kindList}
	for d.More() {
		if err := b.spend(1); err != nil {
			return node{}, err
		}
		n, err := b.decode(d, depth+1)
		if err != nil {
			return node{}, atIndex(len(list.children), err)
		}
		list.children = append(list.children, n)
	}
	if _, err := d.Token(); err != nil {
		return node{}, errBadJSON
	}
	return list, nil
}

func (b *builder) decodeObject(d *json.Decoder, depth int) (node, error) {
	group := node{kind: kindGroup}
	for d.More() {
		token, err := d.Token()
		key, ok := token.(string)
		if err != nil || !ok {
			return node{}, errBadJSON
		}
		if err := b.spend(1 + len(key)); err != nil {
			return node{}, err
		}
		n, err := b.decode(d, depth+1)
		if err != nil {
			return node{}, atKey(key, err)
		}
		n.key = key
		group.children = append(group.children, n)
	}
	if _, err := d.Token(); err != nil {
		return node{}, errBadJSON
	}
	slices.SortFunc(group.children, func(a, b node) int { return strings.Compare(a.key, b.key) })
	for i := 1; i < len(group.children); i++ {
		if group.children[i].key == group.children[i-1].key {
			return node{}, atKey(group.children[i].key, errDuplicate)
		}
	}
	return group, nil
}

// hasLoneSurrogate reports whether JSON text escapes half of a UTF-16 pair.
func hasLoneSurrogate(raw []byte) bool {
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' {
			continue
		}
		if r := escapedUnit(raw[i:]); utf16.IsSurrogate(r) {
			i += len(`\ud800`)
			if utf16.DecodeRune(r, escapedUnit(raw[i:])) == utf8.RuneError {
				return true
			}
		}
		i++ // The escaped character may be a backslash.
	}
	return false
}

// escapedUnit returns the code unit of a leading \uXXXX, or else 0.
func escapedUnit(raw []byte) rune {
	if len(raw) < len(`\ud800`) || raw[0] != '\\' || raw[1] != 'u' {
		return 0
	}
	unit, err := strconv.ParseUint(string(raw[2:6]), 16, 16)
	if err != nil {
		return 0
	}
	return rune(unit)
}
