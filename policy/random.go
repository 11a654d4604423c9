package policy

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"

	"github.com/secretkit/secretkit/internal/fault"
)

// maxLength is the size limit of a Secret.
const maxLength = 1 << 20

// Bytes returns a generator of n bytes from crypto/rand.
func Bytes(n int) Generator {
	return encoded(n, func(dst, src []byte) []byte { return append(dst, src...) })
}

// Hex returns a generator of n bytes from crypto/rand, encoded as 2n lower-case hex digits.
func Hex(n int) Generator { return encoded(n, hex.AppendEncode) }

// Base64 returns a generator of n bytes from crypto/rand, encoded as standard padded
// base64.
func Base64(n int) Generator { return encoded(n, base64.StdEncoding.AppendEncode) }

func encoded(n int, encode func(dst, src []byte) []byte) Generator {
	return func(context.Context, Data) ([]byte, error) {
		if err := checkLength(n); err != nil {
			return nil, err
		}
		raw := make([]byte, n)
		_, err := rand.Read(raw)
		return encode(nil, raw), err
	}
}

func checkLength(n int) error {
	if n < 1 || n > maxLength {
		return fault.Invalid.Errorf("length %d is not between 1 and %d", n, maxLength)
	}
	return nil
}
