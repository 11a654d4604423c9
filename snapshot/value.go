package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/secretkit/secretkit/internal/fault"
)

// Value is the content of one key, as [Reader.Read] verified it. When it is printed, logged or
// marshalled, it shows only the Secret's name and the key.
type Value struct {
	ref Ref
	// data is nil if the key is absent. It is a func so that printers that use reflection
	// cannot show the content.
	data    func() []byte
	confirm func(context.Context) error
}

// Confirm reads the Secret again from the API server, and returns secretkit.ErrStale if the
// key has changed since Read, or is no longer shared. Call it before you act on a value if someone else may already
// have acted on a newer one.
func (v Value) Confirm(ctx context.Context) error {
	if v.confirm == nil {
		return fault.Invalid.Errorf("the Value is empty; check the error that came with it")
	}
	return v.confirm(ctx)
}

// Found reports whether the key exists. Only an optional key can be absent.
func (v Value) Found() bool { return v.data != nil }

// Bytes returns a copy of the exact content, decompressed if ReadOptions.Gunzip was set. It
// returns nil only if the key is absent.
func (v Value) Bytes() []byte {
	if !v.Found() {
		return nil
	}
	return append([]byte{}, v.data()...)
}

// Text returns the content without what echo or an editor may have added: a byte-order mark,
// and one final "\n" or "\r\n". Other white space is kept. Content with a UTF-16 byte-order
// mark, as Windows PowerShell writes it, is converted to UTF-8. If the key is absent, Text
// returns "". For a file, such as a PEM or binary key, use [Value.Bytes].
func (v Value) Text() string {
	text, cut := strings.CutSuffix(string(v.withoutBOM()), "\n")
	if cut {
		text = strings.TrimSuffix(text, "\r")
	}
	return text
}

// forCopy returns the content as [Reader.Supplied] copies it.
func (v Value) forCopy() []byte {
	raw, text := v.Bytes(), string(v.withoutBOM())
	if !isText(raw, text) {
		return raw
	}
	if line := v.Text(); !strings.Contains(line, "\n") {
		return []byte(line)
	}
	return []byte(text)
}

// isText reports whether raw is text, and not binary data. text is raw after withoutBOM.
func isText(raw []byte, text string) bool {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isBinaryControl) {
		return false
	}
	if utf8.Valid(raw) {
		return true
	}
	// raw starts with a UTF-16 byte-order mark, as one random key in 32,768 does. Most random
	// bytes are valid UTF-16, but they rarely decode to an ASCII character.
	hasASCII := strings.ContainsFunc(text, func(r rune) bool { return r < utf8.RuneSelf })
	return hasASCII && !strings.ContainsRune(text, utf8.RuneError)
}

func isBinaryControl(r rune) bool {
	return (r < ' ' || r == 0x7f) && !strings.ContainsRune("\t\n\r", r)
}

// withoutBOM returns the content without its byte-order mark, converting UTF-16 to UTF-8. The
// result may be shared, so the caller must not change it.
func (v Value) withoutBOM() []byte {
	if !v.Found() {
		return nil
	}
	data := v.data()
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && len(data)%2 == 0 && order.Uint16(data) == 0xfeff {
			units := make([]uint16, len(data)/2-1)
			for i := range units {
				units[i] = order.Uint16(data[2+2*i:])
			}
			return []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}
