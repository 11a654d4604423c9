package policy

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// Triggers are the conditions under which a stored value is replaced. Any one of them is
// enough. Under [None] no trigger fires, and pending ones wait until the policy is
// [Replace] again.
//
// If a value has no recorded token or inputs yet, for example after adoption, they are
// recorded and the value is kept, unless Verify rejects it.
type Triggers struct {
	// Token returns a string with which a user requests a new value, such as an annotation
	// or a counter on the owner. Each change of the token replaces the value once. An empty
	// token is not a request: clearing the token changes nothing, but setting a new token
	// after an empty one does. The token is not treated as a secret.
	Token Source

	// Inputs returns what the value is derived from, such as the password behind a hash.
	// See [ValuesOf]. The value is replaced when the inputs change, or when the stored
	// value is not the one that was generated from them. The recorded fingerprint also
	// covers the value, so if the value is random, the fingerprint does not help anyone
	// guess the inputs.
	Inputs Source
	// Verify, if set, reports whether the stored values are right for the Inputs. It is asked
	// only about values that are not known to be: adopted or edited ones, and those whose inputs
	// have changed. Values that it accepts are kept, and any others are replaced. It may be slow,
	// since its answer is recorded.
	Verify func(ctx context.Context, current, settled Data) (bool, error)

	// Due returns the time at which the entry's stored values, given in current, have to be
	// replaced. The zero time means immediately, for example for a certificate that does
	// not parse. The decision fails if a new value is already due.
	Due func(ctx context.Context, current, settled Data) (time.Time, error)
	// DueReason, if set, says why Due has fired, or what is wrong with a value whose Inputs have
	// changed. It returns [ReasonDue] if it knows nothing more precise.
	DueReason func(current Data) Reason
	// MaxAge replaces the value at most this long after it was created. Zero means never. If the
	// age is unknown, as after adoption, a manual edit of a generated value or a jump of the
	// clock, it counts from when the value is first seen.
	//
	// Each value is replaced up to a tenth of MaxAge early, by an amount that is fixed for that
	// value, so that resources that were created together do not roll together.
	MaxAge time.Duration
	// NoJitter replaces the value exactly at its MaxAge.
	NoJitter bool

	// Window, if set, holds the replacement of a stored value until it is open. It does not hold
	// a value that has stopped working: one whose Due is zero, or an unstaged one whose Inputs have
	// changed. It holds any other Due only if Expires is set.
	Window Window
	// Expires, if set, returns when the values stop working. They never wait for the Window for
	// more than half of the time that they have left.
	Expires func(current Data) time.Time

	// Now is the time to decide for. Zero means the current time.
	Now time.Time
}

// A Window is the times at which pods may roll. Package rotation makes one from a cron expression.
type Window interface {
	// Opens returns now if the window is open, and otherwise the time at which it next opens.
	Opens(now time.Time) time.Time
}

func (t *Triggers) any() bool {
	return t.Token != nil || t.Inputs != nil || t.Due != nil || t.MaxAge != 0
}

// ValuesOf returns a source for [Triggers.Inputs] that changes whenever the value of one of
// the keys changes. The keys must be declared before the entry. An absent Previous key or
// stage key counts as empty.
func ValuesOf(keys ...string) Source {
	return func(ctx context.Context, settled Data) ([]byte, error) {
		var joined []byte
		for _, k := range keys {
			v, ok := settled[k]
			if !ok && !isOptionalKey(ctx, k) {
				return nil, fault.Invalid.Errorf("its input %q is not declared before it", k)
			}
			joined = appendPart(joined, v)
		}
		return joined, nil
	}
}

// optionalKeysKey is the context key for the set of Previous keys and stage keys, which may
// be absent. An absent key cannot be listed in settled, because a source would treat it as
// present.
type optionalKeysKey struct{}

func isOptionalKey(ctx context.Context, key string) bool {
	mayBeAbsent, _ := ctx.Value(optionalKeysKey{}).(map[string]bool)
	return mayBeAbsent[key]
}

func appendPart(b, part []byte) []byte {
	return append(binary.BigEndian.AppendUint64(b, uint64(len(part))), part...)
}

// fingerprint returns a keyed hash of the parts. Its output is part of the stored format.
func fingerprint(salt []byte, purpose, key string, parts ...[]byte) string {
	h := hmac.New(sha256.New, salt)
	buffer := appendPart(appendPart(make([]byte, 0, 64), []byte(purpose)), []byte(key))
	h.Write(buffer)
	for _, p := range parts { // as appendPart would, without a copy
		h.Write(binary.BigEndian.AppendUint64(buffer[:0], uint64(len(p))))
		h.Write(p)
	}
	return hex.EncodeToString(h.Sum(buffer[:0])[:16])
}
