package snapshot

import (
	"errors"
	"io"
)

// These keep decoding to a few hundred MiB and about a second, whatever the content.
const (
	maxValues     = 1_000_000
	maxSeparators = 500_000
	maxDepth      = 1000 // also ends an alias that contains itself
)

var (
	errValues     = errors.New("holds more than 1,000,000 keys and values; split it across keys")
	errSeparators = errors.New("holds a document with more than 500,000 of the characters , : - ? [ { and #; split it into several")
	errExpands    = errors.New("holds YAML whose aliases expand too far, or that is nested too deeply")
)

// A meter feeds a parser, and stops a document that would take too much memory. A parser
// builds a whole document before anything can look at it, and each separator is good for
// two nodes at most.
type meter struct {
	rest       []byte
	separators int // since the last document ended
}

func (m *meter) Read(p []byte) (int, error) {
	if len(m.rest) == 0 {
		return 0, io.EOF
	}
	// Short reads keep the next documents from counting towards this one.
	n := copy(p[:min(len(p), 4096)], m.rest)
	m.rest = m.rest[n:]
	for _, c := range p[:n] {
		switch c {
		case ',', ':', '-', '?', '[', '{', '#':
			m.separators++
		}
	}
	if m.exceeded() {
		return 0, errSeparators
	}
	return n, nil
}

func (m *meter) exceeded() bool { return m.separators > maxSeparators }
