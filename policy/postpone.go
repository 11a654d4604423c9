package policy

import (
	"time"

	"github.com/secretkit/secretkit/internal/staging"
)

// pause is how long an abandoned rotation does not start again. Without it, a controller
// whose server keeps refusing would propose and abandon as fast as it can.
const pause = time.Minute

// An abandonment describes the last rotation, if that was abandoned.
type abandonment struct {
	at int64 // in Unix seconds
	// mark is empty for generated values.
	mark string
}

// abandonment describes the stored next values.
func (s *step) abandonment() abandonment {
	if !s.entry.repeatable() {
		return abandonment{at: s.now().Unix()}
	}
	return abandonment{s.now().Unix(), s.markOf(s.storedValues(staging.Next))}
}

// markOf returns 16 bits that depend on values and on the current values.
func (s *step) markOf(values Data) string {
	if values == nil {
		return ""
	}
	var parts [][]byte
	for _, key := range values.keys() {
		parts = append(parts, s.stored.Data[key], values[key])
	}
	return fingerprint(s.stored.Salt, "abandoned", s.anchor, parts...)[:4]
}

// postpone keeps the stored values and returns true if a rotation may not start yet. Its
// trigger then stays pending. values is nil if they are yet to be generated.
func (s *step) postpone(reason Reason, values Data) bool {
	requested := reason == ReasonTokenChanged || reason == ReasonInputsChanged
	abandonedAt := time.Unix(s.abandoned.at, 0)
	paused := s.abandoned.at != 0 && s.now().Sub(abandonedAt).Abs() < pause
	switch {
	case paused && !requested && s.abandoned.mark == s.markOf(values):
		s.recheckBy(abandonedAt.Add(pause))
	case s.rotating > 0 && s.rotating+s.size() > staging.MaxRotating:
		s.poll()
	default:
		return false
	}
	s.readState()
	s.keep(Unchanged, nil)
	return true
}
