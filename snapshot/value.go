package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"strings"
	"unicode/utf16"

	"github.com/secretkit/secretkit/internal/fault"
)

// Value is the content of one key, as Read verified it. It prints, logs and
// marshals as its Secret's name and its key.
type Value struct {
	ref Ref
	// Nil if absent. A func, since printers that use reflection cannot look into one.
	data    func() []byte
	confirm func(context.Context) error
}

// Confirm reads the Secret live, and returns secretkit.ErrStale if the key no longer
// has what was read. Call it before you act on a value that others may have acted on.
func (v Value) Confirm(ctx context.Context) error {
	if v.confirm == nil {
		return fault.Invalid.Errorf("the Value is empty; check the error that came with it")
	}
	return v.confirm(ctx)
}

// Found reports whether the key exists. Only an optional one can be absent.
func (v Value) Found() bool { return v.data != nil }

// Bytes returns a copy of the exact content, unpacked if Read was asked to.
// It is nil if, and only if, the key is absent.
func (v Value) Bytes() []byte {
	if !v.Found() {
		return nil
	}
	return append([]byte{}, v.data()...)
}

// Text returns the content as a person meant it, where echo or an editor added
// to it: without a byte-order mark, and without one final "\n" or "\r\n".
// Other space stays. Content with a UTF-16 mark, as Windows PowerShell writes
// it, is converted to UTF-8. An absent key gives "".
func (v Value) Text() string {
	text, cut := strings.CutSuffix(string(v.unmarked()), "\n")
	if cut {
		text = strings.TrimSuffix(text, "\r")
	}
	return text
}

// unmarked returns the content after its byte-order mark. It may be shared.
func (v Value) unmarked() []byte {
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
