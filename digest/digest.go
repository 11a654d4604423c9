package digest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

const prefix = "sha256:"

// Digest is a SHA-256 or HMAC-SHA-256 sum. Compare digests with ==. In JSON and YAML, a Digest
// is the text that [Digest.String] returns.
type Digest [32]byte

// Of returns the SHA-256 digest of data. A nil value equals an empty value, and differs from
// an absent key.
//
// For each key in bytewise order, it hashes the key's length, the key, the value's length and
// the value. Lengths are 8 bytes, big-endian.
func Of(data map[string][]byte) Digest {
	// Of and Keyed do not share this loop. Passing the hash as an interface would move it and
	// both buffers to the heap.
	var (
		keys [32]string
		buf  [1024]byte
		d    Digest
	)
	h, pending := sha256.New(), buf[:0]
	for _, k := range sortedKeys(keys[:0], data) {
		v := data[k]
		// Batch small values into one write. Leave room for the header of the longest key.
		pending = appendHeader(pending, k, v)
		if len(pending)+len(v) <= len(buf)-(8+253+8) {
			pending = append(pending, v...)
			continue
		}
		h.Write(pending)
		h.Write(v)
		pending = pending[:0]
	}
	h.Write(pending)
	h.Sum(d[:0])
	return d
}

// Keyed is like [Of], but uses HMAC-SHA-256. Someone who lacks the key cannot use the digest
// to guess the data. The key must therefore be random, and stored with the data.
func Keyed(key []byte, data map[string][]byte) Digest {
	h := hmac.New(sha256.New, key)
	var header []byte
	for _, k := range sortedKeys(nil, data) {
		header = appendHeader(header[:0], k, data[k])
		h.Write(header)
		h.Write(data[k])
	}
	return Digest(h.Sum(nil))
}

func sortedKeys(keys []string, data map[string][]byte) []string {
	keys = slices.Grow(keys, len(data))
	for k := range data {
		keys = append(keys, k)
	}
	slices.Sort(keys)
	return keys
}

// appendHeader appends the key's length, the key and the value's length.
func appendHeader(b []byte, key string, value []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(len(key)))
	b = append(b, key...)
	return binary.BigEndian.AppendUint64(b, uint64(len(value)))
}

// String returns "sha256:" and 64 lower-case hex digits.
func (d Digest) String() string { return prefix + hex.EncodeToString(d[:]) }

// Parse parses the text that [Digest.String] returns. It ignores letter case and surrounding
// space. Its error does not quote s.
func Parse(s string) (Digest, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), prefix)
	if !ok {
		return Digest{}, fault.Invalid.Errorf("digest does not start with %q", prefix)
	}
	sum, err := hex.DecodeString(digits)
	if err != nil || len(sum) != len(Digest{}) {
		return Digest{}, fault.Invalid.Errorf("digest needs exactly 64 hex digits after %q, and has %d characters there", prefix, len(digits))
	}
	return Digest(sum), nil
}

// MarshalText returns the text of String.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText parses text as [Parse] does. On error d is untouched.
func (d *Digest) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*d = parsed
	}
	return err
}
