package documents

import (
	"errors"
	"io"
)

// These limits keep decoding within a few hundred MiB and about a second, for any content.
const (
	maxValues     = 1_000_000
	maxSeparators = 500_000
	maxDepth      = 1000 // also stops an alias that contains itself
)

var (
	errValues     = errors.New("holds more than 1,000,000 keys and values; split it across keys")
	errSeparators = errors.New("holds a document with more than 500,000 of the characters , : - ? [ { and #; split it into several")
	errExpands    = errors.New("holds YAML whose aliases expand too far, or that is nested too deeply")
)

// A separatorLimiter is a reader that fails when a document would take too much memory to
// parse. A parser builds a whole document before the caller can check its size, so the reader
// counts separators instead. Each separator produces at most two nodes.
type separatorLimiter struct {
	rest       []byte
	max        int
	separators int // since the last document ended
}

func (m *separatorLimiter) Read(p []byte) (int, error) {
	if len(m.rest) == 0 {
		return 0, io.EOF
	}
	// Keep reads short, so that later documents do not count towards this one.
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

func (m *separatorLimiter) exceeded() bool { return m.separators > m.max }
