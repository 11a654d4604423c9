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

// Triggers are the reasons for which a stored value is replaced. Any one is
// enough, and None blocks them all until the policy is Replace again.
//
// Where a value has no recorded token or inputs yet, as after adoption, they are
// recorded and the value stays.
type Triggers struct {
	// Token gives the owner's request, such as an annotation or a counter. Each
	// change of it replaces the value once. An empty token is no request: going
	// to empty changes nothing, and going from empty to a new token does.
	// A token is not kept secret.
	Token Source

	// Inputs gives what the value derives from, such as the password behind a
	// hash; see ValuesOf. The value is replaced when they change, and when it is
	// no longer the one that was made from them. The recorded fingerprint covers
	// the value too: if that is random, it does not help to guess the inputs.
	Inputs Source

	// Due says from when the entry's stored keys, current, have to be replaced.
	// The zero time means at once, as for a certificate that does not parse.
	// It is an error if a new value is due already.
	Due func(ctx context.Context, current, settled Data) (time.Time, error)
	// MaxAge makes the value due this long after it was made. Zero means never.
	// A value of unknown age, as after adoption or an edit by hand, is dated from
	// when it is first seen.
	MaxAge time.Duration
	// Now is the time for Due and MaxAge.
	Now time.Time
}

func (t *Triggers) any() bool {
	return t.Token != nil || t.Inputs != nil || t.Due != nil || t.MaxAge != 0
}

// ValuesOf is a source for Triggers.Inputs that changes when the value of any of
// the keys does. The keys have to be declared before the entry. A Previous key
// or a stage key counts as empty while it is absent.
func ValuesOf(keys ...string) Source {
	return func(ctx context.Context, settled Data) ([]byte, error) {
		var joined []byte
		for _, k := range keys {
			v, ok := settled[k]
			if !ok && !isUnborn(ctx, k) {
				return nil, fault.Invalid.Errorf("its input %q is not declared before it", k)
			}
			joined = appendPart(joined, v)
		}
		return joined, nil
	}
}

// unbornKeys is the context's key for the Previous keys and stage keys, which may be absent.
// Then they cannot be in settled, where a source would take them for present.
type unbornKeys struct{}

func isUnborn(ctx context.Context, key string) bool {
	unborn, _ := ctx.Value(unbornKeys{}).(map[string]bool)
	return unborn[key]
}

func appendPart(b, part []byte) []byte {
	return append(binary.BigEndian.AppendUint64(b, uint64(len(part))), part...)
}

// fingerprint is a stored format.
func fingerprint(salt []byte, purpose, key string, parts ...[]byte) string {
	message := appendPart(appendPart(nil, []byte(purpose)), []byte(key))
	for _, p := range parts {
		message = appendPart(message, p)
	}
	h := hmac.New(sha256.New, salt)
	h.Write(message)
	return hex.EncodeToString(h.Sum(nil)[:16])
}
